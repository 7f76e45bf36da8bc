//! What the runs have shown so far, as the one case of the report.

use std::os::unix::process::ExitStatusExt;

use gin_api::{Finding, Kind};
use gin_report::case_names::CHECKED_PROGRAM;
use gin_report::ending::Ending;
use gin_report::events::{CaseResult, Run, Status};
use gin_report::exit::Exit;
use gin_report::known::KnownDefects;
use gin_report::secrets;
use gin_runner::process::halt::{Halt, ending_after};
use itertools::Itertools;
use signal_hook::low_level::signal_name;

use crate::check::finding::Outcome;
use crate::check::located::Located;
use crate::check::probe::Probe;
use crate::exec::watch::{End, TIMED_OUT, Watch};

#[derive(Default)]
pub(crate) struct Tally {
    pub mistakes: Vec<Located>,
    /// What the NIC has refused, and how the program has failed.
    others: Vec<Finding>,
    /// Why exec would say that the latest run was not on its network, or with its NCCL.
    objections: Vec<String>,
    pub runs: u64,
    pub requests: u64,
    pub unchecked_requests: u64,
}

impl Tally {
    pub fn add(&mut self, outcome: Outcome, watch: &Watch, probe: &Probe) {
        self.runs += 1;
        self.requests += outcome.requests;
        self.unchecked_requests += outcome.unchecked_requests;
        for finding in outcome.findings {
            Located::new(finding, |site| probe.locate(site)).merge_into(&mut self.mistakes);
        }
        watch.refusals().into_iter().for_each(|refusal| self.add_other(refusal));
        self.objections = watch.coverage.objections();
    }

    fn add_other(&mut self, finding: Finding) {
        if !self.others.contains(&finding) {
            self.others.push(finding);
        }
    }

    /// How `check` ends after a run that has had this `end`, unless it goes on to the next.
    pub fn conclude(&mut self, end: End, known: &KnownDefects, run: &Run) -> Option<Ending> {
        let fails = |tally: &Self| tally.result(known, run).fails_the_run(false);
        if let End::Signalled(signal) = end {
            return Some(ending_after(&Halt::Signal(signal.as_raw()).error(&[])));
        }
        // The program's failure is then no news: a schedule makes a faulty program go wrong.
        if fails(self) {
            return Some(Exit::Failed.into());
        }
        if let Some((failure, status)) = failure_in(end) {
            self.add_other(failure);
            if fails(self) {
                return Some(Exit::Program(status).into());
            }
        }
        let objections = std::mem::take(&mut self.objections);
        if let Some(lack) = self.lack() {
            let why = [lack.to_owned()].into_iter().chain(objections).join("\n  ");
            return Some(Ending::finished(false, Some(why)));
        }
        objections.into_iter().for_each(|it| self.add_other(Finding::new(0, Kind::Error, it)));
        fails(self).then(|| Exit::Failed.into())
    }

    /// Why finding nothing would say nothing, if so.
    pub fn lack(&self) -> Option<&'static str> {
        if self.requests == 0 {
            Some("nothing was checked: the program's kernels made no put, get or signal")
        } else if self.requests == self.unchecked_requests {
            Some(
                "nothing was checked: the kernels that used GIN could not be watched. NCCL's own \
                 cannot, nor those of a program that links NCCL statically or runs under another tool",
            )
        } else {
            None
        }
    }

    /// With no time, and as a pass even if nothing was checked.
    pub fn result(&self, known: &KnownDefects, run: &Run) -> CaseResult {
        let others = self.others.iter().cloned();
        let mut findings: Vec<_> =
            self.mistakes.iter().map(Located::to_report).chain(others).collect();
        findings.iter_mut().for_each(|it| it.message = secrets::hide(&it.message));
        let mut result = CaseResult {
            id: CHECKED_PROGRAM.into(),
            status: if findings.is_empty() { Status::Pass } else { Status::Fail },
            cause: findings.iter().map(|finding| finding.cause).max(),
            iterations: Some(self.runs),
            checks: Some(self.requests - self.unchecked_requests),
            findings,
            ..CaseResult::default()
        };
        known.judge(run, &mut result);
        result
    }
}

/// The finding and the exit status for a program that has not succeeded.
fn failure_in(end: End) -> Option<(Finding, u8)> {
    match end {
        End::Exited(status) => match (status.code(), status.signal()) {
            (Some(0), _) | (None, None) => None,
            (Some(code), _) => {
                let message = format!("the program exited with status {code}");
                Some((Finding::new(0, Kind::Error, message), code as u8))
            }
            (None, Some(signal)) => {
                let name = signal_name(signal).unwrap_or("a signal");
                let crash =
                    Finding::new(0, Kind::Crash, format!("the program was ended by {name}"));
                Some((crash.with("signal", name), Exit::Interrupted(signal).code()))
            }
        },
        End::TimedOut(limit) => {
            let message = format!("the program timed out after {} s", limit.as_secs_f64());
            Some((Finding::new(0, Kind::OutOfTime, message), TIMED_OUT))
        }
        End::Signalled(_) | End::Stopped => None,
    }
}
