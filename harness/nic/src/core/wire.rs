//! The frames on a rail: a fixed header of little-endian words, then a payload.

use anyhow::{Result, bail, ensure};
use strum::{Display, FromRepr};

use crate::core::{Atomic, Change, Failure, Location};

/// The largest message that goes in one frame on the first rail.
pub const EAGER_BYTES: usize = 8 << 10;
/// The largest payload of any frame.
pub const SEGMENT_BYTES: usize = 256 << 10;
/// How many staging slots an adapter has in shared memory, and the size of each.
pub const SLOTS: u8 = 4;
pub const SLOT_BYTES: usize = 2 << 20;
pub const HEADER_BYTES: usize = 8 * WORDS;
const WORDS: usize = 8;
/// Packet sequence numbers have 24 bits.
pub const PSN_MASK: u32 = (1 << 24) - 1;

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
    pub staged: Option<Staged>,
}

/// Why a frame was dropped, where sending it again may help.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, FromRepr)]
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposition {
    Applied,
    Dropped(NakCause),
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
        /// What an atomic found, or how many microseconds to wait for a receive.
        value: u64,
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

const LARGE: u64 = 1 << 8;
const HAS_LOCATION: u64 = 1 << 9;
const HAS_IMMEDIATE: u64 = 1 << 10;
const HAS_SLOT: u64 = 1 << 11;

impl Frame {
    /// The first word holds the kind, then the flags, then the payload's length from bit 16 on.
    /// The key shares its word with a `small` field of 8 bits and a `wide` one of 24.
    pub fn header(self, payload_bytes: usize) -> [u8; HEADER_BYTES] {
        let Envelope { seq, class, requester, responder, psn } = self.envelope;
        let (mut immediate, mut has_slot, mut small, mut wide) = (None, false, 0, 0);
        let (kind, at, a, b): (u64, _, _, _) = match self.body {
            Body::Data(part) => {
                (immediate, has_slot) = (part.immediate, part.staged.is_some());
                (small, wide) = part.staged.map_or((0, 0), |it| (it.slot, it.bytes));
                (1, part.to, part.total, part.position)
            }
            Body::Read { from, bytes, position } => (2, Some(from), bytes, position),
            Body::Atomic { cell, atomic } => {
                (small, wide) = (atomic.change as u8, atomic.wide.into());
                (3, Some(cell), atomic.operand, atomic.expected)
            }
            Body::Signal { cell, addend } => (4, Some(cell), addend, 0),
            Body::Credit { small, large } => (5, None, small, large),
            Body::Ack { outcome, value, slot } => {
                (has_slot, small) = (slot.is_some(), slot.unwrap_or(0));
                let (sort, reason) = match outcome {
                    Disposition::Applied => (0, 0),
                    Disposition::Dropped(nak) => (1, nak as u64),
                    Disposition::Refused(failure) => (2, failure as u64),
                };
                wide = sort;
                (6, None, value, reason)
            }
            Body::Reply { position } => (7, None, 0, position),
        };
        let flags = [
            (class == Class::Large, LARGE),
            (at.is_some(), HAS_LOCATION),
            (immediate.is_some(), HAS_IMMEDIATE),
            (has_slot, HAS_SLOT),
        ];
        let flags: u64 = flags.into_iter().filter(|(is_set, _)| *is_set).map(|it| it.1).sum();
        let Location { key, address } = at.unwrap_or_default();
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        let words = [
            kind | flags | (payload_bytes as u64) << 16,
            seq,
            pair(key, u32::from(small) | wide << 8),
            address,
            a,
            b,
            pair(requester, responder),
            pair(psn, immediate.unwrap_or(0)),
        ];
        let mut header = [0; HEADER_BYTES];
        header.copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
        header
    }

    /// The first frame of `bytes` with its payload, or `None` if it has not all come yet.
    pub fn decode(bytes: &[u8]) -> Result<Option<(Self, &[u8])>> {
        let Some((header, rest)) = bytes.split_first_chunk::<HEADER_BYTES>() else {
            return Ok(None);
        };
        let words: [u64; WORDS] =
            std::array::from_fn(|i| u64::from_le_bytes(header.as_chunks().0[i]));
        let [first, seq, key, address, a, b, pairs, last] = words;
        let (kind, length, has) = (first & 0xff, first >> 16, |flag| first & flag != 0);
        let at = Location { key: key as u32, address };
        let (small, wide) = ((key >> 32) as u8, (key >> 40) as u32);
        let (class, class_bytes) =
            if has(LARGE) { (Class::Large, SEGMENT_BYTES) } else { (Class::Small, EAGER_BYTES) };
        let slot = has(HAS_SLOT).then_some(small);
        ensure!(slot.is_none_or(|slot| slot < SLOTS), "a frame that names slot {small}");
        let (body, longest) = match kind {
            1 if wide as usize <= SLOT_BYTES => {
                let (to, staged) = (
                    has(HAS_LOCATION).then_some(at),
                    slot.map(|slot| Staged { slot, bytes: wide }),
                );
                let immediate = has(HAS_IMMEDIATE).then_some((last >> 32) as u32);
                let part = Part { to, total: a, position: b, immediate, staged };
                (Body::Data(part), if staged.is_some() { 0 } else { class_bytes })
            }
            2 if a <= class_bytes as u64 => (Body::Read { from: at, bytes: a, position: b }, 0),
            3 if let Some(change) = Change::from_repr(small) => {
                let atomic = Atomic { change, wide: wide != 0, operand: a, expected: b };
                (Body::Atomic { cell: at, atomic }, 0)
            }
            4 => (Body::Signal { cell: at, addend: a }, 0),
            5 => (Body::Credit { small: a, large: b }, 0),
            6 if let Some(outcome) = outcome(wide, b as u8) => {
                (Body::Ack { outcome, value: a, slot }, 0)
            }
            7 => (Body::Reply { position: b }, class_bytes),
            _ => bail!("a malformed frame of kind {kind}"),
        };
        ensure!(length <= longest as u64, "a frame of kind {kind} with {length} bytes of payload");
        let (requester, responder) = (pairs as u32, (pairs >> 32) as u32);
        let envelope = Envelope { seq, class, requester, responder, psn: last as u32 };
        Ok(rest.get(..length as usize).map(|payload| (Self { envelope, body }, payload)))
    }
}

fn outcome(sort: u32, reason: u8) -> Option<Disposition> {
    match sort {
        0 => Some(Disposition::Applied),
        1 => NakCause::from_repr(reason).map(Disposition::Dropped),
        2 => Failure::from_repr(reason).map(Disposition::Refused),
        _ => None,
    }
}
