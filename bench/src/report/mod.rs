//! Results as tables, CSV and plots. Whatever a label holds, it stays text in all three.

mod plot;
mod quantity;
mod table;
mod text;

use std::io;

use serde::Serialize;

pub(crate) use plot::Plot;
pub(crate) use quantity::{Points, Quantity};
pub(crate) use table::Table;
pub(crate) use text::{csv_text, printable, size};

use crate::record::Record;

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
