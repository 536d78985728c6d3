//! An exact sum, beside what it replaces: a plain loop and an allreduce.

use std::hint::black_box;
use std::iter;

use ripstop::{And, Communicator, Data, Exact, Operation, Sum};

use super::noise::noise;
use crate::error::Result;
use crate::options::Options;
use crate::record::Row;

/// The terms are whole numbers, so that integer arithmetic gives their true sum.
pub(super) trait Float: Data + Exact + iter::Sum + PartialEq {
    fn nearest(integer: i128) -> Self;
    fn integer(self) -> i128;
}

macro_rules! float {
    ($($type:ty),*) => {$(
        impl Float for $type {
            fn nearest(integer: i128) -> Self {
                integer as Self
            }

            fn integer(self) -> i128 {
                self as i128
            }
        }
    )*};
}
float!(f32, f64);

pub(super) fn measure<T: Float>(
    world: &Communicator,
    options: &Options,
    bytes: usize,
) -> Result<Row>
where
    Sum: for<'any> Operation<'any, T>,
{
    // Full mantissas, both signs, and magnitudes that span six powers of ten.
    let term = |at| {
        let [mantissa, scale] = [0, 1].map(|round| noise(world.rank(), at, round));
        T::nearest(i128::from(mantissa as i64) << ((scale >> 32) % 20))
    };
    let terms: Vec<T> = (0..bytes / size_of::<T>()).map(term).collect();

    let (rounds, mut total) = (options.rounds(bytes), T::zeroed());
    let exact = || world.sum_exact(black_box(&terms)).map(|sum| total = sum);
    let exact = rounds.time(|| world.barrier(), exact)?;
    let plain = || world.allreduce_value(black_box(&terms).iter().copied().sum(), Sum).map(drop);
    let plain = rounds.time(|| world.barrier(), plain)?;

    let check = || {
        let mine = terms.iter().map(|term| term.integer()).sum();
        let truth = T::nearest(world.allreduce_value::<i128>(mine, Sum)?);
        world.allreduce_value(total == truth, And)
    };
    Ok(Row {
        correct: options.check.then(check).transpose()?,
        plain_us: Some(rounds.summary(world, bytes, plain)?.average_us),
        ..rounds.summary(world, bytes, exact)?
    })
}
