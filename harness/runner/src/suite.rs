//! Running a plan, case by case, as a stream of events.

use std::time::{Duration, Instant};

use anyhow::Result;
use gin_api::{Case, Cause, Score};

use crate::events::{CaseResult, Event, Run, Status, seconds};
use crate::known::{Defect, KnownDefects};
use crate::plan::Planned;
use crate::report::SCHEMA;
use crate::rig::Rig;
use crate::roster::Booking;

/// The deadline of a case that a known defect hangs, which would otherwise take most of the run.
const KNOWN_HANG_LIMIT: Duration = Duration::from_secs(5);
/// A first try at such a case, which stands if it gives the finding that the defect names.
const KNOWN_HANG_TRY: Duration = Duration::from_millis(500);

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
        let tasks: Vec<_> = plan.iter().map(|planned| Task::of(planned, run, known)).collect();
        let mut queued = Vec::new();
        for Task { case, booking, .. } in tasks.iter().flatten() {
            let may_lead = case.needs.idles && !queued.is_empty() && run.fault.is_none();
            if !(may_lead && rig.start_early(case, booking.kind.clone(), run.seed)?) {
                queued.push((case.id, booking.clone()));
            }
        }
        rig.upcoming = queued.iter().map(|(_, booking)| booking.clone()).collect();
        for (index, (planned, task)) in plan.iter().zip(tasks).enumerate() {
            let id = planned.case.id;
            emit(Event::CaseStarted { id: id.into() })?;
            if queued.iter().any(|(queued, _)| *queued == id) {
                rig.upcoming.pop_front();
            }
            let mut case = match task {
                Ok(task) => task.run(rig, run)?,
                Err(reason) => {
                    CaseResult { id: id.into(), reason: Some(reason), ..Default::default() }
                }
            };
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

/// A case that is to run.
struct Task<'a> {
    case: &'a Case,
    booking: Booking,
    /// The known defect that hangs it.
    hang: Option<&'a Defect>,
}

impl<'a> Task<'a> {
    /// The error is the reason to skip it.
    fn of(planned: &Planned<'a>, run: &Run, known: &'a KnownDefects) -> Result<Self, String> {
        let Planned { case, worker } = planned;
        let mut booking = Booking::of(case, &worker.clone()?, run.fault);
        let mut certain = known.0.iter().filter(|it| it.applies(run, case.id) && !it.intermittent);
        booking.last |= certain.clone().next().is_some();
        Ok(Self { case, booking, hang: certain.find(|it| it.cause == Some(Cause::Timeout)) })
    }

    fn run(&self, rig: &mut Rig, run: &Run) -> Result<CaseResult> {
        let Some(hang) = self.hang.filter(|_| !rig.options.strict) else {
            return self.attempt(rig, run, Duration::MAX);
        };
        if hang.finding.is_some() {
            let tried = self.attempt(rig, run, KNOWN_HANG_TRY)?;
            if tried.cause != Some(Cause::Timeout) || hang.explains(&tried) {
                return Ok(tried);
            }
        }
        self.attempt(rig, run, KNOWN_HANG_LIMIT)
    }

    /// `limit` applies if it is shorter than the user's deadline.
    fn attempt(&self, rig: &mut Rig, run: &Run, limit: Duration) -> Result<CaseResult> {
        let (limit, spec) = (limit.min(rig.options.timeout), &self.booking.kind.0);
        let mut result = CaseResult { id: self.case.id.into(), ..CaseResult::default() };
        let (mut score, mut spent) = (Score::default(), Duration::ZERO);
        for repeat in 0..rig.options.repeat {
            let seed = run.seed.wrapping_add(repeat);
            let (outcome, took) = rig.run_case(self.case, self.booking.clone(), seed, limit)?;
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
}
