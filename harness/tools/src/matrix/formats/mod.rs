//! The grid's three formats. They show the same parts, which are laid out here as plain text for
//! each format to escape.

pub mod html;
pub mod markdown;
pub mod terminal;

use gin_report::words::printable;
use itertools::Itertools;

use crate::matrix::grid::{Grid, Heading, State};

const TITLE: &str = "gin-tests matrix";
const LEGEND: &str = "known: fails by a known defect. ok?: passes, though one predicts a failure. \
                      -: no result.";

/// `text` with nothing in it that a terminal would obey or that would break a table's row.
pub(crate) fn one_line(text: &str) -> String {
    printable(text).split_whitespace().join(" ")
}

/// A row of titles, and then one for each configuration. Columns with nothing in them are left out.
fn configuration_table(grid: &Grid) -> Vec<Vec<String>> {
    let titles = ["#", "release", "NIC", "backend", "job", "result", "report"].map(String::from);
    let row = |Heading { number, configuration: it, job, result, file, .. }: &Heading| {
        [&number.to_string(), &it.release, &it.nic, &it.backend, job, result, file]
            .map(String::clone)
    };
    let rows = grid.headings.iter().map(row).collect_vec();
    let used =
        (0..titles.len()).filter(|&at| rows.iter().any(|row| !row[at].is_empty())).collect_vec();
    let keep_used = |row: &[String; 7]| used.iter().map(|&at| row[at].clone()).collect();
    [&titles].into_iter().chain(&rows).map(keep_used).collect()
}

/// A title and its remarks, for each configuration that has any.
fn configuration_remarks(grid: &Grid) -> impl Iterator<Item = (String, &[String])> {
    grid.headings.iter().filter(|it| !it.remarks.is_empty()).map(|heading| {
        let Heading { number, configuration, result, remarks, .. } = heading;
        (format!("#{number} {configuration}: {result}"), &remarks[..])
    })
}

/// The columns of the table of cases: each one's place among a row's cells, and its title's lines.
/// A configuration that did not run would only make the table wider.
fn case_columns(grid: &Grid) -> Vec<(usize, Vec<String>)> {
    let title = |Heading { number, configuration: it, .. }: &Heading| {
        let release = it.release.split_once(' ').map_or(vec![&*it.release], |(a, b)| vec![a, b]);
        let lines = release.into_iter().chain([&*it.nic, &it.backend]).map(String::from);
        [format!("#{number}")].into_iter().chain(lines).collect()
    };
    let ran = grid.headings.iter().enumerate().filter(|(_, it)| it.state == State::Ran);
    ran.map(|(place, heading)| (place, title(heading))).collect()
}

/// A row of titles, and then one for each case. Its cells are escaped already.
fn case_table(grid: &Grid, escape: fn(&str) -> String, line_break: &str) -> Vec<Vec<String>> {
    let columns = case_columns(grid);
    let title = |(_, lines): &(_, Vec<String>)| lines.iter().map(|it| escape(it)).join(line_break);
    let titles = ["case".into()].into_iter().chain(columns.iter().map(title)).collect();
    let rows = grid.rows.iter().map(|row| {
        let words = columns.iter().map(|(place, _)| row.cells[*place].word().into());
        [escape(&row.id)].into_iter().chain(words).collect()
    });
    [titles].into_iter().chain(rows).collect()
}
