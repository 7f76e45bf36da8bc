//! The frames on a rail: a fixed header of little-endian words, then a payload.

use anyhow::{Result, bail, ensure};

use crate::{Atomic, Change, Location};

/// The largest put that goes in one frame on the first rail.
pub const EAGER_BYTES: usize = 8 << 10;
/// The largest payload of any frame.
pub const SEGMENT_BYTES: usize = 256 << 10;
/// How many staging slots an endpoint has in shared memory, and the size of each.
pub const SLOTS: u8 = 4;
pub const SLOT_BYTES: usize = 2 << 20;
pub const HEADER_BYTES: usize = 8 * WORDS;
const WORDS: usize = 6;

/// Which of the receiver's two allowances a frame draws on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Small,
    Large,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    /// A whole small put.
    Eager {
        seq: u64,
        to: Location,
    },
    /// The part from `position` on of a put of `total` bytes.
    Segment {
        seq: u64,
        to: Location,
        total: u64,
        position: u64,
    },
    /// As `Segment`, with the bytes in a slot of the sender's.
    Staged {
        seq: u64,
        to: Location,
        total: u64,
        position: u64,
        slot: u8,
        bytes: u32,
    },
    Atomic {
        seq: u64,
        cell: Location,
        atomic: Atomic,
    },
    Signal {
        seq: u64,
        cell: Location,
        addend: u64,
    },
    /// Asks for `bytes` bytes from `position` on.
    Read {
        seq: u64,
        from: Location,
        bytes: u64,
        position: u64,
        class: Class,
    },
    /// The receiver's first frame: how many frames of each class may be unanswered.
    Credit {
        small: u64,
        large: u64,
    },
    /// Answers a frame and returns its credit.
    Ack {
        seq: u64,
        class: Class,
        applied: bool,
        /// What an `Atomic` found, or the slot of a `Staged` plus 1.
        value: u64,
    },
    /// Answers a `Read` and returns its credit.
    Reply {
        seq: u64,
        position: u64,
        class: Class,
    },
}

impl Frame {
    /// The first word holds the kind, then the class, then the payload's length from bit 16 on.
    /// The region shares its word with the small fields of `Staged` and `Atomic`.
    pub fn header(self, payload_bytes: usize) -> [u8; HEADER_BYTES] {
        let (nowhere, none) = (Location::default(), Class::Small);
        let (kind, class, seq, at, a, b): (u64, _, _, _, _, _) = match self {
            Self::Eager { seq, to } => (1, none, seq, to, 0, 0),
            Self::Segment { seq, to, total, position } => (2, none, seq, to, total, position),
            Self::Signal { seq, cell, addend } => (3, none, seq, cell, addend, 0),
            Self::Read { seq, from, bytes, position, class } => {
                (4, class, seq, from, bytes, position)
            }
            Self::Credit { small, large } => (5, none, 0, nowhere, small, large),
            Self::Ack { seq, class, applied, value } => {
                (6, class, seq, nowhere, value, applied.into())
            }
            Self::Reply { seq, position, class } => (7, class, seq, nowhere, 0, position),
            Self::Staged { seq, to, total, position, .. } => (8, none, seq, to, total, position),
            Self::Atomic { seq, cell, atomic } => {
                (9, none, seq, cell, atomic.operand, atomic.expected)
            }
        };
        let extra = match self {
            Self::Staged { slot, bytes, .. } => u32::from(slot) | bytes << 8,
            Self::Atomic { atomic, .. } => atomic.change as u32 | u32::from(atomic.wide) << 8,
            _ => 0,
        };
        let first = kind | (class as u64) << 8 | (payload_bytes as u64) << 16;
        let words = [first, seq, u64::from(at.region) | u64::from(extra) << 32, at.offset, a, b];
        std::array::from_fn(|i| words[i / 8].to_le_bytes()[i % 8])
    }

    /// The first frame of `bytes` with its payload, or `None` if it has not all come yet.
    pub fn decode(bytes: &[u8]) -> Result<Option<(Self, &[u8])>> {
        let Some((header, rest)) = bytes.split_first_chunk::<HEADER_BYTES>() else {
            return Ok(None);
        };
        let words: [u64; WORDS] =
            std::array::from_fn(|i| u64::from_le_bytes(header.as_chunks().0[i]));
        let [first, seq, region, offset, a, b] = words;
        let (kind, length) = (first & 0xff, first >> 16);
        let at = Location { region: region as u32, offset };
        let (low, high) = ((region >> 32) as u8, (region >> 40) as u32);
        let (class, class_bytes) = match first >> 8 & 0xff {
            0 => (Class::Small, EAGER_BYTES),
            1 => (Class::Large, SEGMENT_BYTES),
            other => bail!("a frame of class {other}"),
        };
        let (frame, longest) = match kind {
            1 => (Self::Eager { seq, to: at }, EAGER_BYTES),
            2 => (Self::Segment { seq, to: at, total: a, position: b }, SEGMENT_BYTES),
            3 => (Self::Signal { seq, cell: at, addend: a }, 0),
            4 if a <= class_bytes as u64 => {
                (Self::Read { seq, from: at, bytes: a, position: b, class }, 0)
            }
            5 => (Self::Credit { small: a, large: b }, 0),
            6 if b <= 1 => (Self::Ack { seq, class, applied: b == 1, value: a }, 0),
            7 => (Self::Reply { seq, position: b, class }, class_bytes),
            8 if low < SLOTS && high as usize <= SLOT_BYTES => {
                (Self::Staged { seq, to: at, total: a, position: b, slot: low, bytes: high }, 0)
            }
            9 if let Some(change) = Change::from_repr(low) => {
                let atomic = Atomic { change, wide: high != 0, operand: a, expected: b };
                (Self::Atomic { seq, cell: at, atomic }, 0)
            }
            _ => bail!("a malformed frame of kind {kind}"),
        };
        ensure!(length <= longest as u64, "a frame of kind {kind} with {length} bytes of payload");
        Ok(rest.get(..length as usize).map(|payload| (frame, payload)))
    }
}
