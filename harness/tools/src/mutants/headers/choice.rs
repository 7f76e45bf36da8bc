//! Which mutants the user has asked for.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Result};

use crate::mutants::headers::sites::Site;

#[derive(Clone)]
pub struct Choice {
    /// At how many places the logic is broken.
    pub logic: usize,
    /// It picks those places.
    pub seed: u64,
    /// Whether the places that order memory or threads are left out.
    pub logic_only: bool,
    /// If there are any, the mutants at these are the only ones.
    pub places: Vec<Place>,
    /// After how many cases a mutant has survived, though more reach it.
    pub most_cases: Option<usize>,
}

/// `FILE:LINE`, or `FILE:LINE:COLUMN` for one of a line's mutants.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    /// The end of a header's path.
    file: PathBuf,
    line: usize,
    column: Option<usize>,
}

impl Place {
    pub(super) fn has(&self, site: &Site) -> bool {
        site.edit.file.ends_with(&self.file)
            && site.line == self.line
            && self.column.is_none_or(|column| column == site.column)
    }
}

impl FromStr for Place {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let (file, line, column) = match Vec::from_iter(text.split(':'))[..] {
                [file, line] => (file, line, None),
                [file, line, column] => (file, line, Some(column.parse().ok()?)),
                _ => return None,
            };
            (!file.is_empty()).then_some(Self {
                file: file.into(),
                line: line.parse().ok()?,
                column,
            })
        };
        parse().context("write FILE:LINE or FILE:LINE:COLUMN, such as gin_gdaki.h:354")
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.file.display(), self.line)?;
        self.column.iter().try_for_each(|column| write!(f, ":{column}"))
    }
}
