//! What can be asked of the NIC, and how the asker learns that it is done.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use gin_trace::What;

use crate::Location;

#[derive(Clone, Copy, Debug)]
pub enum Source {
    Region(Location),
    /// Up to eight bytes, least significant first.
    Inline(u64),
}

#[derive(Clone, Copy, Debug)]
pub struct Payload {
    pub from: Source,
    pub to: Location,
    pub bytes: u64,
}

/// An addition to a cell of the peer, seen only after the payload that it comes with.
#[derive(Clone, Copy, Debug)]
pub struct Signal {
    pub cell: Location,
    pub addend: u64,
    /// Also seen only after everything sent earlier to that peer on that context.
    pub strong: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Operation {
    Put { payload: Option<Payload>, signal: Option<Signal> },
    Get { from: Location, to: Location, bytes: u64 },
}

impl Operation {
    pub fn bytes(&self) -> u64 {
        match self {
            Self::Put { payload, .. } => payload.map_or(0, |payload| payload.bytes),
            Self::Get { bytes, .. } => *bytes,
        }
    }

    pub(crate) fn what(&self) -> What {
        match self {
            Self::Put { payload: None, .. } => What::Signal,
            Self::Put { signal: None, .. } => What::Put,
            Self::Put { .. } => What::PutWithSignal,
            Self::Get { .. } => What::Get,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Pending,
    Done,
    Failed,
}

#[derive(Clone, Debug)]
pub struct Request {
    id: u64,
    outcome: Arc<OnceLock<Status>>,
}

impl Request {
    pub(crate) fn new() -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        Self { id: MADE.fetch_add(1, Ordering::Relaxed) + 1, outcome: Arc::default() }
    }

    /// Its number in traces.
    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn status(&self) -> Status {
        self.outcome.get().copied().unwrap_or(Status::Pending)
    }

    /// The first outcome stands.
    pub(crate) fn finish(&self, status: Status) {
        self.outcome.get_or_init(|| status);
    }
}
