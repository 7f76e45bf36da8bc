//! Rank 0's part: putting the ranks' examinations together, and asking the library itself.

use std::path::Path;

use anyhow::Result;
use gin_provider::NicKind;
use gin_report::exit::Exit;
use gin_report::report::SCHEMA;
use gin_report::store::Store;
use gin_report::words::{group_ranks, name_ranks, printable};
use gin_runner::pool::RunOptions;
use gin_runner::pool::dispatcher::Dispatcher;
use gin_runner::process::supervisor::{Supervisor, exit_after};
use gin_setup::{Choices, Deployment, RankFacts, Testbed};

use crate::check::{Check, Level};
use crate::differences::differences;
use crate::examination::{COPIES, Examination};
use crate::map::Map;
use crate::page::{Diagnosis, HostPage, LibraryStart};

const USE_SOFT_NIC: &str = "\
To test this library without that network: mpirun -np 2 gin-tests --nic soft
To run your own program so: mpirun -np 2 gin-tests exec -- PROGRAM";
const CLEAR_BLOCKERS: &str =
    "Clear the blockers above, or set NCCL_DEBUG=INFO for more of the library's words.";
const USE_CPU: &str = "\
GIN is off: the library was not started, for want of a GPU, the library or a compiler.
To run the suite on the CPU: mpirun -np 2 gin-tests";

/// `json` is where the findings go besides the terminal.
pub fn run(
    supervisor: &mut Supervisor,
    choices: &Choices,
    (facts, examinations): (&[RankFacts], &[Examination]),
    options: RunOptions,
    json: Option<&Path>,
) -> Result<Exit> {
    let mut store = json.map(Store::open).transpose()?;
    let has_software = |(rank, examination): (&RankFacts, &Examination)| {
        examination.release.is_some()
            && rank.toolkit.as_ref().is_some_and(|it| it.gpus.is_ok() && it.compiler.is_ok())
    };
    let can_start = choices.target.is_some_and(|target| target.vendor().is_none())
        || facts.iter().zip(examinations).all(has_software);
    let mut starts: Vec<LibraryStart> = Vec::new();
    for nic in nics_to_try(choices).into_iter().filter(|_| can_start) {
        if starts.iter().all(|tried| tried.backend.is_none()) {
            starts.push(start_library(supervisor, choices, nic, facts, options)?);
        }
    }
    let first_to_work = starts.iter().position(|tried| tried.backend.is_some());
    let diagnosis = Diagnosis {
        schema: SCHEMA,
        kind: "doctor",
        hosts: host_pages(facts, examinations),
        checks: differences(facts, examinations),
        backends: starts,
        advice: match first_to_work {
            Some(0) => None,
            Some(_) => Some(USE_SOFT_NIC.into()),
            None if can_start => Some(CLEAR_BLOCKERS.into()),
            None => Some(format!("{USE_CPU} {}", choices.cpu_flag())),
        },
    };
    println!("{}", printable(&diagnosis.to_string()));
    store.iter_mut().try_for_each(|store| store.write(&diagnosis))?;
    let copies_failed = examinations.iter().flat_map(|it| &it.checks).any(|it| it.name == COPIES);
    Ok(if first_to_work == Some(0) && !copies_failed { Exit::Passed } else { Exit::Failed })
}

/// The NIC that is asked about, and after the system's, the one to fall back on.
fn nics_to_try(choices: &Choices) -> Vec<NicKind> {
    let usable = |nic: &NicKind| choices.target.is_none_or(|target| target.nics().contains(nic));
    match choices.nic {
        Some(nic) if nic.is_soft() => vec![nic],
        _ => [NicKind::System, NicKind::Soft].into_iter().filter(usable).collect(),
    }
}

fn host_pages(facts: &[RankFacts], examinations: &[Examination]) -> Vec<HostPage> {
    let page = |(host, ranks): (&String, Vec<usize>)| {
        let (first, all) = (&facts[ranks[0]], || ranks.iter().map(|&rank| &examinations[rank]));
        let checks = group_ranks(all().flat_map(|it| &it.checks).enumerate());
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

/// Fails only if the job is interrupted.
fn start_library(
    supervisor: &mut Supervisor,
    choices: &Choices,
    nic: NicKind,
    facts: &[RankFacts],
    options: RunOptions,
) -> Result<LibraryStart> {
    let choices = Choices { nic: Some(nic), ..choices.clone() };
    let chosen = Deployment::new(&choices, facts).and_then(|deployment| {
        let testbed = Testbed::start(&deployment, Dispatcher::new(supervisor, None), options)?;
        let backend = testbed.run.backend.clone();
        testbed.stop().map(|()| backend)
    });
    let (backend, reason) = match chosen {
        Ok(None) => (None, Some("a setting turns it off".into())),
        Ok(backend) => (backend, None),
        Err(error) if exit_after(&error) == Exit::SetUp => {
            (None, Some(error.root_cause().to_string()))
        }
        Err(interruption) => return Err(interruption),
    };
    Ok(LibraryStart { nic: nic.to_string(), backend, reason })
}

/// The lines to add when the library has found no GIN on the system NIC.
pub fn blockers(examinations: &[Examination]) -> String {
    let by_rank = examinations.iter().enumerate();
    let all = by_rank.flat_map(|(rank, it)| it.checks.iter().map(move |check| (rank, check)));
    let line = |(Check { name, finding, remedy, .. }, ranks): &(&Check, Vec<usize>)| {
        format!("\n  blocker on {}: {name}: {finding}; {remedy}", name_ranks(ranks))
    };
    let blockers = group_ranks(all.filter(|(_, check)| check.status == Level::Blocker));
    blockers.iter().map(line).collect::<String>()
        + "\n  `gin-tests doctor` checks every precondition"
}
