//! The last lines of a run.

use std::path::Path;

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
    lines.push(format!("{suspect}{}{path}", view.report.summary));
    lines.extend(view.notes());
    lines
}
