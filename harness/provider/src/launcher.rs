//! What the launcher's environment variables say about this process.
//!
//! Launchers nest, and a process inherits the variables of all of them: `mpirun` starts its daemons
//! with `srun`, and `srun` may start `torchrun`. The innermost is the one that counts.

use std::env;
use std::fs;

use anyhow::{Context, Result};

pub use crate::job_size::JobSize;
use crate::pmix;

/// Innermost first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LauncherKind {
    Torchrun,
    OpenMpi,
    /// Cray's `mpiexec`.
    Pals,
    /// MPICH's `mpiexec`.
    Hydra,
    /// PRRTE's `prterun`, or another that speaks only PMIx.
    Pmix,
    Slurm,
    /// Any other that sets PMI's variables, such as Flux.
    Pmi,
}

/// Where a launcher says each thing. Of several variables, the first that is set counts.
struct VariableNames {
    kind: LauncherKind,
    title: &'static str,
    /// The variable that shows this launcher to be in use.
    sign: &'static str,
    rank: &'static str,
    ranks: Option<&'static str>,
    rank_on_host: &'static [&'static str],
    ranks_on_host: &'static [&'static str],
}

const LAUNCHERS: [VariableNames; 7] = [
    VariableNames {
        kind: LauncherKind::Torchrun,
        title: "torchrun",
        // Anyone may have set `RANK`.
        sign: "TORCHELASTIC_RUN_ID",
        rank: "RANK",
        ranks: Some("WORLD_SIZE"),
        rank_on_host: &["LOCAL_RANK"],
        ranks_on_host: &["LOCAL_WORLD_SIZE"],
    },
    VariableNames {
        kind: LauncherKind::OpenMpi,
        title: "Open MPI's mpirun",
        sign: "OMPI_COMM_WORLD_SIZE",
        rank: "OMPI_COMM_WORLD_RANK",
        ranks: Some("OMPI_COMM_WORLD_SIZE"),
        rank_on_host: &["OMPI_COMM_WORLD_LOCAL_RANK"],
        ranks_on_host: &["OMPI_COMM_WORLD_LOCAL_SIZE"],
    },
    VariableNames {
        kind: LauncherKind::Pals,
        title: "Cray's PALS",
        sign: "PALS_RANKID",
        rank: "PALS_RANKID",
        ranks: Some("PMI_SIZE"),
        rank_on_host: &["PALS_LOCAL_RANKID", "PMI_LOCAL_RANK", "SLURM_LOCALID"],
        ranks_on_host: &["PALS_LOCAL_SIZE", "PMI_LOCAL_SIZE"],
    },
    VariableNames {
        kind: LauncherKind::Hydra,
        title: "MPICH's mpiexec",
        sign: "MPI_LOCALRANKID",
        rank: "PMI_RANK",
        ranks: Some("PMI_SIZE"),
        rank_on_host: &["MPI_LOCALRANKID"],
        ranks_on_host: &["MPI_LOCALNRANKS"],
    },
    VariableNames {
        kind: LauncherKind::Pmix,
        title: "a PMIx launcher",
        sign: "PMIX_RANK",
        rank: "PMIX_RANK",
        ranks: None,
        rank_on_host: &[],
        ranks_on_host: &[],
    },
    VariableNames {
        kind: LauncherKind::Slurm,
        title: "Slurm's srun",
        // A batch script has a `SLURM_PROCID` too, but is no step.
        sign: "SLURM_STEP_NUM_TASKS",
        rank: "SLURM_PROCID",
        ranks: Some("SLURM_STEP_NUM_TASKS"),
        rank_on_host: &["SLURM_LOCALID"],
        ranks_on_host: &[],
    },
    VariableNames {
        kind: LauncherKind::Pmi,
        title: "a PMI launcher",
        sign: "PMI_SIZE",
        rank: "PMI_RANK",
        ranks: Some("PMI_SIZE"),
        rank_on_host: &["PMI_LOCAL_RANK"],
        ranks_on_host: &["PMI_LOCAL_SIZE"],
    },
];

/// Gives a variable's value.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The launcher that started this process as one rank of a job. It leaves unsaid what is `None`.
#[derive(Clone, Debug)]
pub struct Launcher {
    pub kind: LauncherKind,
    pub title: &'static str,
    pub rank: usize,
    pub ranks: Option<usize>,
    pub rank_on_host: Option<usize>,
    ranks_on_host: Option<usize>,
}

impl Launcher {
    /// `None` if this process is no rank of a job.
    pub fn detect() -> Option<Self> {
        Self::in_environment(&|name| env::var(name).ok())
    }

    pub fn in_environment(environment: Environment) -> Option<Self> {
        let number = |name: &str| environment(name)?.parse::<usize>().ok();
        let first = |names: &[&str]| names.iter().find_map(|name| number(name));
        // Slurm offers PMIx too, and its own variables say more.
        let is_pmix_of_slurm =
            environment("PMIX_NAMESPACE").is_some_and(|name| name.starts_with("slurm."));
        let names = LAUNCHERS.iter().find(|names| {
            environment(names.sign).is_some()
                && number(names.rank).is_some()
                && !(names.kind == LauncherKind::Pmix && is_pmix_of_slurm)
        })?;
        let mut launcher = Self {
            kind: names.kind,
            title: names.title,
            rank: number(names.rank)?,
            ranks: names.ranks.and_then(number),
            rank_on_host: first(names.rank_on_host),
            ranks_on_host: first(names.ranks_on_host),
        };
        if names.kind == LauncherKind::Slurm {
            if is_in_shell_of_step(environment) {
                return None;
            }
            let hosts = number("SLURM_STEP_NUM_NODES").unwrap_or(1).max(1);
            launcher.ranks_on_host = launcher.ranks.map(|ranks| ranks / hosts);
        }
        Some(launcher)
    }

    /// For a process that cannot ask MPI. Where the variables do not tell, it asks PMIx.
    pub fn job_size(&self) -> Result<JobSize> {
        let is_on_first_host = self.rank_on_host == Some(self.rank);
        match (self.ranks, self.ranks_on_host) {
            (Some(ranks), here) => Ok(JobSize { ranks, on_this_host: here.unwrap_or(ranks) }),
            // PALS may count only this host's ranks. On any other host, the ranks themselves show
            // that there are more.
            (None, Some(here)) => Ok(JobSize {
                ranks: if is_on_first_host { here } else { (self.rank + 1).max(here + 1) },
                on_this_host: here,
            }),
            (None, None) => pmix::job_size()
                .with_context(|| format!("{} does not say how many ranks there are", self.title)),
        }
    }
}

/// Whether Slurm's task is a shell or a script, as under `srun --pty bash`, in which this process is
/// one command and has no peers.
fn is_in_shell_of_step(environment: Environment) -> bool {
    let task = environment("SLURM_TASK_PID").unwrap_or_default();
    if task == std::process::id().to_string() {
        return false;
    }
    // A step that is started from such a shell inherits the variable, but gets no terminal.
    let input = fs::read_link(format!("/proc/{task}/fd/0"));
    let has_terminal = environment("SLURM_PTY_PORT").is_some()
        && input.ok().is_none_or(|input| input.starts_with("/dev/pts"));
    has_terminal || environment("SLURM_STEP_NUM_TASKS").as_deref() == Some("1")
}
