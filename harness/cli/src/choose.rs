//! Settling the target, the device and the NIC from the flags and all ranks' probes. `auto` never
//! steps around something broken.

use anyhow::{Result, bail, ensure};
use gin_device::Vendor;
use gin_doctor::Kit;
use gin_nccl::{PLUGIN_VARIABLES, library_name};
use gin_runner::gates::GATES;
use gin_runner::words::{group_ranks, name_ranks};

use crate::args::{Args, DeviceName, NicName, TargetName};
use crate::environment::ensure_plugin_is_free;
use crate::probe::Probe;

const TRY_REFERENCE: &str = "--target reference runs the suite on the CPU instead";

pub struct Choice {
    /// One for each rank, or none on the CPU.
    pub kits: Vec<Kit>,
    pub soft_nic: bool,
}

/// Fails unless every rank has the same `value`.
pub fn agree(what: &str, values: impl Iterator<Item = String>) -> Result<()> {
    let groups = group_ranks(values.enumerate());
    let sides: Vec<_> =
        groups.iter().map(|(value, ranks)| format!("{value} on {}", name_ranks(ranks))).collect();
    ensure!(groups.len() == 1, "ranks disagree on {what}: {}", sides.join("; "));
    Ok(())
}

pub fn choose(args: &Args, probes: &[Probe]) -> Result<Choice> {
    for gate in GATES {
        let value = |probe: &Probe| {
            probe.variables.get(gate).map_or("unset".into(), |value| format!("{value:?}"))
        };
        agree(gate, probes.iter().map(value))?;
    }
    let (target, device) = (args.target, args.device);
    let mismatched = matches!(
        (target, device),
        (TargetName::Nccl, DeviceName::Hip | DeviceName::Host)
            | (TargetName::Rccl, DeviceName::Cuda | DeviceName::Host)
    );
    ensure!(!mismatched, "--target {target} does not run on --device {device}");
    let found =
        || probes.iter().find_map(|probe| probe.gpu).or(args.lib.as_ref().map(|_| Vendor::Nvidia));
    let is_reference = target == TargetName::Reference || device == DeviceName::Host;
    let vendor = args.named_vendor().or_else(|| found().filter(|_| !is_reference));
    if let Some(vendor) = vendor.filter(|_| !is_reference) {
        return choose_library(args, probes, vendor);
    }
    ensure!(
        args.nic != NicName::System,
        "the reference target runs only on the soft NIC; --nic system needs a GPU and its library"
    );
    ensure!(args.lib.is_none(), "--lib names a library to test, but the target is the reference");
    let kits = vendor.map_or(Ok(Vec::new()), |vendor| kits(probes, vendor, false))?;
    Ok(Choice { kits, soft_nic: true })
}

fn kits(probes: &[Probe], vendor: Vendor, with_library: bool) -> Result<Vec<Kit>> {
    let kit =
        |probe: &Probe| match probe.toolkit.as_ref().filter(|toolkit| toolkit.vendor == vendor) {
            Some(toolkit) => toolkit.complete(with_library),
            None => Err(vec![format!("no {vendor} GPU was found, though other ranks have one")]),
        };
    let kits: Vec<_> = probes.iter().map(kit).collect();
    let lacks = kits.iter().enumerate().flat_map(|(rank, kit)| {
        kit.as_ref().err().into_iter().flatten().map(move |lack| (rank, lack))
    });
    let lacks: String = group_ranks(lacks)
        .iter()
        .map(|(lack, ranks)| format!("\n  {}: {lack}", name_ranks(ranks)))
        .collect();
    match (lacks.is_empty(), with_library) {
        (true, _) => Ok(kits.into_iter().flatten().collect()),
        (_, true) => {
            bail!("{} cannot be tested here:{lacks}\n  {TRY_REFERENCE}", library_name(vendor))
        }
        (_, false) => {
            bail!("the reference cannot run on --device {} here:{lacks}", vendor.device())
        }
    }
}

fn choose_library(args: &Args, probes: &[Probe], vendor: Vendor) -> Result<Choice> {
    let kits = kits(probes, vendor, true)?;
    let installs = || kits.iter().filter_map(|kit| kit.install.as_ref());
    agree(
        &format!("the version of {}", library_name(vendor)),
        installs().map(|it| it.release.to_string()),
    )?;
    let values =
        |name: &'static str| probes.iter().filter_map(move |probe| probe.variables.get(name));
    let names_plugin =
        PLUGIN_VARIABLES.into_iter().flat_map(values).any(|it| !it.eq_ignore_ascii_case("none"));
    let one_bare_host =
        probes.iter().all(|probe| probe.host == probes[0].host && probe.machine.rdma.is_empty());
    let soft_nic = match args.nic {
        NicName::Auto => one_bare_host && !names_plugin,
        nic => nic == NicName::Soft,
    };
    if let Some(install) = installs().next().filter(|_| soft_nic) {
        ensure_plugin_is_free(install, |name| {
            probes.iter().any(|probe| probe.variables.contains_key(name))
        })?;
    }
    Ok(Choice { kits, soft_nic })
}
