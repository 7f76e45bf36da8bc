//! The subcommand: it runs the program under one schedule after another, until one shows a mistake.

use std::time::Instant;

use anyhow::{Result, ensure};
use gin_api::{Finding, Kind, SkipCause};
use gin_nic::core::say;
use gin_preload::check::probe;
use gin_provider::NicKind;
use gin_report::case_names::CHECKED_PROGRAM;
use gin_report::ending::Ending;
use gin_report::events::{CaseResult, Run, RunEvent, Status, seconds};
use gin_report::exit::Exit;
use gin_report::known::{KnownDefects, Version};
use gin_report::reporter::Reporter;
use gin_report::words::{count, one_line, printable};
use gin_setup::Choices;

use crate::check::gathering::Gathering;
use crate::check::located::Located;
use crate::check::probe::Probe;
use crate::check::schedule::Schedule;
use crate::check::tally::Tally;
use crate::check::trial::Trial;
use crate::exec::ExecOptions;
use crate::exec::signals::Signals;
use crate::exec::stage::Stage;

/// Earlier releases do not tell a plugin on which context a request is.
const OLDEST_NCCL: &str = "2.30.3";

pub struct CheckOptions<'a> {
    pub program: ExecOptions,
    /// The most runs to make. By default there is one for each kind of schedule.
    pub repeat: Option<u64>,
    pub known: &'a KnownDefects,
}

pub fn run(
    choices: &Choices,
    options: &CheckOptions,
    gathering: &Gathering,
    reporter: &mut Reporter,
) -> Result<Ending> {
    ensure!(
        choices.nic.is_none_or(|nic| nic == NicKind::Soft),
        "check runs on --nic soft, the only one that is told how strong a signal is"
    );
    let choices = Choices { nic: Some(NicKind::Soft), ..choices.clone() };
    let mut stage = Stage::new(&choices, &options.program, gathering.ranks.clone())?;
    let mut run = describe(&stage, gathering.count(), &reporter.report().run)?;
    reporter.describe(run.clone())?;
    let probe = Probe::new()?;
    stage.environment.add_tool(probe::FILE_NAME, probe::INJECTION)?;

    let (mut signals, mut tally, start) = (Signals::catch()?, Tally::default(), Instant::now());
    let runs = options.repeat.unwrap_or(Schedule::COUNT as u64);
    let (mut seed, mut ending) = (choices.seed, None);
    while ending.is_none() && tally.runs < runs {
        seed = choices.seed.wrapping_add(tally.runs);
        let (number, schedule) = (tally.runs + 1, Schedule::of(seed));
        say(&format!("check: run {number} of {runs}, seed {seed}, schedule {schedule}"));
        let Trial { outcome, end, watch } = Trial::run(&stage, &probe, seed, &mut signals)?;
        run.ranks = run.ranks.max(watch.coverage.most_ranks());
        tally.add(outcome, &watch, &probe);
        ending = tally.conclude(end, options.known, &run);
    }

    let ending = ending.unwrap_or(Exit::Passed.into());
    let elapsed = seconds(start.elapsed());
    let mut case = CaseResult { seconds: Some(elapsed), ..tally.result(options.known, &run) };
    case.seed = case.fails_the_run(false).then_some(seed);
    tell(&case, &tally, &run, options.known, reporter);
    reporter.set_ranks(run.ranks);
    reporter.record(&match ending.exit {
        Exit::Interrupted(_) => RunEvent::CaseInterrupted { case },
        Exit::NothingRan => RunEvent::CaseFinished { elapsed, case: skipped(&ending) },
        _ => RunEvent::CaseFinished { elapsed, case },
    })?;
    Ok(ending)
}

fn describe(stage: &Stage, ranks: usize, known: &Run) -> Result<Run> {
    let target_version = stage.environment.version.clone().unwrap_or_default();
    let version = |text: &str| Version::try_from(text.to_owned()).map_err(anyhow::Error::msg);
    ensure!(
        version(OLDEST_NCCL)?.is_not_after(&version(&target_version)?),
        "check needs NCCL {OLDEST_NCCL} or later, and has found {target_version}; name another with --lib"
    );
    Ok(Run {
        target: stage.environment.target.into(),
        target_version,
        device: "cuda".into(),
        nic: NicKind::Soft.to_string(),
        backend: Some("proxy".into()),
        ranks,
        hosts: 1,
        virtual_nodes: true,
        ..known.clone()
    })
}

fn skipped(ending: &Ending) -> CaseResult {
    CaseResult {
        id: CHECKED_PROGRAM.into(),
        status: Status::Skip,
        reason: ending.error.clone(),
        skip_cause: Some(SkipCause::Job),
        ..CaseResult::default()
    }
}

/// On standard error, since the output is the program's.
fn tell(case: &CaseResult, tally: &Tally, run: &Run, known: &KnownDefects, reporter: &Reporter) {
    let defects = known.0.iter().filter(|defect| defect.applies(run, CHECKED_PROGRAM));
    let (mut lines, mut excused) = (Vec::new(), 0);
    for found in &case.findings {
        let text = match found {
            Finding { kind: Kind::Error, message, .. } => message.clone(),
            Finding { kind, message, .. } => format!("{kind}: {message}"),
        };
        match defects.clone().find(|defect| defect.describes(found)) {
            Some(defect) => {
                let reason = one_line(defect.reason.get_ref());
                lines.push(format!("\nexcused: {text}\n  expected: {reason}"));
                excused += 1;
            }
            None => lines.push(format!("\nerror: {text}")),
        }
    }
    if !lines.is_empty() {
        lines.push(String::new());
    }
    if tally.mistakes.iter().any(Located::lacks_lines) {
        lines.push("note: to get source lines, compile the kernels with nvcc's -lineinfo".into());
    }
    if let Some(defect) = case.unexpected_pass.as_deref().filter(|_| tally.lack().is_none()) {
        lines.push(format!("note: an expected finding has not come: {}", one_line(defect)));
    }
    if tally.unchecked_requests > 0 && tally.lack().is_none() {
        let requests = count(tally.unchecked_requests as usize, "request");
        lines
            .push(format!("warning: not checked: {requests} of kernels that could not be watched"));
    }
    let findings = count(case.findings.len() - excused, "finding");
    let excused = if excused > 0 { format!(" and {excused} excused") } else { String::new() };
    let requests = count(case.checks.unwrap_or(0) as usize, "request");
    let report = reporter.path().map_or(String::new(), |it| format!("; report: {}", it.display()));
    let runs = count(tally.runs as usize, "run");
    lines.push(format!("check: {findings}{excused} in {runs} with {requests}{report}"));
    lines.extend(case.seed.map(|seed| reporter.console.rerun.of_case(CHECKED_PROGRAM, seed)));
    say(&printable(&lines.join("\n")));
}
