//! The body of `gin-tests-verbs`, the library that a process preloads.
//!
//! It stands before the real `libibverbs` and `libmlx5`, whether a program links them or opens them
//! by name. MPI keeps the real ones: it gets their devices, and a call goes where its handle came from.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};

use crate::verbs::refusals::{self, Answer};
use crate::verbs::{IMPLEMENTATION, Implementation};

/// The library's file, beside `gin-tests`.
pub const FILE_NAME: &str = "gin-tests-verbs";
pub const VARIABLE: &str = "LD_PRELOAD";
const VERBS: &CStr = c"libibverbs.so.1";
const MLX5: &CStr = c"libmlx5.so.1";
/// How the files of MPI's libraries and components begin.
const MPI_FILES: [&str; 5] = ["libmpi", "libopen-pal", "libopen-rte", "libpmix", "mca_"];

/// The library beside `executable`, or why this installation has none.
pub fn library_beside(executable: &Path) -> Result<std::path::PathBuf> {
    ensure!(
        cfg!(rdma_core),
        "--nic soft-ib was left out of this build; install libibverbs-dev or rdma-core-devel, and build again"
    );
    let library = executable.with_file_name(FILE_NAME);
    ensure!(
        library.is_file(),
        "{} is missing; it is built and installed with gin-tests",
        library.display()
    );
    Ok(library)
}

/// The value of [`VARIABLE`] that puts the library beside `executable` before what this process
/// was given there.
pub fn value_for(executable: &Path) -> Result<String> {
    let library = library_beside(executable)?;
    let path = as_entry(&library).with_context(|| {
        format!(
            "{} cannot be preloaded; install gin-tests where the path has no space or colon",
            library.display()
        )
    })?;
    Ok(std::env::var(VARIABLE).map_or(path.into(), |others| format!("{path}:{others}")))
}

/// `library` as an entry of [`VARIABLE`], which has no way to quote its separators.
pub fn as_entry(library: &Path) -> Option<&str> {
    library.to_str().filter(|path| !path.contains([' ', ':']))
}

type Dlopen = unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void;

fn real_dlopen() -> Dlopen {
    // SAFETY: the C library comes after this one, and has that function.
    unsafe { std::mem::transmute(libc::dlsym(libc::RTLD_NEXT, c"dlopen".as_ptr())) }
}

/// The file that holds `address`.
fn file_of(address: *const c_void) -> Option<&'static CStr> {
    // SAFETY: zeros are a valid `Dl_info`. The name lasts as long as the code, which is running.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let is_known = libc::dladdr(address, &mut info) != 0 && !info.dli_fname.is_null();
        is_known.then(|| CStr::from_ptr(info.dli_fname))
    }
}

fn base_name(path: &CStr) -> &[u8] {
    path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
}

fn own_file() -> &'static CStr {
    file_of(own_file as *const c_void).unwrap_or_default()
}

/// The file of each function that this call is made from.
pub fn callers() -> impl Iterator<Item = &'static CStr> {
    let mut frames = [std::ptr::null_mut(); 256];
    // SAFETY: it is told the length.
    let count = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int) };
    frames.into_iter().take(count.max(0) as usize).filter_map(|frame| file_of(frame))
}

pub fn is_beneath_mpi() -> bool {
    callers()
        .any(|file| MPI_FILES.iter().any(|start| base_name(file).starts_with(start.as_bytes())))
}

/// Points `path` at this library if it names one that this stands for, and gives the real `dlopen`.
///
/// # Safety
/// `path` must be null or a C string.
pub unsafe extern "C" fn redirect(path: &mut *const c_char) -> Dlopen {
    // SAFETY: the caller's promise.
    let name = (!path.is_null()).then(|| base_name(unsafe { CStr::from_ptr(*path) }));
    let is_named = |library: &CStr| {
        name.is_some_and(|it| [it, &[it, b".1"].concat()].contains(&library.to_bytes()))
    };
    if [VERBS, MLX5].into_iter().any(is_named) && !is_beneath_mpi() {
        *path = own_file().as_ptr();
    }
    real_dlopen()
}

/// What the library that holds the NIC needs, under `gin-tests exec`.
pub struct Host {
    /// A library beside this one that also reaches GPU memory.
    pub richer: &'static str,
    /// Installs the NIC in this library instead, where that one cannot be loaded.
    pub install: fn(),
}

/// A worker holds the NIC itself. So may a plugin that is already loaded.
pub(crate) fn implementation(host: &Host) -> &'static Implementation {
    static FOUND: OnceLock<&Implementation> = OnceLock::new();
    FOUND.get_or_init(|| {
        let own = own_file().to_bytes();
        let folder = &own[..own.len() - base_name(own_file()).len()];
        let richer = CString::new([folder, host.richer.as_bytes()].concat()).unwrap_or_default();
        // SAFETY: the names are C strings, and whatever has that symbol defines it with this crate.
        let found = unsafe {
            let look_in = |library| {
                libc::dlsym(library, c"gin_tests_verbs".as_ptr()).cast::<Implementation>().as_ref()
            };
            let load = || real_dlopen()(richer.as_ptr(), libc::RTLD_NOW).as_mut();
            look_in(libc::RTLD_DEFAULT).or_else(|| look_in(load()?))
        };
        found.unwrap_or_else(|| {
            (host.install)();
            &IMPLEMENTATION
        })
    })
}

/// The real library's function. `flags` say whether that library may be loaded for it.
fn real_function(name: &CStr, flags: c_int) -> Option<usize> {
    let is_of_mlx5 = name.to_str().is_ok_and(|it| it.trim_start_matches('_').starts_with("mlx5"));
    let library = if is_of_mlx5 { MLX5 } else { VERBS };
    // SAFETY: the names are C strings. The library is left open, because the function is about to run.
    unsafe {
        let library = real_dlopen()(library.as_ptr(), libc::RTLD_LAZY | flags).as_mut()?;
        Some(libc::dlsym(library, name.as_ptr()) as usize).filter(|&function| function != 0)
    }
}

/// What decides whether a call is for the adapter or for the real library.
enum Decider {
    /// The handle that is its first argument.
    Handle,
    /// The handle with which the struct begins that its first argument points to.
    HeldHandle,
    /// The handles that `mlx5dv_init_obj` is asked about.
    Objects,
    /// Whether MPI calls it, since it is about the process and its devices.
    Caller,
    /// It only converts a value, which the real library does for everyone.
    Nothing,
}

fn decider_of(name: &CStr) -> Decider {
    match name.to_str().unwrap_or_default() {
        "ibv_ack_async_event" | "mlx5dv_create_mkey" => Decider::HeldHandle,
        "mlx5dv_init_obj" => Decider::Objects,
        "ibv_get_device_list"
        | "ibv_import_device"
        | "mlx5dv_get_vfio_device_list"
        | "ibv_fork_init"
        | "ibv_is_fork_initialized" => Decider::Caller,
        "ibv_event_type_str" | "ibv_node_type_str" | "ibv_port_state_str" | "ibv_wc_status_str"
        | "ibv_rate_to_mbps" | "ibv_rate_to_mult" | "mbps_to_ibv_rate" | "mult_to_ibv_rate" => {
            Decider::Nothing
        }
        _ => Decider::Handle,
    }
}

/// Every exported function takes at most this many integers or pointers, and returns at most one.
pub type Arguments = [usize; 7];

/// Calls the adapter's function `name`, or the real library's.
///
/// # Safety
/// `arguments` must begin with valid arguments of that function.
pub unsafe fn route(name: &CStr, arguments: Arguments, host: &Host) -> usize {
    let [a, b, c, d, e, f, g] = arguments;
    let owns = |handle| (implementation(host).owns)(handle);
    // Whoever has a real handle, or is MPI and asks for one, has loaded the real library.
    let real_if = |is_real: bool| is_real.then(|| real_function(name, libc::RTLD_NOLOAD)).flatten();
    let real = match decider_of(name) {
        Decider::Handle => real_if(!owns(a)),
        // SAFETY: the caller's promise.
        Decider::HeldHandle => real_if(!owns(unsafe { *(a as *const usize) })),
        // SAFETY: as above.
        Decider::Objects => real_if(!unsafe { asked_objects(a, b) }.any(owns)),
        Decider::Caller => real_if(is_beneath_mpi()),
        Decider::Nothing => real_function(name, libc::RTLD_LOCAL),
    };
    // SAFETY: `name` is a C string.
    let function =
        real.unwrap_or_else(|| unsafe { (implementation(host).function)(name.as_ptr()) });
    if function == 0 {
        // Only a build without the adapter lacks any, and that is never preloaded.
        return refusals::aloud(&name.to_string_lossy(), Answer::Null);
    }
    type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize) -> usize;
    // SAFETY: the caller's promise. C's calling conventions let a function ignore further arguments.
    unsafe { std::mem::transmute::<usize, Function>(function)(a, b, c, d, e, f, g) }
}

/// The handles that `mlx5dv_init_obj` is asked about. Its struct has a handle and an answer for
/// each bit of `kinds`.
///
/// # Safety
/// They must be that function's arguments.
unsafe fn asked_objects(objects: usize, kinds: usize) -> impl Iterator<Item = usize> {
    const KINDS: usize = 8;
    // SAFETY: the caller's promise.
    let handle = move |kind: usize| unsafe { *(objects as *const usize).add(2 * kind) };
    (0..KINDS).filter(move |kind| kinds >> kind & 1 == 1).map(handle)
}

/// Defines the exported functions, for a crate that has a `static HOST:` [`Host`].
#[macro_export]
macro_rules! define_functions {
    ($($name:ident)+) => {
        $(
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize) -> usize {
                let name = ::std::ffi::CStr::from_bytes_until_nul(concat!(stringify!($name), "\0").as_bytes());
                // SAFETY: the program passes that function's arguments, and the rest are ignored.
                unsafe { $crate::verbs::preload::route(name.unwrap_or_default(), [a, b, c, d, e, f, g], &HOST) }
            }
        )+

        /// It jumps to the real one, which finds libraries by the search path of its caller.
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn dlopen() {
            #[cfg(target_arch = "x86_64")]
            ::std::arch::naked_asm!(
                ".cfi_startproc",
                "sub rsp, 24", ".cfi_adjust_cfa_offset 24",
                "mov [rsp], rdi", "mov [rsp + 8], rsi",
                "mov rdi, rsp", "call {redirect}",
                "mov rdi, [rsp]", "mov rsi, [rsp + 8]",
                "add rsp, 24", ".cfi_adjust_cfa_offset -24",
                "jmp rax",
                ".cfi_endproc",
                redirect = sym $crate::verbs::preload::redirect,
            );
            #[cfg(target_arch = "aarch64")]
            ::std::arch::naked_asm!(
                ".cfi_startproc",
                "stp x29, x30, [sp, #-32]!", ".cfi_def_cfa_offset 32", ".cfi_offset 29, -32", ".cfi_offset 30, -24",
                "stp x0, x1, [sp, #16]",
                "add x0, sp, #16", "bl {redirect}",
                "mov x16, x0", "ldp x0, x1, [sp, #16]",
                "ldp x29, x30, [sp], #32", ".cfi_def_cfa_offset 0",
                "br x16",
                ".cfi_endproc",
                redirect = sym $crate::verbs::preload::redirect,
            );
        }
    };
}
