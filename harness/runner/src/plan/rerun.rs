//! The cases that an earlier report leaves to be run again.

use std::collections::HashSet;

use gin_api::Case;
use gin_report::events::{CaseResult, Status};
use gin_report::report::Report;

#[derive(Clone, Debug)]
pub struct RerunList {
    failed: HashSet<String>,
    without_verdict: HashSet<String>,
}

impl RerunList {
    pub fn of(report: &Report, cases: &[Case]) -> Self {
        let ids = |is: fn(&CaseResult) -> bool| -> HashSet<_> {
            report.cases.iter().filter(|case| is(case)).map(|case| case.id.clone()).collect()
        };
        let mut without_verdict = ids(|case| case.planned);
        without_verdict.extend(report.unfinished.iter().cloned());
        // A run that never started, or an older gin-tests, has not said what was selected. A soak
        // that was cut short has, and has a verdict for all of it.
        let has_soaked = report.cases.iter().any(|case| case.iterations.is_some());
        if !report.run.complete && report.unfinished.is_empty() && !has_soaked {
            let reported = ids(|_| true);
            let absent = cases.iter().filter(|case| !reported.contains(case.id));
            without_verdict.extend(absent.map(|case| case.id.to_owned()));
        }
        Self { failed: ids(|case| case.status == Status::Fail), without_verdict }
    }

    pub(crate) fn has_failed(&self, case: &Case) -> bool {
        self.failed.contains(case.id)
    }

    pub(crate) fn includes(&self, case: &Case) -> bool {
        self.has_failed(case) || self.without_verdict.contains(case.id)
    }
}
