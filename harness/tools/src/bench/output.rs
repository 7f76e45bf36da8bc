//! The results of `gin-tests bench`: as JSON, as lines of a table, and as a plot.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use gin_report::describe::headline;
use gin_report::events::Run;
use gin_setup::suspects::Transfer;
use plotters::coord::Shift;
use plotters::prelude::*;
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

type Series = BTreeMap<String, Vec<(f64, f64)>>;

/// Each measure against size or, with `pairs`, each pair of ranks in turn.
pub fn plot(results: &BenchResults, pairs: bool) -> Result<String> {
    let series = |value: &dyn Fn(&Row) -> Option<f64>| {
        let mut series = Series::new();
        for row in results.rows.iter().filter(|row| row.bytes > 0 && row.measure != Measure::Copy) {
            let name = match row.measure {
                _ if pairs => format!("{}, {} bytes", row.measure, row.bytes),
                Measure::Stream => format!("stream, {} x {} threads", row.contexts, row.threads),
                measure => format!("{measure}, {}", who(row)),
            };
            if let Some(value) = value(row).filter(|value| *value > 0.0) {
                series
                    .entry(name)
                    .or_default()
                    .push((if pairs { row.rank } else { row.bytes as usize } as f64, value));
            }
        }
        series
    };
    let panels = [
        (
            "median time, us",
            series(&|row| (row.measure != Measure::Stream).then_some(row.median_us)),
        ),
        ("GB/s", series(&|row| row.gb_per_s)),
        ("million puts/s", series(&|row| row.million_puts_per_s)),
    ];
    let panels: Vec<_> = panels.iter().filter(|(_, series)| !series.is_empty()).collect();
    let names: BTreeSet<_> = panels.iter().flat_map(|(_, series)| series.keys()).collect();
    let mut svg = String::new();
    let page = SVGBackend::with_string(&mut svg, (900, 50 + 330 * panels.len() as u32))
        .into_drawing_area();
    page.fill(&WHITE)?;
    let body = page.titled(&headline(&results.run), ("sans-serif", 16))?;
    for (area, (label, series)) in body.split_evenly((panels.len().max(1), 1)).iter().zip(panels) {
        panel(area, label, series, &names, pairs)?;
    }
    drop((body, page));
    Ok(svg)
}

/// `names` are those of all panels' series, so that each keeps its colour.
fn panel(
    area: &DrawingArea<SVGBackend, Shift>,
    label: &str,
    series: &Series,
    names: &BTreeSet<&String>,
    pairs: bool,
) -> Result<()> {
    let x_of = |x: f64| if pairs { x } else { x.log2() };
    let range = |value: &dyn Fn(&(f64, f64)) -> f64| {
        let all = || series.values().flatten().map(value);
        (all().fold(f64::MAX, f64::min), all().fold(f64::MIN, f64::max))
    };
    let ((left, right), (low, high)) = (range(&|point| x_of(point.0)), range(&|point| point.1));
    let mut chart =
        ChartBuilder::on(area)
            .margin(12)
            .x_label_area_size(40)
            .y_label_area_size(70)
            .build_cartesian_2d(left - 0.5..right + 0.5, (low / 1.5..high * 1.5).log_scale())?;
    let x_label = |x: &f64| match (x.fract() == 0.0, x.max(0.0) as u32) {
        (false, _) => String::new(),
        (_, rank) if pairs => rank.to_string(),
        (_, power) => {
            format!("{}{}", 1 << (power % 10), ["", " Ki", " Mi", " Gi"][power as usize / 10])
        }
    };
    chart
        .configure_mesh()
        .light_line_style(TRANSPARENT)
        .label_style(("sans-serif", 14))
        .x_label_formatter(&x_label)
        .y_label_formatter(&|y| format!("{}", (y * 1e6).round() / 1e6))
        .x_desc(if pairs { "sending rank" } else { "bytes" })
        .y_desc(label)
        .draw()?;
    const COLOURS: [RGBColor; 6] = [
        RGBColor(0, 114, 178),
        RGBColor(213, 94, 0),
        RGBColor(0, 158, 115),
        RGBColor(204, 121, 167),
        RGBColor(230, 159, 0),
        BLACK,
    ];
    for (name, &colour) in names.iter().zip(COLOURS.iter().cycle()) {
        let Some(points) = series.get(*name) else { continue };
        let points = || points.iter().map(|&(x, y)| (x_of(x), y));
        chart.draw_series(LineSeries::new(points().filter(|_| !pairs), colour.stroke_width(2)))?;
        let dots =
            chart.draw_series(points().map(|point| Circle::new(point, 3, colour.filled())))?;
        dots.label(*name).legend(move |(x, y)| Circle::new((x + 10, y), 4, colour.filled()));
    }
    let corner = if label.contains("puts") {
        SeriesLabelPosition::LowerLeft
    } else {
        SeriesLabelPosition::UpperLeft
    };
    Ok(chart
        .configure_series_labels()
        .label_font(("sans-serif", 14))
        .position(corner)
        .background_style(WHITE.mix(0.8))
        .draw()?)
}
