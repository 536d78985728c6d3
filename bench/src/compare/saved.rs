//! A run that was saved, by ripstop or by OSU's benchmarks.

use std::path::Path;

use super::osu;
use crate::record::Record;
use crate::report::{Points, Quantity};
use crate::{Error, Result, files};

pub(super) struct Saved {
    pub(super) label: String,
    pub(super) title: String,
    pub(super) quantity: Quantity,
    pub(super) points: Points,
    /// Its check failed at some size.
    pub(super) wrong: bool,
}

impl Saved {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let text = files::read_text(path)?;
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        Self::parse(&text, &name).map_err(|cause| Error::file(path, cause))
    }

    fn parse(text: &str, name: &str) -> Result<Self, String> {
        let saved = match text.trim_start().chars().next() {
            None => return Err("the file is empty".into()),
            Some('{') => Self::of_record(Record::parse(text)?, name)?,
            Some(_) => osu::parse(text, name)?,
        };
        if saved.points.is_empty() {
            return Err("the file is truncated: it ends before its first size".into());
        }
        Ok(saved)
    }

    fn of_record(record: Record, name: &str) -> Result<Self, String> {
        let label = record.label.as_deref().unwrap_or(name);
        let mut saved = Self::new(label, &record.title(), record.quantity());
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

    pub(super) fn new(label: &str, title: &str, quantity: Quantity) -> Self {
        Self {
            label: label.into(),
            title: title.into(),
            quantity,
            points: Points::new(),
            wrong: false,
        }
    }

    pub(super) fn add(&mut self, bytes: usize, figure: f64) -> Result<(), String> {
        if figure != 0.0 && !(1e-9..1e15).contains(&figure) {
            return Err(format!("size {bytes} has the impossible figure {figure:e}"));
        }
        match self.points.insert(bytes, figure) {
            Some(_) => Err(format!("size {bytes} comes twice; keep one run in each file")),
            None => Ok(()),
        }
    }
}
