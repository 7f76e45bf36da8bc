//! Rank 0's part: putting the ranks' examinations together, and asking the library itself.

use std::time::Duration;

use anyhow::Result;
use gin_api::number_in;
use gin_device::Vendor;
use gin_provider::doctor::{Check, Level};
use gin_provider::{NicKind, Preset, Provider};
use gin_report::exit::Exit;
use gin_report::words::AboutRanks;
use gin_report::words::{group_ranks, name_ranks};
use gin_runner::pool::RunOptions;
use gin_runner::process::supervisor::Supervisor;
use gin_setup::{Choices, RankFacts, StandIn};
use itertools::Itertools;

use crate::doctor::differences::differences;
use crate::doctor::examination::{COPIES, Examination};
use crate::doctor::map::Map;
use crate::doctor::page::{Diagnosis, HostPage};
use crate::doctor::probe::{Probe, Prober};

const RAILS_ARE_APART: &str = "\
A full connection times out, and one along rails works, so this fabric's rails seem not to be joined.";
const USE_SOFT_NIC: &str = "To test this library without that network: mpirun -np 2 gin-tests";
const USE_EXEC: &str = "To run your own program that way: mpirun -np 2 gin-tests exec";
const CLEAR_BLOCKERS: &str = "Clear the blockers above.";
const MIND_BLOCKERS: &str = "The blockers above did not stop this job, but they may stop another.";
const USE_CPU: &str = "\
GIN is off: the library was not started, because a GPU, the library or a compiler is missing.
To run the suite on the CPU: mpirun -np 2 gin-tests";

/// The doctor's puts are far shorter than the longest case, so by default they wait less.
pub fn options(options: RunOptions, timeout: Option<Duration>) -> RunOptions {
    RunOptions { timeout: timeout.unwrap_or(options.timeout / 3), ..options }
}

pub fn run(
    supervisor: &mut Supervisor,
    choices: &Choices,
    facts: &[RankFacts],
    examinations: &[Examination],
    options: RunOptions,
) -> Result<Diagnosis> {
    let vendor = facts.iter().find_map(|rank| Some(rank.toolkit.as_ref()?.vendor));
    let target = choices.resolve(vendor).ok().map(|it| it.target).or(choices.target);
    let known = choices.known_variables(vendor);
    let has_software = |(rank, examination): (&RankFacts, &Examination)| {
        examination.assessment.release.is_some()
            && rank.toolkit.as_ref().is_some_and(|it| it.gpus.is_ok() && it.compiler.is_ok())
    };
    let has_library = target.is_none_or(|target| target.vendor().is_some());
    let can_start = !has_library || facts.iter().zip(examinations).all(has_software);
    let nics = if can_start { nics_to_try(choices, target, facts) } else { Vec::new() };
    let probes =
        try_in_turn(Prober { supervisor, choices, facts, options }, &nics, known.rails_gate())?;
    let (hosts, checks) =
        (host_pages(facts, examinations), differences(known, facts, examinations));
    let all_checks = || hosts.iter().flat_map(|host| &host.checks).chain(&checks);
    let is_sound = probes.first().is_some_and(|probe| !probe.has_failed());
    let has_blockers = all_checks().any(|it| it.status == Level::Blocker && it.name != COPIES);
    let advice = match probes.last() {
        None => Some(format!("{USE_CPU} {}", choices.cpu_flag())),
        Some(_) if is_sound => has_blockers.then(|| MIND_BLOCKERS.into()),
        Some(last) if last.works() => {
            let rails = last.variables.iter().map(|(name, value)| {
                format!("{RAILS_ARE_APART}\nSet {name}={value} on every rank.")
            });
            // `auto` does not find NVSHMEM.
            let named =
                target.filter(|_| last.is_shmem).map(|it| format!(" --target {}", it.name()));
            let named = named.unwrap_or_default();
            let soft_nic = (last.nic != probes[0].nic)
                .then(|| format!("{USE_SOFT_NIC}{named} --nic {}", last.nic));
            // exec reaches GPU memory through CUDA.
            let is_on_cuda = target.and_then(|it| it.vendor()) == Some(Vendor::Nvidia);
            let exec =
                (soft_nic.is_some() && is_on_cuda).then(|| format!("{USE_EXEC}{named} -- PROGRAM"));
            Some(rails.chain([soft_nic, exec].into_iter().flatten()).join("\n"))
        }
        Some(_) if has_blockers => Some(CLEAR_BLOCKERS.into()),
        Some(_) => known.verbose.filter(|_| has_library).map(|Preset { name, value }| {
            format!("Set {name}={value} to see more of the library's log.")
        }),
    };
    let copies_failed = all_checks().any(|it| it.name == COPIES);
    let exit = if !is_sound || copies_failed {
        Exit::Failed
    } else if probes[0].works() {
        Exit::Passed
    } else {
        Exit::NothingRan
    };
    let see_also = examinations.iter().find_map(|it| it.assessment.see_also.clone());
    Ok(Diagnosis { hosts, checks, backends: probes, advice, see_also, exit })
}

/// The NIC that is asked about, and after the system's, the one to fall back on.
fn nics_to_try(
    choices: &Choices,
    target: Option<&dyn Provider>,
    facts: &[RankFacts],
) -> Vec<NicKind> {
    let stand_in = |target| StandIn::of_job(choices, target, facts).nic;
    let usable = |nic: &NicKind| target.is_none_or(|target| target.nics().contains(nic));
    match choices.nic {
        Some(nic) if nic.is_soft() => vec![nic],
        _ => [NicKind::System, target.map_or(NicKind::Soft, stand_in)]
            .into_iter()
            .filter(usable)
            .collect(),
    }
}

/// Goes on until one try does not fail. `rails_gate` at 0 makes the library connect only rails.
fn try_in_turn(
    mut prober: Prober,
    nics: &[NicKind],
    rails_gate: Option<&'static str>,
) -> Result<Vec<Probe>> {
    let set = &prober.facts[0].variables;
    let untried_gate =
        rails_gate.filter(|gate| set.get(*gate).and_then(|it| number_in(it)) != Some(0));
    let mut probes = Vec::new();
    for &nic in nics {
        let probe = prober.probe(nic, None)?;
        if !probe.has_failed() {
            probes.push(probe);
            break;
        }
        let may_be_rail_only = untried_gate.is_some() && probe.could_not_connect(nic);
        probes.push(probe);
        if may_be_rail_only {
            probes.push(prober.probe(nic, untried_gate)?);
            if probes.last().is_some_and(Probe::works) {
                break;
            }
        }
    }
    Ok(probes)
}

fn host_pages(facts: &[RankFacts], examinations: &[Examination]) -> Vec<HostPage> {
    let page = |(host, ranks): (&String, Vec<usize>)| {
        let (first, all) = (&facts[ranks[0]], || ranks.iter().map(|&rank| &examinations[rank]));
        let checks = group_ranks(all().flat_map(|it| &it.assessment.checks).enumerate());
        HostPage {
            host: host.escape_debug().to_string(),
            map: Map::new(&first.machine, first.gpus()),
            copies: all().flat_map(|it| it.copies.clone()).collect(),
            checks: checks.into_iter().map(|(check, _)| check.clone()).collect(),
            ranks,
        }
    };
    group_ranks(facts.iter().map(|rank| &rank.host).enumerate()).into_iter().map(page).collect()
}

/// The lines to add when the library has found no GIN on the network that was examined.
pub fn blockers(examinations: &[Examination]) -> AboutRanks {
    let by_rank = examinations.iter().enumerate();
    let all =
        by_rank.flat_map(|(rank, it)| it.assessment.checks.iter().map(move |check| (rank, check)));
    let line = |(Check { name, finding, remedy, .. }, ranks): &(&Check, Vec<usize>)| {
        format!("\n  blocker on {}: {name}: {finding}; {remedy}", name_ranks(ranks))
    };
    let blockers = group_ranks(all.filter(|(_, check)| check.status == Level::Blocker));
    let message = blockers.iter().map(line).collect::<String>()
        + "\n  `gin-tests doctor` checks every precondition";
    AboutRanks { ranks: blockers.into_iter().flat_map(|(_, ranks)| ranks).collect(), message }
}
