//! The environment of one rank of the program.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::process::Command;

use gin_preload::place::{HOST_ID, Place};
use gin_provider::launcher::LauncherKind;
use gin_provider::node_name;
use serde::{Deserialize, Serialize};

use crate::exec::rendezvous;

/// What all ranks have in common.
#[derive(Serialize, Deserialize)]
pub(crate) struct Surroundings {
    pub variables: BTreeMap<String, OsString>,
    /// See [`rendezvous::job_number`].
    pub job: u64,
    /// Whether the user has told NCCL which node a rank is on.
    pub has_host_id: bool,
}

impl Surroundings {
    /// `launcher` is what has started this process.
    pub fn put_around(&self, command: &mut Command, place: Place, launcher: Option<LauncherKind>) {
        command.envs(&self.variables);
        command.envs(place.variables(launcher, None));
        command.envs(rendezvous::variables(self.job));
        // The ranks that a lone program starts would all inherit it.
        if !place.is_alone() && !self.has_host_id {
            command.env(HOST_ID, node_name(place.node()));
        }
    }
}
