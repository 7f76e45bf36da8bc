//! Rank 0's part: from the arguments and the ranks' facts to the subcommand that does the work.

use anyhow::{Result, anyhow, bail};
use gin_api::Case;
use gin_matrix::{Releases, Work};
use gin_provider::NicKind;
use gin_report::describe::headline;
use gin_report::ending::Ending;
use gin_report::events::Run;
use gin_report::exit::Exit;
use gin_report::formats::timeline::Timeline;
use gin_report::known::{KnownDefects, Vocabulary};
use gin_report::reporter::Reporter;
use gin_report::store::Store;
use gin_runner::plan::plan;
use gin_runner::plan::select::Selection;
use gin_runner::pool::dispatcher::Dispatcher;
use gin_runner::process::relaunch;
use gin_runner::process::supervisor::{Supervisor, has_halted};
use gin_setup::facts::user_variables;
use gin_setup::{Deployment, RankFacts, Testbed};
use gin_tests::targets::TARGETS;
use strum::VariantNames;

use crate::alone::{self, check_console};
use crate::args::Args;
use crate::introduction::{self, Found};
use crate::subcommands::Subcommand;

pub fn lead(
    supervisor: &mut Supervisor,
    args: Result<Args, clap::Error>,
    introduction: serde_json::Value,
    reporter: Option<&mut Reporter>,
) -> Result<Ending> {
    let introductions = supervisor.introductions(introduction)?;
    supervisor.name_hosts(introduction::hosts(&introductions))?;
    let Found { facts, examinations, libraries } = introduction::read_all(introductions)?;
    let (args, reporter) = match (args, reporter) {
        (Ok(args), Some(reporter)) => (args, reporter),
        (Err(mistake), Some(_)) => {
            bail!("{}", mistake.to_string().trim_start_matches("error: ").trim_end())
        }
        (other, None) => return alone::answer(other).map(Ending::from),
    };
    args.check()?;
    check_console(&args)?;
    reporter.check()?;
    let (choices, options, cases) = (args.choices(), args.options(facts.len()), gin_cases::all());
    reporter.console.rerun.launch = launch_command(&facts, supervisor.hosts());
    reporter.describe(Run {
        rank_hosts: supervisor.hosts().to_vec(),
        ..reporter.report().run.clone()
    })?;
    if let Some(Subcommand::Doctor(_)) = args.subcommand {
        let mut store = args.json.as_deref().map(Store::open).transpose()?;
        let options = gin_doctor::options(options, args.timeout);
        let diagnosis = gin_doctor::run(supervisor, &choices, (&facts, &examinations), options)?;
        let mut json = serde_json::to_value(&diagnosis)?;
        (json["schema"], json["kind"]) = (gin_report::report::SCHEMA.into(), "doctor".into());
        store.iter_mut().try_for_each(|store| store.write(&json))?;
        gin_report::print::print(&gin_report::words::printable(&format!("{diagnosis}\n")))?;
        return Ok(diagnosis.exit.into());
    }
    let selection = args.selection();
    if let Some(objection) = args.objection(&cases) {
        return Ok(Ending::stopped(Exit::NothingRan, objection));
    }

    // Every file is read or opened before the library starts, which can take minutes.
    let known = known_defects(&args, &cases)?;
    if let Some(Subcommand::Matrix(matrix)) = &args.subcommand {
        let releases = Releases { folders: &args.lib, found: &libraries };
        let work = Work { cases: &cases, selection: &selection, known: &known, options };
        return gin_matrix::run(supervisor, &choices, &facts, releases, work, &matrix.output)
            .map(Ending::from);
    }
    let fuzzing = match &args.subcommand {
        Some(Subcommand::Fuzz(fuzz)) => Some(fuzz.options()?),
        _ => None,
    };
    let deployment = Deployment::new(&choices, &facts)?;
    reporter.caveat = deployment.target.caveat();
    reporter.describe(deployment.describe())?;
    let plot = args.plot_path(reporter.store.path()).as_deref().map(Store::open).transpose()?;
    let hosts = || facts.iter().map(|rank| &rank.host).enumerate();
    let timeline =
        args.trace.as_ref().map(|path| Timeline::open_alone(path, hosts())).transpose()?;
    reporter.console.say(&headline(&deployment.describe()));
    if let Some(seed) = selection.shuffle {
        reporter.console.say(&format!("the order is that of --gtest_random_seed={seed}"));
    }

    let started = Testbed::start(&deployment, Dispatcher::new(supervisor, timeline), options);
    let mut testbed = started.map_err(|error| match (has_halted(&error), deployment.nic) {
        (false, NicKind::System) => {
            anyhow!("{error:#}{}", gin_doctor::blockers(&examinations))
        }
        _ => error,
    })?;
    let ending = match (&args.subcommand, fuzzing) {
        (_, Some(fuzzing)) => gin_fuzz::run(&mut testbed, &fuzzing, reporter)?,
        (Some(Subcommand::Bench(bench)), _) => {
            of_tool(gin_bench::run(&mut testbed, &bench.options(), reporter, plot)?)
        }
        (Some(Subcommand::Mutants { headers: true, .. }), _) => {
            let plan = plan(&cases, &selection, &testbed.capabilities);
            of_tool(gin_mutants::headers::run(&mut testbed, &plan, &known, reporter)?)
        }
        (Some(Subcommand::Mutants { .. }), _) => {
            let plan = plan(&cases, &selection, &testbed.capabilities);
            of_tool(gin_mutants::run(
                &mut testbed,
                &plan,
                plan.len() == cases.len(),
                &known,
                reporter,
            )?)
        }
        _ => {
            testbed.run_cases(&cases, &selection, &known, &mut |event| reporter.record(event))?;
            let (report, required) = (reporter.report(), selection.required_ids(&cases));
            let others = plan(
                &cases,
                &Selection { shard: None, ..selection.clone() },
                &testbed.capabilities,
            );
            // A shard may get only cases that skip, or none. The other shards test the rest.
            let may_idle = selection.shard.is_some() && others.iter().any(|it| it.worker.is_ok());
            match options.dry_run {
                true => Exit::Passed.into(),
                false => Ending::of_cases(report, &required, options.strict, may_idle),
            }
        }
    };
    testbed.stop().map(|()| ending)
}

/// A tool's results show its failures, but not that it had nothing to try.
fn of_tool(exit: Exit) -> Ending {
    let missing = (exit == Exit::NothingRan).then(|| "nothing could be tried here".into());
    Ending { error: missing, ..exit.into() }
}

/// It repeats the library's variables that every rank has from its environment.
fn launch_command(facts: &[RankFacts], hosts: &[String]) -> String {
    let mut settings = user_variables(Default::default());
    settings.retain(|name, value| {
        !value.contains('\n') && facts.iter().all(|rank| rank.variables.get(name) == Some(value))
    });
    let executable = facts[0].executable.to_string_lossy();
    relaunch::command(&|name| std::env::var(name).ok(), hosts, &settings, &executable)
}

/// The targets' own, and those of `--expect`.
pub fn known_defects(args: &Args, cases: &[Case]) -> Result<KnownDefects> {
    let targets = TARGETS.iter().map(|target| target.name()).collect();
    let vocabulary = Vocabulary { cases, targets, nics: NicKind::VARIANTS };
    let mut known = KnownDefects::default();
    for target in TARGETS {
        known.parse("the built-in list", target.known_defects(), &vocabulary)?;
    }
    args.expect.iter().try_for_each(|file| known.read(file, &vocabulary))?;
    Ok(known)
}
