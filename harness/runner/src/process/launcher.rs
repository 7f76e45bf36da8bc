//! What the launcher's environment variables say about this process.

use std::env;

/// Each launcher's name, and its variables for the job's size and this process's rank.
const LAUNCHERS: [(&str, &str, &str); 3] = [
    ("Open MPI's mpirun", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("an MPICH or PMI launcher", "PMI_SIZE", "PMI_RANK"),
    ("Slurm's srun", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
];

/// The MPI that this executable is linked to, such as `Open MPI v4.1.4`.
pub fn mpi_name() -> String {
    let version = mpi::environment::library_version().unwrap_or_default();
    let library = version.split([',', '\n']).next().unwrap_or_default();
    library.split_whitespace().collect::<Vec<_>>().join(" ")
}

pub struct Launcher {
    name: &'static str,
    pub ranks: usize,
    pub rank: usize,
}

impl Launcher {
    pub fn detect() -> Option<Self> {
        let number = |variable| env::var(variable).ok()?.parse().ok();
        LAUNCHERS.iter().find_map(|(name, size, rank)| {
            Some(Self { name, ranks: number(size)?, rank: number(rank)? })
        })
    }

    /// This process's rank among those of its host, and how many those are, where that is said.
    pub fn place_on_host(&self) -> (Option<usize>, Option<usize>) {
        let first =
            |variables: &[&str]| variables.iter().find_map(|it| env::var(it).ok()?.parse().ok());
        let one_node =
            first(&["SLURM_STEP_NUM_NODES"]).map(|nodes: usize| self.ranks / nodes.max(1));
        (
            first(&["OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"]),
            first(&["OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"]).or(one_node),
        )
    }

    /// Another MPI's launcher starts many jobs of one rank, each of which would pass alone.
    pub fn objection(&self, world_size: usize) -> Option<String> {
        let library = mpi_name();
        (world_size == 1 && self.ranks > 1).then(|| {
            format!(
                "{} started {} ranks, but each is alone in its MPI job: gin-tests was built for \
                 {library}. Use that MPI's launcher, or rebuild with MPICC set to this one's mpicc",
                self.name, self.ranks
            )
        })
    }
}
