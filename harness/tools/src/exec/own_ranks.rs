//! Ranks that gin-tests starts itself, as `-np` asks.
//!
//! Nothing tells an MPI program from any other before it runs, and only MPI's launcher can make its
//! processes one job. So where there is an `mpirun`, it starts the ranks. What it starts is gin-tests
//! again, which reads that rank's [`Invocation`] and becomes the program. That keeps the soft NIC's
//! libraries out of the launcher, and the program's arguments out of its command line.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use gin_preload::place::Place;
use gin_preload::shared_file::SharedFile;
use gin_provider::launcher::{Launcher, LauncherKind};
use gin_runner::process::mpi_library::mpirun;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::exec::rank::Surroundings;

/// The first argument of a gin-tests that is to become one rank of the program.
pub const RANK_ARGUMENT: &str = "--become-rank";

/// How the variables begin by which a launcher makes a process part of its job.
const OF_LAUNCHERS: [&str; 12] = [
    "OMPI_",
    "ORTE_",
    "PRTE_",
    "PMIX_",
    "PMI_",
    "HYDRA_",
    "HYDI_",
    "MPI_LOCAL",
    "MPIR_CVAR_CH3_INTERFACE_",
    "MV2_COMM_WORLD_",
    "PALS_",
    "TORCHELASTIC_",
];
/// Among those, the ones by which a user chooses how Open MPI starts and sends.
const OF_USERS: [&str; 8] = [
    "OMPI_MCA_pml",
    "OMPI_MCA_btl",
    "OMPI_MCA_mtl",
    "OMPI_MCA_osc",
    "OMPI_MCA_coll",
    "OMPI_MCA_plm",
    "OMPI_MCA_odls",
    "PMIX_MCA_gds",
];
const PYTORCH_PLACE: [&str; 8] = [
    "RANK",
    "WORLD_SIZE",
    "LOCAL_RANK",
    "LOCAL_WORLD_SIZE",
    "GROUP_RANK",
    "GROUP_WORLD_SIZE",
    "ROLE_RANK",
    "ROLE_WORLD_SIZE",
];
/// Where Open MPI 4 and 5 keep a job's files, which they leave behind when they are killed.
const MPI_FOLDERS: [&str; 4] = [
    "OMPI_MCA_orte_tmpdir_base",
    "OMPI_MCA_btl_vader_backing_directory",
    "PRTE_MCA_prte_tmpdir_base",
    "OMPI_MCA_btl_sm_backing_directory",
];

/// What one rank is to run.
#[derive(Clone, Serialize, Deserialize)]
pub struct Invocation {
    /// The program and its arguments.
    words: Vec<OsString>,
    folder: OsString,
    variables: Vec<(OsString, OsString)>,
}

impl Invocation {
    /// `words`, as this process would run them if it were part of no job.
    pub fn here(words: &[OsString]) -> Result<Self> {
        let outer = of_outer_job();
        Ok(Self {
            words: words.into(),
            folder: env::current_dir().context("cannot find the current directory")?.into(),
            variables: env::vars_os().filter(|(name, _)| !outer.contains(name)).collect(),
        })
    }
}

/// The variables that would make a new rank take itself for part of the job that this process is in.
fn of_outer_job() -> Vec<OsString> {
    let launcher = Launcher::detect().map(|launcher| launcher.kind);
    let is_of_job = |name: &OsString| {
        let name = name.to_string_lossy();
        let starts_with_any = |starts: &[&str]| starts.iter().any(|it| name.starts_with(it));
        launcher.is_some() && starts_with_any(&OF_LAUNCHERS) && !starts_with_any(&OF_USERS)
            // In an allocation, `mpirun` would use its other hosts.
            || name.starts_with("SLURM_")
            || PYTORCH_PLACE.contains(&&*name)
            // Torchrun listens on that port itself.
            || name == "MASTER_PORT" && launcher == Some(LauncherKind::Torchrun)
    };
    env::vars_os().map(|(name, _)| name).filter(is_of_job).collect()
}

/// What every rank reads when it starts.
#[derive(Serialize, Deserialize)]
struct Orders {
    /// By rank.
    invocations: Vec<Invocation>,
    node_size: usize,
    surroundings: Surroundings,
}

/// It has to be kept while the ranks run.
pub(crate) struct OwnRanks {
    count: usize,
    orders: SharedFile,
    mpi_folder: TempDir,
}

impl OwnRanks {
    pub fn new(
        invocations: Vec<Invocation>,
        node_size: usize,
        surroundings: Surroundings,
    ) -> Result<Self> {
        let (count, orders) = (invocations.len(), SharedFile::in_memory("gin-tests-ranks")?);
        let text = serde_json::to_vec(&Orders { invocations, node_size, surroundings })?;
        std::fs::write(orders.path(), text)?;
        let mpi_folder =
            TempDir::with_prefix("gin-tests-").context("cannot make a folder for MPI")?;
        Ok(Self { count, orders, mpi_folder })
    }

    /// One for the launcher, or where there is none, one for each rank.
    pub fn commands(&self) -> Result<Vec<Command>> {
        let own = env::current_exe()?;
        let arguments = [RANK_ARGUMENT.into(), self.orders.path()];
        let outer = of_outer_job();
        let leave_outer_job = |mut command: Command| {
            let own: BTreeMap<_, _> = command.get_envs().collect();
            let stale: Vec<_> = outer.iter().filter(|it| !own.contains_key(&***it)).collect();
            stale.into_iter().for_each(|name| _ = command.env_remove(name));
            command
        };
        if has_mpirun() {
            let mut command = mpirun(self.count);
            command.args(["--bind-to", "none"]).arg(own).args(arguments);
            command.envs(MPI_FOLDERS.map(|name| (name, self.mpi_folder.path())));
            return Ok(vec![leave_outer_job(command)]);
        }
        let of_rank = |rank: usize| {
            let mut command = Command::new(&own);
            command.args(&arguments).arg(rank.to_string());
            command.stdin(if rank == 0 { Stdio::inherit() } else { Stdio::null() });
            leave_outer_job(command)
        };
        Ok((0..self.count).map(of_rank).collect())
    }
}

fn has_mpirun() -> bool {
    let folders: Vec<PathBuf> =
        env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    folders.iter().any(|folder| folder.join("mpirun").is_file())
}

/// Replaces this process by the program. With no `rank`, the launcher tells which one it is.
pub fn become_rank(orders: &Path, rank: Option<&OsString>) -> Result<()> {
    let Orders { invocations, node_size, surroundings } =
        serde_json::from_slice(&std::fs::read(orders).context("cannot reach gin-tests exec")?)?;
    let launcher = Launcher::detect();
    let rank = rank.and_then(|rank| rank.to_str()?.parse().ok());
    let rank = rank.or(launcher.as_ref().map(|launcher| launcher.rank));
    let rank = rank.context("the mpirun on PATH does not tell its processes their ranks")?;
    let Invocation { words, folder, variables } = invocations.get(rank).context("no such rank")?;

    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).current_dir(folder).envs(variables.iter().cloned());
    let place = Place { rank, ranks: invocations.len(), node_size };
    surroundings.put_around(&mut command, place, launcher.map(|launcher| launcher.kind));
    Err(command.exec()).with_context(|| format!("cannot start {}", words[0].display()))
}
