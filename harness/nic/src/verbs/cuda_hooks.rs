//! The two calls of the CUDA driver that `gin-tests-verbs` stands before.
//!
//! - `cuMemHostRegister` maps a doorbell page into a GPU. Libraries say that it is device memory, and
//!   the driver refuses that of this adapter's pages. So for those alone the flag is dropped.
//! - `cuMemGetHandleForAddressRange` exports a DMA-BUF, and the adapter is told what that stands for.
//!
//! Libraries do not link these. They, and the CUDA runtime within them, ask `dlsym` or the driver's own
//! `cuGetProcAddress`, of which there are two versions that hand out each other. All three are hooked.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::verbs::Implementation;
use crate::verbs::preload::{Host, implementation};

const CUDA_SUCCESS: c_int = 0;
const CU_MEMHOSTREGISTER_IOMEMORY: c_uint = 4;
const CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD: c_uint = 1;
/// From these versions of CUDA on, each name means the function's second version.
const SECOND_LOOKUP: c_int = 12000;
const SECOND_REGISTER: c_int = 6050;
/// The version under which the C library has always had `dlsym`.
const DLSYM_VERSION: &CStr =
    if cfg!(target_arch = "x86_64") { c"GLIBC_2.2.5" } else { c"GLIBC_2.17" };

#[derive(Clone, Copy)]
enum Hook {
    FirstLookup,
    SecondLookup,
    Register,
    Export,
}

/// The driver's own function for each [`Hook`]. It is set before the hook is handed out.
static REAL: [AtomicUsize; 4] = [const { AtomicUsize::new(0) }; 4];
static HOST: OnceLock<&Host> = OnceLock::new();

type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> usize;
/// The first version lacks the last argument, and ignores it.
type Lookup = unsafe extern "C" fn(*const c_char, *mut usize, c_int, u64, usize) -> c_int;
type Register = unsafe extern "C" fn(usize, usize, c_uint) -> c_int;
type Export = unsafe extern "C" fn(*mut c_int, u64, usize, c_uint, u64) -> c_int;

impl Hook {
    fn of_symbol(name: &[u8]) -> Option<Self> {
        match name {
            b"cuGetProcAddress" => Some(Self::FirstLookup),
            b"cuGetProcAddress_v2" => Some(Self::SecondLookup),
            b"cuMemHostRegister_v2" => Some(Self::Register),
            b"cuMemGetHandleForAddressRange" => Some(Self::Export),
            _ => None,
        }
    }

    /// The driver's lookup takes a name without its version, and the caller's version of CUDA.
    fn of_lookup(name: &[u8], version: c_int) -> Option<Self> {
        match name {
            b"cuGetProcAddress" if version >= SECOND_LOOKUP => Some(Self::SecondLookup),
            b"cuMemHostRegister" if version >= SECOND_REGISTER => Some(Self::Register),
            _ => Self::of_symbol(name),
        }
    }

    /// What to hand out in place of `real`.
    fn before(self, real: usize) -> usize {
        let own = match self {
            Self::FirstLookup => look_up::<{ Self::FirstLookup as usize }> as Lookup as usize,
            Self::SecondLookup => look_up::<{ Self::SecondLookup as usize }> as Lookup as usize,
            Self::Register => register as Register as usize,
            Self::Export => export as Export as usize,
        };
        // The two ways of asking may give different addresses for one function. Either will do.
        if real != own {
            REAL[self as usize].store(real, Ordering::Release);
        }
        own
    }
}

/// # Safety
/// `F` must be the type of that hook's function.
unsafe fn real<F>(hook: usize) -> F {
    // SAFETY: the caller's promise.
    unsafe { std::mem::transmute_copy(&REAL[hook].load(Ordering::Acquire)) }
}

fn adapter() -> Option<&'static Implementation> {
    HOST.get().map(|host| implementation(host))
}

unsafe extern "C" fn look_up<const HOOK: usize>(
    name: *const c_char,
    function: *mut usize,
    version: c_int,
    flags: u64,
    outcome: usize,
) -> c_int {
    // SAFETY: these are the program's arguments, and valid if the driver has accepted them.
    unsafe {
        let status = real::<Lookup>(HOOK)(name, function, version, flags, outcome);
        if status == CUDA_SUCCESS
            && *function != 0
            && let Some(hook) = Hook::of_lookup(CStr::from_ptr(name).to_bytes(), version)
        {
            *function = hook.before(*function);
        }
        status
    }
}

unsafe extern "C" fn register(address: usize, bytes: usize, mut flags: c_uint) -> c_int {
    if flags & CU_MEMHOSTREGISTER_IOMEMORY != 0
        && adapter().is_some_and(|adapter| (adapter.is_in_doorbell_page)(address))
    {
        flags &= !CU_MEMHOSTREGISTER_IOMEMORY;
    }
    // SAFETY: these are the program's arguments.
    unsafe { real::<Register>(Hook::Register as usize)(address, bytes, flags) }
}

unsafe extern "C" fn export(
    handle: *mut c_int,
    address: u64,
    bytes: usize,
    kind: c_uint,
    flags: u64,
) -> c_int {
    // SAFETY: these are the program's arguments.
    let status =
        unsafe { real::<Export>(Hook::Export as usize)(handle, address, bytes, kind, flags) };
    if status == CUDA_SUCCESS
        && kind == CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD
        && let Some(adapter) = adapter()
    {
        // SAFETY: the driver has just written a descriptor there.
        (adapter.note_dma_buf)(unsafe { *handle }, address, bytes as u64);
    }
    status
}

fn real_dlsym() -> Dlsym {
    static FOUND: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: the names are C strings, and the C library comes after this one and has that function.
    unsafe {
        if FOUND.load(Ordering::Relaxed) == 0 {
            let found = libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), DLSYM_VERSION.as_ptr());
            FOUND.store(found as usize, Ordering::Relaxed);
        }
        std::mem::transmute(FOUND.load(Ordering::Relaxed))
    }
}

/// The function that a call of `dlsym` goes on to. For all but the hooked names it is the real one,
/// whose answer may depend on who calls it. It does for the two handles that are no library.
///
/// # Safety
/// `name` must be a C string.
pub unsafe fn dlsym_for(library: *mut c_void, name: *const c_char, host: &'static Host) -> Dlsym {
    // SAFETY: the caller's promise.
    let hook = Hook::of_symbol(unsafe { CStr::from_ptr(name) }.to_bytes());
    if hook.is_none() || library == libc::RTLD_NEXT || library == libc::RTLD_DEFAULT {
        return real_dlsym();
    }
    HOST.get_or_init(|| host);
    hooked_dlsym
}

unsafe extern "C" fn hooked_dlsym(library: *mut c_void, name: *const c_char) -> usize {
    // SAFETY: these are the program's arguments.
    let (found, name) = unsafe { (real_dlsym()(library, name), CStr::from_ptr(name)) };
    Hook::of_symbol(name.to_bytes()).filter(|_| found != 0).map_or(found, |hook| hook.before(found))
}

/// Defines `dlsym`, for a crate that has a `static HOST:` [`Host`].
#[macro_export]
macro_rules! define_cuda_hooks {
    () => {
        unsafe extern "C" fn choose_dlsym(
            library: *mut ::std::ffi::c_void,
            name: *const ::std::ffi::c_char,
        ) -> usize {
            // SAFETY: the program passes the arguments of `dlsym`.
            unsafe { $crate::verbs::cuda_hooks::dlsym_for(library, name, &HOST) as usize }
        }

        /// It jumps to the chosen function, which then sees the program as its caller.
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn dlsym() {
            #[cfg(target_arch = "x86_64")]
            ::std::arch::naked_asm!(
                ".cfi_startproc",
                "sub rsp, 24", ".cfi_adjust_cfa_offset 24",
                "mov [rsp], rdi", "mov [rsp + 8], rsi",
                "call {choose}",
                "mov rdi, [rsp]", "mov rsi, [rsp + 8]",
                "add rsp, 24", ".cfi_adjust_cfa_offset -24",
                "jmp rax",
                ".cfi_endproc",
                choose = sym choose_dlsym,
            );
            #[cfg(target_arch = "aarch64")]
            ::std::arch::naked_asm!(
                ".cfi_startproc",
                "stp x29, x30, [sp, #-32]!", ".cfi_def_cfa_offset 32", ".cfi_offset 29, -32", ".cfi_offset 30, -24",
                "stp x0, x1, [sp, #16]",
                "bl {choose}",
                "mov x16, x0", "ldp x0, x1, [sp, #16]",
                "ldp x29, x30, [sp], #32", ".cfi_def_cfa_offset 0",
                "br x16",
                ".cfi_endproc",
                choose = sym choose_dlsym,
            );
        }
    };
}
