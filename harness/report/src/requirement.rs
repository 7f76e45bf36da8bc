//! What `--require` asks of a run, and whether the run has met it.

use gin_api::SkipCause;

use crate::events::{CaseResult, Requirement, Status};
use crate::report::Report;

/// A required case that did not run.
pub struct Unmet<'a> {
    pub id: &'a str,
    /// `None` if the run left the case out.
    skip: Option<&'a CaseResult>,
}

fn has_run(case: &CaseResult) -> bool {
    case.status != Status::Skip || case.planned
}

impl Requirement {
    pub fn by_id(id: &str) -> Self {
        Self { filter: id.into(), cases: vec![id.into()] }
    }

    fn unmet_in<'a>(&'a self, report: &'a Report) -> impl Iterator<Item = Unmet<'a>> {
        let result_of = |id: &String| report.cases.iter().find(|case| case.id == *id);
        let excuses_lacks =
            self.filter.starts_with('@') || self.cases.iter().filter_map(result_of).any(has_run);
        let is_met = move |case: &CaseResult| {
            has_run(case)
                || excuses_lacks
                    && case.skip_cause == Some(SkipCause::Library)
                    && case.id != self.filter
        };
        // A run that has not come to a case is not green anyway.
        let decided = self.cases.iter().filter(|id| !report.unfinished.contains(id));
        let all = decided.map(move |id| Unmet { id, skip: result_of(id) });
        all.filter(move |case| !case.skip.is_some_and(is_met))
    }
}

impl Report {
    /// Each case once.
    pub fn unmet_requirements(&self) -> Vec<Unmet<'_>> {
        let mut unmet = Vec::<Unmet>::new();
        for case in self.run.required.iter().flat_map(|it| it.unmet_in(self)) {
            if unmet.iter().all(|earlier| earlier.id != case.id) {
                unmet.push(case);
            }
        }
        unmet
    }

    /// A line for each required case that skipped, and one for those that were left out.
    pub fn complaints(&self) -> Vec<String> {
        let (mut lines, mut left_out) = (Vec::new(), Vec::new());
        for Unmet { id, skip } in self.unmet_requirements() {
            match skip.map(|case| case.reason.as_deref().unwrap_or_default()) {
                Some(reason) => lines.push(format!("{id} is required, but skipped: {reason}")),
                None => left_out.push(id),
            }
        }
        if !left_out.is_empty() {
            lines.push(format!(
                "GTEST_FILTER in the environment leaves out required cases: {}",
                left_out.join(", ")
            ));
        }
        lines
    }
}
