//! The whole tool, for any list of cases. An executable hands its own to [`main`]; `examples/site` shows how.
//!
//! Every command begins as a `Request` and ends in `Outputs::close`. In between it runs `alone`, or as
//! a `job` that rank 0 leads.

mod alone;
mod args;
mod check;
mod compile;
mod files;
mod introduction;
mod job;
mod lead;
mod listing;
mod outputs;
mod request;
mod start;
mod suite;
mod work;
mod worker;

pub use gin_cases as cases;
pub use gin_targets::TARGETS;

pub use crate::start::main;
pub use crate::suite::Targets;
pub use crate::worker::GpuRuntime;
