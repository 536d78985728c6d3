//! Where blocks begin and end.

use std::iter;
use std::ops::Range;
use std::sync::Arc;

use crate::hardware::CACHE_LINE;
use crate::{Blocks, Region, Space};

/// Maps a block's index to its first byte, and the number of blocks to the total length.
pub(crate) trait Cut: Fn(usize) -> usize + Copy {
    fn block(self, whole: Region, index: usize) -> Region {
        self.run(whole, index..index + 1)
    }

    fn run(self, whole: Region, blocks: Range<usize>) -> Region {
        whole.part(self(blocks.start)..self(blocks.end))
    }
}

impl<F: Fn(usize) -> usize + Copy> Cut for F {}

/// Blocks that differ by at most one element, the longer ones spread evenly.
pub(crate) fn evenly(bytes: usize, element_bytes: usize, parts: usize) -> impl Cut {
    let elements = bytes / element_bytes;
    move |index| elements * index / parts * element_bytes
}

/// Like [`evenly`], but long blocks begin whole cache lines apart, which makes them faster to copy.
/// It also gives a length that no block exceeds.
pub(crate) fn by_lines(bytes: usize, element_bytes: usize, parts: usize) -> (impl Cut, usize) {
    let lines = whole_lines(element_bytes);
    let unit = if bytes / parts >= 16 * lines { lines } else { element_bytes };
    let units = bytes.div_ceil(unit);
    (move |index| (units * index / parts * unit).min(bytes), units.div_ceil(parts) * unit)
}

/// The fewest bytes that are both whole elements and whole cache lines.
pub(crate) fn whole_lines(element_bytes: usize) -> usize {
    element_bytes * (CACHE_LINE >> element_bytes.trailing_zeros().min(CACHE_LINE.ilog2()))
}

/// A caller's [`Blocks`], with each one's start at hand.
#[derive(Clone)]
pub(crate) enum Table {
    Uniform(usize),
    Starts(Arc<[usize]>),
}

impl Table {
    pub(crate) fn new(blocks: &Blocks) -> Table {
        Table::mapped(blocks, |len| len)
    }

    /// The table of blocks whose lengths are `map` of the given ones.
    pub(crate) fn mapped(blocks: &Blocks, map: fn(usize) -> usize) -> Table {
        match blocks {
            Blocks::Uniform(len) => Table::Uniform(map(*len)),
            Blocks::Varying(lens) => {
                let mut end = 0;
                let ends = lens.iter().map(|&len| {
                    end += map(len);
                    end
                });
                Table::Starts(iter::once(0).chain(ends).collect())
            }
        }
    }

    pub(crate) fn start(&self, index: usize) -> usize {
        match self {
            Table::Uniform(len) => index * len,
            Table::Starts(starts) => starts[index],
        }
    }

    pub(crate) fn block(&self, space: Space, index: usize) -> Region {
        self.run(space, index..index + 1)
    }

    pub(crate) fn run(&self, space: Space, blocks: Range<usize>) -> Region {
        Region::new(space, self.start(blocks.start)..self.start(blocks.end))
    }

    /// The block that holds this byte.
    pub(crate) fn index_at(&self, offset: usize) -> usize {
        match self {
            Table::Uniform(len) => offset / len,
            Table::Starts(starts) => starts.partition_point(|&start| start <= offset) - 1,
        }
    }
}
