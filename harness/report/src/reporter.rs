//! Keeps the terminal and every output file current, from before a run starts until it ends.

use std::time::Instant;

use anyhow::{Context, Result};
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
    /// Where the JSON goes. A tool such as `bench` writes its own results there.
    pub store: Store,
    /// What a reader must know about results on this target.
    pub caveat: Option<&'static str>,
    extras: Vec<ExtraFile>,
    /// Why the first file that cannot be written cannot. The others are there to tell of it.
    refusal: Option<anyhow::Error>,
    report: Report,
    /// The subcommand, or `None` in a run of the cases.
    tool: Option<&'static str>,
    start: Instant,
}

impl Reporter {
    /// Replaces each file with that of an unfinished `run`, so that an earlier run's is gone even if
    /// this one is killed.
    pub fn open(
        console: Console,
        json: Result<Store>,
        extras: Vec<Result<ExtraFile>>,
        tool: Option<&'static str>,
        run: Run,
    ) -> Self {
        let mut refusal = None;
        let mut refuse = |error| _ = refusal.get_or_insert(error);
        let store = json.map_err(&mut refuse).unwrap_or(Store::NOWHERE);
        let extras = extras.into_iter().filter_map(|it| it.map_err(&mut refuse).ok()).collect();
        let (report, start) = (Report::default(), Instant::now());
        let mut reporter =
            Self { console, store, caveat: None, extras, refusal, report, tool, start };
        reporter.refusal = reporter.refusal.take().or(reporter.describe(run).err());
        reporter
    }

    /// Fails if a file could not be opened.
    pub fn check(&mut self) -> Result<()> {
        self.refusal.take().map_or(Ok(()), Err)
    }

    /// Notes what is known of the set-up so far.
    pub fn describe(&mut self, run: Run) -> Result<()> {
        self.write(&RunEvent::RunStarted { schema: SCHEMA, run, cases: Vec::new() })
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
            && matches!(ending.exit, Exit::Passed | Exit::Failed | Exit::NothingRan)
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
        let written = match self.tool {
            None => self.store.record(event, &self.report),
            Some(kind) => write_around_tool(&mut self.store, kind, event, &self.report.run),
        };
        result.and(written.inspect_err(|_| self.store.discard()).context("cannot write the report"))
    }
}

/// Writes a tool's report until the tool does, and adds an error to whatever it has written.
fn write_around_tool(store: &mut Store, kind: &str, event: &RunEvent, run: &Run) -> Result<()> {
    let placeholder = || json!({ "schema": SCHEMA, "kind": kind, "run": run });
    match event {
        RunEvent::RunStarted { .. } => store.update(event, || to_text(&placeholder())),
        RunEvent::RunFinished { error: Some(error), cut_short, suspects, .. } => {
            let text = store.path().and_then(|path| std::fs::read(path).ok());
            let written = text.and_then(|text| serde_json::from_slice::<Value>(&text).ok());
            let mut report = written.filter(|it| it["run"].is_object()).unwrap_or_else(placeholder);
            let run = &mut report["run"];
            run["error"] = json!(error);
            if cut_short.is_some() {
                (run["complete"], run["cut_short"]) = (json!(false), json!(cut_short));
            }
            if !suspects.is_empty() {
                run["suspects"] = json!(suspects);
            }
            store.write(&report)
        }
        _ => Ok(()),
    }
}

fn view<'a>(report: &'a Report, console: &'a Console, caveat: Option<&'a str>) -> View<'a> {
    View { report, rerun: &console.rerun, strict: console.strict, caveat }
}
