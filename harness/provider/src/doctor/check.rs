//! The result of checking one precondition.

use serde::{Deserialize, Serialize};

/// The name of a check of the user's variables. Where there is none, the doctor says that they are fine.
pub const SETTINGS: &str = "settings";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Level {
    Ok,
    Warning,
    Blocker,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub status: Level,
    pub finding: String,
    /// Empty if it is ok, or if the finding says what to do.
    pub remedy: String,
}

impl Check {
    pub fn new(
        name: &str,
        status: Level,
        finding: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Self {
        Self { name: name.into(), status, finding: finding.into(), remedy: remedy.into() }
    }

    pub fn ok(name: &str, finding: impl Into<String>) -> Self {
        Self::new(name, Level::Ok, finding, "")
    }

    pub fn warning(name: &str, finding: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(name, Level::Warning, finding, remedy)
    }

    pub fn blocker(name: &str, finding: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(name, Level::Blocker, finding, remedy)
    }
}
