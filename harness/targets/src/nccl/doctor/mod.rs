//! The doctor's checks of GIN's preconditions, one subject to a file. `docs/doctor.md` gives their
//! sources.

mod bonds;
mod copies;
mod efa;
mod efa_gda;
mod fusion;
mod gdaki;
mod gids;
mod gpu;
mod gpu_memory;
mod host;
mod limits;
mod links;
mod networks;
mod partition_keys;
mod paths;
mod plugins;
mod port_limits;
mod ports;
mod remedies;
mod roce;
mod selection;
mod settings;
mod sockets;
mod software;
mod spelling;
#[cfg(test)]
mod tests;
mod verbs;

use gin_provider::doctor::{Assessment, Check, Host, Property, pci};
use itertools::Itertools;

use self::host::NcclHost;
use crate::nccl::install::Install;
use crate::nccl::release::Release;

const FIRST_WITH_DIAGNOSTICS: Release = Release(2, 31, 0);
const USE_DIAGNOSTICS: &str = "\
For the GPUs' health, run your program with NCCL_RUN_DIAGNOSTICS=1 and NCCL_RUN_RAS_DIAGNOSTICS=1.";

type Subject = fn(&NcclHost) -> Vec<Check>;

const OF_GPU_AND_LIBRARY: [Subject; 6] = [
    gpu::driver,
    software::library,
    copies::checks,
    software::compiler,
    software::hip,
    gpu::abilities,
];

const OF_NETWORK: [Subject; 16] = [
    ports::checks,
    links::checks,
    bonds::checks,
    verbs::checks,
    fusion::checks,
    roce::checks,
    gids::checks,
    partition_keys::checks,
    gpu_memory::checks,
    gdaki::checks,
    efa::checks,
    efa_gda::checks,
    |host| pci::checks(host, &host.ports()),
    limits::checks,
    plugins::checks,
    networks::checks,
];

/// For the library of the vendor of the host's toolkit.
pub(crate) fn assess(host: &Host) -> Assessment {
    let install = Install::find(host.toolkit.vendor, host.lib).map_err(|why| format!("{why:#}"));
    let host = &NcclHost { host, install: &install };
    let mut subjects = OF_GPU_AND_LIBRARY.to_vec();
    if host.uses_network {
        subjects.extend(OF_NETWORK);
    }
    subjects.extend([port_limits::of_adapter, settings::of_library]);
    let has_diagnostics = host.release() >= Some(FIRST_WITH_DIAGNOSTICS);
    Assessment {
        checks: subjects.iter().flat_map(|checks| checks(host)).collect(),
        release: host.release().map(|release| release.to_string()),
        properties: if host.uses_network { network_properties(host) } else { Vec::new() },
        see_also: has_diagnostics.then(|| USE_DIAGNOSTICS.into()),
    }
}

/// For a target that has no library to install, but runs GIN's kernels and obeys NCCL's switches.
pub(crate) fn assess_without_library(host: &Host) -> Assessment {
    let host = &NcclHost { host, install: &Err("the target has no library".into()) };
    let mut checks = Vec::new();
    if host.uses_gpu {
        checks.extend(gpu::driver(host));
        checks.extend(software::compiler(host));
    }
    checks.extend(settings::switches(host));
    Assessment { checks, ..Assessment::default() }
}

fn network_properties(host: &NcclHost) -> Vec<Property> {
    let property = |name: &str, value: String| Property {
        name: name.into(),
        value: Some(value).filter(|value| !value.is_empty()),
    };
    let link_layers =
        host.ports().iter().map(|it| &it.port.link_layer).sorted().dedup().join(" and ");
    let found = plugins::all(host).into_iter().filter(|plugin| plugin.path.is_some());
    vec![
        property("the kind of network", link_layers),
        // The library turns GIN off unless all ranks can take one backend.
        property("whether NCCL takes GDAKI", if host.takes_gdaki() { "yes" } else { "no" }.into()),
        property("the plugins", found.map(|plugin| plugin.name).join(", ")),
    ]
}
