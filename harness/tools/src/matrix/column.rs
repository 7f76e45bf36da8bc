//! One configuration, and what came of it.

use std::fmt;
use std::path::PathBuf;

use gin_report::report::Report;

/// A part is empty if the set-up failed before it could be known.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Configuration {
    /// The target and its version, such as `nccl 2.32.7`.
    pub release: String,
    pub nic: String,
    pub backend: String,
}

impl fmt::Display for Configuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.release)?;
        if !self.nic.is_empty() {
            write!(f, ", {} NIC", self.nic)?;
        }
        if !self.backend.is_empty() {
            write!(f, ", {}", self.backend)?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug)]
pub enum ColumnState {
    /// The matrix has not come to it.
    NotRun,
    /// With the reason.
    NotStarted(String),
    /// A worker died by a signal before the first case.
    Crashed(String),
    Ran {
        report: Box<Report>,
        file: PathBuf,
    },
}

#[derive(Clone, Debug)]
pub struct Column {
    pub configuration: Configuration,
    pub outcome: ColumnState,
}

impl Column {
    pub fn report(&self) -> Option<&Report> {
        match &self.outcome {
            ColumnState::Ran { report, .. } => Some(report),
            _ => None,
        }
    }

    pub fn has_failure(&self, strict: bool) -> bool {
        self.report().is_some_and(|it| it.cases.iter().any(|case| case.fails_the_run(strict)))
    }
}
