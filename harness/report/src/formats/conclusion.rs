//! The last lines of a run, and its exit code.

use std::path::Path;

use super::console::Console;
use crate::events::{CaseResult, Status};
use crate::exit::Exit;
use crate::report::Report;
use crate::view::View;

/// A complaint for each of the `required` ids that skipped.
pub fn missed_requirements(report: &Report, required: &[&str]) -> Vec<String> {
    let complain = |case: &CaseResult| {
        let reason = case.reason.as_deref().unwrap_or_default();
        format!("{} is required, but skipped: {reason}", case.id)
    };
    let skipped = report.cases.iter().filter(|case| case.status == Status::Skip);
    skipped.filter(|case| required.contains(&case.id.as_str())).map(complain).collect()
}

/// `required` are the ids that may not skip, and `path` is where the report is.
pub fn conclude(view: View, required: &[&str], console: &Console, path: Option<&Path>) -> Exit {
    let View { report, strict, caveat, .. } = view;
    for case in &report.cases {
        if let Some(defect) = &case.unexpected_pass {
            console.say(&format!(
                "note: {} passed, though a known defect predicts a failure: {defect}",
                case.id
            ));
        }
    }
    let summary = report.summary;
    let path = path.map_or(String::new(), |path| format!("; report: {}", path.display()));
    console.say(&format!("{summary}{path}"));
    caveat.iter().for_each(|caveat| console.say(caveat));
    let missed = missed_requirements(report, required);
    missed.iter().for_each(|complaint| eprintln!("error: {complaint}"));
    if report.cases.iter().any(|case| case.fails_the_run(strict)) {
        Exit::Failed
    } else if !missed.is_empty() {
        Exit::NothingRan
    } else if summary.pass + summary.fail == 0 {
        eprintln!("error: no case ran: all were skipped");
        Exit::NothingRan
    } else {
        Exit::Passed
    }
}
