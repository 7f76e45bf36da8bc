//! The cases, by group. They know no vendor and no MPI.

mod alltoall;
mod barrier;
mod barrier_fence;
mod collective;
mod collective_copy;
mod comm;
mod context;
mod context_cells;
mod cooperative;
mod cooperative_barrier;
mod cooperative_kinds;
mod counter;
mod error;
mod get;
mod graph;
mod heap;
mod host;
mod host_error;
mod host_order;
mod host_ring;
mod lifecycle;
mod ordering;
mod proxy;
mod proxy_atomic;
mod proxy_channel;
mod put;
mod put_value;
mod rccl_names;
mod scenario;
mod sdma;
mod settings;
mod setup;
mod setup_forms;
mod signal;
mod signal_reset;
mod signal_shadow;
mod timeout;
mod visibility;
mod window;
mod window_far;

use gin_api::Case;

/// Every case, in the order in which they run.
pub fn all() -> Vec<Case> {
    [
        put::cases,
        put_value::cases,
        get::cases,
        signal::cases,
        signal_shadow::cases,
        signal_reset::cases,
        counter::cases,
        ordering::cases,
        visibility::cases,
        cooperative::cases,
        cooperative_barrier::cases,
        cooperative_kinds::cases,
        proxy::cases,
        proxy_channel::cases,
        proxy_atomic::cases,
        heap::cases,
        barrier::cases,
        barrier_fence::cases,
        alltoall::cases,
        context::cases,
        context_cells::cases,
        window::cases,
        window_far::cases,
        timeout::cases,
        host::cases,
        host_order::cases,
        host_error::cases,
        graph::cases,
        comm::cases,
        setup::cases,
        setup_forms::cases,
        error::cases,
        lifecycle::cases,
        collective::cases,
        collective_copy::cases,
        settings::cases,
        sdma::cases,
    ]
    .iter()
    .flat_map(|group| group())
    .map(rccl_names::with_rccl_names)
    .collect()
}
