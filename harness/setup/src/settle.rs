//! Settling the target, the devices and the NIC from the choices and all ranks' facts. `auto` never
//! steps around something broken.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use gin_device::{Compiler, GpuInfo, Vendor};
use gin_provider::{Library, NicKind, Provider};
use gin_report::words::{agree, group_ranks, name_ranks};
use gin_runner::plan::gates::GATES;

use crate::choices::Choices;
use crate::facts::RankFacts;

/// What a rank will run with.
pub(crate) struct Software {
    pub library: Library,
    pub worker: PathBuf,
    /// The GPUs that it sees and their compiler. `None` on the CPU.
    pub gpus: Option<(Vec<GpuInfo>, Compiler)>,
    pub preload: Option<String>,
}

pub(crate) struct Settled {
    pub target: &'static dyn Provider,
    pub nic: NicKind,
    /// By rank.
    pub software: Vec<Software>,
}

pub(crate) fn settle(choices: &Choices, facts: &[RankFacts]) -> Result<Settled> {
    for gate in GATES {
        let value = |rank: &RankFacts| {
            rank.variables.get(gate).map_or("unset".into(), |value| format!("{value:?}"))
        };
        agree(gate, facts.iter().map(value))?;
    }
    let (target, vendor) = choices.resolve(facts.iter().find_map(|rank| rank.gpu))?;
    let nic = settle_nic(choices, target, facts)?;
    let found: Vec<_> = facts.iter().map(|rank| software(rank, vendor, nic)).collect();
    let lacks = found.iter().enumerate().flat_map(|(rank, found)| {
        found.as_ref().err().into_iter().flatten().map(move |lack| (rank, lack))
    });
    let lacks: String = group_ranks(lacks)
        .iter()
        .map(|(lack, ranks)| format!("\n  {}: {lack}", name_ranks(ranks)))
        .collect();
    if !lacks.is_empty() {
        let instead = format!("\n  {} runs the suite on the CPU instead", choices.cpu_flag());
        let instead = if target.vendor().is_some() { &instead } else { "" };
        bail!("{} cannot be tested here:{lacks}{instead}", target.title());
    }
    let software: Vec<_> = found.into_iter().flatten().collect();
    let versions = software.iter().map(|it| it.library.version.clone());
    agree(&format!("the version of {}", target.title()), versions)?;
    Ok(Settled { target, nic, software })
}

/// The rank's software for `vendor`'s GPUs or for the CPU, or each thing that it lacks.
fn software(
    rank: &RankFacts,
    vendor: Option<Vendor>,
    nic: NicKind,
) -> Result<Software, Vec<String>> {
    let preload = (nic == NicKind::SoftIb).then(|| rank.preload.clone());
    let preload = preload.transpose().map_err(|lack| vec![lack])?;
    let library = rank.library.clone();
    let Some(vendor) = vendor else {
        let library = library.map_err(|lack| vec![lack])?;
        return Ok(Software { library, worker: rank.executable.clone(), gpus: None, preload });
    };
    let Some(toolkit) = rank.toolkit.as_ref().filter(|toolkit| toolkit.vendor == vendor) else {
        return Err(vec![format!("no {vendor} GPU was found, though other ranks have one")]);
    };
    match (toolkit.gpus.clone(), library, toolkit.compiler.clone()) {
        (Ok(gpus), Ok(library), Ok(compiler)) => Ok(Software {
            library,
            worker: toolkit.worker.clone(),
            gpus: Some((gpus, compiler)),
            preload,
        }),
        (gpus, library, compiler) => {
            Err([gpus.err(), library.err(), compiler.err()].into_iter().flatten().collect())
        }
    }
}

/// Whether the job has a network of its own for `target` to be tested on.
pub fn has_network(target: &dyn Provider, facts: &[RankFacts]) -> bool {
    let is_bare = |rank: &RankFacts| {
        rank.host == facts[0].host
            && rank.machine.rdma.is_empty()
            && !target.names_own_network(&rank.variables)
    };
    !facts.iter().all(is_bare)
}

/// `auto` takes the soft NIC only where there is no other network to test.
fn settle_nic(choices: &Choices, target: &dyn Provider, facts: &[RankFacts]) -> Result<NicKind> {
    let usual = if has_network(target, facts) { NicKind::System } else { NicKind::Soft };
    let nics = target.nics();
    let nic = choices.nic.unwrap_or(if nics.contains(&usual) { usual } else { nics[0] });
    ensure!(
        nics.contains(&nic),
        "{} runs only on the {} NIC; --nic {nic} needs a GPU and its library",
        target.title(),
        nics.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or the ")
    );
    Ok(nic)
}
