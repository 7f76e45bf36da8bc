//! The files that a run writes besides its JSON report.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result};
use gin_api::Case;

use crate::case_names::gtest_name;
use crate::events::RunEvent;
use crate::formats::{html, junit};
use crate::store::Store;
use crate::view::View;

pub enum Format {
    Junit,
    /// JUnit XML under googletest's suite and name for each id.
    Gtest(HashMap<&'static str, (&'static str, &'static str)>),
    Html,
}

impl Format {
    pub fn gtest(cases: &[Case]) -> Self {
        Self::Gtest(cases.iter().map(|case| (case.id, gtest_name(case))).collect())
    }

    fn render(&self, view: View) -> Result<String> {
        match self {
            Self::Junit => junit::render(view, &junit::by_group),
            Self::Gtest(names) => junit::render(view, &|id| match names.get(id) {
                Some(&(suite, name)) => (suite.into(), name.into()),
                None => junit::by_group(id),
            }),
            Self::Html => Ok(html::render(view)),
        }
    }
}

pub struct ExtraFile {
    format: Format,
    pub(crate) store: Store,
}

impl ExtraFile {
    pub fn claim(format: Format, path: &Path) -> Result<Self> {
        Ok(Self { format, store: Store::claim(path)? })
    }

    /// Brings it up to `event`, which `view` already includes.
    pub(crate) fn update(&mut self, event: &RunEvent, view: View) -> Result<()> {
        let what = if let Format::Html = self.format { "web page" } else { "JUnit XML" };
        let updated = self.store.update(event, || self.format.render(view));
        updated.with_context(|| format!("cannot write the {what}"))
    }
}
