//! The frames on a rail: a header of fixed size, then a payload.
//!
//! This file says what frames mean, and `header` where each field lies.

mod header;

use serde::{Deserialize, Serialize};
use strum::{Display, FromRepr};

use crate::core::{Atomic, Failure, Location};

/// The largest message that goes in one frame on the first rail.
pub const EAGER_BYTES: usize = 8 << 10;
/// The largest payload of any frame.
pub const SEGMENT_BYTES: usize = 256 << 10;
/// How many staging slots an adapter has in shared memory, and the size of each.
pub const SLOTS: u8 = 4;
pub const SLOT_BYTES: usize = 2 << 20;
pub const HEADER_BYTES: usize = 96;
/// Packet sequence numbers have 24 bits.
const PSN_MASK: u32 = (1 << 24) - 1;

/// Packet sequence numbers wrap.
pub(crate) fn psn_after(psn: u32) -> u32 {
    psn.wrapping_add(1) & PSN_MASK
}

pub(crate) fn psns_between(earlier: u32, later: u32) -> u32 {
    later.wrapping_sub(earlier) & PSN_MASK
}

/// Which of the receiver's two allowances a frame draws on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Class {
    #[default]
    Small,
    Large,
}

/// An answer has the envelope of the frame that it answers, and returns that frame's credit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Envelope {
    /// Names the request on this connection.
    pub seq: u64,
    pub class: Class,
    /// The numbers of the requester's and the responder's queue pairs.
    pub requester: u32,
    pub responder: u32,
    /// Counts the frames of a reliable queue pair.
    pub psn: u32,
    /// That of the requester's queue pair.
    pub mtu: u16,
    /// Only from an initiator.
    pub dynamic: Option<Dynamic>,
}

/// What an initiator tells a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dynamic {
    pub key: u64,
    /// No frame of the initiator's is unanswered before this one.
    pub connects: bool,
}

/// Bytes that lie in a slot of the sender's, in place of a payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Staged {
    pub slot: u8,
    pub bytes: u32,
}

/// The part from `position` on of a write or, with no `to`, of a send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    pub to: Option<Location>,
    pub total: u64,
    pub position: u64,
    pub immediate: Option<u32>,
    pub solicited: bool,
    pub staged: Option<Staged>,
}

/// A negative acknowledgement: the frame was dropped, and sending it again may help.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Nak {
    pub cause: NakCause,
    /// How long to wait first, if the cause is [`NakCause::NoReceive`].
    pub rnr_micros: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, FromRepr, Serialize, Deserialize)]
#[repr(u8)]
pub enum NakCause {
    #[strum(to_string = "the peer has no such queue pair")]
    NoPair,
    #[strum(to_string = "the peer's queue pair is not ready to receive")]
    NotReady,
    #[strum(to_string = "the peer's queue pair is connected to another")]
    Stranger,
    #[strum(to_string = "the peer expects another packet sequence number")]
    OutOfSequence,
    #[strum(to_string = "the peer has posted no receive")]
    NoReceive,
}

/// What the responder did with a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposition {
    Applied {
        /// What an atomic found in its cell.
        fetched: u64,
    },
    Dropped(Nak),
    Refused(Failure),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Body {
    Data(Part),
    /// Asks for `bytes` bytes from `position` on.
    Read {
        from: Location,
        bytes: u64,
        position: u64,
    },
    Atomic {
        cell: Location,
        atomic: Atomic,
    },
    Signal {
        cell: Location,
        addend: u64,
    },
    /// The receiver's first frame: how many frames of each class may be unanswered.
    Credit {
        small: u64,
        large: u64,
    },
    Ack {
        outcome: Disposition,

        /// The slot that is free again.
        slot: Option<u8>,
    },
    /// Answers a `Read`.
    Reply {
        position: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    pub envelope: Envelope,
    pub body: Body,
}
