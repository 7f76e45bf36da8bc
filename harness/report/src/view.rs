//! A report as the formats show it.

use crate::describe::describe_failure;
use crate::events::CaseResult;
use crate::report::Report;

/// A report, with what the command line adds to it.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub report: &'a Report,
    /// The flags that a rerun of one case has to repeat.
    pub rerun_flags: &'a str,
    pub strict: bool,
    /// What a reader must know about results on this target.
    pub caveat: Option<&'a str>,
}

impl View<'_> {
    /// One line on why `case` fails the run.
    pub(crate) fn headline(&self, case: &CaseResult) -> String {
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

    pub(crate) fn details(&self, case: &CaseResult) -> String {
        match case.findings[..] {
            [] => self.headline(case),
            _ => describe_failure(case, &self.report.run, self.rerun_flags),
        }
    }
}
