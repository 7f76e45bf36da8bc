//! The output folder.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gin_report::store::{Store, events_path, remove_earlier};
use gin_report::text::read_text;

use crate::matrix::formats::{html, markdown, terminal};
use crate::matrix::grid::Grid;

/// Names the reports of the last matrix. The folder may hold the user's own too, which look alike.
const REPORT_LIST: &str = ".matrix-reports";

type Render = fn(&Grid) -> String;
const GRIDS: [(&str, Render); 3] =
    [("grid.txt", terminal::render), ("grid.md", markdown::render), ("grid.html", html::render)];

pub(crate) struct Folder<'a> {
    path: &'a Path,
    grids: Vec<(Store, Render)>,
}

/// The files in the folder `path` that are known before a matrix runs.
pub fn files_in(path: &Path) -> impl Iterator<Item = PathBuf> {
    GRIDS.iter().map(|(name, _)| *name).chain([REPORT_LIST]).map(|name| path.join(name))
}

/// Removes an earlier matrix from the folder, so that it cannot outlive a failed start.
pub fn clear(path: &Path) -> Result<()> {
    let folder = Folder::open(path)?;
    folder.remove_reports("")?;
    folder.grids.iter().filter_map(|(store, _)| store.path()).try_for_each(remove)
}

/// The same for its grid alone.
pub fn remove_grid(path: &Path) {
    GRIDS.iter().for_each(|(name, _)| remove_earlier(&path.join(name)));
}

impl<'a> Folder<'a> {
    /// Makes sure that it can be written.
    pub fn open(path: &'a Path) -> Result<Self> {
        let open = |(name, render)| Ok((Store::claim(&path.join(name))?, render));
        Ok(Self { path, grids: GRIDS.into_iter().map(open).collect::<Result<_>>()? })
    }

    /// Removes the reports of the last matrix, and any under the `names` that this one will use.
    pub fn replace_reports<'n>(&self, names: impl Iterator<Item = &'n str>) -> Result<()> {
        let names = names.collect::<Vec<_>>().join("\n");
        self.remove_reports(&names)?;
        Store::open(&self.path.join(REPORT_LIST))?.write_text(&(names + "\n"))
    }

    /// `names` has one on each line.
    fn remove_reports(&self, names: &str) -> Result<()> {
        let list = self.path.join(REPORT_LIST);
        let earlier = if list.exists() { read_text(&list) } else { Ok(String::new()) };
        let earlier = earlier.with_context(|| format!("cannot read {}", list.display()))?;
        // Whatever the list has come to say, only reports in this folder go.
        let is_report_here = |name: &&str| name.ends_with(".json") && !name.contains('/');
        for name in earlier.lines().chain(names.lines()).filter(is_report_here) {
            let report = self.path.join(name);
            [events_path(&report), report].iter().try_for_each(|file| remove(file))?;
        }
        Ok(())
    }

    pub fn write(&mut self, grid: &Grid) -> Result<()> {
        let written =
            self.grids.iter_mut().try_for_each(|(store, render)| store.write_text(&render(grid)));
        // One grid that says "Passed." must not stay beside the error about another.
        written.inspect_err(|_| self.grids.iter().for_each(|(store, _)| store.discard()))
    }
}

fn remove(file: &Path) -> Result<()> {
    match fs::remove_file(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result.with_context(|| format!("cannot remove the earlier {}", file.display())),
    }
}
