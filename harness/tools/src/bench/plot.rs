//! The results of `gin-tests bench` as a plot.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use gin_report::describe::headline;
use plotters::coord::Shift;
use plotters::prelude::*;

use crate::bench::measurement::Measure;
use crate::bench::output::{BenchResults, who};
use crate::bench::results::Row;

/// The widths of a chart, and of the legend beside it.
const CHART: u32 = 860;
const LEGEND: u32 = 220;
const MOST_TICKS: usize = 10;
const FONT: (&str, u32) = ("sans-serif", 14);
const COLOURS: [RGBColor; 8] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    BLACK,
    RGBColor(86, 180, 233),
    RGBColor(128, 128, 128),
];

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
    let page = SVGBackend::with_string(&mut svg, (CHART + LEGEND, 50 + 330 * panels.len() as u32))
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
    let (low, high) = (low / 1.5, high * 1.5);
    let y_axis = (low..high).log_scale().with_key_points(ticks(low, high));
    let (area, legend) = area.split_horizontally(CHART);
    let mut chart = ChartBuilder::on(&area)
        .margin(12)
        .x_label_area_size(40)
        .y_label_area_size(70)
        .build_cartesian_2d(left - 0.5..right + 0.5, y_axis)?;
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
        .label_style(FONT)
        .x_label_formatter(&x_label)
        .y_label_formatter(&|y| format!("{}", (y * 1e6).round() / 1e6))
        .x_desc(if pairs { "sending rank" } else { "bytes" })
        .y_desc(label)
        .draw()?;
    let coloured = names.iter().zip(COLOURS.iter().cycle());
    let shown = coloured.filter_map(|(name, colour)| Some((name, colour, series.get(*name)?)));
    for ((name, colour, points), y) in shown.zip((20..).step_by(20)) {
        let points = || points.iter().map(|&(x, y)| (x_of(x), y));
        chart.draw_series(LineSeries::new(points().filter(|_| !pairs), colour.stroke_width(2)))?;
        chart.draw_series(points().map(|point| Circle::new(point, 3, colour.filled())))?;
        legend.draw(&Circle::new((10, y + 5), 4, colour.filled()))?;
        legend.draw(&Text::new(name.as_str(), (22, y), FONT))?;
    }
    Ok(())
}

/// Round values for a logarithmic axis, few enough for their labels to stay apart.
fn ticks(low: f64, high: f64) -> Vec<f64> {
    let within = |factors: &[f64]| {
        let powers = low.log10().floor() as i32..=high.log10().ceil() as i32;
        let all = powers.flat_map(|power| factors.iter().map(move |it| it * 10f64.powi(power)));
        Vec::from_iter(all.filter(|tick| (low..=high).contains(tick)))
    };
    let fine = within(&[1.0, 2.0, 3.0, 5.0]);
    if fine.len() <= MOST_TICKS { fine } else { within(&[1.0]) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_axis_has_a_few_ticks_however_wide_its_range() {
        assert_eq!(ticks(3.1, 7.0), [5.0]);
        assert_eq!(ticks(400.0, 4e3), [500.0, 1e3, 2e3, 3e3]);
        assert_eq!(ticks(0.5, 2e4), [1.0, 10.0, 100.0, 1e3, 1e4]);
    }
}
