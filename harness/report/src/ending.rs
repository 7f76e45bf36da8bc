//! How a run ends. The exit status and every output are made from the one [`Ending`].

use std::time::Duration;

use gin_api::SkipCause;

use crate::events::{Run, RunEvent, Suspect, seconds};
use crate::exit::Exit;
use crate::report::Report;

#[derive(Clone, Debug)]
pub struct Ending {
    pub exit: Exit,
    /// What went wrong besides the verdicts.
    pub error: Option<String>,
    /// Why the run stopped early, if it did.
    pub cut_short: Option<String>,
    /// The hosts that stopped it.
    pub suspects: Vec<Suspect>,
}

impl From<Exit> for Ending {
    fn from(exit: Exit) -> Self {
        Self { exit, error: None, cut_short: None, suspects: Vec::new() }
    }
}

impl Ending {
    /// The run could not start, or could not go on.
    pub fn stopped(exit: Exit, error: String) -> Self {
        Self { exit, error: Some(error.clone()), cut_short: Some(error), ..exit.into() }
    }

    /// The run came to its end. `missing` is what it should have tested and did not.
    pub fn finished(has_failed: bool, missing: Option<String>) -> Self {
        let exit = match (has_failed, &missing) {
            (true, _) => Exit::Failed,
            (false, Some(_)) => Exit::NothingRan,
            (false, None) => Exit::Passed,
        };
        Self { exit, error: missing, ..exit.into() }
    }

    /// The same ending, unless it is a pass and something is `missing` after all.
    pub fn unless_missing(self, missing: Option<String>) -> Self {
        if self.exit == Exit::Passed { Self::finished(false, missing) } else { self }
    }

    /// For a run of the cases that no error stopped. With `may_idle`, it passes even if all that are
    /// not required skip.
    pub fn of_cases(report: &Report, strict: bool, may_idle: bool) -> Self {
        let summary = report.summary;
        let is_idle = summary.pass + summary.fail == 0 && !may_idle;
        let mut missed = report.complaints();
        let has_gated = report.cases.iter().any(|it| it.skip_cause == Some(SkipCause::Job));
        if let Some(complaint) = report.run.turned_off_by_file().filter(|_| has_gated) {
            missed.insert(0, complaint);
        }
        let missing = (!missed.is_empty())
            .then(|| missed.join("\n  "))
            .or(is_idle.then(|| "no case ran: all were skipped".into()));
        let has_failed = report.cases.iter().any(|case| case.fails_the_run(strict));
        let cut_short = (summary.no_verdict > 0).then(|| "--fail-fast stopped it".into());
        Self { cut_short, ..Self::finished(has_failed, missing) }
    }

    /// The last event of `run`. A host that stopped it goes before those that it suspects already.
    pub fn event(&self, run: &Run, elapsed: Duration) -> RunEvent {
        let is_new = |old: &&Suspect| self.suspects.iter().all(|it| it.host != old.host);
        RunEvent::RunFinished {
            suspects: self
                .suspects
                .iter()
                .chain(run.suspects.iter().filter(is_new))
                .cloned()
                .collect(),
            elapsed: seconds(elapsed),
            cut_short: self.cut_short.clone(),
            error: self.error.clone().or(self.cut_short.clone()),
            exit_status: Some(self.exit.code()),
        }
    }
}
