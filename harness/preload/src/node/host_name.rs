//! The C library's answers about the host's name.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use gin_nic::verbs::preload::{callers, is_beneath_mpi};
use gin_provider::node_name;

use super::{next, node, other_nccl, spawned, write_name};

/// The file of the NCCL that this call is made from. NCCL asks for the host name as it starts.
fn calling_nccl() -> Option<&'static Path> {
    callers()
        .map(|file| Path::new(OsStr::from_bytes(file.to_bytes())))
        .find(|file| file.file_name().is_some_and(|it| it.as_bytes().starts_with(b"libnccl.so")))
}

/// # Safety
/// As the C function.
pub unsafe fn uname(system: *mut libc::utsname) -> c_int {
    // SAFETY: the caller's promise. The call fails for a bad pointer.
    unsafe {
        let status = libc::syscall(libc::SYS_uname, system) as c_int;
        if let Some(node) = node().filter(|_| status == 0 && !is_beneath_mpi()) {
            write_name(&node_name(node), &mut (*system).nodename);
        }
        status
    }
}

/// # Safety
/// As the C function.
pub unsafe fn gethostname(name: *mut c_char, length: usize) -> c_int {
    let for_nccl = calling_nccl().and_then(|library| {
        other_nccl::check(library);
        spawned::name_for_nccl()
    });
    // SAFETY: the caller's promise, and zeros are a valid `utsname`.
    unsafe {
        let mut system: libc::utsname = std::mem::zeroed();
        uname(&mut system);
        if let Some(name) = for_nccl {
            write_name(&name, &mut system.nodename);
        }
        let whole = CStr::from_ptr(system.nodename.as_ptr()).count_bytes() + 1;
        name.copy_from(system.nodename.as_ptr(), whole.min(length));
        if whole > length {
            *libc::__errno_location() = libc::ENAMETOOLONG;
            return -1;
        }
    }
    0
}

/// A program may look up the name that it was told. Every virtual node is this host.
///
/// # Safety
/// `name` must be null or a C string.
unsafe fn resolvable(name: *const c_char) -> *const c_char {
    let start = CString::new(node_name(0).trim_end_matches('0')).unwrap_or_default();
    // SAFETY: the caller's promise.
    let is_node =
        !name.is_null() && unsafe { CStr::from_ptr(name) }.to_bytes().starts_with(start.as_bytes());
    if is_node { c"localhost".as_ptr() } else { name }
}

/// # Safety
/// As the C function.
pub unsafe fn getaddrinfo(
    name: *const c_char,
    service: *const c_char,
    hints: *const c_void,
    found: *mut c_void,
) -> c_int {
    type Real =
        unsafe extern "C" fn(*const c_char, *const c_char, *const c_void, *mut c_void) -> c_int;
    // SAFETY: the caller's promise.
    unsafe {
        next::<Real>(c"getaddrinfo")
            .map_or(libc::EAI_FAIL, |real| real(resolvable(name), service, hints, found))
    }
}

/// # Safety
/// As the C function.
pub unsafe fn gethostbyname(name: *const c_char) -> *mut c_void {
    type Real = unsafe extern "C" fn(*const c_char) -> *mut c_void;
    // SAFETY: the caller's promise.
    unsafe {
        next::<Real>(c"gethostbyname").map_or(std::ptr::null_mut(), |real| real(resolvable(name)))
    }
}
