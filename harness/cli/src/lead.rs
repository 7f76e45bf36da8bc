//! Rank 0's part: arguments, probes, plan, run, reports.

use std::fs::File;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use gin_api::{Backend, Case, Feature, GinUse, Layout};
use gin_fuzz::Program;
use gin_nccl::{Build, Install, find_nvcc};
use gin_runner::console::{Console, headline, quote_end};
use gin_runner::crew::{Crew, Outcome};
use gin_runner::exit::Exit;
use gin_runner::fleet::Fleet;
use gin_runner::known::KnownDefects;
use gin_runner::plan::WorkerSpec;
use gin_runner::rig::Rig;
use gin_runner::store::Store;
use gin_runner::text::read_text;
use gin_runner::timeline::Timeline;
use gin_worker::protocol::Command;

use crate::args::{Args, FuzzArgs, NicName, Task};
use crate::choose::agree;
use crate::probe::Probe;
use crate::setup::Setup;
use crate::tasks::Session;

/// The first worker may have to compile the kernels.
const FIRST_START_LIMIT: Duration = Duration::from_secs(1800);
const SURVEY_LIMIT: Duration = Duration::from_secs(120);
const QUIET_PATIENCE: Duration = Duration::from_secs(5);

/// Deals with a command line that runs no case: help, a mistake, a list or a compilation.
pub fn answer_alone(args: Result<Args, clap::Error>) -> Result<Exit> {
    let args = match args {
        Ok(args) => args,
        Err(message) => {
            let _ = message.print();
            return Ok(if message.use_stderr() { Exit::SetUp } else { Exit::Passed });
        }
    };
    if let Some(Task::Compile { arch }) = &args.task {
        let build = Build {
            install: Install::find(args.lib.as_deref())?,
            nvcc: find_nvcc()?,
            proxy_only: args.nic == NicName::Soft,
        };
        println!("{}", build.compile(*arch)?.kernel.display());
        return Ok(Exit::Passed);
    }
    let (cases, selection) = (gin_cases::all(), args.selection());
    if selects_nothing(&args, &cases) {
        return Ok(Exit::NothingRan);
    }
    console(&args)?.list(cases.iter().filter(|case| selection.includes(case)).map(|case| case.id));
    Ok(Exit::Passed)
}

fn selects_nothing(args: &Args, cases: &[Case]) -> bool {
    args.selection().objection(cases).inspect(|objection| eprintln!("error: {objection}")).is_some()
}

fn console(args: &Args) -> Result<Console> {
    ensure!(!args.libtest.bench, "--bench does not apply: the cases are not benchmarks");
    if let Some(path) = &args.libtest.logfile {
        File::options()
            .create(true)
            .append(true)
            .open(path)
            .with_context(|| format!("cannot write the log to {path}"))?;
    }
    Ok(Console::new(&args.libtest, args.rerun_flags(), args.strict))
}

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
        other => return answer_alone(other),
    };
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
    let mut setup = Setup::new(&args, probes)?;
    let (console, store) = (console(&args)?, Store::open(&args.report_path())?);
    let timeline = args
        .trace
        .as_ref()
        .map(|path| Timeline::create(path, &setup.run.rank_hosts))
        .transpose()?;
    console.say(&headline(&setup.run));

    let mut crew = Crew::new(fleet, timeline);
    survey(&mut crew, &mut setup)?;
    let recipes = |spec: &WorkerSpec, fault, rank| setup.recipe(spec, fault, rank);
    let rig = Rig::new(crew, &recipes, args.options());
    let mut session =
        Session { args: &args, setup: &setup, cases: &cases, known, console, store, rig };
    let exit = match &args.task {
        Some(Task::Mutants { .. }) => session.mutants(),
        Some(Task::Fuzz(options)) => session.fuzz(options, replay.as_ref()),
        _ => session.suite(),
    }?;
    session.rig.crew.stop()?;
    Ok(exit)
}

/// Starts the library once before any case, so that a system without GIN gets one message and
/// not a failure for each case.
fn survey(crew: &mut Crew, setup: &mut Setup) -> Result<()> {
    let capabilities = &setup.capabilities;
    let node_size = capabilities.topology.node_size(Layout::Spread).map_err(anyhow::Error::msg)?;
    let spec = WorkerSpec { node_size, settings: Default::default() };
    let (still_starting, started) = mpsc::channel::<()>();
    if setup.run.target != "reference" {
        std::thread::spawn(move || {
            if started.recv_timeout(QUIET_PATIENCE) == Err(RecvTimeoutError::Timeout) {
                eprintln!(
                    "starting the library; on first use the kernels compile, which takes minutes"
                );
            }
        });
    }
    let outcome = crew.start(|rank| setup.recipe(&spec, None, rank), FIRST_START_LIMIT)?;
    drop(still_starting);
    succeeded(&outcome).with_context(|| format!("{} does not start", setup.run.target))?;

    let allowed = |gin| capabilities.gates.objection_to(gin).is_none();
    if allowed(GinUse::Full)
        || allowed(GinUse::Rail) && !capabilities.lacks.contains_key(&Feature::RailConnection)
    {
        let outcome =
            crew.perform(Command::Survey { rail_only: !allowed(GinUse::Full) }, SURVEY_LIMIT)?;
        let hint = if setup.run.nic == "system" {
            " on the system NIC (--nic soft tests the library without one)"
        } else {
            ""
        };
        succeeded(&outcome).with_context(|| format!("GIN is unavailable{hint}"))?;
        setup.learn_backend(Backend(outcome.backend));
    }
    crew.stop()
}

fn succeeded(outcome: &Outcome) -> Result<()> {
    let Some(first) = outcome.findings.first() else { return Ok(()) };
    let output = outcome.output.iter().find(|output| output.rank == first.rank);
    let output = output.map_or(String::new(), |output| format!("\n{}", quote_end(&output.text)));
    bail!("rank {}: {}{output}", first.rank, first.message)
}
