//! How much of a collective's time can be spent computing.

use std::hint::black_box;
use std::time::{Duration, Instant};

use ripstop::Communicator;

use crate::error::Result;
use crate::record::Row;
use crate::rounds::Rounds;

/// What a rank does between starting a call and waiting for it.
///
/// It is a fixed amount of arithmetic, not a wait for the clock, so that it takes longer if a
/// progress thread takes its core.
#[derive(Clone, Copy, Default)]
pub(super) struct Work {
    steps: u64,
    /// How often it stops to test the call.
    tests: u32,
}

impl Work {
    fn lasting(microseconds: f64, tests: u32) -> Self {
        const SAMPLE: u64 = 1 << 16;
        let sample = |_| {
            let start = Instant::now();
            compute(SAMPLE);
            start.elapsed()
        };
        let fastest = (0..5).map(sample).fold(Duration::MAX, Duration::min);
        Self { steps: (microseconds / 1e6 / fastest.as_secs_f64() * SAMPLE as f64) as u64, tests }
    }

    #[inline]
    pub(super) fn run(
        self,
        mut test: impl FnMut() -> ripstop::Result<bool>,
    ) -> ripstop::Result<()> {
        let part = self.steps / (u64::from(self.tests) + 1);
        for _ in 0..self.tests {
            compute(part);
            test()?;
        }
        compute(self.steps - part * u64::from(self.tests));
        Ok(())
    }
}

/// Each step needs the last, and touches no memory that the call does.
fn compute(steps: u64) {
    black_box((0..steps).fold(black_box(1u64), |bits, _| (bits ^ bits >> 7).wrapping_mul(31)));
}

/// Times `call` alone, then work that lasts as long alone, then the call around that work. Gives
/// the work too.
pub(super) fn measure(
    on: &Communicator,
    (rounds, bytes, tests): (Rounds, usize, u32),
    mut call: impl FnMut(Work) -> ripstop::Result<()>,
) -> Result<(Row, Work)> {
    let time = |what: &mut dyn FnMut() -> ripstop::Result<()>| {
        rounds.summary(on, bytes, rounds.time(|| on.barrier(), what)?)
    };
    let pure = time(&mut || call(Work::default()))?.average_us;
    let work = Work::lasting(pure, tests);
    let compute = time(&mut || work.run(|| Ok(false)))?.average_us;
    let overall = time(&mut || call(work))?;
    let row = Row {
        compute_us: Some(compute),
        pure_us: Some(pure),
        overlap_percent: Some(percent_hidden(overall.average_us, compute, pure)),
        ..overall
    };
    Ok((row, work))
}

fn percent_hidden(overall: f64, compute: f64, pure: f64) -> f64 {
    (100.0 * (1.0 - (overall - compute) / pure)).clamp(0.0, 100.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlap_is_the_share_of_the_call_that_the_work_hides() {
        let hidden = [7.0, 8.0, 9.0, 12.0, 15.0].map(|overall| percent_hidden(overall, 8.0, 4.0));
        assert_eq!(hidden, [100.0, 100.0, 75.0, 0.0, 0.0]);
    }

    #[test]
    fn work_tests_the_call_as_often_as_asked() {
        for (steps, tests) in [(0, 0), (2, 5), (1000, 3)] {
            let mut made = 0;
            let test = || {
                made += 1;
                Ok(true)
            };
            Work { steps, tests }.run(test).unwrap();
            assert_eq!(made, tests);
        }
    }
}
