//! The cases, by group. They know no vendor and no MPI.

mod host_ring;
mod rccl_names;
pub mod scenario;

// The groups, in the order in which they run. Each has a function `cases`, which the build script calls.
mod put;
mod put_value;
mod get;
mod signal;
mod signal_shadow;
mod signal_reset;
mod counter;
mod ordering;
mod visibility;
mod cooperative;
mod cooperative_barrier;
mod cooperative_kinds;
mod proxy;
mod proxy_channel;
mod proxy_atomic;
mod heap;
mod barrier;
mod barrier_fence;
mod alltoall;
mod context;
mod context_cells;
mod context_sharing;
mod window;
mod window_far;
mod window_uneven;
mod window_segments;
mod timeout;
mod timeout_success;
mod host;
mod host_order;
mod host_first;
mod host_error;
mod graph;
mod comm;
mod setup;
mod setup_forms;
mod setup_adapter;
mod error;
mod lifecycle;
mod collective;
mod collective_copy;
mod settings;
mod gdaki;
mod sdma;
mod shmem;

use gin_api::Case;

/// Every case, in the order in which they run.
pub fn all() -> Vec<Case> {
    let groups: &[fn() -> Vec<Case>] = include!(concat!(env!("OUT_DIR"), "/groups.rs"));
    let cases = groups.iter().flat_map(|group| group());
    cases.map(rccl_names::with_rccl_names).map(Case::with_brief_kernels).collect()
}
