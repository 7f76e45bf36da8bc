//! Running a plan, case by case, as a stream of events.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::Result;
use gin_api::{Case, Score, Skip};
use gin_report::events::{CaseResult, Run, RunEvent, Status, seconds};
use gin_report::known::KnownDefects;
use gin_report::report::SCHEMA;
use gin_worker::CaseName;

use crate::plan::Planned;
use crate::pool::deadline::Deadline;
use crate::pool::demand::Demand;
use crate::pool::group::TaskResult;
use crate::pool::{Assignment, RunOptions, WorkerPool};

/// How long a kernel that a known defect hangs may run on the system's NIC, where no standstill can be
/// found. The whole deadline would take most of the run.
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
    let mut tasks: VecDeque<_> = plan.iter().map(|it| Task::of(it, run, known, options)).collect();
    pool.upcoming = tasks.iter().flatten().map(|task| task.demand.clone()).collect();
    let (elapsed, mut passing) = (|| seconds(start.elapsed()), Vec::new());
    let stops = |case: &CaseResult| options.fail_fast && case.fails_the_run(options.strict);
    while let Some(task) = tasks.pop_front() {
        let id = plan[plan.len() - tasks.len() - 1].case.id;
        emit(&RunEvent::CaseStarted { id: id.into() })?;
        let case = match task {
            Err(skip) => skipped(skip, CaseResult { id: id.into(), ..CaseResult::default() }),
            Ok(_) if options.dry_run => CaseResult {
                id: id.into(),
                reason: Some("would run".into()),
                planned: true,
                ..CaseResult::default()
            },
            Ok(mut task) => {
                // Under --fail-fast it depends on this verdict whether another case runs.
                let next = tasks.iter().flatten().next().filter(|_| !options.fail_fast);
                let case = task.verdict(pool, next, run, known, emit)?;
                passing.extend((case.status == Status::Pass).then_some(task));
                case
            }
        };
        let stop = stops(&case);
        emit(&RunEvent::CaseFinished { elapsed: elapsed(), case })?;
        if stop {
            return Ok(());
        }
    }
    // The soak. A case that fails leaves it, so that its findings and seed stay in the report.
    let mut queue = VecDeque::from(passing);
    while let Some(mut task) = queue.pop_front().filter(|_| start.elapsed() < options.duration) {
        pool.upcoming = [&task].into_iter().chain(&queue).map(|it| it.demand.clone()).collect();
        let case = task.verdict(pool, None, run, known, emit)?;
        let stop = stops(&case);
        queue.extend((case.status == Status::Pass).then_some(task));
        emit(&RunEvent::CaseRepeated { elapsed: elapsed(), case })?;
        if stop {
            break;
        }
    }
    Ok(())
}

fn skipped(Skip { reason, cause }: Skip, result: CaseResult) -> CaseResult {
    CaseResult { reason: Some(reason), skip_cause: Some(cause), ..result }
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

/// A case that is to run, and the totals of its runs so far.
struct Task<'a> {
    case: &'a Case,
    demand: Demand,
    limit: Deadline,
    first_seed: u64,
    iterations: u64,
    score: Score,
    spent: Duration,
}

impl<'a> Task<'a> {
    /// The error is the reason to skip it.
    fn of(
        Planned { case, worker, seed }: &Planned<'a>,
        run: &Run,
        known: &KnownDefects,
        options: RunOptions,
    ) -> Result<Self, Skip> {
        let mut demand = Demand::of(case, &worker.clone()?, run.fault);
        let mut certain = known.0.iter().filter(|it| it.applies(run, case.id) && !it.intermittent);
        // A failure ends its workers, so the pool can start their successors ahead.
        demand.last |= certain.clone().next().is_some();
        let hangs = run.nic == "system" && !options.strict && certain.any(|it| it.is_hang());
        let limit = Deadline { whole: options.timeout, kernel: hangs.then_some(KNOWN_HANG_LIMIT) };
        Ok(Self {
            case,
            demand,
            limit,
            first_seed: seed.unwrap_or(run.seed),
            iterations: 0,
            score: Score::default(),
            spent: Duration::ZERO,
        })
    }

    /// Its next run.
    fn assignment(&self) -> Assignment {
        Assignment {
            case: CaseName::Listed(self.case.id.into()),
            seed: self.first_seed.wrapping_add(self.iterations),
            demand: self.demand.clone(),
            limit: self.limit,
        }
    }

    /// Runs the case, which is the first of the pool's upcoming ones, and judges all its runs so far.
    /// `next` may begin before it ends.
    fn verdict(
        &mut self,
        pool: &mut WorkerPool,
        next: Option<&Task>,
        run: &Run,
        known: &KnownDefects,
        emit: &mut dyn FnMut(&RunEvent) -> Result<()>,
    ) -> Result<CaseResult> {
        pool.upcoming.pop_front();
        let result = self.run(pool, next, run);
        if let Some((done, took)) = pool.dispatcher.interrupted.take() {
            emit(&RunEvent::CaseInterrupted { case: interrupted(self.case.id, done, took) })?;
        }
        let mut case = result?;
        known.judge(run, &mut case);
        Ok(case)
    }

    fn run(&mut self, pool: &mut WorkerPool, next: Option<&Task>, run: &Run) -> Result<CaseResult> {
        let spec = &self.demand.key.spec;
        let mut result = CaseResult { id: self.case.id.into(), ..CaseResult::default() };
        for runs_after in (0..pool.options.repeat).rev() {
            let assignment @ Assignment { seed, .. } = self.assignment();
            let next = next.filter(|_| runs_after == 0).map(Task::assignment);
            let (done, took) = pool.run_before(assignment, next)?;
            self.iterations += 1;
            self.score += done.score;
            self.spent += took;
            (result.findings, result.output) = (done.findings, done.output);
            result.cause = result.findings.iter().map(|finding| finding.cause).max();
            result.contexts = done.contexts.filter(|_| self.case.needs.contexts > 0);
            if result.cause.is_some() {
                result.seed = Some(seed);
                break;
            }
            if let Some(skip) = done.skipped {
                return Ok(skipped(skip, result));
            }
        }
        Ok(CaseResult {
            status: if result.cause.is_some() { Status::Fail } else { Status::Pass },
            iterations: Some(self.iterations),
            seconds: Some(seconds(self.spent)),
            checks: Some(self.score.checks),
            outcomes: self.score.outcomes.clone(),
            nodes: Some(run.ranks / spec.node_size),
            environment: spec.environment().collect(),
            ..result
        })
    }
}
