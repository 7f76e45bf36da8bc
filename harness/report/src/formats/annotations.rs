//! Workflow commands, which GitHub Actions shows on the run's page.

use crate::describe::{gin_untested, known_defect};
use crate::hosts::suspects;
use crate::view::View;
use crate::words::printable;

/// The title of an annotation that is about no one case.
const WHOLE_RUN: &str = "gin-tests";

pub fn are_wanted() -> bool {
    std::env::var("GITHUB_ACTIONS").is_ok_and(|value| value == "true")
}

fn command(level: &str, title: &str, text: &str) -> String {
    let escaped = |text| printable(text).replace('%', "%25").replace('\n', "%0A");
    let title = escaped(title).replace(':', "%3A").replace(',', "%2C");
    format!("::{level} title={title}::{}", escaped(text))
}

/// An error about the whole run.
fn error(text: &str) -> String {
    command("error", WHOLE_RUN, text)
}

/// At least one error unless the run has passed, and a warning for whatever weakens a pass.
pub fn lines(view: View) -> Vec<String> {
    let (run, cases) = (&view.report.run, &view.report.cases);
    // GitHub shows only the first ten of each level, so the whole run's come first.
    let level = if run.exit_status == Some(0) { "warning" } else { "error" };
    let mut lines: Vec<_> = suspects(run).iter().map(|it| command(level, WHOLE_RUN, it)).collect();
    lines.extend(run.problem().map(error));
    lines.extend(view.interruption().map(|(id, details)| command("error", id, &details)));
    if lines.is_empty() && cases.is_empty() && run.exit_status != Some(0) {
        lines.push(error("the run failed; see its log or its report"));
    }
    lines.extend(gin_untested(view.report).map(|text| command("warning", WHOLE_RUN, &text)));
    for case in cases {
        if case.fails_the_run(view.strict) {
            lines.push(command("error", &case.id, &view.details(case)));
        } else if let Some(defect) = known_defect(case) {
            let text = format!("fails by a {}: {defect}", case.known_as());
            lines.push(command("warning", &case.id, &text));
        }
    }
    lines
}
