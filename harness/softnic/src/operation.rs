//! What can be asked of the NIC, and how the asker learns that it is done.

use std::sync::{Arc, OnceLock};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Pending,
    Done,
    Failed,
}

#[derive(Clone, Debug, Default)]
pub struct Request(Arc<OnceLock<Status>>);

impl Request {
    pub fn status(&self) -> Status {
        self.0.get().copied().unwrap_or(Status::Pending)
    }

    /// The first outcome stands.
    pub(crate) fn finish(&self, status: Status) {
        self.0.get_or_init(|| status);
    }
}
