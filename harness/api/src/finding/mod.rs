//! What a rank says about a case.

mod connection;
mod kind;
mod refusal;

use std::collections::BTreeMap;

use gin_kernels::abi::CellKind;
use gin_nic::core::{Reason, Refused, RequestPart, Violation};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::connection::FailedConnection;
pub use self::kind::{FieldType, Kind};
pub use self::refusal::{AsyncError, Refusal};

/// Why a case failed. Of several, the greatest is reported.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    Leak,
    Error,
    /// Above an error, which ends a case and so can only have come after it.
    #[default]
    Mismatch,
    Timeout,
    Crash,
    /// One that `check` has found in a program, of which any other may be the result.
    Mistake,
}

impl std::fmt::Display for Cause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
// The first reports had no kinds.
#[schemars(extend("required" = ["rank", "message"]))]
pub struct Finding {
    pub rank: usize,
    #[serde(default)]
    pub cause: Cause,
    pub message: String,
    /// The rank whose data or signal was involved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peer: Option<usize>,
    /// The point of the case's sweep, such as `bytes=4097`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub params: String,
    /// What sort of thing was found; see `docs/known-defects.md`.
    #[schemars(with = "String")]
    pub kind: Kind,
    /// The values in the message, by the names that its kind gives them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub fields: BTreeMap<String, Value>,
    /// The connection that an error is about. It serves the run that found it, and no report has it.
    #[serde(skip)]
    pub connection: Option<FailedConnection>,
}

impl Finding {
    pub fn new(rank: usize, kind: Kind, message: impl Into<String>) -> Self {
        Self {
            rank,
            cause: kind.cause(),
            message: message.into(),
            peer: None,
            params: String::new(),
            kind,
            fields: BTreeMap::new(),
            connection: None,
        }
    }

    /// An error that ended a case: the library's [`Refusal`], or any other.
    pub fn of_error(rank: usize, error: &anyhow::Error) -> Self {
        let message = format!("{error:#}");
        let finding = match error.downcast_ref::<Refusal>() {
            Some(it) => {
                Self::new(rank, Kind::Refusal, message).with("call", it.call).with("code", it.code)
            }
            None => Self::new(rank, Kind::Error, message),
        };
        Self { connection: FailedConnection::of_error(error), ..finding }
    }

    /// What the soft NIC has refused.
    pub fn of_nic_refusal(rank: usize, violation: Violation) -> Self {
        let part = match violation.part {
            Some(RequestPart::Source) => Some("source"),
            Some(RequestPart::Destination) => Some("destination"),
            Some(RequestPart::Result | RequestPart::Receive) | None => None,
        };
        let connection = match violation.reason {
            Reason::Unreachable { call, .. } => FailedConnection::of_call(call),
            _ => None,
        };
        let rule = match violation.reason {
            Reason::PacketTooLong { .. } | Reason::MtusDiffer { .. } => Some("path_mtu"),
            Reason::NoRoutingHeader => Some("routing_header"),
            Reason::NeverRung => Some("doorbell"),
            _ if matches!(violation.refused, Refused::SendEntry { .. }) => Some("send_queue"),
            _ => None,
        };
        let finding = Self::new(rank, Kind::NicRefusal, violation.to_string());
        Self { connection, ..finding.with("part", part).with("rule", rule) }
    }

    /// A failed check, whose rank is filled in when it is recorded.
    pub(crate) fn mismatch(kind: Kind, message: impl Into<String>) -> Self {
        Self::new(0, kind, message)
    }

    /// Sets one of its kind's fields, unless `value` is `None`.
    pub fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        let value = value.into();
        if !value.is_null() {
            self.fields.insert(field.into(), value);
        }
        self
    }

    /// Sets the fields that name a cell. A VA signal or a flag belongs to no context.
    pub fn at_cell(self, kind: CellKind, index: u64, context: u32) -> Self {
        let (cell, context) = match kind {
            CellKind::VaSignal => ("va_signal", None),
            CellKind::Word => ("flag", None),
            CellKind::Counter => ("counter", Some(context)),
            CellKind::Signal | CellKind::None => ("signal", Some(context)),
        };
        self.with("cell", cell).with("index", index).with("context", context)
    }

    pub fn involving(mut self, peer: Option<usize>) -> Self {
        self.peer = peer;
        self
    }

    /// See [`Kind::is_incidental`].
    pub fn is_incidental(&self) -> bool {
        self.kind.is_incidental()
    }
}

/// What a case did, apart from its findings.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Score {
    pub checks: u64,
    /// How often each outcome of a litmus test was seen.
    pub outcomes: BTreeMap<String, u64>,
    pub timings: Vec<Timing>,
}

/// How long one rank's rounds of a benchmark took, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Timing {
    pub rank: usize,
    pub peer: usize,
    pub median: u64,
    pub p99: u64,
    /// From the start of the first to the end of the last, over their count.
    pub mean: f64,
}

impl std::ops::AddAssign for Score {
    fn add_assign(&mut self, other: Self) {
        self.checks = self.checks.saturating_add(other.checks);
        self.timings.extend(other.timings);
        for (name, count) in other.outcomes {
            *self.outcomes.entry(name).or_default() += count;
        }
    }
}
