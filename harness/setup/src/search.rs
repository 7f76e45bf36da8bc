//! Looking, on one rank, for the facts that the choices call for.

use std::env;
use std::path::Path;

use anyhow::Result;
use gin_device::Vendor;
use gin_provider::facts::{
    GpuEvidence, GpuVariable, Machine, NicEvidence, RankFacts, Toolkit, environment, host_name,
    interfaces, line_in, sysroot,
};
use gin_provider::{KnownVariables, Library, Provider, Variables};
use gin_report::secrets::{self, Secrets};
use gin_runner::process::cpus::widen_affinity;

use crate::choices::Choices;
use crate::hwloc;

/// Those of the `known` variables that are set in the environment, or beneath that among the
/// `variables` of the target's configuration files. No secret is left in them.
pub fn user_variables(known: &KnownVariables, mut variables: Variables) -> Variables {
    variables.extend(environment());
    let secrets = Secrets::among(variables.clone());
    variables.retain(|name, value| {
        known.includes(name) && !value.is_empty() && !secrets::is_secret(name)
    });
    variables.values_mut().for_each(|value| *value = secrets.hide(value));
    variables
}

pub fn find_facts(choices: &Choices) -> Result<RankFacts> {
    let root = sysroot();
    let executable = env::current_exe()?;
    let evidence = GpuEvidence::find(&root, &home_variables(choices.targets));
    let gpu = evidence.as_ref().map(GpuEvidence::vendor);
    let cpus = widen_affinity();
    let expected = gpu.or(choices.examines.then_some(Vendor::Nvidia));
    // Choices that contradict each other are for rank 0 to report.
    let resolved = choices.resolve(expected).ok();
    let target = resolved.map(|it| it.target);
    let vendor = resolved.and_then(|it| it.vendor).or(expected.filter(|_| choices.examines));
    let library = find_library(target, choices.lib.as_deref());
    let configured = target.map(|it| it.configuration(library.as_ref().ok())).unwrap_or_default();
    let variables = user_variables(choices.known_variables(expected), configured.variables);
    let mut sources = configured.sources;
    sources.retain(|name, _| variables.contains_key(name) && env::var_os(name).is_none());
    Ok(RankFacts {
        host: host_name(),
        kernel_id: line_in(&root.join("proc/sys/kernel/random/boot_id")),
        network_id: root.join("proc/self/ns/net").read_link().ok(),
        variables,
        sources,
        warnings: configured.warnings.iter().map(|it| secrets::hide(it)).collect(),
        cpus,
        gpu,
        nic_evidence: NicEvidence::find(&root),
        machine: Machine::examine(&root, hwloc::discover(&root.join("hwloc.xml"))),
        interfaces: interfaces(),
        toolkit: vendor.map(|vendor| Toolkit::find(vendor, evidence.as_ref(), &executable, &root)),
        library,
        preload: gin_nic::verbs::preload::value_for(&executable).map_err(|why| format!("{why:#}")),
        executable,
    })
}

/// What [`RankFacts::library`] would be on this rank, had `--lib` named `folder`.
pub fn library_in(choices: &Choices, facts: &RankFacts, folder: &Path) -> Result<Library, String> {
    find_library(choices.resolve(facts.gpu).ok().map(|it| it.target), Some(folder))
}

fn find_library(target: Option<&dyn Provider>, named: Option<&Path>) -> Result<Library, String> {
    target.ok_or_else(String::new)?.find(named).map_err(|why| format!("{why:#}"))
}

fn home_variables(targets: &[&dyn Provider]) -> Vec<GpuVariable> {
    let home = |target: &&dyn Provider| {
        Some(GpuVariable { name: target.home_variable()?, vendor: target.vendor()? })
    };
    targets.iter().filter_map(home).collect()
}
