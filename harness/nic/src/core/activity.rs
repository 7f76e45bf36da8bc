//! What a NIC tells whoever watches it, besides its findings.

use crate::trace::TraceEvent;
use serde::{Deserialize, Serialize};

use crate::core::Failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Activity {
    /// It is making its first connection.
    Connected,
    /// It has been given its first request for another process.
    Posted,
    /// A request has failed: one of its own, or a peer's that has taken a queue pair with it.
    Failed { request: TraceEvent, failure: Failure },
}

pub type Observer = Box<dyn Fn(Activity) + Send + Sync>;
