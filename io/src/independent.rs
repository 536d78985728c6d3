//! A rank reads and writes by itself.
//!
//! It writes each run with a call of its own, because filling the holes between them would undo
//! what others write there meanwhile. It reads across short holes, which is called data sieving.

use std::iter;
use std::ops::Range;

use ripstop::Result;
use ripstop::raw::Runs;

use crate::hints::{Hints, Switch};
use crate::storage::Storage;
use crate::transfer::{Batches, Direction, Transfer};
use crate::view::each_run;

/// A hole of up to this many bytes is read, since a call to a parallel file system costs more.
pub(crate) const SHORT_HOLE: usize = 64 << 10;

/// A read across holes is no longer than this, so that its bytes are still in a cache when they
/// are picked out.
const SIEVE_BYTES: usize = 4 << 20;

/// About how many runs are listed at a time, if they are long.
const RUNS_AT_ONCE: usize = 1024;

/// Moves all batches, and gives the bytes of memory moved.
pub(crate) fn run(
    storage: &Storage,
    hints: &Hints,
    is_atomic: bool,
    mut batches: Batches,
) -> Result<usize> {
    let (span, direction) = (batches.whole.footprint.span(), batches.whole.direction);
    let mut work = || {
        while !batches.has_ended() {
            // SAFETY: the batch is dropped within the statement.
            let moved = transfer(storage, hints, &unsafe { batches.next() })?;
            batches.advance(moved);
        }
        Ok(batches.moved())
    };
    match is_atomic && !span.is_empty() {
        true => storage.locked(span, direction == Direction::Write, work),
        false => work(),
    }
}

/// Gives the bytes moved: all, unless a read meets the end of the file.
pub(crate) fn transfer(storage: &Storage, hints: &Hints, transfer: &Transfer) -> Result<usize> {
    let Transfer { direction, memory, footprint } = transfer;
    let len = footprint.len();
    let step = match len.checked_div(footprint.run_count) {
        Some(run) if memory.is_contiguous() => run.saturating_mul(RUNS_AT_ONCE),
        _ => 0,
    };
    let step = step.max(hints.buffer_bytes);
    let (mut room, mut sieve) = (Vec::new(), Sieve::new(hints));
    for start in (0..len).step_by(step) {
        let positions = start..len.min(start.saturating_add(step));
        let (wanted, runs) = (positions.len(), footprint.runs(positions.clone()));
        match direction {
            Direction::Write => {
                memory.show(positions, &mut room, |it| write(storage, &runs, it))?
            }
            Direction::Read => {
                let read =
                    memory.fill(positions, &mut room, |it| sieve.read(storage, &runs, it))?;
                if read < wanted {
                    return Ok(start + read);
                }
            }
        }
    }
    Ok(len)
}

fn write(storage: &Storage, runs: &[Runs], mut bytes: &[u8]) -> Result<()> {
    joined(runs.iter().flat_map(each_run), 0).try_for_each(|run| {
        storage.write(run.start, bytes.split_off(..run.len()).expect("the runs hold these bytes"))
    })
}

/// Makes one range of each series that ascends with no hole longer than `hole`.
pub(crate) fn joined(
    ranges: impl Iterator<Item = Range<usize>>,
    hole: usize,
) -> impl Iterator<Item = Range<usize>> {
    let mut ranges = ranges.peekable();
    iter::from_fn(move || {
        let mut all = ranges.next()?;
        while let Some(next) = ranges.next_if(|it| (all.end..=all.end + hole).contains(&it.start)) {
            all.end = next.end;
        }
        Some(all)
    })
}

struct Sieve {
    longest_hole: usize,
    longest_read: usize,
    /// The runs of the read in hand.
    runs: Vec<Range<usize>>,
    room: Vec<u8>,
}

impl Sieve {
    fn new(hints: &Hints) -> Self {
        let longest_hole = if hints.sieves_reads == Switch::OFF { 0 } else { SHORT_HOLE };
        let longest_read = SIEVE_BYTES.min(hints.buffer_bytes);
        Self { longest_hole, longest_read, runs: Vec::new(), room: Vec::new() }
    }

    /// Fills `bytes` from these runs, up to the first byte that the file lacks.
    fn read(&mut self, storage: &Storage, runs: &[Runs], bytes: &mut [u8]) -> Result<usize> {
        let (mut runs, mut done) = (joined(runs.iter().flat_map(each_run), 0).peekable(), 0);
        while let Some(mut span) = runs.next() {
            self.runs.clear();
            self.runs.push(span.clone());
            while let Some(run) = runs.next_if(|run| self.reaches(&span, run)) {
                span.end = run.end;
                self.runs.push(run);
            }
            let (moved, found) = self.read_span(storage, &span, &mut bytes[done..])?;
            done += moved;
            if found < span.len() {
                break;
            }
        }
        Ok(done)
    }

    fn reaches(&self, span: &Range<usize>, run: &Range<usize>) -> bool {
        (span.end..=span.end + self.longest_hole).contains(&run.start)
            && run.end - span.start <= self.longest_read
    }

    /// Gives how many bytes it has stored, and how many of the span the file has.
    fn read_span(
        &mut self,
        storage: &Storage,
        span: &Range<usize>,
        bytes: &mut [u8],
    ) -> Result<(usize, usize)> {
        if self.runs.len() == 1 {
            return storage.read(span.start, &mut bytes[..span.len()]).map(|read| (read, read));
        }
        self.room.resize(span.len().max(self.room.len()), 0);
        let (found, mut moved) = (storage.read(span.start, &mut self.room[..span.len()])?, 0);
        for run in &self.runs {
            let [start, end] = [run.start, run.end].map(|offset| found.min(offset - span.start));
            bytes[moved..][..end - start].copy_from_slice(&self.room[start..end]);
            moved += end - start;
        }
        Ok((moved, found))
    }
}
