//! Setting a job up. Data moves one way, and no step changes what an earlier one has settled:
//!
//! 1. The [`Choices`] are what the command line asks for.
//! 2. Each rank finds its [`RankFacts`], and sends them to rank 0.
//! 3. The [`Deployment`] settles the target, the devices and the NIC, and how workers start.
//! 4. The [`Testbed`] starts the library once, and adds the library's own answer.

mod abilities;
mod assignment;
mod choices;
mod deployment;
mod exchange;
mod failure;
mod gpus;
mod hwloc;
mod network;
mod rank_devices;
mod rerun;
mod run_cases;
mod search;
mod settle;
mod stand_in;
pub mod suspects;
mod testbed;

pub use assignment::{Assignment, GpuAssignment};
pub use choices::{Choices, DeviceKind, Resolved};
pub use deployment::{Deployment, cpus_to_spin};
pub use exchange::Exchange;
pub use failure::{WorkerFailure, ranks_named_in};
pub use gin_provider::facts::RankFacts;
pub use search::{find_facts, library_in, user_variables};
pub use settle::has_network;
pub use stand_in::StandIn;
pub use testbed::Testbed;
