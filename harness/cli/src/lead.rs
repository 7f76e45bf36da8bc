//! Rank 0's part: arguments, probes, plan, run, reports.

use anyhow::{Context, Result, anyhow};
use gin_fuzz::Program;
use gin_runner::console::headline;
use gin_runner::dispatch::Dispatcher;
use gin_runner::exit::Exit;
use gin_runner::fleet::{Fleet, exit_after};
use gin_runner::known::KnownDefects;
use gin_runner::plan::WorkerSpec;
use gin_runner::rig::Rig;
use gin_runner::store::Store;
use gin_runner::text::read_text;
use gin_runner::timeline::Timeline;

use crate::alone::{self, console, selects_nothing};
use crate::args::Args;
use crate::choose::agree;
use crate::doctor;
use crate::outputs::Outputs;
use crate::probe::Probe;
use crate::setup::Setup;
use crate::subcommands::{FuzzArgs, Task};
use crate::survey::survey;
use crate::tasks::Session;

pub fn lead(
    fleet: &mut Fleet,
    args: Result<Args, clap::Error>,
    probe: serde_json::Value,
) -> Result<Exit> {
    let probes = fleet.introductions(probe)?;
    agree(
        "the gin-tests executable",
        probes.iter().map(|probe| format!("digest {}", probe["executable_digest"])),
    )?;
    let probes: Vec<Probe> = serde_json::from_value(probes.into())?;
    agree(
        "the command line",
        probes.iter().map(|probe| format!("{:?}", probe.command_line.join(" "))),
    )?;
    let args = match args {
        Ok(args) if args.needs_ranks() => args,
        other => return alone::answer(other),
    };
    args.check()?;
    if let Some(Task::Doctor(_)) = args.task {
        return doctor::examine(fleet, &args, &probes);
    }
    let cases = gin_cases::all();
    if selects_nothing(&args, &cases) {
        return Ok(Exit::NothingRan);
    }
    let mut known = KnownDefects::default();
    known.parse("the built-in list", gin_nccl::KNOWN_DEFECTS, &cases)?;
    args.expect.iter().try_for_each(|file| known.read(file, &cases))?;
    let replay = match &args.task {
        Some(Task::Fuzz(FuzzArgs { replay: Some(path), .. })) => {
            let program = read_text(path).and_then(|text| Program::parse(&text));
            Some(program.with_context(|| format!("cannot replay {}", path.display()))?)
        }
        _ => None,
    };
    let mut setup = Setup::new(&args, &probes)?;
    let (console, store) = (console(&args)?, Store::open(&args.report_path())?);
    let outputs = Outputs::open(&args)?;
    let timeline = args
        .trace
        .as_ref()
        .map(|path| Timeline::open(path, setup.run.rank_hosts.iter().enumerate()))
        .transpose()?;
    console.say(&headline(&setup.run));

    let mut dispatcher = Dispatcher::new(fleet, timeline);
    let (crew, spec) =
        survey(&mut dispatcher, &mut setup).map_err(|error| match exit_after(&error) {
            Exit::SetUp => anyhow!("{error:#}{}", doctor::blockers(&setup)),
            _ => error,
        })?;
    let recipes = |spec: &WorkerSpec, fault, rank| setup.recipe(spec, fault, rank);
    let mut rig = Rig::new(dispatcher, &recipes, args.options(), setup.spare_crews());
    rig.adopt(crew, spec);
    let mut session =
        Session { args: &args, setup: &setup, cases: &cases, known, console, store, outputs, rig };
    let exit = match &args.task {
        Some(Task::Mutants { .. }) => session.mutants(),
        Some(Task::Fuzz(options)) => session.fuzz(options, replay.as_ref()),
        Some(Task::Bench(options)) => session.bench(options),
        _ => session.suite(),
    }?;
    session.rig.dispatcher.stop()?;
    Ok(exit)
}
