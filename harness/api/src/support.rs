//! The parts of GIN that a library may lack on some systems, whatever its release.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The library's own answer. By default everything is supported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Support {
    /// Whether every rank can be connected to every other, and not only along its rail.
    pub full_connection: bool,
    pub strong_signals: bool,
    pub va_signals: bool,
    /// How many signals and counters a rank can have in all, if the backend has few.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cells: Option<u64>,
}

impl Default for Support {
    fn default() -> Self {
        Self { full_connection: true, strong_signals: true, va_signals: true, cells: None }
    }
}
