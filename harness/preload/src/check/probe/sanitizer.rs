//! As much of CUDA's Sanitizer API as the probe needs. Each struct ends at the last field that it reads.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::null;
use std::sync::Once;

use anyhow::{Context, Result, bail};
use gin_nic::core::say;
use libloading::Library;

/// A context, a module, a function or a stream.
pub type Handle = usize;
pub type Callback = unsafe extern "C" fn(Handle, u32, u32, *const c_void);

/// A kind of callback: its domain, and its id in that.
pub type Topic = (u32, u32);
pub const DRIVER_API: u32 = 1;
pub const CONTEXT_ENDING: Topic = (3, 4);
pub const MODULE_LOADED: Topic = (3, 9);
pub const MODULE_UNLOADING: Topic = (3, 10);
pub const STREAM_SYNCHRONIZED: Topic = (4, 1);
pub const CONTEXT_SYNCHRONIZED: Topic = (4, 2);
pub const LAUNCH: Topic = (5, 1);
pub const COPY: Topic = (6, 1);
pub const FILL: Topic = (7, 1);
pub const GRAPH_NODE: Topic = (10, 4);
pub const EVENT_RECORDED: Topic = (11, 3);

/// Each `Sanitizer_InstructionId` that is patched, with its function in `kernels/probe/callbacks.cu`.
const PATCHES: [(u32, &CStr); 5] = [
    (1, c"ginTestsBlockEnter"),
    (2, c"ginTestsBlockExit"),
    (3, c"ginTestsAccess"),
    (14, c"ginTestsAsyncCopy"),
    (30, c"ginTestsBulkLoad"),
];
/// Bulk copies and reductions to global memory, which libraries before CUDA 12.9 do not know.
const NEWER_PATCHES: [(u32, &CStr); 2] = [(35, c"ginTestsBulkStore"), (37, c"ginTestsBulkStore")];

#[repr(C)]
pub struct ApiData {
    pub is_exit: u32,
    _name: usize,
    pub parameters: *const u64,
    _result_and_symbol: [usize; 2],
    pub context: Handle,
}

#[repr(C)]
pub struct ContextData {
    pub context: Handle,
}

#[repr(C)]
pub struct SynchronizeData {
    pub context: Handle,
    _stream: Handle,
    pub stream: Handle,
}

#[repr(C)]
pub struct EventData {
    _event: Handle,
    pub context: Handle,
}

#[repr(C)]
pub struct ModuleData {
    pub context: Handle,
    pub module: Handle,
    pub cubin_bytes: usize,
    pub cubin: *const u8,
}

#[repr(C)]
pub struct LaunchData {
    pub context: Handle,
    _streams: [Handle; 2],
    pub module: Handle,
    pub function: Handle,
    pub name: *const c_char,
}

#[repr(C)]
pub struct GraphNodeData {
    _graph: Handle,
    _launch_id: u32,
    _node: Handle,
    /// A `CUgraphNodeType`.
    kind: u32,
    /// The start of a union.
    kernel: LaunchData,
}

impl GraphNodeData {
    pub fn kernel(&self) -> Option<&LaunchData> {
        (self.kind == 0).then_some(&self.kernel)
    }
}

#[repr(C)]
pub struct CopyData {
    _contexts_and_streams: [Handle; 6],
    pub from: u64,
    pub to: u64,
    pub bytes: u64,
    pub width: u64,
    pub height: u64,
    _depth: u64,
    pub from_pitch: u64,
    pub to_pitch: u64,
    pub is_async: u32,
    pub direction: u32,
    pub context: Handle,
    _stream: Handle,
    pub stream: Handle,
}

#[repr(C)]
pub struct FillData {
    pub context: Handle,
    _stream: Handle,
    pub stream: Handle,
    pub address: u64,
    pub width: u64,
    pub height: u64,
    pub pitch: u64,
    pub element_bytes: u32,
}

type Outcome = c_int;

pub struct Sanitizer {
    subscribe: unsafe extern "C" fn(*mut Handle, Callback, Handle) -> Outcome,
    enable: unsafe extern "C" fn(u32, Handle, u32, u32) -> Outcome,
    enable_domain: unsafe extern "C" fn(u32, Handle, u32) -> Outcome,
    add_patches: unsafe extern "C" fn(*const u8, Handle) -> Outcome,
    patch_instructions: unsafe extern "C" fn(u32, Handle, *const c_char) -> Outcome,
    patch_module: unsafe extern "C" fn(Handle) -> Outcome,
    set_data: unsafe extern "C" fn(Handle, u64) -> Outcome,
    pc_and_size: unsafe extern "C" fn(Handle, *const c_char, *mut u64, *mut u64) -> Outcome,
    result_string: unsafe extern "C" fn(Outcome, *mut *const c_char) -> Outcome,
    _library: Library,
}

impl Sanitizer {
    pub fn load(path: &Path) -> Result<Self> {
        // SAFETY: it is the Sanitizer's library, whose functions have these types.
        unsafe {
            let library =
                Library::new(path).with_context(|| format!("cannot load {}", path.display()))?;
            Ok(Self {
                subscribe: *library.get("sanitizerSubscribe")?,
                enable: *library.get("sanitizerEnableCallback")?,
                enable_domain: *library.get("sanitizerEnableDomain")?,
                add_patches: *library.get("sanitizerAddPatches")?,
                patch_instructions: *library.get("sanitizerPatchInstructions")?,
                patch_module: *library.get("sanitizerPatchModule")?,
                set_data: *library.get("sanitizerSetCallbackData")?,
                pc_and_size: *library.get("sanitizerGetFunctionPcAndSize")?,
                result_string: *library.get("sanitizerGetResultString")?,
                _library: library,
            })
        }
    }

    fn checked(&self, action: &str, outcome: Outcome) -> Result<()> {
        if outcome == 0 {
            return Ok(());
        }
        let mut text = null();
        // SAFETY: it only writes the address of a constant string.
        let text = unsafe {
            (self.result_string)(outcome, &mut text);
            if text.is_null() { c"an unknown error" } else { CStr::from_ptr(text) }
        };
        bail!("CUDA's Sanitizer API cannot {action}: {} ({outcome})", text.to_string_lossy())
    }

    /// To `topics`, and to the entry and exit of every call of the driver.
    pub fn subscribe(&self, callback: Callback, topics: &[Topic]) -> Result<()> {
        let mut subscriber = 0;
        // SAFETY: it only writes the handle.
        self.checked("start", unsafe { (self.subscribe)(&mut subscriber, callback, 0) })?;
        // SAFETY: the handle is the one just given.
        let enable = |(domain, id)| unsafe { (self.enable)(1, subscriber, domain, id) };
        // SAFETY: likewise.
        self.checked("call back", unsafe { (self.enable_domain)(1, subscriber, DRIVER_API) })?;
        topics.iter().try_for_each(|&topic| self.checked("call back", enable(topic)))
    }

    /// # Safety
    /// This and [`Self::patch`] must run one at a time, with handles that are live.
    pub unsafe fn add_callbacks(&self, image: &[u8], context: Handle) -> Result<()> {
        // SAFETY: the caller's promise.
        self.checked("load the callbacks", unsafe { (self.add_patches)(image.as_ptr(), context) })
    }

    /// # Safety
    /// As [`Self::add_callbacks`], which must have run for the module's context.
    pub unsafe fn patch(&self, module: Handle) -> Result<()> {
        let choose = |(instruction, callback): (u32, &CStr)| {
            // SAFETY: the caller's promise.
            let outcome =
                unsafe { (self.patch_instructions)(instruction, module, callback.as_ptr()) };
            self.checked("choose a module's instructions", outcome)
        };
        PATCHES.into_iter().try_for_each(choose)?;
        if NEWER_PATCHES.into_iter().try_for_each(choose).is_err() {
            static WARNED: Once = Once::new();
            WARNED.call_once(|| {
                say("warning: bulk (TMA) stores are not checked; they need the Sanitizer library of CUDA 12.9 or later")
            });
        }
        // SAFETY: the caller's promise.
        self.checked("patch a module", unsafe { (self.patch_module)(module) })
    }

    /// It is set for the function, since a graph's nodes mix up what is set for their launches.
    pub fn set_user_data(&self, of: &LaunchData, user_data: u64) -> Result<()> {
        // SAFETY: the driver lends `of` only while its handles are live.
        let outcome = unsafe { (self.set_data)(of.function, user_data) };
        self.checked("give a launch its data", outcome)
    }

    /// The address and size of a function in the module of `launch`.
    pub fn place_of(&self, launch: &LaunchData, name: &CStr) -> Result<(u64, u64)> {
        let (mut pc, mut bytes) = (0, 0);
        // SAFETY: as in `set_user_data`.
        let outcome =
            unsafe { (self.pc_and_size)(launch.module, name.as_ptr(), &mut pc, &mut bytes) };
        self.checked("find a kernel's code", outcome).map(|()| (pc, bytes))
    }
}
