//! MPI's answers about a rank's machine.

use std::ffi::{CStr, c_char, c_int};

use gin_provider::node_name;

use super::{beneath, node, write_name};

/// A pointer in Open MPI and an `int` in MPICH. A register carries either.
pub type Communicator = usize;

pub(crate) const LIBRARIES: [&CStr; 4] =
    [c"libmpi.so.40", c"libmpi.so.12", c"libmpich.so.12", c"libmpi_abi.so.0"];

/// MPI's function `name`.
///
/// # Safety
/// `F` must be a pointer to a function of that name's type.
unsafe fn of_mpi<F>(name: &CStr) -> Option<F> {
    // SAFETY: the caller's promise.
    unsafe { beneath(name, &LIBRARIES) }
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
            *length =
                write_name(&node_name(node), std::slice::from_raw_parts_mut(name, ROOM)) as c_int;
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
