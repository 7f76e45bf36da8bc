//! The JSON report: the events so far, folded.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::case_names::is_self_test;
use crate::events::{CaseResult, Run, RunEvent, Status};

pub const SCHEMA: u32 = 1;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    pub pass: usize,
    pub fail: usize,
    pub skip: usize,
    /// Those of `fail` that a list of known defects predicts.
    pub known: usize,
    /// Those of `pass` that test the suite's own code, and not the target.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub self_tests: usize,
    /// The selected cases that the run has not finished.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub no_verdict: usize,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pass, fail, skip, known, self_tests, no_verdict } = *self;
        write!(f, "{pass} passed")?;
        if self_tests > 0 {
            write!(
                f,
                " ({} of the target, {self_tests} of the suite itself)",
                pass.saturating_sub(self_tests)
            )?;
        }
        write!(f, ", {fail} failed")?;
        if known > 0 {
            write!(f, " ({known} by known defects)")?;
        }
        write!(f, ", {skip} skipped")?;
        if no_verdict > 0 {
            write!(f, ", {no_verdict} without a verdict")?;
        }
        Ok(())
    }
}

/// Later releases may add fields without changing `schema`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(title = "gin-tests report")]
pub struct Report {
    #[schemars(extend("const" = SCHEMA))]
    pub schema: u32,
    pub run: Run,
    pub summary: Summary,
    pub cases: Vec<CaseResult>,
    /// The ids of the selected cases that the run has not finished.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unfinished: Vec<String>,
}

impl Summary {
    /// Counts `case` once more, or with -1 once less.
    fn count(&mut self, case: &CaseResult, change: isize) {
        let is = |status| case.status == status;
        for (count, applies) in [
            (&mut self.pass, is(Status::Pass)),
            (&mut self.fail, is(Status::Fail)),
            (&mut self.skip, is(Status::Skip)),
            (&mut self.known, case.known.is_some()),
            (&mut self.self_tests, is(Status::Pass) && is_self_test(&case.id)),
        ] {
            *count = count.saturating_add_signed(if applies { change } else { 0 });
        }
    }
}

impl Report {
    pub fn apply(&mut self, event: &RunEvent) {
        match event {
            RunEvent::RunStarted { schema, run, cases } => {
                (self.schema, self.run) = (*schema, run.clone());
                (self.summary.no_verdict, self.unfinished) = (cases.len(), cases.clone());
            }
            RunEvent::CaseStarted { .. } => {}
            RunEvent::CaseFinished { elapsed, case } => {
                self.run.seconds = *elapsed;
                self.summary.count(case, 1);
                self.unfinished.retain(|id| *id != case.id);
                self.summary.no_verdict = self.summary.no_verdict.saturating_sub(1);
                self.cases.push(case.clone());
            }
            RunEvent::CaseRepeated { elapsed, case } => {
                self.run.seconds = *elapsed;
                if let Some(earlier) = self.cases.iter_mut().find(|it| it.id == case.id) {
                    self.summary.count(&std::mem::replace(earlier, case.clone()), -1);
                    self.summary.count(case, 1);
                }
            }
            RunEvent::CaseInterrupted { case } => self.run.interrupted = Some(case.clone().into()),
            RunEvent::SuspectsFound { suspects } => self.run.suspects = suspects.clone(),
            RunEvent::RunFinished { elapsed, cut_short, error, exit_status, suspects } => {
                self.run.suspects = suspects.clone();
                self.run.seconds = *elapsed;
                self.run.complete = cut_short.is_none();
                self.run.cut_short = cut_short.clone();
                (self.run.error, self.run.exit_status) = (error.clone(), *exit_status);
            }
        }
    }
}
