//! Timing one size of one benchmark.

mod collective;
mod exact;
mod memory;
mod pairs;

use std::time::Instant;

use ripstop::{Communicator, Max, Min, Sum, bf16, f16};

pub(crate) use pairs::Pairs;

use crate::Result;
use crate::catalogue::Kind;
use crate::options::{Element, Options};
use crate::record::Row;

/// Measures one size, in bytes. It is a collective, and rank 0's row is the one to report.
pub(crate) type Measure<'a> = Box<dyn Fn(usize) -> Result<Row> + 'a>;

/// Sets the job up for a benchmark whose sizes go up to `largest`.
pub(crate) fn set_up<'a>(
    world: &'a Communicator,
    options: &'a Options,
    largest: usize,
) -> Result<Measure<'a>> {
    let element = options.element()?;
    match options.benchmark.kind {
        Kind::Collective(collective, form) => {
            let set_up = match element {
                Element::F32 => collective::set_up::<f32>,
                Element::F64 => collective::set_up::<f64>,
                Element::F16 => collective::set_up::<f16>,
                Element::Bf16 => collective::set_up::<bf16>,
                Element::I32 => collective::set_up::<i32>,
                Element::I64 => collective::set_up::<i64>,
                Element::U8 => collective::set_up::<u8>,
            };
            set_up(world, options, (collective, form), largest)
        }
        Kind::Pairs(traffic) => {
            options.check_memory(largest, 2)?;
            let pairs = Pairs::new(world, options.window.into())?;
            Ok(Box::new(move |bytes| {
                let rounds = options.rounds(bytes);
                let check = || options.check.then(|| pairs.check(traffic, bytes)).transpose();
                let (before, row, after) =
                    (check()?, pairs.time(traffic, bytes, rounds)?, check()?);
                Ok(Row { correct: before.min(after), ..row })
            }))
        }
        Kind::ExactSum => {
            options.check_memory(largest, 1)?;
            let measure = match element {
                Element::F32 => exact::measure::<f32>,
                _ => exact::measure::<f64>,
            };
            Ok(Box::new(move |bytes| measure(world, options, bytes)))
        }
    }
}

/// How often to repeat what is measured.
#[derive(Clone, Copy)]
pub(crate) struct Rounds {
    pub(crate) timed: u32,
    pub(crate) warmup: u32,
}

impl Rounds {
    /// The microseconds of each timed round of `work`. `before` is not timed.
    #[inline(always)]
    fn time(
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
    fn summary(self, ranks: &Communicator, bytes: usize, mut times: Vec<f64>) -> Result<Row> {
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

/// Well-mixed bits that any rank can work out for any other.
fn noise(rank: usize, index: usize, round: u64) -> u64 {
    let mix = |bits: u64| (bits ^ bits >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mix(mix(mix((rank as u64) << 32 | (round + 1)) ^ index as u64))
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
