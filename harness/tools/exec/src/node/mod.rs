//! The body of `gin-tests-node`, the library that makes a program see its virtual node as its machine.
//!
//! Programs choose a GPU by their place among the ranks of their machine. They learn it from the host
//! name or from MPI, so this answers both. MPI's own code keeps the truth, which it needs to connect.

mod host_name;
mod mpi;
pub(crate) mod other_nccl;

use std::ffi::{CStr, c_char};

use gin_setup::node_name;

pub use self::host_name::{getaddrinfo, gethostbyname, gethostname, uname};
pub use self::mpi::{Communicator, processor_name, split_by_type};

/// The library's file, beside `gin-tests`.
pub const FILE_NAME: &str = "gin-tests-node";
/// Holds the virtual node's number.
pub(crate) const VARIABLE: &str = "GIN_TESTS_NODE";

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
