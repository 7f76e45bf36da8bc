//! Rank 0's part: from the arguments and the ranks' facts to the subcommand that does the work.

use anyhow::{Result, anyhow};
use gin_api::Case;
use gin_matrix::{Releases, Work};
use gin_provider::NicKind;
use gin_report::describe::headline;
use gin_report::exit::Exit;
use gin_report::formats::timeline::Timeline;
use gin_report::known::{KnownDefects, Vocabulary};
use gin_report::reporter::Reporter;
use gin_report::store::Store;
use gin_runner::plan::plan;
use gin_runner::pool::dispatcher::Dispatcher;
use gin_runner::process::supervisor::{Supervisor, exit_after};
use gin_setup::{Deployment, Testbed};
use gin_tests::targets::TARGETS;
use strum::VariantNames;

use crate::alone::{self, console, selects_nothing};
use crate::args::Args;
use crate::introduction::{self, Found};
use crate::subcommands::Subcommand;

pub fn lead(
    supervisor: &mut Supervisor,
    args: Result<Args, clap::Error>,
    introduction: serde_json::Value,
) -> Result<Exit> {
    let Found { facts, examinations, libraries } =
        introduction::read_all(supervisor.introductions(introduction)?)?;
    let args = match args {
        Ok(args) if args.needs_ranks() => args,
        other => return alone::answer(other),
    };
    args.check()?;
    let (choices, options, cases) = (args.choices(), args.options(facts.len()), gin_cases::all());
    if let Some(Subcommand::Doctor(_)) = args.subcommand {
        let json = args.json.as_deref();
        let options = gin_doctor::options(options, args.timeout);
        return gin_doctor::run(supervisor, &choices, (&facts, &examinations), options, json);
    }
    if selects_nothing(&args, &cases) {
        return Ok(Exit::NothingRan);
    }

    // Every file is read or opened before the library starts, which can take minutes.
    let known = known_defects(&args, &cases)?;
    let selection = args.selection();
    if let Some(Subcommand::Matrix(matrix)) = &args.subcommand {
        let releases = Releases { folders: &args.lib, found: &libraries };
        let work = Work { cases: &cases, selection: &selection, known: &known, options };
        return gin_matrix::run(supervisor, &choices, &facts, releases, work, &matrix.output);
    }
    let fuzzing = match &args.subcommand {
        Some(Subcommand::Fuzz(fuzz)) => Some(fuzz.options()?),
        _ => None,
    };
    let deployment = Deployment::new(&choices, &facts)?;
    let (json, caveat) = (args.report_path(), deployment.target.caveat());
    let mut reporter = Reporter::open(console(&args)?, &json, &args.extra_files(), &cases, caveat)?;
    let plot = args.plot_path().as_deref().map(Store::open).transpose()?;
    let hosts = || facts.iter().map(|rank| &rank.host).enumerate();
    let timeline = args.trace.as_ref().map(|path| Timeline::open(path, hosts())).transpose()?;
    reporter.console.say(&headline(&deployment.describe()));

    let started = Testbed::start(&deployment, Dispatcher::new(supervisor, timeline), options);
    let mut testbed = started.map_err(|error| match (exit_after(&error), deployment.nic) {
        (Exit::SetUp, NicKind::System) => {
            anyhow!("{error:#}{}", gin_doctor::blockers(&examinations))
        }
        _ => error,
    })?;
    let exit = match (&args.subcommand, fuzzing) {
        (_, Some(fuzzing)) => gin_fuzz::run(&mut testbed, &fuzzing, &mut reporter)?,
        (Some(Subcommand::Bench(bench)), _) => {
            gin_bench::run(&mut testbed, &bench.options(), &mut reporter, plot)?
        }
        (Some(Subcommand::Mutants { .. }), _) => {
            let plan = plan(&cases, &selection, &testbed.capabilities);
            gin_mutants::run(&mut testbed, &plan, plan.len() == cases.len(), &known, &mut reporter)?
        }
        _ => {
            testbed.run_cases(&cases, &selection, &known, &mut |event| reporter.record(event))?;
            reporter.conclude(&selection.required_ids(&cases))
        }
    };
    testbed.stop().map(|()| exit)
}

/// The targets' own, and those of `--expect`.
fn known_defects(args: &Args, cases: &[Case]) -> Result<KnownDefects> {
    let targets = TARGETS.iter().map(|target| target.name()).collect();
    let vocabulary = Vocabulary { cases, targets, nics: NicKind::VARIANTS };
    let mut known = KnownDefects::default();
    for target in TARGETS {
        known.parse("the built-in list", target.known_defects(), &vocabulary)?;
    }
    args.expect.iter().try_for_each(|file| known.read(file, &vocabulary))?;
    Ok(known)
}
