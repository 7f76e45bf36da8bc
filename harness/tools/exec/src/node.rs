//! The body of `gin-tests-node`, the library that makes a program see its virtual node as its machine.
//!
//! Programs choose a GPU by their place among the ranks of their machine. They learn it from the host
//! name or from MPI, so this answers both. MPI's own code keeps the truth, which it needs to connect.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Once;

use gin_setup::node_name;
use gin_verbs::preload::{callers, is_beneath_mpi};

/// The library's file, beside `gin-tests`.
pub const FILE_NAME: &str = "gin-tests-node";
/// Holds the virtual node's number.
pub(crate) const VARIABLE: &str = "GIN_TESTS_NODE";
/// Holds the real path of the NCCL that the program's variables were chosen for.
pub(crate) const NCCL_VARIABLE: &str = "GIN_TESTS_NCCL";

/// A pointer in Open MPI and an `int` in MPICH. A register carries either.
pub type Communicator = usize;

fn node() -> Option<usize> {
    std::env::var(VARIABLE).ok()?.parse().ok()
}

/// The function that `name` would be without this library.
///
/// # Safety
/// `F` must be a pointer to a function of that name's type.
unsafe fn next<F>(name: &CStr) -> Option<F> {
    // SAFETY: the caller's promise, and a null pointer is `None`.
    unsafe { std::mem::transmute_copy(&libc::dlsym(libc::RTLD_NEXT, name.as_ptr())) }
}

/// Writes the node's name as a C string, cut to fit, and gives its length.
fn write_name(node: usize, into: &mut [c_char]) -> usize {
    let name = node_name(node);
    let length = name.len().min(into.len().saturating_sub(1));
    into.iter_mut().zip(name.bytes().take(length).chain([0])).for_each(|(to, it)| *to = it as _);
    length
}

/// NCCL asks for the host name as it starts, which shows the copy that runs. PyTorch also loads a
/// copy of its own, which does no harm while nothing calls it.
fn warn_of_another_nccl() {
    static WARNED: Once = Once::new();
    let Some(wanted) = std::env::var_os(NCCL_VARIABLE) else { return };
    let other = callers()
        .map(|file| Path::new(OsStr::from_bytes(file.to_bytes())))
        .filter(|file| file.file_name().is_some_and(|it| it.as_bytes().starts_with(b"libnccl.so")))
        .filter_map(|file| file.canonicalize().ok())
        .find(|file| *file != *wanted);
    if let Some(other) = other {
        WARNED.call_once(|| {
            let warning = format!(
                "warning: the program has loaded {}, but its network was set up for {}; \
                 name the one that it loads with --lib\n",
                other.display(),
                wanted.display()
            );
            // Unlike `eprintln!`, this cannot panic.
            let _ = rustix::io::write(rustix::stdio::stderr(), warning.as_bytes());
        });
    }
}

/// # Safety
/// As the C function.
pub unsafe fn uname(system: *mut libc::utsname) -> c_int {
    // SAFETY: the caller's promise. The call fails for a bad pointer.
    unsafe {
        let status = libc::syscall(libc::SYS_uname, system) as c_int;
        if let Some(node) = node().filter(|_| status == 0 && !is_beneath_mpi()) {
            write_name(node, &mut (*system).nodename);
        }
        status
    }
}

/// # Safety
/// As the C function.
pub unsafe fn gethostname(name: *mut c_char, length: usize) -> c_int {
    warn_of_another_nccl();
    // SAFETY: the caller's promise, and zeros are a valid `utsname`.
    unsafe {
        let mut system: libc::utsname = std::mem::zeroed();
        uname(&mut system);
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

/// MPI's function `name`. A language's binding may have loaded MPI for itself alone, out of the
/// usual search's sight.
///
/// # Safety
/// `F` must be a pointer to a function of that name's type.
unsafe fn of_mpi<F>(name: &CStr) -> Option<F> {
    // SAFETY: the caller's promise. The library stays open, because the function is about to run.
    let in_library = |library: &CStr| unsafe {
        let library =
            libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD).as_mut()?;
        std::mem::transmute_copy::<_, Option<F>>(&libc::dlsym(library, name.as_ptr()))
    };
    let libraries = [c"libmpi.so.40", c"libmpi.so.12", c"libmpich.so.12", c"libmpi_abi.so.0"];
    // SAFETY: the caller's promise.
    unsafe { next(name) }.or_else(|| libraries.into_iter().find_map(in_library))
}

/// # Safety
/// As `MPI_Get_processor_name`.
pub unsafe fn processor_name(name: *mut c_char, length: *mut c_int) -> c_int {
    /// The least `MPI_MAX_PROCESSOR_NAME` of any MPI.
    const ROOM: usize = 128;
    type Real = unsafe extern "C" fn(*mut c_char, *mut c_int) -> c_int;
    // SAFETY: the caller's promise.
    unsafe {
        let status = of_mpi::<Real>(c"MPI_Get_processor_name").map_or(-1, |it| it(name, length));
        if let Some(node) = node().filter(|_| status == 0) {
            *length = write_name(node, std::slice::from_raw_parts_mut(name, ROOM)) as c_int;
        }
        status
    }
}

/// Splits as MPI does, and then by virtual node.
///
/// # Safety
/// As `MPI_Comm_split_type`.
pub unsafe fn split_by_type(
    whole: Communicator,
    kind: c_int,
    key: c_int,
    info: usize,
    part: *mut Communicator,
) -> c_int {
    type ByType =
        unsafe extern "C" fn(Communicator, c_int, c_int, usize, *mut Communicator) -> c_int;
    type Split = unsafe extern "C" fn(Communicator, c_int, c_int, *mut Communicator) -> c_int;
    type Free = unsafe extern "C" fn(*mut Communicator) -> c_int;
    // SAFETY: the caller's promise. An `int` fills the low half of a zeroed `Communicator`.
    unsafe {
        let (Some(by_type), Some(split), Some(free)) = (
            of_mpi::<ByType>(c"MPI_Comm_split_type"),
            of_mpi::<Split>(c"PMPI_Comm_split"),
            of_mpi::<Free>(c"PMPI_Comm_free"),
        ) else {
            return -1;
        };
        let Some(node) = node() else { return by_type(whole, kind, key, info, part) };
        // By node first, since a split by type may leave a rank with no communicator to split again.
        let mut of_node: Communicator = 0;
        match split(whole, node as c_int, 0, &mut of_node) {
            0 => {
                let status = by_type(of_node, kind, key, info, part);
                free(&mut of_node);
                status
            }
            status => status,
        }
    }
}
