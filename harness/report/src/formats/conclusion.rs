//! The last lines of a run.

use std::path::Path;

use crate::events::{CaseResult, Status};
use crate::report::Summary;
use crate::view::View;
use crate::words::one_line;

/// `path` is where the report is.
pub fn lines(view: View, path: Option<&Path>) -> Vec<String> {
    let mut lines = Vec::new();
    for case in &view.report.cases {
        let id = &case.id;
        lines.extend(case.unexpected_pass.iter().map(|defect| {
            format!(
                "note: {id} passed, though a known defect predicts a failure: {}",
                one_line(defect)
            )
        }));
        lines.extend(case.warning.iter().map(|it| format!("warning: {id}: {}", one_line(it))));
    }
    let path = path.map_or(String::new(), |path| format!("; report: {}", path.display()));
    let suspect = view.report.run.suspects.first().map(|it| one_line(&it.host));
    let suspect = suspect.map_or(String::new(), |host| format!("likeliest suspect: {host}; "));
    lines.push(format!("{suspect}{}{path}", counts(view)));
    lines.extend(view.notes());
    lines
}

/// The counts of libtest's last line, with what its "ignored" stands for.
fn counts(View { report, strict, .. }: View) -> String {
    let count = |is: &dyn Fn(&CaseResult) -> bool| report.cases.iter().filter(|it| is(it)).count();
    let stands = |case: &CaseResult, status| case.status == status && !case.fails_the_run(strict);
    let (passed, planned) = (count(&|it| stands(it, Status::Pass)), count(&|it| it.planned));
    let (failed, excused) =
        (count(&|it| it.fails_the_run(strict)), count(&|it| stands(it, Status::Fail)));
    let Summary { skip, self_tests, no_verdict, .. } = report.summary;
    let mut text = format!("{passed} passed");
    if self_tests > 0 {
        let of_target = passed.saturating_sub(self_tests);
        text += &format!(" ({of_target} of the target, {self_tests} of the suite itself)");
    }
    text += &format!(", {failed} failed, {} ignored", skip + excused);
    let reasons =
        [(planned, "planned"), (skip - planned, "skipped"), (excused, "for known defects")];
    let reasons = reasons.iter().filter(|(count, _)| *count > 0);
    let reasons: Vec<_> = reasons.map(|(count, why)| format!("{count} {why}")).collect();
    if !reasons.is_empty() {
        text += &format!(" ({})", reasons.join(", "));
    }
    if no_verdict > 0 {
        text += &format!(", {no_verdict} without a verdict");
    }
    text
}
