//! The terminal's view of the event stream, through libtest-mimic.

use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use libtest_mimic::{Arguments, Completion, Failed, FormatSetting, Trial};

use crate::describe::describe_failure;
use crate::events::{CaseResult, Run, RunEvent, Status};
use crate::words::printable;

pub struct Console {
    arguments: Arguments,
    /// The flags that a rerun of one case has to repeat.
    pub rerun_flags: String,
    pub strict: bool,
    printer: Option<(Sender<CaseResult>, JoinHandle<()>)>,
}

impl Console {
    pub fn new(arguments: &Arguments, rerun_flags: String, strict: bool) -> Self {
        // The cases have been selected already, and their verdicts come in order.
        let Arguments { quiet, logfile, color, format, list, .. } = arguments.clone();
        let arguments = Arguments {
            quiet,
            logfile,
            color,
            format,
            list,
            test_threads: Some(1),
            ..Arguments::default()
        };
        Self { arguments, rerun_flags, strict, printer: None }
    }

    /// Prints a line of the suite's own, out of the way of a program that reads JSON lines.
    pub fn say(&self, line: &str) {
        let line = printable(line);
        if self.arguments.format == Some(FormatSetting::Json) {
            eprintln!("{line}")
        } else {
            println!("{line}")
        }
    }

    pub fn list<'a>(&self, ids: impl Iterator<Item = &'a str>) {
        let _ =
            libtest_mimic::run(&self.arguments, ids.map(|id| Trial::test(id, || Ok(()))).collect());
    }

    pub fn show(&mut self, event: &RunEvent) {
        match event {
            RunEvent::RunStarted { run, cases, .. } => self.start_printer(run, cases),
            RunEvent::CaseStarted { .. } => {}
            RunEvent::CaseFinished { case, .. } => {
                if let Some((verdicts, _)) = &self.printer {
                    let _ = verdicts.send(case.clone());
                }
            }
            RunEvent::RunFinished { .. } => {
                if let Some((verdicts, printer)) = self.printer.take() {
                    drop(verdicts);
                    let _ = printer.join();
                }
            }
        }
    }

    /// Each trial only waits for its case's verdict.
    fn start_printer(&mut self, run: &Run, cases: &[String]) {
        let (sender, verdicts) = mpsc::channel::<CaseResult>();
        let shared = Arc::new((Mutex::new(verdicts), run.clone(), self.rerun_flags.clone()));
        let strict = self.strict;
        let trial = |id| {
            let shared = shared.clone();
            Trial::ignorable_test(id, move || {
                let (verdicts, run, flags) = &*shared;
                let Ok(case) = verdicts.lock()?.recv() else {
                    return Ok(Completion::ignored_with("the run was cut short"));
                };
                if let Some(defect) = case.unexpected_pass.as_ref().filter(|_| strict) {
                    return Err(
                        format!("passed, but is listed under a known defect: {defect}").into()
                    );
                }
                match (case.status, case.known.as_ref().filter(|_| !strict)) {
                    (Status::Pass, _) => Ok(Completion::Completed),
                    (Status::Skip, _) => {
                        Ok(Completion::ignored_with(case.reason.unwrap_or_default()))
                    }
                    (Status::Fail, Some(defect)) => {
                        Ok(Completion::ignored_with(format!("fails by a known defect: {defect}")))
                    }
                    (Status::Fail, None) => Err(Failed::from(describe_failure(&case, run, flags))),
                }
            })
        };
        let (arguments, trials) = (self.arguments.clone(), cases.iter().map(trial).collect());
        self.printer =
            Some((sender, thread::spawn(move || drop(libtest_mimic::run(&arguments, trials)))));
    }
}
