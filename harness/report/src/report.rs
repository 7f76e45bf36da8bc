//! The JSON report: the events so far, folded.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::events::{CaseResult, Run, RunEvent, Status};

pub const SCHEMA: u32 = 1;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub pass: usize,
    pub fail: usize,
    pub skip: usize,
    /// Those of `fail` that a list of known defects predicts.
    pub known: usize,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pass, fail, skip, known } = *self;
        let known = if known > 0 { format!(" ({known} by known defects)") } else { String::new() };
        write!(f, "{pass} passed, {fail} failed{known}, {skip} skipped")
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub schema: u32,
    pub run: Run,
    pub summary: Summary,
    pub cases: Vec<CaseResult>,
}

impl Report {
    pub fn apply(&mut self, event: &RunEvent) {
        match event {
            RunEvent::RunStarted { schema, run, .. } => {
                (self.schema, self.run) = (*schema, run.clone())
            }
            RunEvent::CaseStarted { .. } => {}
            RunEvent::CaseFinished { elapsed, case } => {
                self.run.seconds = *elapsed;
                *match case.status {
                    Status::Pass => &mut self.summary.pass,
                    Status::Fail => &mut self.summary.fail,
                    Status::Skip => &mut self.summary.skip,
                } += 1;
                self.summary.known += usize::from(case.known.is_some());
                self.cases.push(case.clone());
            }
            RunEvent::RunFinished { elapsed, cut_short, suspects } => {
                self.run.suspects = suspects.clone();
                self.run.seconds = *elapsed;
                self.run.complete = cut_short.is_none();
                self.run.cut_short = cut_short.clone();
            }
        }
    }
}
