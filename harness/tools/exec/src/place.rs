//! The variables that tell a program its place in the job.

use std::env;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use gin_setup::node_name;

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
/// Together these are the same in all ranks of a job, and differ between jobs.
const JOB_IDS: [&str; 4] = ["PMIX_NAMESPACE", "PALS_APID", "SLURM_JOB_ID", "SLURM_STEP_ID"];
/// PyTorch's usual port. Those just above it are still below the ones that Linux hands out.
const FIRST_PORT: u64 = 29500;
const PORTS: u64 = 3000;

pub(crate) struct Place {
    pub rank: usize,
    pub ranks: usize,
    /// How many consecutive ranks form one virtual node.
    pub node_size: usize,
}

impl Place {
    pub fn node(&self) -> usize {
        self.rank / self.node_size
    }

    /// Those that the launcher has set, corrected for the virtual node, and those of PyTorch that the
    /// user has not set.
    pub fn variables(&self) -> impl Iterator<Item = (&'static str, String)> {
        let (local_rank, local_size) = (self.rank % self.node_size, self.node_size);
        let of_launcher = LOCAL_RANKS
            .map(|name| (name, local_rank.to_string()))
            .into_iter()
            .chain(LOCAL_SIZES.map(|name| (name, local_size.to_string())))
            .chain([("HOSTNAME", node_name(self.node()))]);
        let of_pytorch = [
            ("RANK", self.rank.to_string()),
            ("WORLD_SIZE", self.ranks.to_string()),
            ("LOCAL_RANK", local_rank.to_string()),
            ("LOCAL_WORLD_SIZE", local_size.to_string()),
            ("GROUP_RANK", self.node().to_string()),
            ("MASTER_ADDR", "127.0.0.1".into()),
            ("MASTER_PORT", port_of_job().to_string()),
            ("GLOO_SOCKET_IFNAME", "lo".into()),
        ];
        let is_set = |(name, _): &(&str, String)| env::var_os(name).is_some();
        of_launcher.filter(is_set).chain(of_pytorch.into_iter().filter(move |it| !is_set(it)))
    }
}

/// The ranks cannot talk here, so each works it out. Jobs side by side are unlikely to share it.
fn port_of_job() -> u64 {
    let ids: Vec<_> = JOB_IDS.iter().filter_map(env::var_os).collect();
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(&ids);
    FIRST_PORT + if ids.is_empty() { 0 } else { hash % PORTS }
}
