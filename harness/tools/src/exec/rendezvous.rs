//! What the ranks of a job agree on without talking: the job's number, and where PyTorch's meet.

use std::env;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::fd::BorrowedFd;

use gin_provider::launcher::LauncherKind;
use rustix::net::sockopt::socket_peercred;

use gin_preload::place::Place;

/// Together these are the same in all ranks of a job, and differ between jobs.
const JOB_IDS: [&str; 4] = ["PMIX_NAMESPACE", "PALS_APID", "SLURM_JOB_ID", "SLURM_STEP_ID"];
/// Torchrun gives every job the same id unless it is told one, but each has a port of its own.
const TORCHRUN_IDS: [&str; 2] = ["TORCHELASTIC_RUN_ID", "MASTER_PORT"];
/// PyTorch's usual port. Those just above it are still below the ones that Linux hands out.
const FIRST_PORT: u64 = 29500;
const PORTS: u64 = 3000;

/// PyTorch's variables for where to meet, but those that the user has set.
pub(crate) fn variables(job: u64) -> impl Iterator<Item = (&'static str, String)> {
    let all = [
        ("MASTER_ADDR", "127.0.0.1".into()),
        ("MASTER_PORT", (FIRST_PORT + job % PORTS).to_string()),
        ("GLOO_SOCKET_IFNAME", "lo".into()),
    ];
    all.into_iter().filter(|(name, _)| env::var_os(name).is_none())
}

/// The ranks cannot talk here, so each works it out. Jobs side by side are unlikely to share it.
pub(crate) fn job_number(place: Place, launcher: Option<LauncherKind>) -> u64 {
    let mut ids: Vec<_> = JOB_IDS.iter().filter_map(env::var_os).collect();
    if launcher == Some(LauncherKind::Torchrun) {
        ids.extend(TORCHRUN_IDS.iter().filter_map(env::var_os));
    }
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(&ids);
    let process = if place.is_alone() { Some(std::process::id()) } else { pmi_server() };
    hash.wrapping_add(process.unwrap_or(0).into())
}

/// MPICH's launcher gives the job no id, but one process of it serves all the ranks of a host.
fn pmi_server() -> Option<u32> {
    let descriptor: u16 = env::var("PMI_FD").ok()?.parse().ok()?;
    // SAFETY: the launcher has left it open, and nothing closes it. If not, the query only fails.
    let socket = unsafe { BorrowedFd::borrow_raw(descriptor.into()) };
    socket_peercred(socket).ok()?.pid.as_raw_nonzero().get().try_into().ok()
}
