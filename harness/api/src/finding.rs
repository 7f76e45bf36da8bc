//! What a rank says about a case.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};

/// Why a case failed. Of several, the greatest is reported.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    Leak,
    Error,
    /// Above an error, which ends a case and so can only have come after it.
    #[default]
    Mismatch,
    Timeout,
    Crash,
}

impl std::fmt::Display for Cause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
}

impl Finding {
    pub fn new(rank: usize, cause: Cause, message: impl Into<String>) -> Self {
        Self { rank, cause, message: message.into(), peer: None, params: String::new() }
    }
}

/// A finding as reports hold it. It is a type of its own because programs build [`Finding`]s field by
/// field, so that one cannot grow.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DetailedFinding {
    #[serde(flatten)]
    pub plain: Finding,
}

impl DetailedFinding {
    pub fn new(rank: usize, cause: Cause, message: impl Into<String>) -> Self {
        Finding::new(rank, cause, message).into()
    }
}

impl From<Finding> for DetailedFinding {
    fn from(plain: Finding) -> Self {
        Self { plain }
    }
}

impl Deref for DetailedFinding {
    type Target = Finding;

    fn deref(&self) -> &Finding {
        &self.plain
    }
}

impl DerefMut for DetailedFinding {
    fn deref_mut(&mut self) -> &mut Finding {
        &mut self.plain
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
