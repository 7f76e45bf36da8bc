//! The MPI that this executable is linked to, and whether it agrees with the launcher.

use std::env;
use std::process::Command;

use gin_provider::launcher::{Launcher, LauncherKind};

/// Such as `Open MPI v4.1.4`.
pub fn mpi_name() -> String {
    let version = mpi::environment::library_version().unwrap_or_default();
    let library = version.split([',', '\n']).next().unwrap_or_default();
    library.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The launcher for `ranks` on this host, up to the program's name.
pub fn mpirun(ranks: usize) -> Command {
    let mut mpirun = Command::new("mpirun");
    // Open MPI otherwise refuses a small machine, or the root user of a container.
    let permissions = [
        "OMPI_MCA_rmaps_base_oversubscribe",
        "OMPI_ALLOW_RUN_AS_ROOT",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM",
    ];
    mpirun
        .envs(permissions.map(|name| (name, "1")))
        .env("OMPI_MCA_orte_execute_quiet", "1")
        .env("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe")
        .args(["-np", &ranks.to_string()]);
    mpirun
}

/// Another MPI's launcher starts many jobs of one rank, each of which would pass alone.
pub fn objection(launcher: &Launcher, world_size: usize) -> Option<String> {
    if world_size > 1 {
        return None;
    }
    let ranks = launcher.job_size().map_or(0, |size| size.ranks).max(launcher.rank + 1);
    let library = mpi_name();
    let remedy = match launcher.kind {
        LauncherKind::Torchrun => "Use that MPI's launcher; only `exec` and `check` need none",
        _ => "Use that MPI's launcher, or rebuild with MPICC set to this one's mpicc",
    };
    (ranks > 1).then(|| {
        format!(
            "{} started {ranks} ranks, but each is alone in its MPI job: gin-tests was built \
                 for {library}. {remedy}",
            launcher.title
        )
    })
}

/// What Open MPI 4 needs under a launcher that speaks only PMIx.
const OPEN_MPI_4_UNDER_PMIX: [(&str, &str); 2] = [
    // It takes a process for a job of its own unless its own launcher or a scheduler has started
    // it. Without the component that decides so, it asks PMIx.
    ("OMPI_MCA_schizo", "^orte"),
    // There its shared memory crashes with three ranks or more on a host. TCP does for supervisors.
    ("OMPI_MCA_btl", "self,tcp"),
];

/// Makes MPI agree with [`Launcher::detect`] on whether there is a job.
///
/// # Safety
///
/// No other thread may be running.
pub unsafe fn prepare_for_mpi() {
    match Launcher::detect().map(|launcher| launcher.kind) {
        // SAFETY: the caller has the only thread.
        None if env::var_os("SLURM_STEP_NUM_TASKS").is_some() => unsafe { leave_step() },
        Some(LauncherKind::Pmix) if mpi_name().starts_with("Open MPI v4") => {
            for (name, value) in OPEN_MPI_4_UNDER_PMIX {
                if env::var_os(name).is_none() {
                    // SAFETY: the caller has the only thread.
                    unsafe { env::set_var(name, value) };
                }
            }
        }
        _ => {}
    }
}

/// Takes from the environment the step in whose shell this process runs. MPI would try to join that
/// step, and abort.
///
/// # Safety
///
/// No other thread may be running.
unsafe fn leave_step() {
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        let is_of_step = ["SLURM_", "PMI_", "PMIX_"].iter().any(|start| text.starts_with(start));
        // What it says of the allocation's GPUs still holds, and so do PMIx's own settings.
        if is_of_step && !text.contains("GPUS") && !text.starts_with("PMIX_MCA_") {
            // SAFETY: the caller has the only thread.
            unsafe { env::remove_var(&name) };
        }
    }
}
