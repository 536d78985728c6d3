//! A rank's three spaces, as runs of symbolic bytes. Its size does not depend on their lengths.

use std::collections::VecDeque;

use super::flaw::Problem;
use super::terms::{Term, Terms};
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

/// For each space, its runs by rising offset. Each lane has a scratch of its own.
pub(super) struct Memory {
    spaces: Vec<Vec<(usize, Run)>>,
}

impl Memory {
    pub(super) fn new(lanes: usize) -> Memory {
        Memory { spaces: vec![Vec::new(); index(Space::Scratch, lanes)] }
    }

    /// The contents of a region, in as few runs as possible.
    pub(super) fn read(&self, lane: usize, region: Region) -> Result<Vec<Run>, Problem> {
        let stored = &self.spaces[index(region.space, lane)];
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

    pub(super) fn write(&mut self, lane: usize, region: Region, runs: &[Run]) {
        if region.len == 0 {
            return;
        }
        let stored = &mut self.spaces[index(region.space, lane)];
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

    pub(super) fn clear_scratch(&mut self, lane: usize) {
        self.spaces[index(Space::Scratch, lane)].clear();
    }
}

fn index(space: Space, lane: usize) -> usize {
    space as usize + if space == Space::Scratch { lane } else { 0 }
}

/// `None` unless the two operands are the same whole elements of the contributions.
pub(super) fn reduce(
    terms: &mut Terms,
    left: Vec<Run>,
    right: Vec<Run>,
    element_bytes: usize,
) -> Option<Vec<Run>> {
    let (mut left, mut right) = (VecDeque::from(left), VecDeque::from(right));
    let mut runs = Vec::new();
    while let (Some(a), Some(b)) = (left.pop_front(), right.pop_front()) {
        let len = a.len.min(b.len);
        let whole = a.origin.is_multiple_of(element_bytes) && len.is_multiple_of(element_bytes);
        if a.origin != b.origin || !whole {
            return None;
        }
        runs.push(Run { term: terms.reduce(a.term, b.term), origin: a.origin, len });
        for (run, rest) in [(a, &mut left), (b, &mut right)] {
            if run.len > len {
                rest.push_front(run.skip(len));
            }
        }
    }
    Some(runs)
}

/// Reduces one or more operands along the canonical tree.
pub(super) fn fold(
    terms: &mut Terms,
    mut operands: Vec<Vec<Run>>,
    element_bytes: usize,
) -> Option<Vec<Run>> {
    if operands.len() <= 1 {
        return operands.pop();
    }
    let upper = operands.split_off(operands.len().next_power_of_two() / 2);
    let (left, right) = (fold(terms, operands, element_bytes)?, fold(terms, upper, element_bytes)?);
    reduce(terms, left, right, element_bytes)
}
