//! The layout of a frame's header. Numbers are little-endian, and nothing is aligned.

use anyhow::{Context, Result, ensure};
use strum::FromRepr;
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, transmute};

use crate::core::wire::{
    Body, Class, Disposition, Dynamic, EAGER_BYTES, Envelope, Frame, HEADER_BYTES, Nak, NakCause,
    Part, SEGMENT_BYTES, SLOT_BYTES, SLOTS, Staged,
};
use crate::core::{Atomic, Change, Failure, Location};

/// The room for the fields that depend on the kind.
const FIELDS_BYTES: usize = 54;

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Header {
    /// A [`Kind`].
    kind: u8,
    /// [`Flags`].
    flags: u8,
    slot: u8,
    reserved: u8,
    payload_bytes: U32,
    seq: U64,
    requester: U32,
    responder: U32,
    psn: U32,
    immediate: U32,
    dynamic_key: U64,
    mtu: U16,
    /// Starts with the struct that is named after the kind, such as [`DataFields`].
    fields: [u8; FIELDS_BYTES],
}

#[derive(Clone, Copy, FromRepr)]
#[repr(u8)]
enum Kind {
    Data = 1,
    Read,
    Atomic,
    Signal,
    Credit,
    Ack,
    Reply,
}

bitflags::bitflags! {
    #[derive(Clone, Copy)]
    struct Flags: u8 {
        /// The frame is of [`Class::Large`].
        const LARGE = 1;
        /// The data is a write's, and not a send's.
        const HAS_LOCATION = 2;
        const HAS_IMMEDIATE = 4;
        const HAS_SLOT = 8;
        const SOLICITED = 16;
        const DYNAMIC = 32;
        const CONNECTS = 64;
    }
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct LocationFields {
    address: U64,
    key: U32,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct DataFields {
    to: LocationFields,
    staged_bytes: U32,
    total: U64,
    position: U64,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct ReadFields {
    bytes: U64,
    position: U64,
    from: LocationFields,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct AtomicFields {
    operand: U64,
    expected: U64,
    /// The boundaries of a masked add, or the bits that a masked swap sets.
    mask: U64,
    compare_mask: U64,
    cell: LocationFields,
    /// A [`ChangeKind`].
    change: u8,
    is_wide: u8,
}

/// Which [`Change`] an atomic makes.
#[derive(FromRepr)]
#[repr(u8)]
enum ChangeKind {
    Add,
    Set,
    SetIfEqual,
    And,
    Or,
    Xor,
    MaskedAdd,
    MaskedSwap,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct SignalFields {
    addend: U64,
    cell: LocationFields,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct CreditFields {
    small: U64,
    large: U64,
}

/// Fields that do not belong to the outcome are 0.
#[derive(Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct AckFields {
    fetched: U64,
    rnr_micros: U64,
    /// A [`Failure`].
    failure: u8,
    /// An [`Outcome`].
    outcome: u8,
    /// A [`NakCause`].
    nak_cause: u8,
}

/// Which [`Disposition`] an acknowledgement has.
#[derive(FromRepr)]
#[repr(u8)]
enum Outcome {
    Applied,
    Dropped,
    Refused,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct ReplyFields {
    position: U64,
}

impl Frame {
    /// `payload_bytes` is at most [`SEGMENT_BYTES`].
    pub fn header(self, payload_bytes: usize) -> [u8; HEADER_BYTES] {
        let Envelope { seq, class, requester, responder, psn, mtu, dynamic } = self.envelope;
        let mut header = Header {
            payload_bytes: (payload_bytes as u32).into(),
            seq: seq.into(),
            requester: requester.into(),
            responder: responder.into(),
            psn: psn.into(),
            mtu: mtu.into(),
            dynamic_key: dynamic.map_or(0, |it| it.key).into(),
            ..Header::new_zeroed()
        };
        header.set_flag(Flags::LARGE, class == Class::Large);
        header.set_flag(Flags::DYNAMIC, dynamic.is_some());
        header.set_flag(Flags::CONNECTS, dynamic.is_some_and(|it| it.connects));
        header.set_body(self.body);
        transmute!(header)
    }

    /// The first frame of `bytes` with its payload, or `None` if it has not all come yet.
    pub fn decode(bytes: &[u8]) -> Result<Option<(Self, &[u8])>> {
        let Ok((header, rest)) = Header::read_from_prefix(bytes) else { return Ok(None) };
        let Header { kind, slot, .. } = header;
        ensure!(!header.has(Flags::HAS_SLOT) || slot < SLOTS, "a frame that names slot {slot}");
        let body = header.body().with_context(|| format!("a malformed frame of kind {kind}"))?;
        let longest = match body {
            Body::Data(Part { staged: None, .. }) | Body::Reply { .. } => header.class_bytes(),
            _ => 0,
        };
        let length = header.payload_bytes.get() as usize;
        ensure!(length <= longest, "a frame of kind {kind} with {length} bytes of payload");
        let envelope = Envelope {
            seq: header.seq.get(),
            class: if header.has(Flags::LARGE) { Class::Large } else { Class::Small },
            requester: header.requester.get(),
            responder: header.responder.get(),
            psn: header.psn.get(),
            mtu: header.mtu.get(),
            dynamic: header.has(Flags::DYNAMIC).then(|| Dynamic {
                key: header.dynamic_key.get(),
                connects: header.has(Flags::CONNECTS),
            }),
        };
        Ok(rest.get(..length).map(|payload| (Self { envelope, body }, payload)))
    }
}

impl Header {
    fn has(&self, flag: Flags) -> bool {
        Flags::from_bits_retain(self.flags).contains(flag)
    }

    fn set_flag(&mut self, flag: Flags, is_set: bool) {
        if is_set {
            self.flags |= flag.bits();
        }
    }

    /// The most data that one frame of its class may carry or ask for.
    fn class_bytes(&self) -> usize {
        if self.has(Flags::LARGE) { SEGMENT_BYTES } else { EAGER_BYTES }
    }

    fn slot(&self) -> Option<u8> {
        self.has(Flags::HAS_SLOT).then_some(self.slot)
    }

    fn set_slot(&mut self, slot: Option<u8>) {
        self.set_flag(Flags::HAS_SLOT, slot.is_some());
        self.slot = slot.unwrap_or(0);
    }

    fn fields<T: FromBytes>(&self) -> Option<T> {
        T::read_from_prefix(&self.fields).ok().map(|(fields, _)| fields)
    }

    fn set_fields<T: IntoBytes + Immutable>(&mut self, kind: Kind, fields: T) {
        const { assert!(size_of::<T>() <= FIELDS_BYTES) };
        self.kind = kind as u8;
        self.fields[..size_of::<T>()].copy_from_slice(fields.as_bytes());
    }

    fn set_body(&mut self, body: Body) {
        match body {
            Body::Data(Part { to, total, position, immediate, solicited, staged }) => {
                self.set_flag(Flags::SOLICITED, solicited);
                self.set_flag(Flags::HAS_LOCATION, to.is_some());
                self.set_flag(Flags::HAS_IMMEDIATE, immediate.is_some());
                self.immediate = immediate.unwrap_or(0).into();
                self.set_slot(staged.map(|staged| staged.slot));
                let fields = DataFields {
                    to: to.unwrap_or_default().into(),
                    staged_bytes: staged.map_or(0, |staged| staged.bytes).into(),
                    total: total.into(),
                    position: position.into(),
                };
                self.set_fields(Kind::Data, fields);
            }
            Body::Read { from, bytes, position } => {
                let fields = ReadFields {
                    bytes: bytes.into(),
                    position: position.into(),
                    from: from.into(),
                };
                self.set_fields(Kind::Read, fields);
            }
            Body::Atomic { cell, atomic } => {
                self.set_fields(Kind::Atomic, AtomicFields::new(cell, atomic));
            }
            Body::Signal { cell, addend } => {
                let fields = SignalFields { addend: addend.into(), cell: cell.into() };
                self.set_fields(Kind::Signal, fields);
            }
            Body::Credit { small, large } => {
                let fields = CreditFields { small: small.into(), large: large.into() };
                self.set_fields(Kind::Credit, fields);
            }
            Body::Ack { outcome, slot } => {
                self.set_slot(slot);
                self.set_fields(Kind::Ack, AckFields::from(outcome));
            }
            Body::Reply { position } => {
                self.set_fields(Kind::Reply, ReplyFields { position: position.into() });
            }
        }
    }

    /// `None` if a field has a value that no sender gives it.
    fn body(&self) -> Option<Body> {
        match Kind::from_repr(self.kind)? {
            Kind::Data => {
                let DataFields { to, staged_bytes, total, position } = self.fields()?;
                let part = Part {
                    to: self.has(Flags::HAS_LOCATION).then_some(to.into()),
                    total: total.get(),
                    position: position.get(),
                    immediate: self.has(Flags::HAS_IMMEDIATE).then_some(self.immediate.get()),
                    solicited: self.has(Flags::SOLICITED),
                    staged: self.slot().map(|slot| Staged { slot, bytes: staged_bytes.get() }),
                };
                (staged_bytes.get() as usize <= SLOT_BYTES).then_some(Body::Data(part))
            }
            Kind::Read => {
                let ReadFields { bytes, position, from } = self.fields()?;
                let body =
                    Body::Read { from: from.into(), bytes: bytes.get(), position: position.get() };
                (bytes.get() <= self.class_bytes() as u64).then_some(body)
            }
            Kind::Atomic => self.fields::<AtomicFields>()?.body(),
            Kind::Signal => {
                let SignalFields { addend, cell } = self.fields()?;
                Some(Body::Signal { cell: cell.into(), addend: addend.get() })
            }
            Kind::Credit => {
                let CreditFields { small, large } = self.fields()?;
                Some(Body::Credit { small: small.get(), large: large.get() })
            }
            Kind::Ack => {
                let outcome = self.fields::<AckFields>()?.disposition()?;
                Some(Body::Ack { outcome, slot: self.slot() })
            }
            Kind::Reply => {
                let ReplyFields { position } = self.fields()?;
                Some(Body::Reply { position: position.get() })
            }
        }
    }
}

impl AtomicFields {
    fn new(cell: Location, Atomic { change, wide, operand, expected }: Atomic) -> Self {
        let (kind, mask, compare_mask) = match change {
            Change::Add => (ChangeKind::Add, 0, 0),
            Change::Set => (ChangeKind::Set, 0, 0),
            Change::SetIfEqual => (ChangeKind::SetIfEqual, 0, 0),
            Change::And => (ChangeKind::And, 0, 0),
            Change::Or => (ChangeKind::Or, 0, 0),
            Change::Xor => (ChangeKind::Xor, 0, 0),
            Change::MaskedAdd { boundaries } => (ChangeKind::MaskedAdd, boundaries, 0),
            Change::MaskedSwap { swap_mask, compare_mask } => {
                (ChangeKind::MaskedSwap, swap_mask, compare_mask)
            }
        };
        Self {
            operand: operand.into(),
            expected: expected.into(),
            mask: mask.into(),
            compare_mask: compare_mask.into(),
            cell: cell.into(),
            change: kind as u8,
            is_wide: wide.into(),
        }
    }

    fn body(self) -> Option<Body> {
        let (mask, compare_mask) = (self.mask.get(), self.compare_mask.get());
        let change = match ChangeKind::from_repr(self.change)? {
            ChangeKind::Add => Change::Add,
            ChangeKind::Set => Change::Set,
            ChangeKind::SetIfEqual => Change::SetIfEqual,
            ChangeKind::And => Change::And,
            ChangeKind::Or => Change::Or,
            ChangeKind::Xor => Change::Xor,
            ChangeKind::MaskedAdd => Change::MaskedAdd { boundaries: mask },
            ChangeKind::MaskedSwap => Change::MaskedSwap { swap_mask: mask, compare_mask },
        };
        let (operand, expected) = (self.operand.get(), self.expected.get());
        let atomic = Atomic { change, wide: self.is_wide != 0, operand, expected };
        Some(Body::Atomic { cell: self.cell.into(), atomic })
    }
}

impl From<Disposition> for AckFields {
    fn from(disposition: Disposition) -> Self {
        match disposition {
            Disposition::Applied { fetched } => {
                Self { outcome: Outcome::Applied as u8, fetched: fetched.into(), ..Self::default() }
            }
            Disposition::Dropped(nak) => Self {
                outcome: Outcome::Dropped as u8,
                nak_cause: nak.cause as u8,
                rnr_micros: nak.rnr_micros.into(),
                ..Self::default()
            },
            Disposition::Refused(failure) => {
                Self { outcome: Outcome::Refused as u8, failure: failure as u8, ..Self::default() }
            }
        }
    }
}

impl AckFields {
    fn disposition(&self) -> Option<Disposition> {
        Some(match Outcome::from_repr(self.outcome)? {
            Outcome::Applied => Disposition::Applied { fetched: self.fetched.get() },
            Outcome::Dropped => Disposition::Dropped(Nak {
                cause: NakCause::from_repr(self.nak_cause)?,
                rnr_micros: self.rnr_micros.get(),
            }),
            Outcome::Refused => Disposition::Refused(Failure::from_repr(self.failure)?),
        })
    }
}

impl From<Location> for LocationFields {
    fn from(Location { key, address }: Location) -> Self {
        Self { address: address.into(), key: key.into() }
    }
}

impl From<LocationFields> for Location {
    fn from(LocationFields { address, key }: LocationFields) -> Self {
        Self { key: key.get(), address: address.get() }
    }
}
