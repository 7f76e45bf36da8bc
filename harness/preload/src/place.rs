//! The variables that tell a program its place in the job.

use std::collections::BTreeMap;
use std::env;

use gin_provider::launcher::LauncherKind;
use gin_provider::node_name;
use serde::{Deserialize, Serialize};

/// Ranks with the same value of this variable are one node to NCCL.
pub const HOST_ID: &str = "NCCL_HOSTID";

/// Where launchers say which of its host's ranks a process is, and how many those are.
const LOCAL_RANKS: [&str; 7] = [
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "OMPI_COMM_WORLD_NODE_RANK",
    "MPI_LOCALRANKID",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "SLURM_LOCALID",
    "PALS_LOCAL_RANKID",
    "PMI_LOCAL_RANK",
];
const LOCAL_SIZES: [&str; 5] = [
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "MV2_COMM_WORLD_LOCAL_SIZE",
    "PALS_LOCAL_SIZE",
    "PMI_LOCAL_SIZE",
];
/// Holds the [`Place`], as JSON.
const VARIABLE: &str = "GIN_TESTS_PLACE";

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Place {
    pub rank: usize,
    pub ranks: usize,
    /// How many consecutive ranks form one virtual node.
    pub node_size: usize,
}

impl Place {
    /// That of a process of the program.
    pub fn inherited() -> Option<Self> {
        serde_json::from_str(&env::var(VARIABLE).ok()?).ok()
    }

    pub fn node(&self) -> usize {
        self.rank / self.node_size
    }

    /// Whether no launcher has made it one rank of several. It may then start ranks of its own.
    pub fn is_alone(&self) -> bool {
        self.ranks == 1
    }

    /// The variables to set for a process that `launcher` has started. The launcher's own are
    /// corrected for the virtual node, and PyTorch's are added unless the user has set them. If the
    /// program itself has run the launcher, `outer` is the place that the program was given.
    pub fn variables(&self, launcher: Option<LauncherKind>, outer: Option<Self>) -> Variables {
        let of_outer = outer.map(|outer| outer.for_pytorch()).unwrap_or_default();
        let is_users = |name: &str| {
            launcher != Some(LauncherKind::Torchrun)
                && env::var(name).is_ok_and(|value| of_outer.get(name) != Some(&value))
        };
        let mut variables = self.for_launchers();
        variables.retain(|name, _| env::var_os(name).is_some());
        variables.extend(self.for_pytorch().into_iter().filter(|(name, _)| !is_users(name)));
        variables.extend(serde_json::to_string(self).map(|place| (VARIABLE, place)));
        variables
    }

    fn local_rank(&self) -> usize {
        self.rank % self.node_size
    }

    fn local_size(&self) -> usize {
        self.node_size.min(self.ranks)
    }

    fn for_launchers(&self) -> Variables {
        let ranks = LOCAL_RANKS.map(|name| (name, self.local_rank().to_string()));
        let sizes = LOCAL_SIZES.map(|name| (name, self.local_size().to_string()));
        let others = [
            ("HOSTNAME", node_name(self.node())),
            ("GROUP_WORLD_SIZE", self.ranks.div_ceil(self.node_size).to_string()),
        ];
        ranks.into_iter().chain(sizes).chain(others).collect()
    }

    fn for_pytorch(&self) -> Variables {
        let numbers = [
            ("RANK", self.rank),
            ("WORLD_SIZE", self.ranks),
            ("LOCAL_RANK", self.local_rank()),
            ("LOCAL_WORLD_SIZE", self.local_size()),
            ("GROUP_RANK", self.node()),
        ];
        numbers.into_iter().map(|(name, number)| (name, number.to_string())).collect()
    }
}

type Variables = BTreeMap<&'static str, String>;
