//! Deciding whether known defects excuse a case's failure.

use gin_api::Finding;

use super::{Defect, KnownDefects};
use crate::events::{CaseResult, Run, Status};

/// The findings that need an explanation.
fn faults(result: &CaseResult) -> impl Iterator<Item = &Finding> {
    result.findings.iter().filter(|found| !found.is_incidental())
}

fn is_new(found: &Finding, defects: &[&Defect]) -> bool {
    !found.is_incidental() && !defects.iter().any(|defect| defect.describes(found))
}

fn reasons(defects: &[&Defect]) -> String {
    defects.iter().map(|it| it.reason.get_ref().as_str()).collect::<Vec<_>>().join("; ")
}

fn quote(found: &Finding) -> String {
    format!("\"rank {}: {}\"", found.rank, found.message.lines().next().unwrap_or_default())
}

fn excuse(result: &mut CaseResult, defects: &[&Defect]) {
    let workarounds: Vec<_> = defects.iter().filter_map(|it| it.workaround()).collect();
    result.known = Some(reasons(defects));
    result.limitation = defects.iter().all(|it| it.is_limitation());
    result.severity = defects.iter().filter_map(|it| it.severity()).min().map(|it| it.to_string());
    result.workaround = (!workarounds.is_empty()).then(|| workarounds.join(" "));
}

impl KnownDefects {
    /// Marks a failure that is predicted, or a pass that is not.
    pub fn judge(&self, run: &Run, result: &mut CaseResult) {
        (result.known, result.limitation, result.unexpected_pass) = (None, false, None);
        (result.severity, result.workaround, result.warning) = (None, None, None);
        let expected: Vec<_> = self.0.iter().filter(|it| it.applies(run, &result.id)).collect();
        match result.status {
            Status::Pass => {
                let certain = expected.iter().find(|it| !it.intermittent && it.was_seen());
                result.unexpected_pass = certain.map(|it| it.reason.get_ref().clone());
            }
            Status::Fail => judge_failure(&expected, result),
            Status::Skip => {}
        }
    }
}

fn judge_failure(expected: &[&Defect], result: &mut CaseResult) {
    let shows = |it: &&Defect| faults(result).any(|found| it.describes(found));
    let shown: Vec<_> = expected.iter().copied().filter(shows).collect();
    let first_new = |defects: &[&Defect]| faults(result).find(|found| is_new(found, defects));

    if let Some(&enough) = shown.iter().find(|it| first_new(&[it]).is_none()) {
        excuse(result, &[enough]);
    } else if !shown.is_empty() && first_new(&shown).is_none() {
        excuse(result, &shown);
    } else if let Some(new) = first_new(&shown).filter(|_| !shown.is_empty()) {
        let (reasons, new) = (reasons(&shown), quote(new));
        result.warning = Some(format!("the known defect \"{reasons}\" does not explain {new}"));
        // Summaries quote the first finding, which should be the news.
        result.findings.sort_by_key(|found| !is_new(found, &shown));
    }
}
