//! Running a plan, case by case, as a stream of events.

use std::time::{Duration, Instant};

use anyhow::Result;
use gin_api::{Cause, Finding, Score};
use gin_worker::protocol::Command;

use crate::crew::{Crew, Outcome, Recipe};
use crate::events::{CaseResult, Event, Run, Status};
use crate::known::KnownDefects;
use crate::plan::{Planned, WorkerSpec};
use crate::report::SCHEMA;

/// Starting a worker is not part of a case, and on a GPU may take longer than a short deadline.
const START_LIMIT: Duration = Duration::from_secs(120);

pub struct Options {
    pub timeout: Duration,
    pub seed: u64,
    pub repeat: u64,
    pub fail_fast: bool,
    pub isolate: bool,
    /// Known defects and unexpected passes count as failures.
    pub strict: bool,
}

pub struct Suite<'a, 'f> {
    pub crew: &'a mut Crew<'f>,
    pub recipe: &'a dyn Fn(&WorkerSpec, usize) -> Recipe,
    pub options: &'a Options,
    pub known: &'a KnownDefects,
    /// The spec of the running workers, if another case may use them.
    pub reusable: Option<WorkerSpec>,
}

fn seconds_since(start: Instant) -> f64 {
    start.elapsed().as_millis() as f64 / 1000.0
}

impl Suite<'_, '_> {
    /// Emits a whole stream, even if it then returns the error that cut it short.
    pub fn run(
        &mut self,
        run: Run,
        plan: &[Planned],
        emit: &mut dyn FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        let start = Instant::now();
        let ranks = run.ranks;
        let mut run_cases = || {
            let cases = plan.iter().map(|planned| planned.case.id.to_owned()).collect();
            emit(Event::RunStarted { schema: SCHEMA, run: run.clone(), cases })?;
            for (index, planned) in plan.iter().enumerate() {
                emit(Event::CaseStarted { id: planned.case.id.into() })?;
                let mut case = self.run_case(planned, ranks)?;
                self.known.judge(&run, &mut case);
                let stop = self.options.fail_fast && case.fails_the_run(self.options.strict);
                emit(Event::CaseFinished { elapsed: seconds_since(start), case })?;
                if stop && index + 1 < plan.len() {
                    return Ok(Some("--fail-fast stopped it".to_owned()));
                }
            }
            anyhow::Ok(None)
        };
        let result = run_cases();
        let cut_short =
            result.as_ref().map_or_else(|error| Some(format!("{error:#}")), Clone::clone);
        let finished = emit(Event::RunFinished { elapsed: seconds_since(start), cut_short });
        result.and(finished)
    }

    fn run_case(&mut self, planned: &Planned, ranks: usize) -> Result<CaseResult> {
        let mut result = CaseResult { id: planned.case.id.into(), ..CaseResult::default() };
        let spec = match &planned.worker {
            Ok(spec) => spec,
            Err(reason) => return Ok(CaseResult { reason: Some(reason.clone()), ..result }),
        };
        let (mut score, mut spent) = (Score::default(), Duration::ZERO);
        for repeat in 0..self.options.repeat {
            let seed = self.options.seed.wrapping_add(repeat);
            let (outcome, took) = self.attempt(planned, spec, seed)?;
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
            seconds: Some(spent.as_millis() as f64 / 1000.0),
            checks: Some(score.checks),
            outcomes: score.outcomes,
            nodes: Some(ranks / spec.node_size),
            environment: spec
                .settings
                .iter()
                .map(|(name, value)| (name.to_string(), value.to_string()))
                .collect(),
            ..result
        })
    }

    /// One run of a case, and how long it took once its workers were ready.
    fn attempt(
        &mut self,
        planned: &Planned,
        spec: &WorkerSpec,
        seed: u64,
    ) -> Result<(Outcome, Duration)> {
        let alone = self.options.isolate || planned.case.needs.own_worker;
        if alone || !self.crew.is_running() || self.reusable.as_ref() != Some(spec) {
            let started = self
                .crew
                .start(|rank| (self.recipe)(spec, rank), START_LIMIT.max(self.options.timeout))?;
            if !started.findings.is_empty() {
                return Ok((started, Duration::ZERO));
            }
        }
        self.reusable = (!alone).then(|| spec.clone());
        let start = Instant::now();
        let mut outcome = self
            .crew
            .perform(Command::Run { case: planned.case.id.into(), seed }, self.options.timeout)?;
        if outcome.findings.is_empty() && outcome.score.checks == 0 {
            outcome.findings.push(Finding::new(0, Cause::Error, "the case made no check"));
        }
        Ok((outcome, start.elapsed()))
    }
}
