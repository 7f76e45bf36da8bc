//! Whether a case catches a mutant. It must fail with the mutant, and pass with clean headers.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use gin_api::{Case, Cause, Finding};
use gin_device::Edit;
use gin_runner::pool::WorkerPool;
use gin_runner::pool::deadline::Deadline;
use gin_runner::pool::demand::Demand;
use gin_runner::pool::group::TaskResult;
use gin_worker::CaseName;

/// How long a kernel may take at first.
const KERNEL_LIMIT: Duration = Duration::from_secs(3);
/// After a time-out it gets, besides, this many times what its whole case takes with clean headers.
const SLOWDOWN: u32 = 3;

/// A case that can run here.
pub struct Subject<'a> {
    pub case: &'a Case,
    pub demand: Demand,
}

impl Subject<'_> {
    pub fn demand_with(&self, edit: &Edit) -> Demand {
        let mut demand = self.demand.clone();
        demand.key.edit = Some(edit.clone());
        demand
    }
}

pub enum Outcome {
    Passed,
    Caught(Finding),
    /// It skipped, or fails with clean headers too.
    SaysNothing,
}

#[derive(Default)]
pub struct Judge {
    /// The first finding, if any, of each case that has run with clean headers.
    clean: HashMap<&'static str, Option<Finding>>,
}

impl Judge {
    pub fn problems(&self) -> Vec<String> {
        let problem = |(id, finding): (_, &Option<Finding>)| {
            Some(format!("{id} fails with clean headers: {}", finding.as_ref()?.message))
        };
        let mut problems = Vec::from_iter(self.clean.iter().filter_map(problem));
        problems.sort();
        problems
    }

    pub fn try_case(
        &mut self,
        pool: &mut WorkerPool,
        subject: &Subject,
        edit: &Edit,
    ) -> Result<Outcome> {
        let id = subject.case.id;
        if self.clean.get(id).is_some_and(Option::is_some) {
            return Ok(Outcome::SaysNothing);
        }
        let (mut result, _) = run(pool, subject, edit, Some(KERNEL_LIMIT))?;
        let is_only_late = result.findings.first().is_some_and(|it| it.cause == Cause::Timeout);
        if is_only_late || !result.findings.is_empty() && !self.clean.contains_key(id) {
            let (clean, took) = run(pool, subject, &Edit::default(), None)?;
            self.clean.insert(id, clean.findings.first().cloned());
            if !clean.findings.is_empty() {
                return Ok(Outcome::SaysNothing);
            }
            // The machine may have been busy. The clean run has just shown how fast it is now.
            if is_only_late {
                (result, _) = run(pool, subject, edit, Some(KERNEL_LIMIT + SLOWDOWN * took))?;
            }
        }
        Ok(match result.findings.into_iter().next() {
            Some(finding) => Outcome::Caught(finding),
            None if result.skipped.is_some() => Outcome::SaysNothing,
            None => Outcome::Passed,
        })
    }
}

fn run(
    pool: &mut WorkerPool,
    subject: &Subject,
    edit: &Edit,
    kernel: Option<Duration>,
) -> Result<(TaskResult, Duration)> {
    let (case, options) = (CaseName::Listed(subject.case.id.into()), pool.options);
    let limit = Deadline { whole: options.timeout, kernel };
    let (result, took) = pool.run(case, options.seed, subject.demand_with(edit), limit)?;
    if let Some(finding) = result.findings.first() {
        ensure!(!took.is_zero(), "the workers do not start: {}", finding.message);
    }
    Ok((result, took))
}
