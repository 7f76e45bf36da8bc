//! What exec tells its libraries in the program's processes.

use std::path::PathBuf;

use anyhow::{Context, Result};
use gin_nic::core::Behaviour;
use gin_nic::verbs::Port;
use gin_provider::{NicKind, Switch};
use serde::{Deserialize, Serialize};

/// Holds the [`Settings`], as JSON.
pub const VARIABLE: &str = "GIN_TESTS_NIC";

#[derive(Serialize, Deserialize)]
pub struct Settings {
    pub kind: NicKind,
    /// It matters only on the software adapter.
    pub port: Port,
    /// That of [`gin_provider::Offer`]. The program may set it for itself.
    pub flush_switch: Option<Switch>,
    pub behaviour: Behaviour,
    /// With up to this many ranks, there are CPUs for the NIC's threads to spin on.
    pub most_spinning_ranks: usize,
    pub seed: u64,
    /// The id of exec's process.
    pub exec: u32,
    pub journal: PathBuf,
    /// Where events go, if they are wanted.
    pub recorders: Option<PathBuf>,
    /// The CUDA worker's executable.
    pub worker: PathBuf,
}

impl Settings {
    pub fn inherited() -> Result<Self> {
        let text = std::env::var(VARIABLE).context("start the program through `gin-tests exec`")?;
        Ok(serde_json::from_str(&text)?)
    }
}
