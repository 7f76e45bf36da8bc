//! A report as the formats show it.

use crate::describe::{
    Detail, describe_failure, describe_interruption, gin_untested, inherited, limits, lone_rank,
};
use crate::events::CaseResult;
use crate::hosts::locate;
use crate::report::Report;
use crate::rerun::Rerun;
use crate::words::one_line;

/// A report, with what the command line adds to it.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub report: &'a Report,
    pub rerun: &'a Rerun,
    pub strict: bool,
    /// What a reader must know about results on this target.
    pub caveat: Option<&'a str>,
}

impl View<'_> {
    /// What a reader must know before trusting a pass. The gravest comes last.
    pub(crate) fn notes(&self) -> Vec<String> {
        let (caveat, run) = (self.caveat.map(str::to_owned), &self.report.run);
        let all = [
            lone_rank(self.report),
            caveat,
            limits(run),
            inherited(run),
            gin_untested(self.report),
        ];
        all.into_iter().flatten().collect()
    }

    /// The id of the case that was interrupted, and what its ranks were doing.
    pub(crate) fn interruption(&self) -> Option<(&str, String)> {
        let run = &self.report.run;
        let case = run.interrupted.as_ref()?;
        Some((&case.id, describe_interruption(case, run, self.rerun, Detail::Full)))
    }

    /// One line on why `case` fails the run.
    pub(crate) fn headline(&self, case: &CaseResult) -> String {
        match (case.findings.first(), &case.unexpected_pass) {
            (Some(first), _) => {
                format!(
                    "{}: {}",
                    locate(&[first.rank], &self.report.run),
                    first.message.lines().next().unwrap_or_default()
                )
            }
            (None, defect) => format!(
                "passed, but is listed under a known defect: {}",
                one_line(defect.as_deref().unwrap_or_default())
            ),
        }
    }

    pub(crate) fn details(&self, case: &CaseResult) -> String {
        self.describe(case, Detail::Full)
    }

    pub(crate) fn describe(&self, case: &CaseResult, detail: Detail) -> String {
        match case.findings[..] {
            [] => self.headline(case),
            _ => describe_failure(case, &self.report.run, self.rerun, detail),
        }
    }
}
