//! Running one task in workers of the right kind, reusing them where that is safe.

use std::time::{Duration, Instant};

use anyhow::Result;
use gin_api::{Case, Cause, Fault, Finding};
use gin_worker::protocol::Command;

use crate::crew::{Crew, Outcome, Recipe};
use crate::plan::WorkerSpec;

/// Starting a worker is not part of a case, and on a GPU may take longer than a short deadline.
const START_LIMIT: Duration = Duration::from_secs(120);

#[derive(Clone, Copy)]
pub struct Options {
    pub timeout: Duration,
    pub seed: u64,
    pub repeat: u64,
    pub fail_fast: bool,
    pub isolate: bool,
    /// Known defects and unexpected passes count as failures.
    pub strict: bool,
}

/// How to start a given rank's worker.
pub type Recipes<'a> = &'a dyn Fn(&WorkerSpec, Option<Fault>, usize) -> Recipe;

pub struct Rig<'a> {
    pub crew: Crew<'a>,
    pub options: Options,
    recipes: Recipes<'a>,
    /// What the running workers were made for, if another task may use them.
    reusable: Option<(WorkerSpec, Option<Fault>)>,
}

impl<'a> Rig<'a> {
    pub fn new(crew: Crew<'a>, recipes: Recipes<'a>, options: Options) -> Self {
        Self { crew, options, recipes, reusable: None }
    }

    pub fn run_case(
        &mut self,
        case: &Case,
        spec: &WorkerSpec,
        fault: Option<Fault>,
        seed: u64,
        limit: Duration,
    ) -> Result<(Outcome, Duration)> {
        let command = Command::Run { case: case.id.into(), seed };
        self.run(command, case.needs.own_worker, (spec.clone(), fault), limit)
    }

    /// Says also how long it took once its workers were ready, which is zero if they never were.
    pub fn run(
        &mut self,
        command: Command,
        alone: bool,
        kind: (WorkerSpec, Option<Fault>),
        limit: Duration,
    ) -> Result<(Outcome, Duration)> {
        let alone = alone || self.options.isolate;
        if alone || !self.crew.is_running() || self.reusable.as_ref() != Some(&kind) {
            let recipes = self.recipes;
            let started =
                self.crew.start(|rank| recipes(&kind.0, kind.1, rank), START_LIMIT.max(limit))?;
            if !started.findings.is_empty() {
                return Ok((started, Duration::ZERO));
            }
        }
        self.reusable = (!alone).then_some(kind);
        let start = Instant::now();
        let mut outcome = self.crew.perform(command, limit)?;
        if outcome.findings.is_empty() && outcome.score.checks == 0 {
            outcome.findings.push(Finding::new(0, Cause::Error, "the case made no check"));
        }
        Ok((outcome, start.elapsed()))
    }
}
