//! Keeps the terminal and every output file current as a run's events come.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gin_api::Case;

use crate::case_names::gtest_name;
use crate::events::RunEvent;
use crate::exit::Exit;
use crate::formats::conclusion::conclude;
use crate::formats::console::Console;
use crate::formats::{annotations, html, junit};
use crate::report::Report;
use crate::store::Store;
use crate::view::View;

/// The files that are wanted besides the JSON report.
#[derive(Default)]
pub struct ExtraFiles {
    pub junit: Option<PathBuf>,
    /// JUnit XML under googletest's names.
    pub gtest: Option<PathBuf>,
    pub html: Option<PathBuf>,
}

pub struct Reporter<'a> {
    pub console: Console,
    /// Where the JSON goes.
    pub store: Store,
    junit: Option<Store>,
    gtest: Option<Store>,
    html: Option<Store>,
    cases: &'a [Case],
    caveat: Option<&'a str>,
    report: Report,
}

impl<'a> Reporter<'a> {
    /// Makes sure that each file can be written.
    pub fn open(
        console: Console,
        json: &Path,
        extra: &ExtraFiles,
        cases: &'a [Case],
        caveat: Option<&'a str>,
    ) -> Result<Self> {
        let open = |path: &Option<PathBuf>| path.as_deref().map(Store::open).transpose();
        Ok(Self {
            console,
            store: Store::open(json)?,
            junit: open(&extra.junit)?,
            gtest: open(&extra.gtest)?,
            html: open(&extra.html)?,
            cases,
            caveat,
            report: Report::default(),
        })
    }

    pub fn record(&mut self, event: &RunEvent) -> Result<()> {
        self.report.apply(event);
        let stored = self.update_files(event);
        self.console.show(event);
        stored
    }

    fn update_files(&mut self, event: &RunEvent) -> Result<()> {
        self.store.record(event, &self.report).context("cannot write the report")?;
        let view = view(&self.report, &self.console, self.caveat);
        let by_gtest_name = |id: &str| {
            let names = self.cases.iter().find(|case| case.id == id).map(gtest_name);
            names.map_or_else(|| junit::by_group(id), |(suite, name)| (suite.into(), name.into()))
        };
        let update =
            |store: &mut Option<Store>, what: &str, render: &dyn Fn() -> Result<String>| {
                let updated = store.iter_mut().try_for_each(|store| store.update(event, render));
                updated.with_context(|| format!("cannot write the {what}"))
            };
        update(&mut self.junit, "JUnit XML", &|| junit::render(view, &junit::by_group))?;
        update(&mut self.gtest, "JUnit XML", &|| junit::render(view, &by_gtest_name))?;
        update(&mut self.html, "web page", &|| Ok(html::render(view)))
    }

    /// Prints the last lines of a finished run. `required` are the ids that may not skip.
    pub fn conclude(&self, required: &[&str]) -> Exit {
        let view = view(&self.report, &self.console, self.caveat);
        if std::env::var("GITHUB_ACTIONS").is_ok_and(|value| value == "true") {
            annotations::lines(view).iter().for_each(|line| self.console.say(line));
        }
        conclude(view, required, &self.console, self.store.path())
    }
}

fn view<'a>(report: &'a Report, console: &'a Console, caveat: Option<&'a str>) -> View<'a> {
    View { report, rerun_flags: &console.rerun_flags, strict: console.strict, caveat }
}
