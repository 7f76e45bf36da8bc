//! A software RDMA adapter between the processes of one job, for host or GPU memory.
//!
//! An [`Adapter`] has an address, registered [`Region`]s that keys name, and [`QueuePair`]s, each
//! connected to one other. A [`WorkRequest`] posted to a queue pair completes when the peer has
//! applied it, or with the [`Failure`] that hardware would give.
//!
//! One thread, the engine, makes an adapter's progress. It has rails to each peer for its own
//! requests, and rails from each for theirs: shared memory within a host, and TCP between hosts.

mod activity;
mod adapter;
mod arena;
mod atomic;
mod completion;
mod connect;
mod dialler;
mod engine;
mod injection;
mod link;
mod location;
mod memory;
mod nic;
mod outstanding;
mod pair;
mod pins;
mod pipe;
mod rails;
mod regions;
mod request;
mod requester;
mod responder;
mod rings;
mod send_queue;
mod shared;
mod threads;
mod violation;
pub mod wire;
mod work;

pub use activity::{Activity, Observer};
pub use adapter::Adapter;
pub use atomic::{Atomic, Change};
pub use completion::{Alarm, Completion, CompletionQueue, Failure, Work};
pub use connect::{Admission, Caller, Contact, Listener};
pub use location::{Address, Key, Location, Ranks, Span};
pub use memory::{GpuMemory, HostMemory, Memory};
pub use nic::{Behaviour, Nic, Token, new_token};
pub use pair::{
    Peer, PostError, QueuePair, Queues, Retries, State, Transition, Transport, WorkQueue,
};
pub use regions::{Access, Domain, Region};
pub use request::{Request, Status};
pub use threads::{say, spawn};
pub(crate) use violation::Flaw;
pub use violation::{Reason, Refused, RequestPart, Violation};
pub use work::{Data, Receive, Signal, Verb, WorkRequest};
