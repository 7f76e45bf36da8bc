//! What can be asked of the NIC, and how the asker learns that it is done.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use gin_trace::What;

use crate::{Atomic, Location};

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
    Atomic { cell: Location, atomic: Atomic },
}

impl Operation {
    #[inline]
    pub fn bytes(&self) -> u64 {
        match self {
            Self::Put { payload, .. } => payload.map_or(0, |payload| payload.bytes),
            Self::Get { bytes, .. } => *bytes,
            Self::Atomic { atomic, .. } => atomic.bytes() as u64,
        }
    }

    pub(crate) fn what(&self) -> What {
        match self {
            Self::Put { payload: None, .. } => What::Signal,
            Self::Put { signal: None, .. } => What::Put,
            Self::Put { .. } => What::PutWithSignal,
            Self::Get { .. } => What::Get,
            Self::Atomic { .. } => What::Atomic,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Pending,
    Done,
    Failed,
}

#[derive(Debug, Default)]
struct Progress {
    id: u64,
    outcome: OnceLock<Status>,
    over: AtomicBool,
    fetched: AtomicU64,
}

/// Has no progress if an inert NIC ignored it.
#[derive(Clone, Debug)]
pub struct Request(Option<Arc<Progress>>);

impl Request {
    pub(crate) fn new() -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let id = MADE.fetch_add(1, Ordering::Relaxed) + 1;
        Self(Some(Arc::new(Progress { id, ..Progress::default() })))
    }

    #[inline]
    pub(crate) fn ignored() -> Self {
        Self(None)
    }

    /// Its number in traces.
    #[inline]
    pub fn id(&self) -> u64 {
        self.0.as_ref().map_or(0, |progress| progress.id)
    }

    /// A put may be done as soon as its source has been read.
    #[inline]
    pub fn status(&self) -> Status {
        let Some(progress) = &self.0 else { return Status::Done };
        progress.outcome.get().copied().unwrap_or(Status::Pending)
    }

    /// Whether the peer has applied it, or never will.
    #[inline]
    pub fn is_over(&self) -> bool {
        self.0.as_ref().is_none_or(|progress| progress.over.load(Ordering::Acquire))
    }

    /// Once it is over: what an atomic found in its cell.
    #[inline]
    pub fn fetched(&self) -> u64 {
        self.0.as_ref().map_or(0, |progress| progress.fetched.load(Ordering::Relaxed))
    }

    pub(crate) fn set_fetched(&self, old: u64) {
        self.0.iter().for_each(|progress| progress.fetched.store(old, Ordering::Relaxed));
    }

    /// The first outcome stands.
    pub(crate) fn finish(&self, status: Status) {
        self.0.iter().for_each(|progress| _ = progress.outcome.set(status));
    }

    pub(crate) fn end(&self, status: Status) {
        self.finish(status);
        self.0.iter().for_each(|progress| progress.over.store(true, Ordering::Release));
    }
}
