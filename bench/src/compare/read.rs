//! Reading a saved run, in either format.

use std::path::Path;

use super::osu;
use super::saved::Saved;
use crate::error::{Error, Result};
use crate::files;
use crate::record::Record;
use crate::report::Quantity;

pub(super) fn read(path: &Path) -> Result<Saved> {
    let text = files::read_text(path)?;
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    parse(&text, &name).map_err(|cause| Error::file(path, cause))
}

fn parse(text: &str, name: &str) -> Result<Saved, String> {
    let saved = match text.trim_start().chars().next() {
        None => return Err("the file is empty".into()),
        Some('{') => of_record(Record::parse(text)?, name)?,
        Some(_) => osu::parse(text, name)?,
    };
    if saved.points.is_empty() {
        return Err("the file is truncated: it ends before its first size".into());
    }
    Ok(saved)
}

fn of_record(record: Record, name: &str) -> Result<Saved, String> {
    let label = record.label.as_deref().unwrap_or(name);
    let mut saved = Saved::new(label, &record.title(), record.quantity());
    for row in &record.rows {
        let figure = match saved.quantity {
            Quantity::Latency => row.average_us,
            Quantity::Bandwidth => (row.megabytes_per_second)
                .ok_or_else(|| format!("size {} has no bandwidth", row.bytes))?,
        };
        saved.add(row.bytes, figure)?;
        saved.wrong |= row.correct == Some(false);
    }
    Ok(saved)
}
