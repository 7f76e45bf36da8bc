//! What a gated NIC tells whoever steers it, and what it is told in return.

use serde::{Deserialize, Serialize};

/// Names a group of connected ranks, and is the same on each of them.
pub type GroupId = u64;
/// Names the contexts that one devComm has on one group, within a process.
pub type ContextsId = u32;
/// Numbers a process's requests in the order of posting.
pub type RequestId = u64;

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
    pub contexts: ContextsId,
    pub context: u32,
    /// A rank of the group.
    pub peer: u32,
    pub transfer: Transfer,
    pub signal: Option<Signalling>,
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// Tell the library that the request is done, having read a put's source or landed a get.
    Complete(RequestId),
    /// Apply a put and its signal at the peer. A strong signal follows what was delivered before it.
    Deliver(RequestId),
}
