//! A run that was saved, by ripstop or by OSU's benchmarks.

use crate::report::{Points, Quantity};

pub(super) struct Saved {
    pub(super) label: String,
    pub(super) title: String,
    pub(super) quantity: Quantity,
    pub(super) points: Points,
    /// Its check failed at some size.
    pub(super) wrong: bool,
}

impl Saved {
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
