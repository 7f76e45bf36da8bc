//! The grid as a web page.

use gin_report::exit::Exit;
use gin_report::formats::html::{page, text};
use itertools::Itertools;

use super::{LEGEND, TITLE, case_columns, configuration_remarks, configuration_table};
use crate::matrix::grid::{Cell, Grid, Row};

/// So many are explained above the tables, and the rest below.
const LEADING_FAILURES: usize = 5;

fn table(rows: impl Iterator<Item = String>) -> String {
    let rows = rows.map(|row| format!("<tr>{row}</tr>")).join("\n");
    format!(r#"<div class="scroll"><table class="grid">{rows}</table></div>"#)
}

fn remarks(title: &str, remarks: &[String]) -> String {
    format!("<p><b>{}</b></p><pre>{}</pre>", text(title), text(&remarks.join("\n")))
}

fn configurations(grid: &Grid) -> String {
    let row = |(place, cells): (usize, Vec<String>)| {
        let tag = if place == 0 { "th" } else { "td" };
        cells.iter().map(|cell| format!("<{tag}>{}</{tag}>", text(cell))).collect()
    };
    let table = table(configuration_table(grid).into_iter().enumerate().map(row));
    format!(r#"<div class="configurations">{table}</div>"#)
}

fn cell(cell: Cell) -> String {
    let class = match cell {
        Cell::Pass => "pass",
        Cell::Fail => "hit",
        Cell::Known | Cell::UnexpectedPass => "known",
        Cell::Skip | Cell::Absent => "skip",
    };
    format!(r#"<td class="{class}">{}</td>"#, cell.word())
}

fn cases(grid: &Grid) -> String {
    let columns = case_columns(grid);
    let title = |(_, lines): &(_, Vec<String>)| {
        format!("<th>{}</th>", lines.iter().map(|line| text(line)).join("<br>"))
    };
    let row = |row: &Row| {
        let cells = columns.iter().map(|(place, _)| cell(row.cells[*place])).join("");
        format!("<th>{}</th>{cells}", text(&row.id))
    };
    let titles = format!("<th>case</th>{}", columns.iter().map(title).join(""));
    table([titles].into_iter().chain(grid.rows.iter().map(row)))
}

pub fn render(grid: &Grid) -> String {
    let paragraph = |raw: &str| format!("<p>{}</p>", text(raw));
    let class = if grid.exit == Exit::Passed { "pass" } else { "fail" };
    let mut parts = vec![format!(r#"<p><b class="{class}">{}</b></p>"#, text(&grid.conclusion()))];
    let (failed, excused): (Vec<_>, Vec<_>) = grid.rows.iter().partition(|row| row.fails_the_run);
    let explain = |rows: &[&Row]| rows.iter().map(|row| remarks(&row.id, &row.remarks)).join("\n");
    let (first, later) = failed.split_at(failed.len().min(LEADING_FAILURES));
    parts.push(explain(first));
    parts.extend(["<h2>Configurations</h2>".into(), configurations(grid)]);
    parts.extend(configuration_remarks(grid).map(|(title, it)| remarks(&title, it)));
    parts.extend(grid.notes.iter().map(|note| paragraph(note)));
    parts.extend(["<h2>Cases</h2>".into(), paragraph(&grid.folded)]);
    if !grid.rows.is_empty() {
        parts.extend([cases(grid), paragraph(LEGEND)]);
        parts.push(explain(later));
    }
    if !excused.is_empty() {
        let title = "Known defects and unexpected passes, case by case";
        parts.push(format!("<details><summary>{title}</summary>{}</details>", explain(&excused)));
    }
    page(TITLE, &parts.join("\n"))
}
