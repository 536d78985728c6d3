//! A rank's three spaces, as runs of symbolic bytes. Its size does not depend on their lengths.

use super::flaw::Problem;
use super::terms::Term;
use crate::{Region, Space};

/// `len` bytes of a term, taken from the contributions' byte `origin` on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Run {
    pub(super) term: Term,
    pub(super) origin: usize,
    pub(super) len: usize,
}

impl Run {
    pub(super) fn skip(self, bytes: usize) -> Run {
        Run { origin: self.origin + bytes, len: self.len - bytes, ..self }
    }
}

/// For each space, its runs by rising offset.
#[derive(Default)]
pub(super) struct Memory([Vec<(usize, Run)>; 3]);

impl Memory {
    /// The contents of a region, in as few runs as possible.
    pub(super) fn read(&self, region: Region) -> Result<Vec<Run>, Problem> {
        let stored = &self.0[region.space as usize];
        let mut next = stored.partition_point(|(offset, run)| offset + run.len <= region.offset);
        let (mut runs, mut position) = (Vec::<Run>::new(), region.offset);
        while position < region.end() {
            let Some(&(offset, run)) = stored.get(next).filter(|(offset, _)| *offset <= position)
            else {
                return Err(Problem::Undefined(region));
            };
            let mut run = run.skip(position - offset);
            run.len = run.len.min(region.end() - position);
            match runs.last_mut() {
                Some(last) if last.term == run.term && last.origin + last.len == run.origin => {
                    last.len += run.len;
                }
                _ => runs.push(run),
            }
            position += run.len;
            next += 1;
        }
        Ok(runs)
    }

    pub(super) fn write(&mut self, region: Region, runs: &[Run]) {
        if region.len == 0 {
            return;
        }
        let stored = &mut self.0[region.space as usize];
        let first = stored.partition_point(|(offset, run)| offset + run.len <= region.offset);
        let end = stored.partition_point(|(offset, _)| *offset < region.end());
        let replaced = &stored[first..end];
        let head = (replaced.first().filter(|(offset, _)| *offset < region.offset))
            .map(|&(offset, run)| (offset, Run { len: region.offset - offset, ..run }));
        let tail = (replaced.last().filter(|(offset, run)| offset + run.len > region.end()))
            .map(|&(offset, run)| (region.end(), run.skip(region.end() - offset)));
        let mut position = region.offset;
        let placed = runs.iter().map(|&run| {
            position += run.len;
            (position - run.len, run)
        });
        stored.splice(first..end, head.into_iter().chain(placed).chain(tail));
    }

    pub(super) fn clear_scratch(&mut self) {
        self.0[Space::Scratch as usize].clear();
    }
}
