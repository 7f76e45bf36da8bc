//! Where the ranks of a PyTorch program meet.

use std::env;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::fd::BorrowedFd;

use rustix::net::sockopt::socket_peercred;

use gin_preload::place::Place;

/// Together these are the same in all ranks of a job, and differ between jobs.
const JOB_IDS: [&str; 4] = ["PMIX_NAMESPACE", "PALS_APID", "SLURM_JOB_ID", "SLURM_STEP_ID"];
/// PyTorch's usual port. Those just above it are still below the ones that Linux hands out.
const FIRST_PORT: u64 = 29500;
const PORTS: u64 = 3000;

/// PyTorch's variables for that, but those that the user has set.
pub(crate) fn variables(place: Place) -> impl Iterator<Item = (&'static str, String)> {
    let all = [
        ("MASTER_ADDR", "127.0.0.1".into()),
        ("MASTER_PORT", port_of_job(place).to_string()),
        ("GLOO_SOCKET_IFNAME", "lo".into()),
    ];
    all.into_iter().filter(|(name, _)| env::var_os(name).is_none())
}

/// The ranks cannot talk here, so each works it out. Jobs side by side are unlikely to share it.
fn port_of_job(place: Place) -> u64 {
    let ids: Vec<_> = JOB_IDS.iter().filter_map(env::var_os).collect();
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(&ids);
    let process = if place.is_alone() { Some(std::process::id()) } else { pmi_server() };
    FIRST_PORT + hash.wrapping_add(process.unwrap_or(0).into()) % PORTS
}

/// MPICH's launcher gives the job no id, but one process of it serves all the ranks of a host.
fn pmi_server() -> Option<u32> {
    let descriptor: u16 = env::var("PMI_FD").ok()?.parse().ok()?;
    // SAFETY: the launcher has left it open, and nothing closes it. If not, the query only fails.
    let socket = unsafe { BorrowedFd::borrow_raw(descriptor.into()) };
    socket_peercred(socket).ok()?.pid.as_raw_nonzero().get().try_into().ok()
}
