//! Running a plan, case by case, as a stream of events.

use std::time::{Duration, Instant};

use anyhow::Result;
use gin_api::Score;

use crate::events::{CaseResult, Event, Run, Status, seconds};
use crate::known::KnownDefects;
use crate::plan::Planned;
use crate::report::SCHEMA;
use crate::rig::Rig;

/// Emits a whole stream, even if it then returns the error that cut it short.
pub fn run_suite(
    rig: &mut Rig,
    run: &Run,
    plan: &[Planned],
    known: &KnownDefects,
    emit: &mut dyn FnMut(Event) -> Result<()>,
) -> Result<()> {
    let start = Instant::now();
    let mut run_cases = || {
        let cases = plan.iter().map(|planned| planned.case.id.to_owned()).collect();
        emit(Event::RunStarted { schema: SCHEMA, run: run.clone(), cases })?;
        for (index, planned) in plan.iter().enumerate() {
            emit(Event::CaseStarted { id: planned.case.id.into() })?;
            let mut case = run_case(rig, run, planned)?;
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

fn run_case(rig: &mut Rig, run: &Run, planned: &Planned) -> Result<CaseResult> {
    let mut result = CaseResult { id: planned.case.id.into(), ..CaseResult::default() };
    let spec = match &planned.worker {
        Ok(spec) => spec,
        Err(reason) => return Ok(CaseResult { reason: Some(reason.clone()), ..result }),
    };
    let (mut score, mut spent) = (Score::default(), Duration::ZERO);
    for repeat in 0..rig.options.repeat {
        let seed = run.seed.wrapping_add(repeat);
        let (outcome, took) =
            rig.run_case(planned.case, spec, run.fault, seed, rig.options.timeout)?;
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
