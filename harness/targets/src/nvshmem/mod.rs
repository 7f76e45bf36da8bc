//! NVIDIA's NVSHMEM as a target.
//!
//! A worker loads its host library with no headers, since the few calls that it makes are the same in
//! every release. Kernels are compiled against the release's headers, and linked with its device
//! library. One such kernel serves every backend, which variables choose as the library starts.

mod backend;
mod comm;
mod doctor;
mod host_name;
mod install;
mod library;
mod provider;
mod streams;
mod transport;
mod variables;

pub use provider::NVSHMEM;
