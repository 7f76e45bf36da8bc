//! The results of `gin-tests bench`: as JSON, and as lines of a table.

use gin_report::events::Run;
use gin_setup::suspects::Transfer;
use serde::Serialize;
use tabled::builder::Builder;
use tabled::settings::object::Columns;
use tabled::settings::{Alignment, Padding, Style, Width};

use crate::bench::measurement::Measure;
use crate::bench::results::{Outlier, Row};

#[derive(Serialize)]
pub struct BenchResults {
    pub run: Run,
    pub notes: Vec<String>,
    pub rows: Vec<Row>,
    pub outliers: Vec<Outlier>,
    /// With `--pairs`, each direction of a pair that does not work.
    pub failures: Vec<Transfer>,
    /// What went wrong in the measurements that failed.
    pub findings: Vec<gin_api::Finding>,
}

/// Each column's title and width. Rows are printed as they are measured, so the widths are fixed.
const COLUMNS: [(&str, usize); 10] = [
    ("measure", 11),
    ("ranks", 9),
    ("bytes", 10),
    ("contexts", 8),
    ("threads", 7),
    ("median us", 11),
    ("p99 us", 11),
    ("GB/s", 8),
    ("of copy", 8),
    ("Mput/s", 7),
];
/// Those before this one hold words, and the rest figures.
const FIRST_FIGURE: usize = 2;

fn aligned(cells: [String; COLUMNS.len()]) -> String {
    let mut table = Builder::from_iter([cells]).build();
    table.with(Style::blank()).with(Padding::zero());
    table.modify(Columns::new(FIRST_FIGURE..), Alignment::right());
    let widths = COLUMNS.iter().zip(table.get_records()[0].iter());
    let widths: Vec<_> = widths.map(|((_, least), cell)| cell.as_ref().len().max(*least)).collect();
    table.with(Width::list(widths)).to_string().trim_end().into()
}

pub fn heading() -> String {
    aligned(COLUMNS.map(|(title, _)| title.into()))
}

pub fn who(row: &Row) -> String {
    match row.peer {
        Some(peer) => format!("{} to {peer}", row.rank),
        None if row.measure == Measure::Copy => row.rank.to_string(),
        None => "all".into(),
    }
}

pub fn line(row: &Row) -> String {
    let figure = |value: Option<f64>| value.map_or(String::new(), |value| format!("{value:.3}"));
    let share =
        row.share_of_ceiling.map_or(String::new(), |share| format!("{:.1}%", 100.0 * share));
    let of_stream = |count: usize| (row.measure == Measure::Stream).then(|| count.to_string());
    aligned([
        row.measure.to_string(),
        who(row),
        row.bytes.to_string(),
        of_stream(row.contexts).unwrap_or_default(),
        of_stream(row.threads as usize).unwrap_or_default(),
        format!("{:.2}", row.median_us),
        format!("{:.2}", row.p99_us),
        figure(row.gb_per_s),
        share,
        figure(row.million_puts_per_s),
    ])
}
