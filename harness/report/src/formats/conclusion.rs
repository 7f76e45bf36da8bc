//! The last lines of a run, and its exit code.

use std::path::Path;

use super::console::Console;
use crate::events::Status;
use crate::exit::Exit;
use crate::view::View;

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
    let known = if summary.known > 0 {
        format!(" ({} by known defects)", summary.known)
    } else {
        String::new()
    };
    let path = path.map_or(String::new(), |path| format!("; report: {}", path.display()));
    console.say(&format!(
        "{} passed, {} failed{known}, {} skipped{path}",
        summary.pass, summary.fail, summary.skip
    ));
    caveat.iter().for_each(|caveat| console.say(caveat));
    let skipped = report.cases.iter().filter(|case| case.status == Status::Skip);
    let missed: Vec<_> = skipped.filter(|case| required.contains(&case.id.as_str())).collect();
    for case in &missed {
        eprintln!(
            "error: {} is required, but skipped: {}",
            case.id,
            case.reason.as_deref().unwrap_or_default()
        );
    }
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
