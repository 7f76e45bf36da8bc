//! The body of `gin-tests-verbs`, the library that a process preloads.
//!
//! It stands before the real `libibverbs` and `libmlx5`, whether a program links them or opens them
//! by name. MPI keeps the real ones: it gets their devices, and a call goes where its handle came from.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};

use crate::verbs::{IMPLEMENTATION, Implementation};

/// The library's file, beside `gin-tests`.
pub const FILE_NAME: &str = "gin-tests-verbs";
pub const VARIABLE: &str = "LD_PRELOAD";
const VERBS: &CStr = c"libibverbs.so.1";
const MLX5: &CStr = c"libmlx5.so.1";
/// How the files of MPI's libraries and components begin.
const MPI_FILES: [&str; 5] = ["libmpi", "libopen-pal", "libopen-rte", "libpmix", "mca_"];

/// The value of [`VARIABLE`] that puts the library beside `executable` before what this process
/// was given there.
pub fn value_for(executable: &Path) -> Result<String> {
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

/// The real library's function, if something has loaded that library.
fn real_function(name: &CStr) -> Option<usize> {
    let library = if name.to_bytes().starts_with(b"mlx5") { MLX5 } else { VERBS };
    // SAFETY: the names are C strings. The library is left open, because the function is about to run.
    unsafe {
        let library =
            real_dlopen()(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD).as_mut()?;
        Some(libc::dlsym(library, name.as_ptr()) as usize).filter(|&function| function != 0)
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
    let is_global = matches!(
        name.to_bytes(),
        b"ibv_get_device_list" | b"ibv_fork_init" | b"ibv_event_type_str"
    );
    // SAFETY: the caller's promise. Those two are given a struct that holds their handle.
    let is_ours = || unsafe {
        let handle = match name.to_bytes() {
            b"ibv_ack_async_event" => *(a as *const usize),
            b"mlx5dv_init_obj" => return has_own_object(a, b, host),
            _ => a,
        };
        (implementation(host).owns)(handle)
    };
    let is_real = match name.to_bytes() {
        b"ibv_event_type_str" => true,
        _ if is_global => is_beneath_mpi(),
        _ => !is_ours(),
    };
    // SAFETY: `name` is a C string.
    let own = || unsafe { (implementation(host).function)(name.as_ptr()) };
    let function = is_real.then(|| real_function(name)).flatten().unwrap_or_else(own);
    if function == 0 {
        return unimplemented(name);
    }
    type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize) -> usize;
    // SAFETY: the caller's promise. C's calling conventions let a function ignore further arguments.
    unsafe { std::mem::transmute::<usize, Function>(function)(a, b, c, d, e, f, g) }
}

/// Whether any handle among those that `mlx5dv_init_obj` is asked about is the adapter's. Its struct
/// has a handle and an answer for each bit of `kinds`.
///
/// # Safety
/// They must be that function's arguments.
unsafe fn has_own_object(objects: usize, kinds: usize, host: &Host) -> bool {
    // SAFETY: the caller's promise.
    let handle = |kind: usize| unsafe { *(objects as *const usize).add(2 * kind) };
    (0..7)
        .filter(|kind| kinds >> kind & 1 == 1)
        .any(|kind| (implementation(host).owns)(handle(kind)))
}

fn unimplemented(name: &CStr) -> usize {
    let name = name.to_string_lossy();
    crate::core::say(&format!("the soft NIC does not implement {name}"));
    // SAFETY: each thread has its own.
    unsafe { *libc::__errno_location() = libc::EOPNOTSUPP };
    let returns_pointer =
        ["_create_", "_import_", "_to_qp_ex"].iter().any(|part| name.contains(part));
    let is_negative = ["_rereg_", "_gid_table", "_from_wc"].iter().any(|part| name.contains(part));
    match (returns_pointer, is_negative) {
        (true, _) => 0,
        (_, true) => -1isize as usize,
        _ => libc::EOPNOTSUPP as usize,
    }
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
