//! The functions of libnccl, and of the host calls compiled against it.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use gin_api::target::stream_call::HostWait;
use gin_api::target::{Address, AsyncError, WindowHandle};
use gin_api::{FailedConnection, Refusal};
use gin_kernels::abi::{CommOptions, Granted, Properties, Resources, Team, TeamShape};
use libloading::os::unix::{Library as Loaded, RTLD_GLOBAL, RTLD_NOW};

use crate::nccl::{Install, Release};

pub(crate) type CommHandle = *mut c_void;
type Code = c_int;
type PointerQuery = unsafe extern "C" fn(WindowHandle, usize, c_int, &mut Address) -> Code;

#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct UniqueId(pub [u8; 128]);

#[rustfmt::skip]
pub(crate) struct Library {
    pub unique_id: unsafe extern "C" fn(&mut UniqueId) -> Code,
    pub create_comm: unsafe extern "C" fn(&mut CommHandle, c_int, &UniqueId, c_int, &CommOptions) -> Code,
    pub split: unsafe extern "C" fn(CommHandle, c_int, c_int, &mut CommHandle, *const c_void) -> Code,
    pub shrink: unsafe extern "C" fn(CommHandle, *mut c_int, c_int, &mut CommHandle, *const c_void, c_int) -> Code,
    pub recovery: Option<Recovery>,
    pub suspension: Option<Suspension>,
    pub finish_call: unsafe extern "C" fn(CommHandle, Code) -> Code,
    pub finalize: unsafe extern "C" fn(CommHandle) -> Code,
    pub abort: unsafe extern "C" fn(CommHandle) -> Code,
    pub destroy: unsafe extern "C" fn(CommHandle) -> Code,
    async_error: unsafe extern "C" fn(CommHandle, &mut Code) -> Code,
    pub mem_alloc: unsafe extern "C" fn(&mut Address, usize) -> Code,
    pub mem_free: unsafe extern "C" fn(Address) -> Code,
    pub register: unsafe extern "C" fn(CommHandle, Address, usize, &mut WindowHandle, c_int) -> Code,
    pub deregister: unsafe extern "C" fn(CommHandle, WindowHandle) -> Code,
    pub reduce_scatter: unsafe extern "C" fn(Address, Address, usize, c_int, c_int, CommHandle, *mut c_void) -> Code,
    pub all_gather: unsafe extern "C" fn(Address, Address, usize, c_int, CommHandle, *mut c_void) -> Code,
    pub all_to_all: unsafe extern "C" fn(Address, Address, usize, c_int, CommHandle, *mut c_void) -> Code,
    pub all_reduce: unsafe extern "C" fn(Address, Address, usize, c_int, c_int, CommHandle, *mut c_void) -> Code,
    pub group_start: extern "C" fn() -> Code,
    pub group_end: unsafe extern "C" fn() -> Code,
    pub one_sided: Option<OneSided>,
    pub lsa_pointer: Option<PointerQuery>,
    pub peer_pointer: Option<PointerQuery>,
    pub kernel_comm_bytes: extern "C" fn() -> usize,
    pub create_kernel_comm: unsafe extern "C" fn(CommHandle, &Resources, bool, bool, *mut u64, &mut Granted) -> Code,
    pub try_dev_comm_of: unsafe extern "C" fn(CommHandle, u32, &Resources, &mut u32) -> Code,
    pub destroy_kernel_comm: unsafe extern "C" fn(CommHandle, *const u64) -> Code,
    pub team: unsafe extern "C" fn(CommHandle, Team, &mut TeamShape),
    pub properties: unsafe extern "C" fn(CommHandle, &mut Properties) -> Code,
    pub host_puts: unsafe extern "C" fn(CommHandle) -> c_int,
    pub install: Install,
    error_string: extern "C" fn(Code) -> *const c_char,
    last_error: extern "C" fn(CommHandle) -> *const c_char,
}

/// `ncclPutSignal` and its kin.
#[rustfmt::skip]
pub(crate) struct OneSided {
    pub put: unsafe extern "C" fn(Address, usize, c_int, c_int, WindowHandle, usize, c_int, c_int, u32, CommHandle, *mut c_void) -> Code,
    pub signal: unsafe extern "C" fn(c_int, c_int, c_int, u32, CommHandle, *mut c_void) -> Code,
    pub wait: unsafe extern "C" fn(c_int, *mut HostWait, CommHandle, *mut c_void) -> Code,
}

/// `ncclCommRevoke`, and the calls that grow a communicator.
#[rustfmt::skip]
#[derive(Clone, Copy)]
pub(crate) struct Recovery {
    pub revoke: unsafe extern "C" fn(CommHandle, c_int) -> Code,
    pub unique_id: unsafe extern "C" fn(CommHandle, &mut UniqueId) -> Code,
    pub grow: unsafe extern "C" fn(CommHandle, c_int, Option<&UniqueId>, c_int, &mut CommHandle, *const c_void) -> Code,
}

#[derive(Clone, Copy)]
pub(crate) struct Suspension {
    pub suspend: unsafe extern "C" fn(CommHandle, c_int) -> Code,
    pub resume: unsafe extern "C" fn(CommHandle) -> Code,
}

/// Loads a library for good, so that its functions stay valid.
///
/// # Safety
/// Its initialisers run.
unsafe fn open(path: &Path) -> Result<&'static Loaded> {
    // SAFETY: the caller's promise.
    let loaded = unsafe { Loaded::open(Some(path), RTLD_NOW | RTLD_GLOBAL) };
    Ok(Box::leak(Box::new(loaded.with_context(|| format!("cannot load {}", path.display()))?)))
}

/// # Safety
/// `F` must be the function's type.
unsafe fn function<F: Copy>(library: &Loaded, name: &str) -> Result<F> {
    // SAFETY: the caller's promise.
    Ok(*unsafe { library.get::<F>(name) }.with_context(|| format!("the library has no {name}"))?)
}

impl Install {
    /// Loads the library for good, and fails unless it is the release that its headers are of.
    pub fn matches_its_headers(&self) -> Result<()> {
        self.open().map(drop)
    }

    fn open(&self) -> Result<&'static Loaded> {
        let mut code = 0;
        // SAFETY: the user chose this library to be run, and the function's type follows nccl.h.
        let library = unsafe {
            let library = open(&self.library)?;
            function::<extern "C" fn(&mut c_int) -> Code>(library, "ncclGetVersion")?(&mut code);
            library
        };
        let (actual, headers, path) =
            (Release::from_code(code as u32), self.release, self.library.display());
        ensure!(
            actual == headers,
            "{path} is {} {actual}, but its headers are of {headers}",
            self.name()
        );
        Ok(library)
    }
}

impl Library {
    pub fn load(install: &Install, host_calls: &Path) -> Result<Self> {
        // SAFETY: the user chose this library to be run, the host calls are the suite's own, and
        // the fields' types follow nccl.h and host_calls.cc.
        unsafe {
            let nccl = install.open()?;
            let ours = open(host_calls)?;
            let one_sided = || {
                anyhow::Ok(OneSided {
                    put: function(nccl, "ncclPutSignal")?,
                    signal: function(nccl, "ncclSignal")?,
                    wait: function(nccl, "ncclWaitSignal")?,
                })
            };
            let recovery = || {
                anyhow::Ok(Recovery {
                    revoke: function(nccl, "ncclCommRevoke")?,
                    unique_id: function(nccl, "ncclCommGetUniqueId")?,
                    grow: function(nccl, "ncclCommGrow")?,
                })
            };
            let suspension = || {
                anyhow::Ok(Suspension {
                    suspend: function(nccl, "ncclCommSuspend")?,
                    resume: function(nccl, "ncclCommResume")?,
                })
            };
            Ok(Self {
                unique_id: function(nccl, "ncclGetUniqueId")?,
                create_comm: function(ours, "gin_create_comm")?,
                split: function(nccl, "ncclCommSplit")?,
                shrink: function(nccl, "ncclCommShrink")?,
                recovery: recovery().ok(),
                suspension: suspension().ok(),
                finish_call: function(ours, "gin_finish_call")?,
                finalize: function(nccl, "ncclCommFinalize")?,
                abort: function(nccl, "ncclCommAbort")?,
                destroy: function(nccl, "ncclCommDestroy")?,
                async_error: function(nccl, "ncclCommGetAsyncError")?,
                mem_alloc: function(nccl, "ncclMemAlloc")?,
                mem_free: function(nccl, "ncclMemFree")?,
                register: function(nccl, "ncclCommWindowRegister")?,
                deregister: function(nccl, "ncclCommWindowDeregister")?,
                reduce_scatter: function(nccl, "ncclReduceScatter")?,
                all_gather: function(nccl, "ncclAllGather")?,
                all_to_all: function(nccl, "ncclAlltoAll")?,
                all_reduce: function(nccl, "ncclAllReduce")?,
                group_start: function(nccl, "ncclGroupStart")?,
                group_end: function(nccl, "ncclGroupEnd")?,
                one_sided: one_sided().ok(),
                try_dev_comm_of: function(ours, "gin_try_dev_comm_of")?,
                lsa_pointer: function(nccl, "ncclGetLsaDevicePointer").ok(),
                peer_pointer: function(nccl, "ncclGetPeerDevicePointer").ok(),
                kernel_comm_bytes: function(ours, "gin_kernel_comm_bytes")?,
                create_kernel_comm: function(ours, "gin_create_kernel_comm")?,
                destroy_kernel_comm: function(ours, "gin_destroy_kernel_comm")?,
                team: function(ours, "gin_query_team")?,
                properties: function(ours, "gin_query_properties")?,
                host_puts: function(ours, "gin_query_host_puts")?,
                install: install.clone(),
                error_string: function(nccl, "ncclGetErrorString")?,
                last_error: function(nccl, "ncclGetLastError")?,
            })
        }
    }

    /// The communicator's asynchronous error. Any thread may ask.
    ///
    /// # Safety
    /// `comm` must be live, and no devComm of it may be made or destroyed meanwhile.
    pub unsafe fn error_of(&self, comm: CommHandle) -> Result<Option<AsyncError>, Refusal> {
        const CALL: &str = "ncclCommGetAsyncError";
        let mut error = 0;
        // SAFETY: the caller's promise.
        self.check(CALL, unsafe { (self.async_error)(comm, &mut error) })?;
        let refusal = self.check(CALL, error).err();
        Ok(refusal.map(|Refusal { reason, connection, .. }| AsyncError { reason, connection }))
    }

    /// Turns the result of `call` into an error in the library's own words.
    pub fn check(&self, call: &'static str, code: Code) -> Result<(), Refusal> {
        if code == 0 {
            return Ok(());
        }
        let texts = [(self.error_string)(code), (self.last_error)(std::ptr::null_mut())];
        // SAFETY: both functions return strings that last for the life of the library.
        let [kind, warning] = texts.map(|text| unsafe { CStr::from_ptr(text) }.to_string_lossy());
        let kind = kind.split(" (").next().unwrap_or_default();
        let reason = match warning.trim() {
            "" => kind.to_owned(),
            warning => format!("{kind} (last warning: {warning})"),
        };
        Err(Refusal { call, code, reason, connection: connection_in(&warning) })
    }
}

/// The connection that one of the library's warnings is about. No call of its API tells that, so
/// its words are read here, where they enter the suite.
fn connection_in(warning: &str) -> Option<FailedConnection> {
    const ANSWERS: [&str; 3] = ["Connection refused", "Connection reset", "Broken pipe"];
    let words = warning.split(|c: char| !c.is_ascii_digit() && c != '.');
    let addresses: Vec<_> = words.filter_map(|word| word.trim_matches('.').parse().ok()).collect();
    let was_answered = ANSWERS.iter().any(|answer| warning.contains(answer));
    (!addresses.is_empty()).then_some(FailedConnection { addresses, was_answered })
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    #[test]
    fn a_warning_tells_the_address_and_whether_it_answered() {
        for (why, was_answered) in [
            ("Connection refused", true),
            ("Connection reset by peer", true),
            ("Broken pipe", true),
            ("Network is unreachable", false),
        ] {
            let warning = format!("socketStartConnect: Connect to 10.0.0.3<4000> failed : {why}");
            let addresses = vec![Ipv4Addr::new(10, 0, 0, 3)];
            assert_eq!(connection_in(&warning), Some(FailedConnection { addresses, was_answered }));
        }
        assert_eq!(connection_in("this needs NCCL 2.29.7."), None);
    }
}
