//! Results as tables, CSV and plots. Whatever a label holds, it stays text in all three.

mod plot;
mod table;

use std::io;

use serde::Serialize;

pub(crate) use plot::Plot;
pub(crate) use table::Table;

use crate::record::Record;

/// A run's main figure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Quantity {
    Latency,
    Bandwidth,
}

impl Quantity {
    pub(crate) fn heading(self) -> &'static str {
        match self {
            Self::Latency => "Latency (us)",
            Self::Bandwidth => "Bandwidth (MB/s)",
        }
    }
}

/// A figure for each size in bytes.
pub(crate) type Points = std::collections::BTreeMap<usize, f64>;

impl Record {
    pub(crate) fn quantity(&self) -> Quantity {
        let has_rates = self.rows.iter().any(|row| row.megabytes_per_second.is_some());
        if has_rates { Quantity::Bandwidth } else { Quantity::Latency }
    }
}

/// Such as "64 KiB", if that is exact.
pub(crate) fn size(bytes: usize) -> String {
    let units = [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")];
    let fits = |&(unit, _): &(usize, _)| bytes > 0 && bytes.is_multiple_of(unit);
    let (unit, name) = units.into_iter().find(fits).unwrap_or((1, "B"));
    format!("{} {name}", bytes / unit)
}

/// `text` without what would break a line, steer a terminal or be illegal in XML.
pub(crate) fn printable(text: &str) -> String {
    text.replace(|it: char| it.is_control() || matches!(it, '\u{fffe}' | '\u{ffff}'), " ")
}

/// `text` as a cell that no spreadsheet takes for a formula.
pub(crate) fn csv_text(text: &str) -> String {
    let text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

pub(crate) fn write_run_as_csv(record: &Record, out: impl io::Write) -> io::Result<()> {
    #[derive(Serialize)]
    struct Run<'a> {
        label: &'a str,
        benchmark: &'a str,
        element: &'a str,
        ranks: usize,
        hosts: usize,
    }

    let label = &csv_text(record.label.as_deref().unwrap_or_default());
    let Record { benchmark, element, ranks, hosts, .. } = record;
    let run = Run { label, benchmark, element, ranks: *ranks, hosts: *hosts };
    let mut writer = csv::Writer::from_writer(out);
    record.rows.iter().try_for_each(|row| writer.serialize((&run, row)))?;
    writer.flush()
}
