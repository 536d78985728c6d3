//! The figures that a run reports.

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
