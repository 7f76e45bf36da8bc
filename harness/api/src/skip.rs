//! Why a case cannot test anything here.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Why a case does not run. As an error it ends a case's body, and is no failure.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skip {
    pub reason: String,
    pub cause: SkipCause,
}

/// What would have to change for a case to run.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum SkipCause {
    /// The release or the backend does not have what the case is about. A healthy system has these.
    Library,
    /// The job's settings, hosts or ranks rule it out.
    Job,
}

impl Skip {
    pub fn of_library(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), cause: SkipCause::Library }
    }

    pub fn of_job(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), cause: SkipCause::Job }
    }
}

impl fmt::Display for Skip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)
    }
}

impl std::error::Error for Skip {}
