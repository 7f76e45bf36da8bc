//! The grid as a web page.

use gin_report::exit::Exit;
use gin_report::formats::html::{lines, page};
use maud::{Markup, html};

use super::{LEGEND, TITLE, case_columns, configuration_remarks, configuration_table};
use crate::matrix::grid::{Cell, Grid, Row};

/// So many are explained above the tables, and the rest below.
const LEADING_FAILURES: usize = 5;

fn table(rows: Markup) -> Markup {
    html! { div.scroll { table.grid { (rows) } } }
}

fn remarks(title: &str, remarks: &[String]) -> Markup {
    html! { p { b { (title) } } pre { (remarks.join("\n")) } }
}

fn explain(rows: &[&Row]) -> Markup {
    html! { @for row in rows { (remarks(&row.id, &row.remarks)) } }
}

fn configurations(grid: &Grid) -> Markup {
    let rows = configuration_table(grid);
    table(html! {
        tr { @for title in &rows[0] { th { (title) } } }
        @for row in &rows[1..] { tr { @for cell in row { td { (cell) } } } }
    })
}

fn cell(cell: Cell) -> Markup {
    let class = match cell {
        Cell::Pass => "pass",
        Cell::Fail => "hit",
        Cell::Known | Cell::UnexpectedPass => "known",
        Cell::Skip | Cell::Absent => "skip",
    };
    html! { td class=(class) { (cell.word()) } }
}

fn cases(grid: &Grid) -> Markup {
    let columns = case_columns(grid);
    table(html! {
        tr { th { "case" } @for (_, title) in &columns { th { (lines(title)) } } }
        @for row in &grid.rows {
            tr { th { (row.id) } @for (place, _) in &columns { (cell(row.cells[*place])) } }
        }
    })
}

pub fn render(grid: &Grid) -> String {
    let (failed, excused): (Vec<_>, Vec<_>) = grid.rows.iter().partition(|row| row.fails_the_run);
    let (first, later) = failed.split_at(failed.len().min(LEADING_FAILURES));
    let class = if grid.exit == Exit::Passed { "pass" } else { "fail" };
    let body = html! {
        p { b class=(class) { (grid.conclusion()) } }
        (explain(first))
        h2 { "Configurations" }
        div.configurations { (configurations(grid)) }
        @for (title, of_one) in configuration_remarks(grid) { (remarks(&title, of_one)) }
        @for note in &grid.notes { p { (note) } }
        h2 { "Cases" }
        p { (grid.folded) }
        @if !grid.rows.is_empty() { (cases(grid)) p { (LEGEND) } (explain(later)) }
        @if !excused.is_empty() {
            details {
                summary { "Known defects and unexpected passes, case by case" }
                (explain(&excused))
            }
        }
    };
    page(TITLE, body)
}
