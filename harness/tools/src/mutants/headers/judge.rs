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

    pub fn run(
        &self,
        pool: &mut WorkerPool,
        edit: &Edit,
        kernel: Option<Duration>,
    ) -> Result<(TaskResult, Duration)> {
        let (case, options) = (CaseName::Listed(self.case.id.into()), pool.options);
        let limit = Deadline { whole: options.timeout, kernel };
        let (result, took) = pool.run(case, options.seed, self.demand_with(edit), limit)?;
        if let Some(finding) = result.findings.first() {
            ensure!(!took.is_zero(), "the workers do not start: {}", finding.message);
        }
        Ok((result, took))
    }
}

#[derive(Debug, PartialEq)]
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

    /// `run` runs case `id` with a change to the headers, and perhaps a limit for its kernels.
    pub fn try_case(
        &mut self,
        id: &'static str,
        edit: &Edit,
        mut run: impl FnMut(&Edit, Option<Duration>) -> Result<(TaskResult, Duration)>,
    ) -> Result<Outcome> {
        if self.clean.get(id).is_some_and(Option::is_some) {
            return Ok(Outcome::SaysNothing);
        }
        let (mut result, _) = run(edit, Some(KERNEL_LIMIT))?;
        let is_late = is_only_late(&result);
        if is_late || !result.findings.is_empty() && !self.clean.contains_key(id) {
            let (clean, took) = run(&Edit::default(), None)?;
            self.clean.insert(id, clean.findings.first().cloned());
            if !clean.findings.is_empty() {
                return Ok(Outcome::SaysNothing);
            }
            // The machine may have been busy. The clean run has just shown how fast it is now.
            if is_late {
                (result, _) = run(edit, Some(KERNEL_LIMIT + SLOWDOWN * took))?;
            }
        }
        Ok(match result.findings.into_iter().next() {
            Some(finding) => Outcome::Caught(finding),
            None if result.skipped.is_some() => Outcome::SaysNothing,
            None => Outcome::Passed,
        })
    }
}

/// Whether it timed out, and more time might have helped.
fn is_only_late(result: &TaskResult) -> bool {
    result.findings.first().is_some_and(|it| it.cause == Cause::Timeout)
        && result.findings.iter().all(|it| !it.fields.contains_key("standstill"))
}

#[cfg(test)]
mod tests {
    use gin_api::Kind;

    use super::*;

    /// The runs give `results` in turn, and take 1 s. Says what the judge made of them, and for each
    /// run whether it was of the mutant, and its kernels' limit in seconds.
    fn judged(judge: &mut Judge, results: &[Option<&Finding>]) -> (Outcome, Vec<(bool, u64)>) {
        let (mutant, mut runs) = (Edit { replacement: "0".into(), ..Edit::default() }, Vec::new());
        let outcome = judge.try_case("a::case", &mutant, |edit, limit| {
            let findings = Vec::from_iter(results[runs.len()].cloned());
            runs.push((*edit == mutant, limit.unwrap_or_default().as_secs()));
            Ok((TaskResult { findings, ..TaskResult::default() }, Duration::from_secs(1)))
        });
        (outcome.unwrap(), runs)
    }

    #[test]
    fn a_time_out_counts_only_if_it_comes_again_with_more_time() {
        let (late, judge) = (Finding::new(0, Kind::Hang, "late"), &mut Judge::default());
        let runs = vec![(true, 3), (false, 0), (true, 6)];
        assert_eq!(judged(judge, &[Some(&late), None, None]), (Outcome::Passed, runs.clone()));
        let again = judged(judge, &[Some(&late), None, Some(&late)]);
        assert_eq!(again, (Outcome::Caught(late.clone()), runs));
        let standstill = late.with("standstill", true);
        let proven = judged(judge, &[Some(&standstill)]);
        assert_eq!(proven, (Outcome::Caught(standstill), vec![(true, 3)]));
    }

    #[test]
    fn a_case_that_fails_with_clean_headers_catches_nothing_and_is_a_problem() {
        let (wrong, judge) = (Finding::new(0, Kind::Check, "wrong"), &mut Judge::default());
        assert_eq!(judged(judge, &[Some(&wrong); 2]).0, Outcome::SaysNothing);
        assert_eq!(judged(judge, &[]), (Outcome::SaysNothing, Vec::new()));
        assert_eq!(judge.problems(), ["a::case fails with clean headers: wrong"]);
        let caught = judged(&mut Judge::default(), &[Some(&wrong), None]).0;
        assert_eq!(caught, Outcome::Caught(wrong));
    }
}
