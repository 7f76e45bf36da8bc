//! The grid of reports that were written earlier.

use std::path::{Path, PathBuf};

use anyhow::Result;
use gin_provider::Provider;
use gin_report::ending::Ending;
use gin_report::load::load;

use crate::matrix::column::{Column, ColumnState, Configuration};
use crate::matrix::folder::Folder;
use crate::matrix::formats::terminal;
use crate::matrix::grid::{Grid, Rules};

/// Writes the grid to the folder `output`, and leaves any reports there alone: they may be among
/// `reports`, or be wanted for the next grid.
pub fn combine(
    reports: &[PathBuf],
    targets: &[&dyn Provider],
    strict: bool,
    output: &Path,
) -> Result<Ending> {
    let columns = reports.iter().map(|path| read_column(path)).collect::<Result<Vec<_>>>()?;
    let was_tested = |target: &&&dyn Provider| {
        columns.iter().filter_map(Column::report).any(|it| it.run.target == target.name())
    };
    let caveats = targets.iter().filter(was_tested).filter_map(|target| {
        Some(format!("Of each run of {}: {}", target.title(), target.caveat()?))
    });
    let grid =
        Grid::new(&columns, &caveats.collect::<Vec<_>>(), Rules { strict, stopped: None, targets });
    Folder::open(output)?.write(&grid)?;
    terminal::print(&terminal::last_words(&grid, output));
    Ok(grid.ending())
}

fn read_column(path: &Path) -> Result<Column> {
    let report = Box::new(load(path)?);
    let run = &report.run;
    let configuration = Configuration {
        release: format!("{} {}", run.target, run.target_version),
        nic: run.nic.clone(),
        backend: run.backend.clone().unwrap_or("none".into()),
    };
    Ok(Column { configuration, outcome: ColumnState::Ran { report, file: path.into() } })
}
