//! What a gated NIC tells whoever steers it, and what it is told in return.

use serde::{Deserialize, Serialize};

use crate::core::Location;
use crate::gin::{Operation, Payload, Source};

/// Names a group of connected ranks, and is the same on each of them.
pub type GroupId = u64;
/// Names the contexts that one devComm has on one group, within a process.
pub type ContextsId = u32;
/// Numbers a process's requests in the order of posting.
pub type RequestId = u64;

/// The way of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Route {
    pub contexts: ContextsId,
    pub context: u32,
    /// A rank of the group.
    pub peer: u32,
}

impl Route {
    /// What strong signals order requests within.
    pub(crate) fn stream(self) -> u64 {
        u64::from(self.contexts) << 32 | u64::from(self.context)
    }
}

/// A place in a region. A region has the same key on every rank of its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub key: u32,
    pub offset: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signalling {
    pub cell: Place,
    /// `None` for an Inc.
    pub addend: Option<u64>,
    pub is_strong: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Transfer {
    /// A signal alone, or the flush that the library adds to a get.
    None,
    Put {
        from: Place,
        to: Place,
        bytes: u64,
    },
    Get {
        from: Place,
        to: Place,
        bytes: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Posted {
    pub id: RequestId,
    pub route: Route,
    pub transfer: Transfer,
    pub signal: Option<Signalling>,
}

impl Posted {
    /// A flush has no `operation`.
    pub(super) fn of(
        id: RequestId,
        route: Route,
        operation: Option<Operation>,
        is_inc: bool,
    ) -> Self {
        let place = |at: Location| Place { key: at.key, offset: at.address };
        let transfer = match operation {
            Some(Operation::Put {
                payload: Some(Payload { from: Source::Region(from), to, bytes }),
                ..
            }) => Transfer::Put { from: place(from), to: place(to), bytes },
            Some(Operation::Get { from, to, bytes }) => {
                Transfer::Get { from: place(from), to: place(to), bytes }
            }
            _ => Transfer::None,
        };
        let signal = match operation {
            Some(Operation::Put { signal: Some(signal), .. }) => Some(Signalling {
                cell: place(signal.cell),
                addend: (!is_inc).then_some(signal.addend),
                is_strong: signal.strong,
            }),
            _ => None,
        };
        Self { id, route, transfer, signal }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Notice {
    Joined {
        group: GroupId,
        rank: u32,
    },
    Registered {
        group: GroupId,
        key: u32,
        address: u64,
        bytes: u64,
        is_strict: bool,
    },
    Deregistered {
        group: GroupId,
        key: u32,
    },
    ContextsMade {
        contexts: ContextsId,
        group: GroupId,
    },
    ContextsClosed {
        contexts: ContextsId,
    },
    /// It does nothing until it is ordered to.
    Posted(Posted),
    /// A request that was ordered to be delivered has been applied, or has failed.
    Over(RequestId),
    /// The process is about to take memory or contexts away, or to end. It waits for [`Order::GoOn`].
    Closing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// Tell the library that the request is done, having read a put's source or landed a get.
    Complete(RequestId),
    /// Carry it out at the peer. A signal follows what was delivered before it on its context.
    Deliver(RequestId),
    /// Answers one [`Notice::Closing`], once nothing is on its way to the process or from it.
    GoOn,
}
