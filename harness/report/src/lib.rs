//! What is made from a report: JUnit XML, a web page, annotations, comparisons and plots.

pub mod annotations;
pub mod bench;
pub mod compare;
pub mod html;
pub mod junit;
pub mod load;

use gin_runner::console::describe_failure;
use gin_runner::events::CaseResult;
use gin_runner::report::Report;

/// A report, with what the command line adds to it.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub report: &'a Report,
    /// The flags that a rerun of one case has to repeat.
    pub rerun_flags: &'a str,
    pub strict: bool,
}

impl View<'_> {
    /// One line on why `case` fails the run.
    fn headline(&self, case: &CaseResult) -> String {
        match (case.findings.first(), &case.unexpected_pass) {
            (Some(first), _) => {
                format!("rank {}: {}", first.rank, first.message.lines().next().unwrap_or_default())
            }
            (None, defect) => format!(
                "passed, but is listed under a known defect: {}",
                defect.as_deref().unwrap_or_default()
            ),
        }
    }

    fn details(&self, case: &CaseResult) -> String {
        match case.findings[..] {
            [] => self.headline(case),
            _ => describe_failure(case, &self.report.run, self.rerun_flags),
        }
    }
}

/// The part of an id before `::`, and the part after.
fn split_id(id: &str) -> (&str, &str) {
    id.split_once("::").unwrap_or(("", id))
}
