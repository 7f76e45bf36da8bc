//! The exit codes.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    /// At least one case ran, and nothing failed but known defects.
    Passed,
    Failed,
    /// Bad usage or set-up; no verdict.
    SetUp,
    /// Nothing ran, or a required case was skipped.
    NothingRan,
    /// This signal ended the run.
    Interrupted(i32),
    /// A user's program has failed with this status, or has run out of time.
    Program(u8),
}

impl Exit {
    pub fn code(self) -> u8 {
        match self {
            Self::Passed => 0,
            Self::Failed => 1,
            Self::SetUp => 2,
            Self::NothingRan => 3,
            Self::Interrupted(signal) => 128 + signal as u8,
            Self::Program(status) => status,
        }
    }
}
