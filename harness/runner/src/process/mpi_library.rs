//! The MPI that this executable is linked to, and whether it agrees with the launcher.

use std::env;

use gin_provider::launcher::{Launcher, LauncherKind};

/// Such as `Open MPI v4.1.4`.
pub fn mpi_name() -> String {
    let version = mpi::environment::library_version().unwrap_or_default();
    let library = version.split([',', '\n']).next().unwrap_or_default();
    library.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Another MPI's launcher starts many jobs of one rank, each of which would pass alone.
pub fn objection(launcher: &Launcher, world_size: usize) -> Option<String> {
    if world_size > 1 {
        return None;
    }
    let ranks = launcher.job_size().map_or(0, |size| size.ranks).max(launcher.rank + 1);
    let library = mpi_name();
    let remedy = match launcher.kind {
        LauncherKind::Torchrun => "Use that MPI's launcher; only `gin-tests exec` needs none",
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

/// Makes MPI agree with [`Launcher::detect`] on whether there is a job.
///
/// # Safety
///
/// No other thread may be running.
pub unsafe fn prepare_for_mpi() {
    const LAUNCHERS_OF_OPEN_MPI: &str = "OMPI_MCA_schizo";
    match Launcher::detect().map(|launcher| launcher.kind) {
        // SAFETY: the caller has the only thread.
        None if env::var_os("SLURM_STEP_NUM_TASKS").is_some() => unsafe { leave_step() },
        // Open MPI 4 takes a process for a job of its own unless its own launcher or a scheduler has
        // started it. Without the component that decides so, it asks PMIx.
        Some(LauncherKind::Pmix)
            if mpi_name().starts_with("Open MPI v4")
                && env::var_os(LAUNCHERS_OF_OPEN_MPI).is_none() =>
        // SAFETY: the caller has the only thread.
        unsafe { env::set_var(LAUNCHERS_OF_OPEN_MPI, "^orte") },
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
