//! A software NIC: one-sided puts, gets and signals on registered host or GPU memory, between the
//! processes of one job.
//!
//! An [`Endpoint`] has a thread of its own, several TCP rails to every peer for its own requests,
//! and as many from every peer for theirs. A request completes when the peer has applied it.

mod connect;
mod endpoint;
mod engine;
mod flight;
mod initiator;
mod link;
mod memory;
mod mischief;
mod nic;
mod operation;
mod responder;
pub mod wire;

pub use connect::{Admission, Caller, Listener};
pub use endpoint::Endpoint;
pub use memory::{HostMemory, Location, Memory, RegionId};
pub use nic::{Behaviour, Nic, Token};
pub use operation::{Operation, Payload, Request, Signal, Source, Status};
