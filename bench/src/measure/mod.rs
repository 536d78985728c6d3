//! Timing one size of one benchmark.

mod collective;
mod exact;
mod memory;
mod pairs;

use ripstop::{Communicator, bf16, f16};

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

/// Well-mixed bits that any rank can work out for any other.
fn noise(rank: usize, index: usize, round: u64) -> u64 {
    let mix = |bits: u64| (bits ^ bits >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mix(mix(mix((rank as u64) << 32 | (round + 1)) ^ index as u64))
}
