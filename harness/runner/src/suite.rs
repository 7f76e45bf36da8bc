//! Running a plan, case by case, as a stream of events.

use std::time::{Duration, Instant};

use anyhow::Result;
use gin_api::{Cause, Score};

use crate::events::{CaseResult, Event, Run, Status, seconds};
use crate::known::KnownDefects;
use crate::plan::Planned;
use crate::report::SCHEMA;
use crate::rig::Rig;
use crate::roster::Booking;

/// The deadline of a case that a known defect hangs, which would otherwise take most of the run.
const KNOWN_HANG_LIMIT: Duration = Duration::from_secs(5);

/// Emits a whole stream, even if it then returns the error that cut it short.
pub fn run_suite(
    rig: &mut Rig,
    run: &Run,
    plan: &[Planned],
    known: &KnownDefects,
    emit: &mut dyn FnMut(Event) -> Result<()>,
) -> Result<()> {
    let start = Instant::now();
    let predictions = |id| known.0.iter().filter(move |defect| defect.applies(run, id));
    let book = |planned: &Planned| {
        let booking = Booking::of(planned.case, planned.worker.as_ref().ok()?, run.fault);
        Some(Booking { last: booking.last || predictions(planned.case.id).count() > 0, ..booking })
    };
    rig.upcoming = plan.iter().filter_map(book).collect();
    let mut run_cases = || {
        let cases = plan.iter().map(|planned| planned.case.id.to_owned()).collect();
        emit(Event::RunStarted { schema: SCHEMA, run: run.clone(), cases })?;
        for (index, planned) in plan.iter().enumerate() {
            emit(Event::CaseStarted { id: planned.case.id.into() })?;
            let hangs = predictions(planned.case.id)
                .any(|it| it.cause == Some(Cause::Timeout) && !it.intermittent);
            let limit = rig.options.timeout.min(if hangs && !rig.options.strict {
                KNOWN_HANG_LIMIT
            } else {
                Duration::MAX
            });
            let mut case = run_case(rig, run, planned, limit)?;
            known.judge(run, &mut case);
            let stop = rig.options.fail_fast && case.fails_the_run(rig.options.strict);
            emit(Event::CaseFinished { elapsed: seconds(start.elapsed()), case })?;
            if stop && index + 1 < plan.len() {
                return Ok(Some("--fail-fast stopped it".to_owned()));
            }
        }
        anyhow::Ok(None)
    };
    let result = run_cases();
    let cut_short = result.as_ref().map_or_else(|error| Some(format!("{error:#}")), Clone::clone);
    let finished = emit(Event::RunFinished { elapsed: seconds(start.elapsed()), cut_short });
    result.and(finished)
}

fn run_case(rig: &mut Rig, run: &Run, planned: &Planned, limit: Duration) -> Result<CaseResult> {
    let mut result = CaseResult { id: planned.case.id.into(), ..CaseResult::default() };
    let spec = match &planned.worker {
        Ok(spec) => spec,
        Err(reason) => return Ok(CaseResult { reason: Some(reason.clone()), ..result }),
    };
    rig.upcoming.pop_front();
    let (mut score, mut spent) = (Score::default(), Duration::ZERO);
    for repeat in 0..rig.options.repeat {
        let seed = run.seed.wrapping_add(repeat);
        let (outcome, took) = rig.run_case(planned.case, spec, run.fault, seed, limit)?;
        score += outcome.score;
        spent += took;
        (result.findings, result.output) = (outcome.findings, outcome.output);
        result.cause = result.findings.iter().map(|finding| finding.cause).max();
        if result.cause.is_some() {
            result.seed = Some(seed);
            break;
        }
    }
    Ok(CaseResult {
        status: if result.cause.is_some() { Status::Fail } else { Status::Pass },
        seconds: Some(seconds(spent)),
        checks: Some(score.checks),
        outcomes: score.outcomes,
        nodes: Some(run.ranks / spec.node_size),
        environment: spec.environment().collect(),
        ..result
    })
}
