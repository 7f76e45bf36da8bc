//! The cases, one file for each group. They know no vendor and no MPI.

mod alltoall;
mod barrier;
mod collective;
mod context;
mod counter;
mod lifecycle;
mod put;
mod scenario;
mod setup;
mod signal;

use gin_api::Case;

/// Every case, in the order in which they run.
pub fn all() -> Vec<Case> {
    [
        put::cases,
        signal::cases,
        counter::cases,
        barrier::cases,
        alltoall::cases,
        context::cases,
        setup::cases,
        lifecycle::cases,
        collective::cases,
    ]
    .iter()
    .flat_map(|group| group())
    .collect()
}
