//! What can be asked of a queue pair.

use std::sync::Arc;

use crate::trace::What;

use crate::core::location::total_bytes;
use crate::core::{Atomic, CompletionQueue, Failure, Location, Peer, Span};

#[derive(Clone, Debug)]
pub enum Data {
    Gather(Vec<Span>),
    Inline(Vec<u8>),
}

impl Data {
    pub fn bytes(&self) -> u64 {
        match self {
            Self::Gather(spans) => total_bytes(spans),
            Self::Inline(bytes) => bytes.len() as u64,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Verb {
    /// Immediate data takes one of the peer's receives, and is given in its completion.
    Write {
        data: Data,
        to: Location,
        immediate: Option<u32>,
    },
    Send {
        data: Data,
        immediate: Option<u32>,
    },
    Read {
        from: Location,
        into: Vec<Span>,
    },
    /// What the cell held goes `into` local memory.
    Atomic {
        cell: Location,
        atomic: Atomic,
        into: Option<Location>,
    },
    /// Moves nothing. It reads the spans, which flushes what earlier reads have brought.
    Nothing(Vec<Span>),
    /// Holds up the queue until `queue` has had `count` completions.
    Wait {
        queue: Arc<CompletionQueue>,
        count: u64,
    },
    /// A request that the front end could not make sense of. It fails in its turn.
    Malformed(Failure),
}

/// An addition to a cell of the peer, seen only after the data that it comes with.
#[derive(Clone, Copy, Debug)]
pub struct Signal {
    pub cell: Location,
    pub addend: u64,
    /// Also seen only after every write and signal posted earlier in its stream.
    pub strong: bool,
}

/// The target that a request of an initiator goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Destination {
    pub target: Peer,
    /// The target serves only those who know it.
    pub key: u64,
}

#[derive(Clone, Debug)]
pub struct WorkRequest {
    /// Comes back in its completion.
    pub id: u64,
    pub verb: Verb,
    /// Whether success makes a completion too.
    pub signalled: bool,
    /// Starts only when earlier reads and atomics are complete.
    pub fenced: bool,
    /// The completion of the receive that it takes wakes a peer that waits only for such ones.
    pub solicited: bool,
    /// What it reads stays out of sight until a flush.
    pub needs_flush: bool,
    /// Its queue pair lets plain writes be placed in any order among themselves.
    pub places_out_of_order: bool,
    /// Only from an initiator.
    pub destination: Option<Destination>,
    /// Faults spare it, because it is a library's own housekeeping.
    pub spared: bool,
    /// Only on the relaxed transport, as is `stream`.
    pub signal: Option<Signal>,
    pub stream: u64,
}

impl WorkRequest {
    pub fn new(id: u64, verb: Verb) -> Self {
        Self {
            id,
            verb,
            signalled: true,
            fenced: false,
            solicited: false,
            needs_flush: false,
            places_out_of_order: false,
            destination: None,
            spared: false,
            signal: None,
            stream: 0,
        }
    }

    pub fn bytes(&self) -> u64 {
        match &self.verb {
            Verb::Write { data, .. } | Verb::Send { data, .. } => data.bytes(),
            Verb::Read { into, .. } => total_bytes(into),
            Verb::Atomic { atomic, .. } => atomic.bytes() as u64,
            Verb::Nothing(_) | Verb::Wait { .. } | Verb::Malformed(_) => 0,
        }
    }

    /// Whether the peer sends data back for it.
    pub(crate) fn fetches(&self) -> bool {
        matches!(self.verb, Verb::Read { .. } | Verb::Atomic { .. })
    }

    /// Whether it may pass others of which this is true, and be passed by them.
    pub(crate) fn is_unordered(&self) -> bool {
        self.places_out_of_order
            && !self.fenced
            && matches!(self.verb, Verb::Write { immediate: None, .. })
    }

    pub(crate) fn needs_peer(&self) -> bool {
        self.signal.is_some()
            || !matches!(self.verb, Verb::Nothing(_) | Verb::Wait { .. } | Verb::Malformed(_))
    }

    pub(crate) fn flushes(&self) -> bool {
        matches!(&self.verb, Verb::Nothing(spans) if !spans.is_empty())
    }

    /// On the relaxed transport, a request without data is a signal, even if a fault has lost that.
    pub(crate) fn what(&self, in_order: bool) -> What {
        match (&self.verb, self.signal) {
            (Verb::Write { .. }, None) => What::Put,
            (Verb::Write { .. }, Some(_)) => What::PutWithSignal,
            (Verb::Send { .. }, _) => What::Message,
            (Verb::Read { .. }, _) => What::Get,
            (Verb::Atomic { .. }, _) => What::Atomic,
            (Verb::Wait { .. }, _) => What::Wait,
            _ if in_order => What::Nothing,
            _ => What::Signal,
        }
    }
}

/// A place for one message from the peer.
#[derive(Clone, Debug)]
pub struct Receive {
    pub id: u64,
    pub into: Vec<Span>,
}
