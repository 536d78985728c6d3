//! A run in OSU's columns, which scripts written for those can read.

use super::quantity::Quantity;
use super::text::printable;
use crate::options::Options;
use crate::record::{Record, Row};

/// The record has at least its first row, which shows what columns there are.
pub(crate) struct Table<'a> {
    pub(crate) record: &'a Record,
    pub(crate) options: &'a Options,
}

impl Table<'_> {
    pub(crate) fn heading(&self) -> String {
        let Record { ripstop, label, hardware, rows, .. } = self.record;
        let label = label.as_deref().map_or(String::new(), |it| format!("# {}\n", printable(it)));
        let (title, isa) = (self.record.title(), &hardware.instruction_set);
        let names = self.join("# Size", &rows[0], |name, _| name);
        format!("# ripstop {ripstop} ({isa}): {title}\n{label}{names}")
    }

    pub(crate) fn line(&self, row: &Row) -> String {
        self.join(&row.bytes.to_string(), row, |_, value| value)
    }

    /// Lines up either the names or the values of a row's cells.
    fn join(
        &self,
        first: &str,
        row: &Row,
        pick: for<'a> fn(&'a str, &'a str) -> &'a str,
    ) -> String {
        let mut line = format!("{first:<10}");
        for (name, value) in self.cells(row) {
            line += &format!("  {:>1$}", pick(name, &value), name.len().max(12));
        }
        if let Some(algorithm) = &row.algorithm {
            line += &format!("  {}", pick("Algorithm", algorithm));
        }
        line
    }

    fn cells(&self, row: &Row) -> Vec<(&'static str, String)> {
        let time = |name, microseconds: f64| (name, format!("{microseconds:.3}"));
        let rate = |name, rate: Option<f64>| rate.map(|rate| (name, format!("{rate:.2}")));

        let mut cells = Vec::new();
        cells.extend(rate(Quantity::Bandwidth.heading(), row.megabytes_per_second));
        cells.extend(rate("Messages/s", row.messages_per_second));
        if let (Some(compute), Some(pure)) = (row.compute_us, row.pure_us) {
            cells.push(time("Overall(us)", row.average_us));
            cells.push(time("Compute(us)", compute));
            cells.push(time("Pure Comm.(us)", pure));
            cells.extend(rate("Overlap(%)", row.overlap_percent));
        } else if cells.is_empty() || self.options.full {
            cells.push(time("Avg Latency(us)", row.average_us));
        }
        if self.options.full {
            cells.push(time("Min Latency(us)", row.min_us));
            cells.push(time("Max Latency(us)", row.max_us));
            cells.push(("Iterations", row.iterations.to_string()));
        }
        if let Some(plain) = row.plain_us {
            cells.push(time("Plain Sum(us)", plain));
            cells.extend(rate("Exact/Plain", Some(row.average_us / plain)));
        }
        if let Some(correct) = row.correct {
            cells.push(("Validation", if correct { "Pass" } else { "Fail" }.into()));
        }
        if self.options.percentiles {
            cells.push(time("P50 Tail Lat(us)", row.p50_us));
            cells.push(time("P90 Tail Lat(us)", row.p90_us));
            cells.push(time("P99 Tail Lat(us)", row.p99_us));
        }
        cells
    }
}
