//! An aggregator's piece of the file in one round: its buffer, and which bytes of it are wanted.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{iter, mem};

use ripstop::raw::{self, Datatype, Runs};
use ripstop::{ErrorKind, Result};

use crate::independent::{SHORT_HOLE, joined};
use crate::storage::Storage;
use crate::view::each_run;

/// A file's idle buffers, at most two. Touching a new one costs as much as filling it.
#[derive(Clone, Default)]
pub(crate) struct Spares(Arc<Mutex<Vec<Vec<u8>>>>);

impl Spares {
    fn lock(&self) -> MutexGuard<'_, Vec<Vec<u8>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct Piece {
    /// From the lowest byte that is wanted to just past the highest.
    span: Range<usize>,
    /// What each rank wants, by offset in the buffer.
    wanted: Vec<Vec<Runs>>,
    buffer: Vec<u8>,
    spares: Spares,
}

impl Piece {
    /// `wanted` has each rank's runs, which ascend, by offset in the file.
    pub(crate) fn new(mut wanted: Vec<Vec<Runs>>, spares: &Spares) -> Self {
        let start = wanted.iter().filter_map(|runs| runs.first()).map(|it| it.offset).min();
        let end = wanted.iter().filter_map(|runs| runs.last()).map(|it| bounds(it).end).max();
        let span = start.unwrap_or(0) as usize..end.unwrap_or(0);
        wanted.iter_mut().flatten().for_each(|runs| runs.offset -= span.start as isize);
        let spare = spares.lock().pop().filter(|buffer| buffer.len() >= span.len());
        let buffer = spare.unwrap_or_else(|| vec![0; span.len().next_power_of_two()]);
        Self { span, wanted, buffer, spares: spares.clone() }
    }

    pub(crate) fn len(&self) -> usize {
        self.span.len()
    }

    /// Each rank's bytes, as one item of a type at an address; `None` if it has none.
    pub(crate) fn parts(&mut self) -> Vec<Option<(*mut u8, Datatype)>> {
        let address = self.buffer.as_mut_ptr();
        let part = |runs: &Vec<_>| (!runs.is_empty()).then(|| (address, Datatype::of_runs(runs)));
        self.wanted.iter().map(part).collect()
    }

    /// Writes each stretch that the ranks have covered between them, and nothing else.
    pub(crate) fn write(&self, storage: &Storage) -> Result<()> {
        let wanted = Vec::from_iter(self.wanted.iter().flatten().copied());
        let write =
            |run: Range<usize>| storage.write(self.span.start + run.start, &self.buffer[run]);
        Coverage::of(&wanted, self.len()).runs().try_for_each(write)
    }

    /// Reads what is wanted, and short holes in that.
    pub(crate) fn read(&mut self, storage: &Storage) -> Result<()> {
        let filled = |runs: &Runs| match runs.stride as usize {
            stride if stride > runs.len + SHORT_HOLE => *runs,
            _ => Runs { len: bounds(runs).len(), stride: 0, count: 1, ..*runs },
        };
        let wanted = Vec::from_iter(self.wanted.iter().flatten().map(filled));
        for run in joined(Coverage::of(&wanted, self.len()).runs(), SHORT_HOLE) {
            let (offset, len) = (self.span.start + run.start, run.len());
            if storage.read(offset, &mut self.buffer[run])? < len {
                let error =
                    raw::error(ErrorKind::Io, "it was made shorter while it was being read");
                return Err(storage.site.claim(error));
            }
        }
        Ok(())
    }
}

impl Drop for Piece {
    fn drop(&mut self) {
        self.spares.lock().push(mem::take(&mut self.buffer));
    }
}

fn bounds(&Runs { offset, len, stride, count }: &Runs) -> Range<usize> {
    offset as usize..offset as usize + (count - 1) * stride as usize + len
}

/// The union of runs, found without sorting them: a bit for each grain, which is the largest power
/// of two that divides all their offsets and lengths.
struct Coverage {
    bits: Vec<u64>,
    grain_bits: u32,
}

impl Coverage {
    fn of(runs: &[Runs], len: usize) -> Self {
        let numbers = runs.iter().map(|it| (it.offset | it.stride) as usize | it.len);
        let grain_bits = numbers.fold(1 << 30, |all, number| all | number).trailing_zeros();
        // The last bit stays clear, so that every run ends.
        let mut coverage = Self { bits: vec![0; (len >> grain_bits) / 64 + 1], grain_bits };
        runs.iter().flat_map(each_run).for_each(|run| coverage.mark(run));
        coverage
    }

    #[inline]
    fn mark(&mut self, run: Range<usize>) {
        let (first, last) = (run.start >> self.grain_bits, (run.end >> self.grain_bits) - 1);
        let (head, tail) = (!0 << (first % 64), !0 >> (63 - last % 64));
        match &mut self.bits[first / 64..=last / 64] {
            [only] => *only |= head & tail,
            [first, between @ .., last] => {
                between.fill(!0);
                (*first, *last) = (*first | head, *last | tail);
            }
            [] => unreachable!("no run is empty"),
        }
    }

    /// In ascending order, each as long as it can be.
    fn runs(self) -> impl Iterator<Item = Range<usize>> {
        let mut end = 0;
        iter::from_fn(move || {
            let start = self.next(end, true)?;
            end = self.next(start, false)?;
            Some(start << self.grain_bits..end << self.grain_bits)
        })
    }

    /// The first grain from `start` on that is covered, or that is not.
    fn next(&self, start: usize, covered: bool) -> Option<usize> {
        let mut mask = !0 << (start % 64);
        self.bits.iter().enumerate().skip(start / 64).find_map(|(index, &word)| {
            let found = if covered { word } else { !word } & mem::replace(&mut mask, !0);
            (found != 0).then(|| 64 * index + found.trailing_zeros() as usize)
        })
    }
}
