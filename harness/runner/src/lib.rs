//! Runs cases on every rank of a job.
//!
//! - [`plan`] decides which cases run, and in what kind of worker.
//! - [`pool`] keeps the workers, on rank 0, and has them run one case at a time.
//! - [`process`] starts and kills processes on each rank, and carries messages between them.
//! - [`suite`] runs a plan through the pool, as a stream of events.

pub mod plan;
pub mod pool;
pub mod process;
pub mod suite;
