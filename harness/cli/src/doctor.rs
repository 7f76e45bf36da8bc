//! `gin-tests doctor`: putting the ranks' examinations together, and asking the library itself.

use std::collections::BTreeSet;

use anyhow::Result;
use gin_doctor::{Backend, Check, Diagnosis, HostPage, Level, Map};
use gin_runner::dispatch::Dispatcher;
use gin_runner::exit::Exit;
use gin_runner::fleet::{Fleet, exit_after};
use gin_runner::report::SCHEMA;
use gin_runner::store::Store;
use gin_runner::words::{group_ranks, name_ranks, printable};

use crate::args::{Args, NicName, TargetName};
use crate::choose::agree;
use crate::environment::HOST_ID;
use crate::probe::Probe;
use crate::setup::Setup;
use crate::survey::survey;

const USE_SOFT_NIC: &str = "\
To test this library without that network: mpirun -np 2 gin-tests --nic soft
To run your own program so: mpirun -np 2 gin-tests exec -- PROGRAM";
const CLEAR_BLOCKERS: &str =
    "Clear the blockers above, or set NCCL_DEBUG=INFO for more of the library's words.";
const USE_REFERENCE: &str = "\
GIN is off: the library was not started, for want of a GPU, the library or a compiler.
To run the suite on the CPU: mpirun -np 2 gin-tests --target reference";

pub fn examine(fleet: &mut Fleet, args: &Args, probes: &[Probe]) -> Result<Exit> {
    let mut store = args.json.as_deref().map(Store::open).transpose()?;
    let page = |(host, ranks): (&String, Vec<usize>)| {
        let (first, all) = (&probes[ranks[0]], || ranks.iter().map(|&rank| &probes[rank]));
        let checks = group_ranks(all().flat_map(|probe| &probe.checks).enumerate());
        HostPage {
            host: host.escape_debug().to_string(),
            map: Map::new(&first.machine, first.gpus()),
            copies: all().flat_map(|probe| probe.copies.clone()).collect(),
            checks: checks.into_iter().map(|(check, _)| check.clone()).collect(),
            ranks,
        }
    };
    let hosts = group_ranks(probes.iter().map(|probe| &probe.host).enumerate())
        .into_iter()
        .map(page)
        .collect();

    let mut dispatcher = Dispatcher::new(fleet, None);
    let is_reference = args.target == TargetName::Reference;
    let asked =
        if args.nic == NicName::Soft || is_reference { NicName::Soft } else { NicName::System };
    let can_start = is_reference
        || probes
            .iter()
            .all(|probe| probe.toolkit.as_ref().is_some_and(|it| it.complete(true).is_ok()));
    let mut backends = Vec::new();
    for nic in [asked]
        .into_iter()
        .chain((asked == NicName::System).then_some(NicName::Soft))
        .filter(|_| can_start)
    {
        if backends.iter().all(|tried: &Backend| tried.backend.is_none()) {
            let mut args = args.clone();
            args.nic = nic;
            backends.push(try_library(&mut dispatcher, &args, probes)?);
        }
    }
    dispatcher.stop()?;
    let advice = match backends.iter().position(|tried| tried.backend.is_some()) {
        Some(0) => None,
        Some(_) => Some(USE_SOFT_NIC),
        None if can_start => Some(CLEAR_BLOCKERS),
        None => Some(USE_REFERENCE),
    };
    let works = backends.first().is_some_and(|tried| tried.backend.is_some());
    let (checks, advice) = (differences(probes), advice.map(str::to_owned));
    let diagnosis = Diagnosis { schema: SCHEMA, kind: "doctor", hosts, checks, backends, advice };
    println!("{}", printable(&diagnosis.to_string()));
    store.iter_mut().try_for_each(|store| store.write(&diagnosis))?;
    let copies_failed =
        probes.iter().flat_map(|probe| &probe.checks).any(|check| check.name == "copies");
    Ok(if works && !copies_failed { Exit::Passed } else { Exit::Failed })
}

/// Fails only if the job is interrupted.
fn try_library(dispatcher: &mut Dispatcher, args: &Args, probes: &[Probe]) -> Result<Backend> {
    let chosen = Setup::new(args, probes).and_then(|mut setup| {
        let (crew, _) = survey(dispatcher, &mut setup)?;
        dispatcher.dismiss(crew).map(|()| setup.run.backend)
    });
    let (backend, reason) = match chosen {
        Ok(None) => (None, Some("a setting turns it off".into())),
        Ok(backend) => (backend, None),
        Err(error) if exit_after(&error) == Exit::SetUp => {
            (None, Some(error.root_cause().to_string()))
        }
        Err(interruption) => return Err(interruption),
    };
    Ok(Backend { nic: args.nic.to_string(), backend, reason })
}

fn differences(probes: &[Probe]) -> Vec<Check> {
    const NAME: &str = "differences";
    let compare = |what: &str, level, value: &dyn Fn(&Probe) -> Option<String>| {
        let error =
            agree(what, probes.iter().map(|probe| value(probe).unwrap_or("none".into()))).err()?;
        Some(Check::new(
            NAME,
            level,
            error.to_string(),
            "make them the same; Open MPI passes a variable on only with -x NAME",
        ))
    };
    let release =
        |probe: &Probe| Some(probe.toolkit.as_ref()?.install.as_ref().ok()?.release.to_string());
    let mut found = vec![
        compare("the library's version", Level::Blocker, &release),
        compare("the GPU", Level::Warning, &|probe| Some(probe.gpus().first()?.model.clone())),
        compare("the driver", Level::Warning, &|probe| probe.machine.kernel_driver.clone()),
        compare("the count of RDMA devices", Level::Warning, &|probe| {
            Some(probe.machine.rdma.len().to_string())
        }),
    ];
    let names: BTreeSet<_> = probes.iter().flat_map(|probe| probe.variables.keys()).collect();
    for name in names.into_iter().filter(|name| *name != HOST_ID) {
        let level = if gin_runner::gates::GATES.contains(&name.as_str()) {
            Level::Blocker
        } else {
            Level::Warning
        };
        found.push(compare(name, level, &|probe| {
            probe.variables.get(name).map(|value| format!("{value:?}"))
        }));
    }
    let found: Vec<_> = found.into_iter().flatten().collect();
    if found.is_empty() {
        vec![Check::ok(NAME, "the ranks agree on versions, hardware and settings")]
    } else {
        found
    }
}

/// The lines to add when the library has found no GIN.
pub fn blockers(setup: &Setup) -> String {
    if setup.run.nic != "system" {
        return String::new();
    }
    let all = setup
        .probes
        .iter()
        .enumerate()
        .flat_map(|(rank, probe)| probe.checks.iter().map(move |check| (rank, check)));
    let line = |(Check { name, finding, remedy, .. }, ranks): &(&Check, Vec<usize>)| {
        format!("\n  blocker on {}: {name}: {finding}; {remedy}", name_ranks(ranks))
    };
    let lines: String = group_ranks(all.filter(|(_, check)| check.status == Level::Blocker))
        .iter()
        .map(line)
        .collect();
    lines + "\n  `gin-tests doctor` checks every precondition"
}
