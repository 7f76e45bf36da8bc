//! Keeps the terminal and every output file current, from before a run starts until it ends.

use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use crate::ending::Ending;
use crate::events::{Run, RunEvent};
use crate::exit::Exit;
use crate::files::ExtraFile;
use crate::formats::console::Console;
use crate::formats::{annotations, conclusion};
use crate::report::{Report, SCHEMA};
use crate::store::{Store, to_text};
use crate::view::View;

pub struct Reporter {
    pub console: Console,
    /// What a reader must know about results on this target.
    pub caveat: Option<&'static str>,
    /// Where the JSON goes.
    store: Store,
    extras: Vec<ExtraFile>,
    report: Report,
    subject: Subject,
    start: Instant,
}

/// What the JSON is a report of.
pub enum Subject {
    /// With the ids of those that are selected, so that a run which cannot start says what it missed.
    Cases(Vec<String>),
    /// A subcommand. `results` is an object, whose `run` takes the place of the reporter's own.
    Tool { kind: &'static str, results: Value },
}

impl Subject {
    pub fn tool(kind: &'static str) -> Self {
        Self::Tool { kind, results: json!({}) }
    }
}

impl Reporter {
    pub fn new(console: Console, store: Store, extras: Vec<ExtraFile>, subject: Subject) -> Self {
        let (report, start) = (Report::default(), Instant::now());
        Self { console, caveat: None, store, extras, report, subject, start }
    }

    /// Replaces each file with that of an unfinished `run`, which has what is known of the set-up.
    pub fn describe(&mut self, run: Run) -> Result<()> {
        let cases = if let Subject::Cases(ids) = &self.subject { ids.clone() } else { Vec::new() };
        self.write(&RunEvent::RunStarted { schema: SCHEMA, run, cases })
    }

    /// For a run that learns its size as it goes. It is written with the next event.
    pub fn set_ranks(&mut self, ranks: usize) {
        self.report.run.ranks = ranks;
    }

    /// Takes a subcommand's results. They are written with the ending.
    pub fn keep(&mut self, latest: &impl Serialize) -> Result<()> {
        if let Subject::Tool { results, .. } = &mut self.subject {
            *results = serde_json::to_value(latest)?;
        }
        Ok(())
    }

    /// Where the report can be found afterwards.
    pub fn path(&self) -> Option<&Path> {
        self.store.path()
    }

    pub fn record(&mut self, event: &RunEvent) -> Result<()> {
        let written = self.write(event);
        written.and(self.console.show(event, &self.report.run))
    }

    pub fn report(&self) -> &Report {
        &self.report
    }

    /// Closes every output with `ending`, or with the failure to do so, and gives the one it used.
    pub fn finish(mut self, mut ending: Ending) -> Ending {
        let elapsed = self.start.elapsed();
        if let Err(error) = self.write(&ending.event(&self.report.run, elapsed))
            && !matches!(ending.exit, Exit::SetUp | Exit::Interrupted(_))
        {
            ending = Ending::stopped(Exit::SetUp, format!("{error:#}"));
            // A file that fails again has been reported, and is not left looking like a pass.
            let _ = self.write(&ending.event(&self.report.run, elapsed));
        }
        let has_run_cases = self.console.close(&self.report.run, ending.exit == Exit::Passed);
        let view = view(&self.report, &self.console, self.caveat);
        if annotations::are_wanted() {
            annotations::lines(view).iter().for_each(|line| self.console.say(line));
        }
        if has_run_cases {
            conclusion::lines(view, self.store.path()).iter().for_each(|it| self.console.say(it));
        }
        ending
    }

    /// Tries every file, and gives the first error.
    fn write(&mut self, event: &RunEvent) -> Result<()> {
        if let RunEvent::RunStarted { .. } = event {
            self.start = Instant::now();
        }
        self.report.apply(event);
        let view = view(&self.report, &self.console, self.caveat);
        let mut result = Ok(());
        for extra in &mut self.extras {
            result = result.and(extra.update(event, view).inspect_err(|_| extra.store.discard()));
        }
        // A stream is written only once, so it has to wait for the ending that tells of that error.
        if result.is_err() && self.store.path().is_none() && self.report.run.error.is_none() {
            return result;
        }
        let written = match &self.subject {
            Subject::Cases(_) => self.store.record(event, &self.report),
            Subject::Tool { kind, results } => {
                self.store.update(event, || to_text(&tool_report(kind, results, &self.report.run)))
            }
        };
        result.and(written.inspect_err(|_| self.store.discard()))
    }
}

/// A subcommand's `results` so far, with how `run` has ended.
fn tool_report(kind: &str, results: &Value, run: &Run) -> Value {
    let mut report = results.clone();
    (report["schema"], report["kind"]) = (json!(SCHEMA), json!(kind));
    let own = &mut report["run"];
    if own.is_null() {
        *own = json!(run);
        return report;
    }
    own["exit_status"] = json!(run.exit_status);
    if let Some(error) = &run.error {
        own["error"] = json!(error);
    }
    if let Some(why) = &run.cut_short {
        (own["complete"], own["cut_short"]) = (json!(false), json!(why));
    }
    if !run.suspects.is_empty() {
        own["suspects"] = json!(run.suspects);
    }
    report
}

fn view<'a>(report: &'a Report, console: &'a Console, caveat: Option<&'a str>) -> View<'a> {
    View { report, rerun: &console.rerun, strict: console.strict, caveat }
}
