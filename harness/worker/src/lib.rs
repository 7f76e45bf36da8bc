//! A worker runs cases for its supervisor, which can kill it. It talks over its standard input,
//! which is a socket, and keeps a black box that outlives a hang.

mod black_box;
pub mod protocol;
mod sabotage;
mod serve;
mod uplink;

pub use black_box::{BlackBox, BlockState, Snapshot};
pub use serve::{Equipment, serve};

/// The first argument that makes an executable a worker. The path of its black box follows.
pub const WORKER_ARGUMENT: &str = "--internal-worker";
