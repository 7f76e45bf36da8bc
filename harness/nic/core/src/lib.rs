//! A software NIC: one-sided puts, gets, signals and atomics on registered host or GPU memory, between the
//! processes of one job.
//!
//! An [`Endpoint`] has a thread of its own, rails to every peer for its own requests, and rails from
//! every peer for theirs: shared memory within a host, and TCP between hosts.
//! A request completes when the peer has applied it.

mod arena;
mod atomic;
mod connect;
mod endpoint;
mod engine;
mod flight;
mod initiator;
mod link;
mod location;
mod memory;
mod mischief;
mod nic;
mod operation;
mod pipe;
mod regions;
mod responder;
mod rings;
mod shared;
pub mod wire;
mod wiring;

pub use atomic::{Atomic, Change};
pub use connect::{Admission, Caller, Contact, Listener};
pub use endpoint::Endpoint;
pub use location::{Location, RegionId};
pub use memory::{HostMemory, Memory};
pub use nic::{Behaviour, Nic, Token, new_token};
pub use operation::{Operation, Payload, Request, Signal, Source, Status};
