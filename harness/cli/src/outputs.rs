//! The files that are kept current beside the JSON report.

use std::path::PathBuf;

use anyhow::{Context, Result};
use gin_api::Case;
use gin_reports::{View, html, junit};
use gin_runner::events::Event;
use gin_runner::select::gtest_name;
use gin_runner::store::Store;

use crate::args::Args;

pub struct Outputs {
    junit: Option<Store>,
    gtest: Option<Store>,
    html: Option<Store>,
    pub plot: Option<Store>,
}

impl Outputs {
    /// Makes sure that each can be written.
    pub fn open(args: &Args) -> Result<Self> {
        let open = |path: &Option<PathBuf>| path.as_deref().map(Store::open).transpose();
        Ok(Self {
            junit: open(&args.junit)?,
            gtest: open(&args.gtest_output)?,
            html: open(&args.html)?,
            plot: open(&args.plot_path())?,
        })
    }

    pub fn update(&mut self, event: &Event, view: View, cases: &[Case]) -> Result<()> {
        let by_gtest_name = |id: &str| {
            let names = cases.iter().find(|case| case.id == id).map(gtest_name);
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
}
