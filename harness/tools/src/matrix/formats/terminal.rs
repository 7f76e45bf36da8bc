//! The grid as plain text, and what is printed.

use std::io::Write;
use std::path::Path;

use gin_report::words::printable;
use itertools::Itertools;
use tabled::builder::Builder;
use tabled::settings::Style;

use super::{LEGEND, case_table, configuration_remarks, configuration_table, one_line};
use crate::matrix::grid::Grid;

fn table(rows: Vec<Vec<String>>) -> String {
    let text = Builder::from(rows).build().with(Style::empty()).to_string();
    text.lines().map(str::trim_end).join("\n")
}

fn remarks(title: &str, remarks: &[String]) -> String {
    let lines = remarks.iter().flat_map(|it| it.lines()).map(|it| format!("  {}", printable(it)));
    [one_line(title)].into_iter().chain(lines).join("\n")
}

pub fn render(grid: &Grid) -> String {
    let escape = |row: &Vec<String>| row.iter().map(|cell| one_line(cell)).collect();
    let mut parts = vec![table(configuration_table(grid).iter().map(escape).collect())];
    parts.extend(configuration_remarks(grid).map(|(title, it)| remarks(&title, it)));
    parts.push(grid.notes.iter().map(|note| one_line(note)).join("\n"));
    if !grid.rows.is_empty() {
        parts.extend([table(case_table(grid, one_line, "\n")), LEGEND.into()]);
        parts.extend(grid.rows.iter().map(|row| remarks(&row.id, &row.remarks)));
    }
    parts.push(format!("{}\n{}\n", grid.folded, grid.conclusion()));
    parts.iter().filter(|part| !part.is_empty()).join("\n\n")
}

pub(crate) fn last_words(grid: &Grid, folder: &Path) -> String {
    let folder = one_line(&folder.display().to_string());
    format!("{}grid.txt, grid.md and grid.html are in {folder}", render(grid))
}

pub(crate) fn print(text: &str) {
    // The files hold the results, so a reader that has seen enough must not end the run.
    let _ = writeln!(std::io::stdout(), "{text}");
}
