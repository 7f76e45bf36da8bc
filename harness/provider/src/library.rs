//! A target as it is installed on one host.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::variables::{Sources, Variables};

/// One copy of a target, as a rank has found it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Library {
    pub version: String,
    /// The shared library that programs link, if it has one.
    pub file: Option<PathBuf>,
    /// Whatever else its provider wants back later.
    pub details: serde_json::Value,
}

/// What a target's configuration files hold.
#[derive(Clone, Debug, Default)]
pub struct Configuration {
    pub variables: Variables,
    /// The file that sets each of them.
    pub sources: Sources,
    /// Every file that it looks for.
    pub files: Vec<PathBuf>,
    /// A sentence for each thing in them that the target ignores, though it looks like a setting.
    pub warnings: Vec<String>,
}
