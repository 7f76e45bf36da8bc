//! A worker runs cases for its supervisor, which can kill it. It talks over its standard input,
//! which is a socket, and keeps a black box that outlives a hang.

mod black_box;
mod catalog;
mod faults;
pub mod protocol;
mod rdma_devices;
pub mod rehearsal;
mod serve;
mod survey;
mod uplink;
mod vitals;

pub use black_box::{BlackBox, BlockState, Snapshot};
pub use catalog::{CaseName, Catalog, Generated};
pub use serve::{WorkerContext, serve};
pub use survey::{Grant, Survey, SurveyRequest};
pub use vitals::Vitals;

/// The first argument that makes an executable a worker. The path of its black box follows, and
/// then the name of the target.
pub const WORKER_ARGUMENT: &str = "--internal-worker";
