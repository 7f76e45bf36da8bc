//! Running a plan, case by case, as a stream of events.

use std::time::{Duration, Instant};

use anyhow::Result;
use gin_api::{Case, Score};
use gin_report::events::{CaseResult, Run, RunEvent, Status, seconds};
use gin_report::known::KnownDefects;
use gin_report::report::SCHEMA;
use gin_worker::CaseName;

use crate::plan::Planned;
use crate::pool::deadline::Deadline;
use crate::pool::demand::Demand;
use crate::pool::group::TaskResult;
use crate::pool::{RunOptions, WorkerPool};

/// How long a kernel that a known defect hangs may run. The whole deadline would take most of the run.
const KNOWN_HANG_LIMIT: Duration = Duration::from_secs(5);

/// Emits every event but the last. That one holds the exit status, which only the caller can know.
pub fn run_suite(
    pool: &mut WorkerPool,
    run: &Run,
    plan: &[Planned],
    known: &KnownDefects,
    emit: &mut dyn FnMut(&RunEvent) -> Result<()>,
) -> Result<()> {
    let (start, options) = (Instant::now(), pool.options);
    let cases = plan.iter().map(|planned| planned.case.id.to_owned()).collect();
    emit(&RunEvent::RunStarted { schema: SCHEMA, run: run.clone(), cases })?;
    let tasks: Vec<_> = plan.iter().map(|it| Task::of(it, run, known, options)).collect();
    pool.upcoming = tasks.iter().flatten().map(|task| task.demand.clone()).collect();
    for (planned, task) in plan.iter().zip(tasks) {
        let id = planned.case.id;
        emit(&RunEvent::CaseStarted { id: id.into() })?;
        let result = match task {
            Ok(task) => {
                pool.upcoming.pop_front();
                task.run(pool, run)
            }
            Err(reason) => {
                Ok(CaseResult { id: id.into(), reason: Some(reason), ..Default::default() })
            }
        };
        if let Some((done, took)) = pool.dispatcher.interrupted.take() {
            emit(&RunEvent::CaseInterrupted { case: interrupted(id, done, took) })?;
        }
        let mut case = result?;
        known.judge(run, &mut case);
        let stop = options.fail_fast && case.fails_the_run(options.strict);
        emit(&RunEvent::CaseFinished { elapsed: seconds(start.elapsed()), case })?;
        if stop {
            break;
        }
    }
    Ok(())
}

/// The case as if its deadline had passed when the run was stopped.
fn interrupted(id: &str, done: TaskResult, took: Duration) -> CaseResult {
    CaseResult {
        id: id.into(),
        status: Status::Fail,
        cause: done.findings.iter().map(|finding| finding.cause).max(),
        seconds: Some(seconds(took)),
        findings: done.findings,
        output: done.output,
        ..CaseResult::default()
    }
}

/// A case that is to run.
struct Task<'a> {
    case: &'a Case,
    demand: Demand,
    limit: Deadline,
}

impl<'a> Task<'a> {
    /// The error is the reason to skip it.
    fn of(
        Planned { case, worker }: &Planned<'a>,
        run: &Run,
        known: &KnownDefects,
        options: RunOptions,
    ) -> Result<Self, String> {
        let mut demand = Demand::of(case, &worker.clone()?, run.fault);
        let mut certain = known.0.iter().filter(|it| it.applies(run, case.id) && !it.intermittent);
        // A failure ends its workers, so the pool can start their successors ahead.
        demand.last |= certain.clone().next().is_some();
        let hangs = !options.strict && certain.any(|it| it.is_hang());
        let limit = Deadline { whole: options.timeout, kernel: hangs.then_some(KNOWN_HANG_LIMIT) };
        Ok(Self { case, demand, limit })
    }

    fn run(&self, pool: &mut WorkerPool, run: &Run) -> Result<CaseResult> {
        let spec = &self.demand.key.spec;
        let mut result = CaseResult { id: self.case.id.into(), ..CaseResult::default() };
        let (mut score, mut spent) = (Score::default(), Duration::ZERO);
        for repeat in 0..pool.options.repeat {
            let (name, seed) = (CaseName::Listed(result.id.clone()), run.seed.wrapping_add(repeat));
            let (done, took) = pool.run(name, seed, self.demand.clone(), self.limit)?;
            score += done.score;
            spent += took;
            (result.findings, result.output) = (done.findings, done.output);
            result.cause = result.findings.iter().map(|finding| finding.cause).max();
            result.contexts = done.contexts.filter(|_| self.case.needs.contexts > 0);
            if result.cause.is_some() {
                result.seed = Some(seed);
                break;
            }
            if done.skipped.is_some() {
                return Ok(CaseResult { reason: done.skipped, ..result });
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
}
