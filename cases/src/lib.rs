//! The cases, by group. They know no vendor and no MPI.

mod alltoall;
mod barrier;
mod barrier_fence;
mod collective;
mod context;
mod cooperative;
mod cooperative_barrier;
mod counter;
mod error;
mod get;
mod heap;
mod lifecycle;
mod ordering;
mod proxy;
mod proxy_atomic;
mod proxy_channel;
mod put;
mod put_value;
mod scenario;
mod setup;
mod signal;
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
        counter::cases,
        ordering::cases,
        visibility::cases,
        cooperative::cases,
        cooperative_barrier::cases,
        proxy::cases,
        proxy_channel::cases,
        proxy_atomic::cases,
        heap::cases,
        barrier::cases,
        barrier_fence::cases,
        alltoall::cases,
        context::cases,
        window::cases,
        window_far::cases,
        timeout::cases,
        setup::cases,
        error::cases,
        lifecycle::cases,
        collective::cases,
    ]
    .iter()
    .flat_map(|group| group())
    .collect()
}
