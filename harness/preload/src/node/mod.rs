//! The body of `gin-tests-node`, the library that makes a program see its virtual node as its machine.
//!
//! Programs choose a GPU by their place among the ranks of their machine. They learn it from the host
//! name or from MPI, so this answers both. MPI's own code keeps the truth, which it needs to connect.

mod host_name;
mod inner_launcher;
pub(crate) mod mpi;
pub mod other_nccl;
mod spawned;

use std::ffi::{CStr, c_char};

pub use self::host_name::{getaddrinfo, gethostbyname, gethostname, uname};
pub use self::inner_launcher::take_place;
pub use self::mpi::{Communicator, processor_name, split_by_type};
use crate::place::Place;

/// The library's file, beside `gin-tests`.
pub const FILE_NAME: &str = "gin-tests-node";

fn node() -> Option<usize> {
    let place = Place::inherited()?;
    Some(Place { rank: spawned::seat().unwrap_or(place.rank), ..place }.node())
}

/// The function that `name` would be without this library.
///
/// # Safety
/// `F` must be a pointer to a function of that name's type.
unsafe fn next<F>(name: &CStr) -> Option<F> {
    // SAFETY: the caller's promise, and a null pointer is `None`.
    unsafe { std::mem::transmute_copy(&libc::dlsym(libc::RTLD_NEXT, name.as_ptr())) }
}

/// As [`next`], or else that of one of `libraries`. A language's binding may have loaded such a library
/// for itself alone, out of the usual search's sight.
///
/// # Safety
/// As [`next`].
pub(crate) unsafe fn beneath<F>(name: &CStr, libraries: &[&CStr]) -> Option<F> {
    // SAFETY: the caller's promise. The library stays open, because the function is about to run.
    let in_library = |library: &&CStr| unsafe {
        let library =
            libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD).as_mut()?;
        std::mem::transmute_copy::<_, Option<F>>(&libc::dlsym(library, name.as_ptr()))
    };
    // SAFETY: the caller's promise.
    unsafe { next(name) }.or_else(|| libraries.iter().find_map(in_library))
}

/// Writes `name` as a C string, cut to fit, and gives its length.
fn write_name(name: &str, into: &mut [c_char]) -> usize {
    let length = name.len().min(into.len().saturating_sub(1));
    into.iter_mut().zip(name.bytes().take(length).chain([0])).for_each(|(to, it)| *to = it as _);
    length
}
