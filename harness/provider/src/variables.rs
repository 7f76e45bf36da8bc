//! Environment variables.

use std::collections::BTreeMap;
use std::path::PathBuf;

/// Environment variables by name.
pub type Variables = BTreeMap<String, String>;

/// The configuration file of each variable that the environment does not set.
pub type Sources = BTreeMap<String, PathBuf>;
