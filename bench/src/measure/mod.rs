//! Timing one size of one benchmark.

mod collective;
mod exact;
mod file;
mod memory;
mod noise;
mod overlap;
mod pairs;
mod shape;
mod window;

use std::cell::RefCell;

use ripstop::{Communicator, bf16, f16};

use collective::Measure;
pub(crate) use pairs::Pairs;
use window::OneSided;

use crate::catalogue::{Collective, Kind};
use crate::error::Result;
use crate::options::{Element, Options};
use crate::record::Row;

/// Sets the job up for a benchmark whose sizes go up to `largest`.
pub(crate) fn set_up<'a>(
    world: &'a Communicator,
    options: &'a Options,
    largest: usize,
) -> Result<Measure<'a>> {
    let element = options.element()?;
    match options.benchmark.kind {
        Kind::Collective(collective, form, mode) => {
            let set_up = match element {
                _ if collective == Collective::Barrier => collective::set_up_barrier,
                Element::F32 => collective::set_up::<f32>,
                Element::F64 => collective::set_up::<f64>,
                Element::F16 => collective::set_up::<f16>,
                Element::Bf16 => collective::set_up::<bf16>,
                Element::I32 => collective::set_up::<i32>,
                Element::I64 => collective::set_up::<i64>,
                Element::U8 => collective::set_up::<u8>,
            };
            set_up(world, options, (collective, form, mode), largest)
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
        Kind::OneSided(access) => {
            options.check_memory(largest, 2)?;
            let pairs = RefCell::new(OneSided::new(world, largest)?);
            Ok(Box::new(move |bytes| {
                let mut pairs = pairs.borrow_mut();
                let row = pairs.time(access, bytes, options.rounds(bytes))?;
                let correct = options.check.then(|| pairs.check(access, bytes)).transpose()?;
                Ok(Row { correct, ..row })
            }))
        }
        Kind::File(way, pattern) => {
            options.check_memory(largest, 1)?;
            Ok(Box::new(move |bytes| file::measure(world, options, (way, pattern), bytes)))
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
