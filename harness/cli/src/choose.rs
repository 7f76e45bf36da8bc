//! Settling the target, the device and the NIC from the flags and all ranks' probes. `auto` never
//! steps around something broken.

use anyhow::{Result, bail, ensure};
use gin_runner::gates::GATES;
use gin_runner::words::{group_ranks, name_ranks};

use crate::args::{Args, DeviceName, NicName, TargetName};
use crate::probe::{NcclKit, Probe, Vendor};

const PLUGIN_VARIABLES: [&str; 3] = ["NCCL_NET_PLUGIN", "NCCL_GIN_PLUGIN", "NCCL_RMA_PLUGIN"];
const TRY_REFERENCE: &str = "--target reference runs the suite on the CPU instead";

pub enum Choice {
    Reference,
    Nccl { kits: Vec<NcclKit>, soft_nic: bool },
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
    let has = |vendor| probes.iter().any(|probe| probe.gpu == Some(vendor));
    let target = match (args.target, args.device) {
        (TargetName::Auto, DeviceName::Host) => TargetName::Reference,
        (TargetName::Auto, DeviceName::Cuda) => TargetName::Nccl,
        (TargetName::Auto, DeviceName::Hip) => TargetName::Rccl,
        (TargetName::Auto, _) if has(Vendor::Nvidia) => TargetName::Nccl,
        (TargetName::Auto, _) if has(Vendor::Amd) => TargetName::Rccl,
        (TargetName::Auto, _) if args.lib.is_some() => TargetName::Nccl,
        (TargetName::Auto, _) => TargetName::Reference,
        (named, _) => named,
    };
    match (target, args.device) {
        (TargetName::Reference, DeviceName::Auto | DeviceName::Host) => {
            ensure!(
                args.nic != NicName::System,
                "the reference target runs only on the soft NIC; --nic system needs a GPU and its library"
            );
            ensure!(
                args.lib.is_none(),
                "--lib names a library to test, but the target is the reference"
            );
            Ok(Choice::Reference)
        }
        (TargetName::Nccl, DeviceName::Auto | DeviceName::Cuda) => choose_nccl(args, probes),
        (TargetName::Rccl, _) => bail!(
            "this gin-tests has no worker for AMD GPUs, so it cannot test rccl; {TRY_REFERENCE}"
        ),
        (target, device) => bail!("--target {target} does not run on --device {device}"),
    }
}

fn choose_nccl(args: &Args, probes: &[Probe]) -> Result<Choice> {
    let lacks = probes.iter().enumerate().flat_map(|(rank, probe)| {
        probe.nccl.as_ref().err().into_iter().flatten().map(move |lack| (rank, lack))
    });
    let lacks: Vec<_> = group_ranks(lacks)
        .iter()
        .map(|(lack, ranks)| format!("\n  {}: {lack}", name_ranks(ranks)))
        .collect();
    ensure!(lacks.is_empty(), "NCCL cannot be tested here:{}\n  {TRY_REFERENCE}", lacks.concat());
    let kits: Vec<_> = probes.iter().filter_map(|probe| probe.nccl.clone().ok()).collect();
    agree("the version of NCCL", kits.iter().map(|kit| kit.install.release.to_string()))?;

    let names_plugin = |name: &&str| {
        probes.iter().any(|probe| {
            probe.variables.get(*name).is_some_and(|plugin| !plugin.eq_ignore_ascii_case("none"))
        })
    };
    let one_bare_host = probes.iter().all(|probe| probe.host == probes[0].host && !probe.has_rdma);
    let soft_nic = match args.nic {
        NicName::Auto => one_bare_host && !PLUGIN_VARIABLES.iter().any(names_plugin),
        nic => nic == NicName::Soft,
    };
    let ours = kits[0].install.release.plugin_variable();
    let taken = probes.iter().any(|probe| probe.variables.contains_key(ours));
    ensure!(
        !(soft_nic && taken),
        "the soft NIC has to be named in {ours}, which is already set; unset it, or pass --nic system"
    );
    Ok(Choice::Nccl { kits, soft_nic })
}
