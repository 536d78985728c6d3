//! Figures against size, on logarithmic axes.

use std::error::Error;

use plotters::prelude::*;

use super::quantity::{Points, Quantity};
use super::text::{printable, size};
use crate::record::{Record, Row};

/// Okabe and Ito's colours, which most colour-blind readers can tell apart.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];
const FONT: &str = "sans-serif";
/// Where a size of 0 is drawn: one doubling below 1.
const EMPTY: f64 = 0.5;

pub(crate) struct Plot {
    pub(crate) title: String,
    /// What the figures are, and their unit.
    pub(crate) heading: &'static str,
    pub(crate) lines: Vec<(String, Points)>,
}

impl Plot {
    pub(crate) fn of_run(record: &Record) -> Self {
        let line = |name: &str, figure: fn(&Row) -> Option<f64>| {
            let points = record.rows.iter().filter_map(|row| Some((row.bytes, figure(row)?)));
            (name.to_owned(), points.collect::<Points>())
        };
        let counts_messages = record.rows.iter().any(|row| row.messages_per_second.is_some());
        let heading = if counts_messages { "Messages/s" } else { record.quantity().heading() };
        let mut lines = match record.quantity() {
            Quantity::Bandwidth => {
                vec![line("average", |row| row.messages_per_second.or(row.megabytes_per_second))]
            }
            Quantity::Latency => vec![
                line("average", |row| Some(row.average_us)),
                line("median", |row| Some(row.p50_us)),
                line("99th percentile", |row| Some(row.p99_us)),
                line("plain sum, average", |row| row.plain_us),
            ],
        };
        lines.retain(|(_, points)| !points.is_empty());
        let label = record.label.as_ref().map_or(String::new(), |label| format!("{label}: "));
        Self { title: label + &record.title(), heading, lines }
    }

    pub(crate) fn to_svg(&self) -> String {
        let mut svg = String::new();
        self.draw(&mut svg).expect("drawing into a string cannot fail");
        svg
    }

    fn draw(&self, svg: &mut String) -> Result<(), Box<dyn Error>> {
        // A logarithmic axis has no place for a figure of 0.
        let place =
            |(&bytes, &y): (&usize, &f64)| (y > 0.0).then_some(((bytes as f64).max(EMPTY), y));
        let all = || self.lines.iter().flat_map(|(_, points)| points).filter_map(place);
        let (left, right) = bounds(all().map(|(x, _)| x));
        let (low, high) = bounds(all().map(|(_, y)| y));
        let [low, high] =
            [low.log10().floor(), (high * 1.05).log10().ceil()].map(|it| 10_f64.powf(it));

        let title = printable(&self.title);
        // A letter is about half as wide as it is high.
        let title_height = (2 * 760 / title.chars().count().max(1)).clamp(10, 22) as u32;

        let canvas = SVGBackend::with_string(svg, (880, 520)).into_drawing_area();
        canvas.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(&canvas)
            .caption(title, (FONT, title_height))
            .margin(20)
            .margin_right(36)
            .x_label_area_size(48)
            .y_label_area_size(96)
            .build_cartesian_2d(
                (left / 1.3..right * 1.3).log_scale().base(2.0),
                (low * 0.9..high).log_scale(),
            )?;
        chart
            .configure_mesh()
            .x_desc("Size")
            .y_desc(self.heading)
            .x_labels(12)
            .x_max_light_lines(0)
            .x_label_formatter(&|&x| size_label(x))
            .y_label_formatter(&|&y| figure_label(y))
            .label_style((FONT, 16))
            .bold_line_style(BLACK.mix(0.15))
            .light_line_style(BLACK.mix(0.04))
            .draw()?;

        for ((label, points), colour) in self.lines.iter().zip(COLOURS.into_iter().cycle()) {
            let pen = colour.filled().stroke_width(2);
            chart
                .draw_series(LineSeries::new(points.iter().filter_map(place), pen).point_size(3))?
                .label(printable(label))
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], pen));
        }
        chart
            .configure_series_labels()
            .position(self.free_corner())
            .label_font((FONT, 16))
            .background_style(WHITE.mix(0.8))
            .draw()?;
        Ok(canvas.present()?)
    }

    /// Where the legend hides least: times and bandwidths rise with the size, but rates fall.
    fn free_corner(&self) -> SeriesLabelPosition {
        let falls =
            |(_, points): &(_, Points)| points.values().next() > points.values().next_back();
        match self.lines.iter().all(falls) {
            true => SeriesLabelPosition::UpperRight,
            false => SeriesLabelPosition::UpperLeft,
        }
    }
}

/// Such as "0.1" or "10M".
fn figure_label(y: f64) -> String {
    let y = (y * 1e6).round() / 1e6;
    let large = [(1e9, "G"), (1e6, "M"), (1e3, "k")].into_iter().find(|&(unit, _)| y >= unit);
    let (unit, prefix) = large.unwrap_or((1.0, ""));
    format!("{}{prefix}", y / unit)
}

/// Nothing, for a tick that falls between whole numbers of bytes.
fn size_label(x: f64) -> String {
    let bytes = if (x - EMPTY).abs() < 1e-3 { 0.0 } else { x };
    if (bytes - bytes.round()).abs() < 1e-3 { size(bytes.round() as usize) } else { String::new() }
}

fn bounds(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values.map(|it| (it, it)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((1.0, 1.0))
}
