//! Rank 0's part: from the work and the ranks' facts to the command that does it.

use anyhow::{Result, anyhow, ensure};
use gin_api::Api;
use gin_provider::facts::environment;
use gin_provider::{KnownVariables, NicKind};
use gin_report::describe::{headline, inherited};
use gin_report::ending::Ending;
use gin_report::events::Run;
use gin_report::exit::Exit;
use gin_report::formats::timeline::Timeline;
use gin_report::reporter::Reporter;
use gin_report::secrets::Secrets;
use gin_report::store::Store;
use gin_report::words::printable;
use gin_runner::plan::plan;
use gin_runner::plan::select::Selection;
use gin_runner::pool::dispatcher::Dispatcher;
use gin_runner::process::relaunch::{self, Executable};
use gin_runner::process::supervisor::{Supervisor, has_halted};
use gin_setup::{Deployment, RankFacts, Testbed, user_variables};
use gin_tools::fuzz::FuzzOptions;
use gin_tools::matrix::Releases;

use crate::alone;
use crate::args::Command;
use crate::introduction::{self, Found};
use crate::outputs::Outputs;
use crate::work::Work;

pub fn lead(
    supervisor: &mut Supervisor,
    introduction: serde_json::Value,
    prepared: Result<Work, Box<Ending>>,
    outputs: &mut Outputs,
) -> Result<Ending> {
    let introductions = supervisor.introductions(introduction)?;
    supervisor.name_hosts(introduction::hosts(&introductions))?;
    let found = introduction::read_all(introductions)?;
    let work = match prepared {
        Ok(work) => work,
        Err(ending) => return Ok(*ending),
    };
    outputs.check()?;
    let Some(reporter) = &mut outputs.reporter else { return alone::answer(&work) };
    let known = work.choices().known_variables(found.facts[0].gpu);
    reporter.console.rerun.launch = launch_command(known, &found.facts, supervisor.hosts());
    reporter.describe(Run {
        ranks: supervisor.ranks(),
        rank_hosts: supervisor.hosts().to_vec(),
        ..reporter.report().run.clone()
    })?;
    match &work.args.command {
        Command::Doctor(_) => doctor(supervisor, &work, &found, reporter),
        Command::Matrix(matrix) => {
            let Work { args, cases, selection, known, .. } = &work;
            let releases =
                Releases { folders: &args.flags.system.library.lib, found: &found.libraries };
            let options = work.options(found.facts.len());
            let each = gin_tools::matrix::Work { cases, selection, known, options };
            gin_tools::matrix::run(
                supervisor,
                &work.choices(),
                &found.facts,
                releases,
                each,
                &matrix.output,
            )
        }
        _ => on_testbed(supervisor, &work, &found, reporter, outputs.plot.take()),
    }
}

fn doctor(
    supervisor: &mut Supervisor,
    work: &Work,
    Found { facts, examinations, .. }: &Found,
    reporter: &mut Reporter,
) -> Result<Ending> {
    let options =
        gin_tools::doctor::options(work.options(facts.len()), work.args.flags.workers.timeout);
    let diagnosis =
        gin_tools::doctor::run(supervisor, &work.choices(), facts, examinations, options)?;
    let (secrets, mut findings) = (Secrets::of_environment(), serde_json::to_value(&diagnosis)?);
    secrets.hide_in(&mut findings);
    reporter.keep(&findings)?;
    gin_report::print::print(&printable(&secrets.hide(&format!("{diagnosis}\n"))))?;
    Ok(diagnosis.exit.into())
}

/// For the commands that start the library once.
fn on_testbed(
    supervisor: &mut Supervisor,
    work: &Work,
    Found { facts, examinations, .. }: &Found,
    reporter: &mut Reporter,
    plot: Option<Store>,
) -> Result<Ending> {
    let Work { args, cases, selection, known, .. } = work;
    let choices = work.choices();
    let deployment = Deployment::new(&choices, facts)?;
    let selection = &selection.for_apis(deployment.apis(), cases);
    let is_for_gin = matches!(args.command, Command::Fuzz(_) | Command::Bench(_));
    ensure!(
        !is_for_gin || deployment.apis().contains(&Api::Gin),
        "fuzz and bench are for GIN, which {} does not have",
        deployment.target.title()
    );
    let run = selection.describe(cases, deployment.describe());
    reporter.caveat = deployment.target.caveat();
    reporter.describe(run.clone())?;
    let hosts = || facts.iter().map(|rank| &rank.host).enumerate();
    let trace = args.flags.report.trace.as_ref();
    let timeline = trace.map(|path| Timeline::open_alone(path, hosts())).transpose()?;
    let order =
        selection.shuffle.map(|it| format!("the order is that of --gtest_random_seed={it}"));
    for line in
        [Some(headline(&run)), deployment.note.clone(), inherited(&run), order].iter().flatten()
    {
        reporter.console.say(line);
    }

    let dispatcher = Dispatcher::new(supervisor, timeline);
    let started = Testbed::start(&deployment, dispatcher, work.options(facts.len()));
    let mut blockers = gin_tools::doctor::blockers(examinations);
    // Under `auto` the examinations are of the machine's own network.
    let blames_port = choices.port.is_some() && !blockers.ranks.is_empty();
    let mut testbed = started.map_err(|error| match (has_halted(&error), deployment.nic) {
        (false, nic) if nic == NicKind::System || blames_port => {
            blockers.ranks.extend(gin_setup::ranks_named_in(&error));
            blockers.message.insert_str(0, &format!("{error:#}"));
            anyhow!(blockers)
        }
        _ => error,
    })?;
    let ending = match &args.command {
        Command::Fuzz(fuzz) => {
            let (save, replay) = (fuzz.save.clone(), work.replay.clone());
            gin_tools::fuzz::run(
                &mut testbed,
                &FuzzOptions { duration: fuzz.seconds, save, replay },
                reporter,
            )?
        }
        Command::Bench(bench) => {
            let exit = gin_tools::bench::run(&mut testbed, &bench.options(), reporter, plot)?;
            of_tool(exit, &testbed.run)
        }
        Command::Mutants(mutants) => {
            let plan = plan(cases, selection, &testbed.capabilities);
            let choice = mutants.of_headers.choice(testbed.pool.options.seed);
            let exit = match mutants.headers {
                true => {
                    gin_tools::mutants::headers::run(&mut testbed, &plan, &choice, known, reporter)?
                }
                false => gin_tools::mutants::run(
                    &mut testbed,
                    &plan,
                    // Some of the NIC's faults are only for GIN's cases to catch.
                    plan.len() + selection.foreign.len() == cases.len()
                        && deployment.apis().contains(&Api::Gin),
                    known,
                    reporter,
                )?,
            };
            of_tool(exit, &testbed.run)
        }
        _ => run_cases(&mut testbed, work, reporter)?,
    };
    testbed.stop().map(|()| ending)
}

fn run_cases(testbed: &mut Testbed, work: &Work, reporter: &mut Reporter) -> Result<Ending> {
    let Work { cases, selection, known, .. } = work;
    testbed.run_cases(cases, selection, known, &mut |event| reporter.record(event))?;
    let all_shards =
        Selection { shard: None, ..selection.for_apis(testbed.deployment.apis(), cases) };
    // A shard may get only cases that skip, or none. The other shards test the rest.
    let others_run = selection.shard.is_some()
        && plan(cases, &all_shards, &testbed.capabilities).iter().any(|it| it.worker.is_ok());
    let options = testbed.pool.options;
    let ending = Ending::of_cases(reporter.report(), options.strict, others_run || options.dry_run);
    Ok(ending.unless_missing(work.unsettled()))
}

/// A tool's results show its failures, but not that it had nothing to try.
fn of_tool(exit: Exit, run: &Run) -> Ending {
    let why =
        run.turned_off_by.as_ref().map_or(String::new(), |it| format!(": {it} turns GIN off"));
    let idle = (exit == Exit::NothingRan).then(|| format!("nothing could be tried here{why}"));
    Ending::finished(exit == Exit::Failed, run.turned_off_by_file().or(idle))
}

/// It repeats the library's variables that every rank has from its environment.
fn launch_command(known: &KnownVariables, facts: &[RankFacts], hosts: &[String]) -> String {
    let (shown, mut settings) = (user_variables(known, Default::default()), environment());
    settings.retain(|name, value| {
        let is_everywhere = facts.iter().all(|rank| rank.variables.get(name) == shown.get(name));
        shown.contains_key(name) && is_everywhere && !value.contains('\n')
    });
    let as_launched = std::env::args_os().next().unwrap_or_default();
    let executable = Executable {
        as_launched: &as_launched.to_string_lossy(),
        absolute: &facts[0].executable.to_string_lossy(),
    };
    relaunch::command(&|name| std::env::var(name).ok(), hosts, &settings, executable)
}
