//! What a program does, in the terms of the contract.

use std::rc::Rc;

use gin_nic::gate::{RequestId, Route};
use gin_preload::check::event::{AccessKind, Epoch, Site};

use crate::check::finding::Finding;
use crate::check::spans::Bytes;

/// Numbers the job's processes from 0, in the order in which they are first heard of.
pub type Party = usize;
/// A request, by who made it.
pub type Key = (Party, RequestId);
/// Numbers the job's requests in the order in which kernels issued them.
pub type Ticket = u64;

/// The most bytes that a NIC writes as one, so that of several puts one wins whole.
pub const WORD_BYTES: u64 = 8;
/// The widest load of one thread. A put of no more can be polled whole.
pub const POLLED_BYTES: u64 = 16;

#[derive(Clone, Debug)]
pub enum Step {
    Touch(Touch),
    /// The load at this site has polled a window.
    Polls(Site),
    /// A kernel has made a request. What it asks for follows, as a [`Step::Request`].
    Issued {
        party: Party,
        ticket: Ticket,
        launch: u32,
    },
    /// That ticket was for the library's own business, and no request follows.
    Void(Ticket),
    Request(Rc<Request>),
    /// A request of the library's own collectives or host-side calls, which is none of the program's.
    Foreign(Key),
    Completed(Key),
    Delivered(Key),
    /// What was delivered has been applied.
    Over(Key),
    /// A mistake that takes no second side to see.
    Flaw(Box<Finding>),
    /// A kernel works on memory that is not watched, or has begun; or a collective moves.
    Busy(Party),
    KernelEnded {
        party: Party,
        launch: u32,
    },
    /// The host has queued a store, whose time is not known.
    Queued {
        party: Party,
        bytes: Bytes,
    },
    /// These bytes are no longer a window or a devComm's.
    Freed {
        party: Party,
        bytes: Bytes,
    },
    Closing(Party),
    HostWaits {
        party: Party,
        call: Option<String>,
    },
    HostInCuda(Party),
    /// A stream waits for the word at this address, which it may see at any time from now on.
    StreamWaits {
        party: Party,
        address: u64,
    },
    Ended(Party),
    Second,
}

/// An access to a window, a signal, a counter, or the word that a flush waits on. A store to a signal
/// or a counter is its reset.
#[derive(Clone, Debug)]
pub struct Touch {
    pub party: Party,
    pub kind: AccessKind,
    pub bytes: Bytes,
    /// `None` for the host.
    pub origin: Option<Origin>,
    pub epoch: Epoch,
    pub repetition: Repetition,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub site: Site,
    pub launch: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repetition {
    /// It shows that the program is getting on.
    First,
    Again,
    /// The thread has made this load so often that it must be waiting for the value to change.
    Spin,
}

#[derive(Debug)]
pub struct Request {
    pub key: Key,
    pub peer: Party,
    pub route: Route,
    /// As the program numbers them.
    pub context: u32,
    /// `None` if the kernel that made it was not watched.
    pub issue: Option<Issue>,
    pub movement: Option<Movement>,
    pub signal: Option<Signal>,
    /// The poster's words that tell of its completion: the one that a flush waits on, and its counter.
    pub consumed: u64,
    pub counter: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Issue {
    pub ticket: Ticket,
    pub site: Site,
    pub thread: u32,
    pub counter: Option<u32>,
}

/// A side that lies in none of the program's windows is `None`.
#[derive(Debug)]
pub struct Movement {
    pub is_get: bool,
    pub bytes: u64,
    pub local: Option<Bytes>,
    pub remote: Option<Bytes>,
}

#[derive(Clone, Copy, Debug)]
pub struct Signal {
    /// At the peer. `None` if loads of it are not watched.
    pub cell: Option<u64>,
    /// `None` for an Inc.
    pub addend: Option<u64>,
    pub is_strong: bool,
    pub is_barrier: bool,
    /// The library sends a VA signal apart from the put that it is attached to, which is this one.
    pub attached_to: Option<RequestId>,
}

impl Request {
    pub fn party(&self) -> Party {
        self.key.0
    }

    pub fn is_get(&self) -> bool {
        self.movement.as_ref().is_some_and(|movement| movement.is_get)
    }

    pub fn bytes(&self) -> u64 {
        self.movement.as_ref().map_or(0, |movement| movement.bytes)
    }

    /// The bytes that it reads, and whose they are.
    pub fn source(&self) -> Option<(Party, &Bytes)> {
        self.side(self.is_get())
    }

    /// The bytes that it writes, and whose they are.
    pub fn destination(&self) -> Option<(Party, &Bytes)> {
        self.side(!self.is_get())
    }

    fn side(&self, is_remote: bool) -> Option<(Party, &Bytes)> {
        let Movement { local, remote, .. } = self.movement.as_ref()?;
        Some(if is_remote {
            (self.peer, remote.as_ref()?)
        } else {
            (self.party(), local.as_ref()?)
        })
    }

    /// Whether it is a get of one word, or of bytes whose stores are not watched.
    pub fn may_poll_peer(&self) -> bool {
        self.is_get() && (self.bytes() <= WORD_BYTES || self.source().is_none())
    }

    /// Whether its peer may be waiting for it on a word that is not watched.
    pub fn is_awaited_unseen(&self) -> bool {
        self.signal.is_some_and(|signal| signal.cell.is_none())
            || self.movement.is_some() && self.destination().is_none()
    }
}
