//! The kinds of finding, and the fields that each has. Lists of known defects match on these.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumMessage, VariantArray};

use crate::Cause;

/// What sort of thing was found. `docs/known-defects.md` quotes these comments.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    EnumMessage,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    /// Memory holds `wrong` bytes that it should not. The first is at `offset`, and is `seen`.
    WrongBytes,
    /// Two or more bytes are from the wrong time: a transfer was late, or read its source late.
    StaleBytes,
    /// A cell has the wrong value. `others` counts further cells that should be 0 and are not.
    WrongCell,
    /// A wait returned before its cell had reached the value.
    EarlyReturn,
    /// Following a shadow gave the wrong results.
    WrongFollow,
    /// A query or a step on the heap gave the wrong result.
    WrongValue,
    /// A timed call returned the wrong status.
    WrongTimeout,
    /// A call wrote outside the descriptor that it was lent.
    DescriptorOverrun,
    /// A case's own check failed. Its message tells which.
    Check,
    /// A resource grows with each cycle.
    Leak,
    /// A host call of the library returned an error.
    Refusal,
    /// The soft NIC was given a request that no NIC could carry out.
    NicRefusal,
    /// Any other error.
    Error,
    /// A worker died. `in_kernel` says that its kernel had begun and not ended.
    Crash,
    /// A kernel was still running at the deadline, or at a `standstill`. `wait` says what for, and
    /// `unfinished` counts the soft NIC's open requests.
    Hang,
    /// A worker was busy, `stopped` or inside a host call of the library, at the deadline or at a `standstill`.
    Stuck,
    /// Every rank was waiting on the host, at the deadline or at a `standstill`.
    OutOfTime,
    /// A rank was only waiting for one that another finding is about.
    LeftWaiting,
    /// What the soft NIC was doing at the deadline.
    NicState,
    /// Of `check`: bytes were read that a put or a get may not have written yet.
    ReadTooEarly,
    /// Of `check`: bytes were written that a request may still have been reading.
    SourceReused,
    /// Of `check`: a request writes bytes that something else may be reading or writing.
    Overwritten,
    /// Of `check`: a call is past a window, or past the cells or contexts that were asked for.
    OutOfBounds,
    /// Of `check`: a cell is used in a way that the contract forbids.
    Misuse,
    /// Of `check`: no rank can go on.
    Deadlock,
    /// The rank found more than it may report.
    Unlisted,
    /// It comes from a report that was written before findings had kinds.
    Unrecorded,
    /// A kind from a later release.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldType {
    Number,
    Flag,
    Text,
    OneOf(&'static [&'static str]),
}

impl Kind {
    /// Why a case fails that has such a finding. The kinds that stand for others do not tell, so
    /// their findings bring a cause of their own.
    pub fn cause(self) -> Cause {
        match self {
            Self::WrongBytes
            | Self::StaleBytes
            | Self::WrongCell
            | Self::EarlyReturn
            | Self::WrongFollow
            | Self::WrongValue
            | Self::WrongTimeout
            | Self::DescriptorOverrun
            | Self::Check => Cause::Mismatch,
            Self::Leak => Cause::Leak,
            Self::Refusal | Self::NicRefusal | Self::Error => Cause::Error,
            Self::Crash => Cause::Crash,
            Self::Hang | Self::Stuck | Self::OutOfTime | Self::LeftWaiting | Self::NicState => {
                Cause::Timeout
            }
            Self::ReadTooEarly
            | Self::SourceReused
            | Self::Overwritten
            | Self::OutOfBounds
            | Self::Misuse
            | Self::Deadlock => Cause::Mistake,
            Self::Unlisted | Self::Unrecorded | Self::Unknown => Cause::default(),
        }
    }

    /// A finding leaves out the fields that do not apply to it.
    pub fn fields(self) -> &'static [(&'static str, FieldType)] {
        use FieldType::*;
        type Field = (&'static str, FieldType);
        const CHECKER: Field = ("checker", OneOf(&["kernel", "host"]));
        const CELL: Field = ("cell", OneOf(&["signal", "va_signal", "counter", "shadow", "flag"]));
        const WINDOW: Field = ("window", Text);
        const STEP: Field = ("step", Text);
        const ACTIVITY: Field = ("activity", Text);
        const STANDSTILL: Field = ("standstill", Flag);
        const INDEX: Field = ("index", Number);
        const CONTEXT: Field = ("context", Number);
        const SEEN: Field = ("seen", Number);
        const WANTED: Field = ("wanted", Number);
        const EXPECTED: Field = ("expected", Number);
        const STATUS: FieldType = OneOf(&["success", "timeout", "error"]);
        const WAITS: FieldType =
            OneOf(&["cell", "follow", "requests", "reply", "barrier", "post", "none"]);
        match self {
            Self::WrongBytes => {
                &[CHECKER, WINDOW, ("offset", Number), ("in_guard", Flag), SEEN, ("wrong", Number)]
            }
            Self::StaleBytes => {
                &[CHECKER, WINDOW, ("holds", OneOf(&["nothing", "earlier_round", "next_round"]))]
            }
            Self::WrongCell => &[CELL, INDEX, CONTEXT, SEEN, EXPECTED, ("others", Number)],
            Self::EarlyReturn => &[CELL, INDEX, CONTEXT, SEEN, WANTED],
            Self::WrongFollow => &[
                CELL,
                INDEX,
                CONTEXT,
                ("before", Number),
                ("delta", Number),
                ("expected_before", Number),
                ("expected_delta", Number),
            ],
            Self::WrongValue => &[STEP, SEEN, EXPECTED],
            Self::WrongTimeout => &[STEP, ("seen", STATUS), ("expected", STATUS)],
            Self::DescriptorOverrun => &[STEP],
            Self::Check => &[("what", Text)],
            Self::Leak => &[("resource", Text)],
            Self::Refusal => &[("call", Text), ("code", Number)],
            Self::NicRefusal => &[
                ("part", OneOf(&["source", "destination"])),
                ("rule", OneOf(&["path_mtu", "routing_header", "doorbell", "send_queue"])),
            ],
            Self::Crash => &[("signal", Text), ACTIVITY, ("in_kernel", Flag)],
            Self::Hang => &[
                ("wait", WAITS),
                CELL,
                INDEX,
                CONTEXT,
                WANTED,
                SEEN,
                ("unfinished", Number),
                STANDSTILL,
            ],
            Self::Stuck => &[ACTIVITY, ("stopped", Flag), STANDSTILL],
            Self::OutOfTime => &[ACTIVITY, STANDSTILL],
            Self::ReadTooEarly
            | Self::SourceReused
            | Self::Overwritten
            | Self::OutOfBounds
            | Self::Misuse
            | Self::Deadlock => &[
                ("kernel", Text),
                ("file", Text),
                ("line", Number),
                ("other_kernel", Text),
                ("other_file", Text),
                ("other_line", Number),
                ("window", Number),
                ("offset", Number),
                ("bytes", Number),
                ("signal", Number),
                ("counter", Number),
                CONTEXT,
            ],
            Self::Error
            | Self::LeftWaiting
            | Self::NicState
            | Self::Unlisted
            | Self::Unrecorded
            | Self::Unknown => &[],
        }
    }

    /// Whether it only describes the surroundings of a fault, so that nothing has to explain it.
    pub fn is_incidental(self) -> bool {
        matches!(self, Self::LeftWaiting | Self::NicState)
    }
}
