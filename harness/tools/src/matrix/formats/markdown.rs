//! The grid as Markdown.

use gin_report::words::escape_markdown;
use itertools::Itertools;
use tabled::builder::Builder;
use tabled::settings::Style;

use super::{LEGEND, TITLE, case_table, configuration_remarks, configuration_table, one_line};
use crate::matrix::grid::Grid;

fn text(raw: &str) -> String {
    escape_markdown(&one_line(raw))
}

fn table(rows: Vec<Vec<String>>) -> String {
    Builder::from(rows).build().with(Style::markdown()).to_string()
}

/// One paragraph, so that no remark starts a line and is taken for a list or a heading.
fn remarks(title: &str, remarks: &[String]) -> String {
    let lines = remarks.iter().flat_map(|it| it.lines()).map(text);
    [format!("**{}**", text(title))].into_iter().chain(lines).join("<br>")
}

pub fn render(grid: &Grid) -> String {
    let escape = |row: &Vec<String>| row.iter().map(|cell| text(cell)).collect();
    let mut parts = vec![format!("# {TITLE}"), grid.conclusion(), "## Configurations".into()];
    parts.push(table(configuration_table(grid).iter().map(escape).collect()));
    parts.extend(configuration_remarks(grid).map(|(title, it)| remarks(&title, it)));
    parts.extend(grid.notes.iter().map(|note| text(note)));
    parts.extend(["## Cases".into(), grid.folded.clone()]);
    if !grid.rows.is_empty() {
        parts.extend([table(case_table(grid, text, "<br>")), LEGEND.into()]);
        parts.extend(grid.rows.iter().map(|row| remarks(&row.id, &row.remarks)));
    }
    parts.join("\n\n") + "\n"
}
