//! The files that a run writes besides its JSON report.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use gin_api::Case;

use crate::case_names::gtest_name;
use crate::events::RunEvent;
use crate::formats::{gtest_json, html, junit};
use crate::store::Store;
use crate::view::View;

/// googletest's suite and name for each id.
pub struct GtestNames(HashMap<&'static str, (&'static str, &'static str)>);

impl GtestNames {
    pub fn of(cases: &[Case]) -> Self {
        Self(cases.iter().map(|case| (case.id, gtest_name(case))).collect())
    }

    fn get(&self, id: &str) -> (String, String) {
        let known = self.0.get(id).map(|&(suite, name)| (suite.into(), name.into()));
        known.unwrap_or_else(|| junit::by_group(id))
    }
}

pub enum Format {
    Junit,
    GtestXml(GtestNames),
    GtestJson(GtestNames),
    Html,
}

impl Format {
    fn render(&self, view: View) -> Result<String> {
        match self {
            Self::Junit => junit::render(view, &junit::by_group),
            Self::GtestXml(names) => junit::render(view, &|id| names.get(id)),
            Self::GtestJson(names) => gtest_json::render(view, &|id| names.get(id)),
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
        self.store.update(event, || self.format.render(view))
    }
}
