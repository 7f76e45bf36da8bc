//! Settling the target, the devices and the NIC from the choices and all ranks' facts. `auto` never
//! steps around something broken.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use gin_device::{Compiler, GpuInfo, Vendor};
use gin_provider::facts::{NicEvidence, RankFacts};
use gin_provider::{Gate, Library, NicKind, Provider};
use gin_report::words::AboutRanks;
use gin_report::words::{agree, group_ranks, name_ranks};

use crate::choices::{Choices, Resolved};
use crate::stand_in::StandIn;

/// What a rank will run with.
pub(crate) struct Software {
    pub library: Library,
    pub worker: PathBuf,
    /// `None` on the CPU.
    pub gpus: Option<Gpus>,
    pub preload: Option<String>,
}

pub(crate) struct Gpus {
    pub visible: Vec<GpuInfo>,
    pub compiler: Compiler,
}

pub(crate) struct Settled {
    pub target: &'static dyn Provider,
    pub nic: NicKind,
    /// Why `auto` has not taken the software adapter, where the user would expect that.
    pub note: Option<String>,
    /// By rank.
    pub software: Vec<Software>,
}

pub(crate) fn settle(choices: &Choices, facts: &[RankFacts]) -> Result<Settled> {
    let gpu = facts.iter().find_map(|rank| rank.gpu);
    for &Gate { name, .. } in choices.known_variables(gpu).gates {
        let value = |rank: &RankFacts| {
            rank.variables.get(name).map_or("unset".into(), |value| format!("{value:?}"))
        };
        agree(name, facts.iter().map(value))?;
    }
    let Resolved { target, vendor } = choices.resolve(gpu)?;
    // What the GPU lacks is the graver news, so a complaint about the NIC waits.
    let nic = settle_nic(choices, target, facts);
    let preloads = matches!(nic, Ok((NicKind::SoftIb, _)));
    let found: Vec<_> = facts.iter().map(|rank| software(rank, vendor, preloads)).collect();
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
        let ranks = (0..found.len()).filter(|&rank| found[rank].is_err()).collect();
        let message = format!("{} cannot be tested here:{lacks}{instead}", target.title());
        bail!(AboutRanks { ranks, message });
    }
    let (nic, note) = nic?;
    check_host_names(facts, nic)?;
    let software: Vec<_> = found.into_iter().flatten().collect();
    let versions = software.iter().map(|it| it.library.version.clone());
    agree(&format!("the version of {}", target.title()), versions)?;
    Ok(Settled { target, nic, note, software })
}

/// Ranks are placed by their hosts' names, and a soft NIC reaches a namesake over loopback.
fn check_host_names(facts: &[RankFacts], nic: NicKind) -> Result<()> {
    for (name, ranks) in group_ranks(facts.iter().map(|rank| &rank.host).enumerate()) {
        let identity = |&rank: &usize| {
            let RankFacts { kernel_id, network_id, .. } = &facts[rank];
            (rank, (kernel_id, network_id.as_ref().filter(|_| nic.is_soft())))
        };
        let hosts = group_ranks(ranks.iter().map(identity));
        let places: Vec<_> = hosts.iter().map(|(_, ranks)| name_ranks(ranks)).collect();
        let message = format!(
            "{} hosts are all named {name:?} (those of {}); give each host or container a name of \
             its own",
            hosts.len(),
            places.join(" and of ")
        );
        ensure!(hosts.len() == 1, AboutRanks { ranks, message });
    }
    Ok(())
}

/// The rank's software for `vendor`'s GPUs or for the CPU, or each thing that it lacks.
fn software(
    rank: &RankFacts,
    vendor: Option<Vendor>,
    preloads: bool,
) -> Result<Software, Vec<String>> {
    let preload = preloads.then(|| rank.preload.clone());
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
            gpus: Some(Gpus { visible: gpus, compiler }),
            preload,
        }),
        (gpus, library, compiler) => {
            Err([gpus.err(), library.err(), compiler.err()].into_iter().flatten().collect())
        }
    }
}

/// Whether the job has a network of its own for `target` to be tested on. Fails if it should have one
/// and has not, since a soft NIC would then hide just what the run is to find.
pub fn has_network(choices: &Choices, target: &dyn Provider, facts: &[RankFacts]) -> Result<bool> {
    let names_network = |it: &dyn Provider, rank: &RankFacts| it.names_own_network(&rank.variables);
    if !target.nics().contains(&NicKind::System) {
        let is_meant = |other: &&&dyn Provider| {
            let chooses = |rank: &RankFacts| other.choice_of_adapters(&rank.variables).is_some();
            facts.iter().any(|rank| chooses(rank) || names_network(**other, rank))
        };
        return match choices.targets.iter().find(is_meant).filter(|_| choices.leaves_target_open())
        {
            None => Ok(false),
            Some(other) => bail!(
                "the environment names a network for {}, but no GPU was found; {} runs the suite on \
                 the CPU instead, with --nic soft",
                other.title(),
                choices.cpu_flag()
            ),
        };
    }
    let is_connected = |rank: &RankFacts| {
        rank.host != facts[0].host
            || !rank.machine.rdma.is_empty()
            || matches!(rank.nic_evidence, Some(NicEvidence::OtherFabric))
            || names_network(target, rank)
    };
    if facts.iter().any(is_connected) {
        return Ok(true);
    }
    let why_expected = |rank: &RankFacts| match &rank.nic_evidence {
        Some(NicEvidence::Missing(why)) => Some(why.clone()),
        _ => target.choice_of_adapters(&rank.variables).map(|name| match rank.sources.get(name) {
            Some(file) => format!("{} sets {name}", file.display()),
            None => format!("{name} is set"),
        }),
    };
    facts.iter().find_map(why_expected).map_or(Ok(false), |why| {
        bail!(
            "{} has no RDMA device, though {why}; `gin-tests doctor` looks for the cause, and --nic \
             {} tests {} without that network",
            facts[0].host,
            StandIn::of_job(choices, target, facts).nic,
            target.title()
        )
    })
}

/// Gives the NIC, and [`Settled::note`]. `auto` takes a soft one only where nothing shows that another
/// network was meant.
fn settle_nic(
    choices: &Choices,
    target: &dyn Provider,
    facts: &[RankFacts],
) -> Result<(NicKind, Option<String>)> {
    let (nic, note) = match choices.nic {
        Some(nic) => (nic, None),
        None if has_network(choices, target, facts)? => (NicKind::System, None),
        None => {
            let stand_in = StandIn::of_job(choices, target, facts);
            (stand_in.nic, stand_in.note())
        }
    };
    let nics = target.nics();
    ensure!(
        choices.port.is_none() || nics.contains(&NicKind::SoftIb),
        "--link and --mtu describe the port of --nic soft-ib, on which {} does not run",
        target.title()
    );
    ensure!(
        nics.contains(&nic),
        "{} runs only on the {} NIC; --nic {nic} needs a GPU and its library",
        target.title(),
        nics.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or the ")
    );
    Ok((nic, note))
}
