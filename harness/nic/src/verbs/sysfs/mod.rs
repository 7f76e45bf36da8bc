//! The adapter's entry under `/sys`, as a program that has preloaded `gin-tests-verbs` sees it.
//!
//! Linux describes each RDMA device in `/sys/class/infiniband/NAME`. NCCL reads the kind of each GID
//! there, and NVSHMEM follows the link `device`. A real folder would outlast a job that is killed, so
//! the entry exists only in the answers of the C library's functions, which [`interpose`] stands before:
//!
//! - `tree` has the folders, the files and the link, and `attributes` what the files say.
//! - [`calls`] answers for a path of that tree. A file opens as unnamed memory. A question about its
//!   kind or its permissions is put to a real path of the same kind.
//! - [`listing`] answers for an open folder.
//!
//! Only absolute paths are known, so a program cannot enter a folder or open one as a descriptor.
//! MPI sees the machine's own `/sys`, as it sees the machine's own adapters.

#[cfg(rdma_core)]
mod attributes;
#[cfg(rdma_core)]
pub mod calls;
#[cfg(rdma_core)]
pub mod interpose;
#[cfg(rdma_core)]
pub mod listing;
#[cfg(rdma_core)]
mod tree;

/// A build without the adapter has no entry.
#[cfg(not(rdma_core))]
#[macro_export]
macro_rules! define_sysfs {
    () => {};
}
