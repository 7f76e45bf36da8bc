//! GIN's preconditions on one rank, one subject to a file. `docs/doctor.md` gives their sources.

mod bonds;
mod copies;
mod efa;
mod efa_gda;
mod fusion;
mod gdaki;
mod gids;
mod gpu;
mod gpu_memory;
mod limits;
mod links;
mod networks;
mod partition_keys;
mod paths;
mod pci;
pub mod plugins;
mod ports;
mod roce;
mod settings;
mod sockets;
mod software;
mod spelling;
#[cfg(test)]
mod tests;
mod verbs;

use crate::doctor::check::Check;
use crate::doctor::host::Host;
use crate::doctor::sources;

/// Which parts of a host the job uses.
#[derive(Clone, Copy)]
pub struct Scope {
    pub gpu: bool,
    /// NCCL or RCCL.
    pub library: bool,
    /// The host's own NICs.
    pub network: bool,
}

type Subject = fn(&Host) -> Vec<Check>;

pub fn all(host: &Host, Scope { gpu, library, network }: Scope) -> Vec<Check> {
    let subjects: [(bool, Subject); 25] = [
        (gpu, gpu::driver),
        (library, software::library),
        (library, copies::checks),
        (gpu, software::compiler),
        (library, software::hip),
        (library, gpu::abilities),
        (network, ports::checks),
        (network, links::checks),
        (network, bonds::checks),
        (network, verbs::checks),
        (network, fusion::checks),
        (network, roce::checks),
        (network, gids::checks),
        (network, partition_keys::checks),
        (network, gpu_memory::checks),
        (network, gdaki::checks),
        (network, efa::checks),
        (network, efa_gda::checks),
        (network, pci::checks),
        (network, limits::checks),
        (network, plugins::checks),
        (network, networks::checks),
        (library, settings::of_library),
        (!library, settings::switches),
        (true, topology),
    ];
    let applying = subjects.into_iter().filter(|(applies, _)| *applies);
    let mut checks: Vec<_> = applying.flat_map(|(_, checks)| checks(host)).collect();
    checks.extend(settings::all_clear(host, &checks));
    for check in &mut checks {
        check.finding += &sources::note(host.sources, &[&check.finding, &check.remedy]);
    }
    checks
}

fn topology(host: &Host) -> Vec<Check> {
    let failure = |error| Check::warning("topology", format!("hwloc fails: {error}"), "try lstopo");
    host.machine.hwloc_error.iter().map(failure).collect()
}
