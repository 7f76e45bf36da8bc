//! The ways in which the suite makes the system under test misbehave.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray, VariantNames};

/// A defect that `--fault` plants. Cases never learn that one is active.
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
    EnumString,
    VariantArray,
    VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Fault {
    /// The last rank's worker stops when it is about to move data.
    Hang,
    /// The last rank's worker dies by SIGSEGV when it is about to move data.
    Crash,
}

/// A state of the network that a correct library has to cope with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Condition {
    #[default]
    Healthy,
    /// Nothing is sent until the condition changes.
    Stalled,
    /// New requests to `peer` start late.
    SlowLink { peer: usize, delay: Duration },
    /// New requests fail.
    Broken,
}
