//! A software RDMA adapter between the processes of one job, for host or GPU memory.
//!
//! An [`Adapter`] has an address, registered [`Region`]s that keys name, and [`QueuePair`]s, each
//! connected to one other. A [`WorkRequest`] posted to a queue pair completes when the peer has
//! applied it, or with the [`Failure`] that hardware would give. Whatever is refused is also a
//! finding, a [`Violation`]. A process's adapters share one [`Nic`], which passes those on.
//!
//! # Words
//!
//! Most are InfiniBand's.
//!
//! - The *requester* sends a request, and the *responder* applies it. An adapter is both.
//! - A request is *outstanding* from its posting to its last answer.
//! - A [`Transport`] is what a queue pair promises. The *reliable* one is InfiniBand's reliable
//!   connection, and serves the verbs. The *relaxed* one serves GIN: only signals order its requests.
//! - A reliable queue pair has a [`Role`]. It is connected to one other, or is an end of mlx5's
//!   *dynamic connections* (DC): each request of an *initiator* names the *target* that it goes to.
//! - A *rail* is a stream of bytes each way, which carries one adapter's requests to another and the
//!   answers back. Between hosts there are two, over TCP. Within a host there is one, through rings
//!   in the requester's *arena* of shared memory, where large data goes through staging *slots*.
//! - The *engine* is the thread that does an adapter's work, and a *turn* is one round of its loop.
//! - GPU memory puts writes off, so as to copy many at once. To *settle* it is to complete them.
//! - *Injection* is what `--fault` and `--chaos` do to a request as it is posted.
//!
//! # The protocol
//!
//! The requester dials, and presents the job's token. The responder's first frame grants credits: how
//! many small and large frames may be unanswered. The requester cuts each request into frames (see
//! [`wire`]), and each frame gets one answer, which returns its credit:
//!
//! ```text
//! requester                       responder
//!   Data, Signal, Atomic  ---->   checks the queue pair, the key and the bounds, and applies it
//!                         <----   Ack: Applied, Dropped (a NAK) or Refused
//!   Read                  ---->   checks it likewise
//!                         <----   Reply with the data, or an Ack that is Dropped or Refused
//! ```
//!
//! A NAK says that trying again may help, as when the peer is not ready or has posted no receive. On
//! the reliable transport each frame has a packet sequence number (PSN), so all frames after a dropped
//! one are dropped too. The requester waits for their answers, pauses, and goes back to the first,
//! until its [`Retries`] are spent. On the relaxed transport a dropped request fails at once.
//!
//! A refusal is final. On the reliable transport it takes both queue pairs to ERR, though never a target.
//!
//! An initiator finishes its requests to one target before it starts one to another. A target keeps no
//! PSN. Once it has dropped a frame, it drops all of that initiator's until one says that it *connects*,
//! which is the first after a moment with none unanswered.
//!
//! # A queue pair's states
//!
//! ```text
//! RESET --> INIT --> RTR --> RTS        any --> ERR        any --> RESET
//! ```
//!
//! Receives can be posted from INIT on. In RTR (ready to receive) it knows its peer and applies that
//! peer's requests, and in RTS (ready to send) it takes requests of its own. In ERR, whatever is
//! outstanding or is posted later completes as flushed. RESET drops all with no completion, and starts
//! a new *epoch*, by which the engine knows the requests that it still holds from before.
//!
//! # Threads
//!
//! A front end's threads post requests, poll completions and register memory. Posting only puts the
//! request on a list, and wakes the engine. In each turn the engine
//!
//! 1. takes in the answers to its requests, and applies its peers' requests;
//! 2. settles memory, and only then completes receives and sends its answers, so that nobody hears of
//!    data that is not there yet;
//! 3. takes the new requests, sends what credits and ordering allow, and completes what is over.
//!
//! Between turns it admits callers, and spins or sleeps. Rails and outstanding requests belong to the
//! engine alone, and need no lock.
//!
//! # Lock order
//!
//! 1. The locks that a front end holds while it calls the adapter, such as that of the mlx5 queues.
//!    The engine takes none of these.
//! 2. `Shared::tables`, the regions and queue pairs. The engine reads it for a whole turn, so a thread
//!    that writes it knows that no access is under way.
//! 3. A queue pair's `Connection`. Nobody holds two.
//! 4. `Regions::loss`, and within it a [`Memory`]'s own locks.
//! 5. Those under which no other is taken: a completion queue's entries, shared receives,
//!    `Shared::submitted`, `Shared::callers_due`, and the [`Nic`]'s dice and condition.
//!
//! The locks of the dialler and of the pins are held through slow calls, so they are never taken under
//! 2 or 3, and the engine never waits for those calls. An [`Alarm`], an [`Observer`] and the receiver
//! of violations may be called under 2 and 3, and so must not call back into the adapter.

mod access;
mod activity;
mod adapter;
mod arena;
mod arrivals;
mod atomic;
mod completion;
mod connect;
mod dialler;
mod engine;
mod incoming;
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
mod shared_receives;
mod threads;
mod turn;
mod violation;
pub mod wire;
mod withheld;
mod work;

pub use access::Access;
pub use activity::{Activity, Observer};
pub use adapter::Adapter;
pub use atomic::{Atomic, Change};
pub use completion::{Alarm, Awaited, Completion, CompletionQueue, Failure, Work};
pub use connect::{Admission, Caller, Contact, Listener};
pub use location::{Address, Key, Location, Ranks, Span};
pub use memory::{GpuMemory, HostMemory, Memory};
pub use nic::{Behaviour, Nic, Token, new_token};
pub use pair::{
    PairEvent, Peer, PostError, QueuePair, Queues, Retries, Role, State, Terms, Transition,
    Transport, WorkQueue,
};
pub use regions::{Domain, Region};
pub use request::{Request, Status};
pub use shared_receives::SharedReceives;
pub use threads::{say, spawn};
pub(crate) use violation::Flaw;
pub use violation::{Reason, Refused, RequestPart, Unreachable, Violation};
pub use work::{Data, Destination, Receive, Signal, Verb, WorkRequest};
