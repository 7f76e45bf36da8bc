//! Workflow commands, which GitHub Actions shows on the run's page.

use crate::view::View;

fn escaped(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

/// An error for each case that fails the run, and a warning for each known defect.
pub fn lines(view: View) -> Vec<String> {
    let annotate = |case: &crate::events::CaseResult| {
        let (level, text) = match &case.known {
            _ if case.fails_the_run(view.strict) => ("error", view.details(case)),
            defect => ("warning", format!("fails by a known defect: {}", defect.as_ref()?)),
        };
        let title = escaped(&case.id).replace(':', "%3A").replace(',', "%2C");
        Some(format!("::{level} title={title}::{}", escaped(&text)))
    };
    view.report.cases.iter().filter_map(annotate).collect()
}
