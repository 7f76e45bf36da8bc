//! The terminal's view of the event stream.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use libtest_mimic::{Arguments, FormatSetting, Trial};
use rustix::fs::{MemfdFlags, memfd_create};

use super::libtest::{Printer, TestResult};
use crate::describe::{Detail, describe_failure, describe_interruption, known_defect};
use crate::events::{CaseResult, Run, RunEvent, Status};
use crate::hosts::suspects;
use crate::rerun::Rerun;
use crate::words::{one_line, printable};

pub struct Console {
    arguments: Arguments,
    pub rerun: Rerun,
    pub strict: bool,
    printer: Option<Printer>,
    detail: Detail,
}

impl Console {
    /// Of `arguments`, only those that say how to print are used.
    pub fn new(arguments: Arguments, rerun: Rerun, strict: bool) -> Self {
        Self { arguments, rerun, strict, printer: None, detail: Detail::Brief }
    }

    /// Prints a line of the suite's own, out of the way of a program that reads JSON lines.
    pub fn say(&self, line: &str) {
        let line = printable(line);
        // The files must still be closed when the launcher has taken the terminal away.
        let _ = if self.arguments.format == Some(FormatSetting::Json) {
            writeln!(std::io::stderr(), "{line}")
        } else {
            writeln!(std::io::stdout(), "{line}")
        };
    }

    /// libtest's list of `ids`. It is empty if it went to the log file.
    pub fn list<'a>(&self, ids: impl Iterator<Item = &'a str>) -> io::Result<String> {
        // libtest-mimic panics if it cannot print, so it is given a file in memory.
        let file = File::from(memfd_create("list", MemfdFlags::CLOEXEC)?);
        let in_memory = format!("/proc/self/fd/{}", file.as_raw_fd());
        let logfile = self.arguments.logfile.clone().or(Some(in_memory));
        let trials = ids.map(|id| Trial::test(id, || Ok(()))).collect();
        let _ = libtest_mimic::run(&Arguments { logfile, ..self.arguments.clone() }, trials);
        io::read_to_string(file)
    }

    pub(crate) fn show(&mut self, event: &RunEvent, run: &Run) -> Result<()> {
        let (rerun, strict, detail) = (&self.rerun, self.strict, self.detail);
        let shown = match (event, &mut self.printer) {
            (RunEvent::RunStarted { cases, .. }, printer) => {
                // Whoever runs one case, as the rerun line does, wants all of it.
                self.detail = if cases.len() == 1 { Detail::Full } else { Detail::Brief };
                Printer::new(&self.arguments, cases).map(|new| *printer = Some(new))
            }
            (RunEvent::CaseStarted { id }, Some(printer)) => printer.begin_test(id),
            (RunEvent::CaseFinished { case, .. }, Some(printer)) => {
                printer
                    .end_test(outcome(case, strict, || describe_failure(case, run, rerun, detail)))
            }
            (RunEvent::CaseRepeated { case, .. }, Some(printer)) if case.status != Status::Pass => {
                let outcome = outcome(case, strict, || describe_failure(case, run, rerun, detail));
                printer.revise_test(&case.id, outcome)
            }
            (RunEvent::CaseInterrupted { case }, Some(printer)) => printer
                .end_test(TestResult::Unfinished(describe_interruption(case, run, rerun, detail))),
            _ => Ok(()),
        };
        shown.context("cannot print the verdicts")
    }

    /// Prints the suspects, and then libtest's last lines. Says whether it had printed its first.
    pub(crate) fn close(&mut self, run: &Run, has_passed: bool) -> bool {
        // The files hold the exit status by now, so a failure to print cannot change it.
        if let Some(printer) = &mut self.printer {
            let _ = printer
                .end_test(TestResult::Unfinished("the run ended before this case did".into()));
        }
        if !run.suspects.is_empty() {
            self.say(&format!("\n{}", suspects(run).join("\n")));
        }
        self.printer.take().map(|printer| printer.close(has_passed)).is_some()
    }
}

fn outcome(case: &CaseResult, strict: bool, describe: impl Fn() -> String) -> TestResult {
    if let Some(defect) = case.unexpected_pass.as_deref().filter(|_| strict).map(one_line) {
        return TestResult::Failed(format!("passed, but is listed under a known defect: {defect}"));
    }
    match (case.status, known_defect(case).filter(|_| !strict)) {
        (Status::Pass, _) => TestResult::Passed,
        (Status::Skip, _) => {
            TestResult::Ignored(one_line(case.reason.as_deref().unwrap_or_default()))
        }
        (Status::Fail, Some(it)) => {
            TestResult::Ignored(format!("fails by a {}: {it}", case.known_as()))
        }
        (Status::Fail, None) => TestResult::Failed(describe()),
    }
}
