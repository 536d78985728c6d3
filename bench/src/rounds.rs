//! Timing repeated work, and summing the times up over the ranks.

use std::time::Instant;

use ripstop::{Communicator, Max, Min, Sum};

use crate::error::Result;
use crate::record::Row;

/// How often to repeat what is measured.
#[derive(Clone, Copy)]
pub(crate) struct Rounds {
    pub(crate) timed: u32,
    pub(crate) warmup: u32,
}

impl Rounds {
    /// The microseconds of each timed round of `work`. `before` is not timed.
    #[inline(always)]
    pub(crate) fn time(
        self,
        mut before: impl FnMut() -> ripstop::Result<()>,
        mut work: impl FnMut() -> ripstop::Result<()>,
    ) -> Result<Vec<f64>> {
        let mut times = vec![f64::NAN; self.timed as usize];
        for round in -i64::from(self.warmup)..i64::from(self.timed) {
            before()?;
            let start = Instant::now();
            work()?;
            times[round.max(0) as usize] = start.elapsed().as_nanos() as f64 / 1e3;
        }
        Ok(times)
    }

    /// Sums up the times of all of `ranks`.
    pub(crate) fn summary(
        self,
        ranks: &Communicator,
        bytes: usize,
        mut times: Vec<f64>,
    ) -> Result<Row> {
        let mine = times.iter().sum::<f64>() / times.len() as f64;
        let size = ranks.size() as f64;
        ranks.allreduce_in_place(&mut times, Sum)?;
        times.sort_by(f64::total_cmp);
        Ok(Row {
            bytes,
            iterations: self.timed,
            warmup: self.warmup,
            average_us: ranks.allreduce_value(mine, Sum)? / size,
            min_us: ranks.allreduce_value(mine, Min)?,
            max_us: ranks.allreduce_value(mine, Max)?,
            p50_us: percentile(&times, 50) / size,
            p90_us: percentile(&times, 90) / size,
            p99_us: percentile(&times, 99) / size,
            ..Row::default()
        })
    }
}

/// The least value that `percent` of the values do not exceed.
fn percentile(sorted: &[f64], percent: usize) -> f64 {
    sorted[(sorted.len() * percent).div_ceil(100) - 1]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let times = Vec::from_iter((1..=20).map(f64::from));
        assert_eq!([50, 90, 99].map(|it| percentile(&times, it)), [10.0, 18.0, 20.0]);
        assert_eq!(percentile(&[7.0], 50), 7.0);
    }
}
