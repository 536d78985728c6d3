//! Parts of a slice that are sent or received where they lie.

use std::marker::PhantomData;
use std::ops::Range;

use super::{Data, data};
use crate::datatype::{Block, Constructor, Datatype};
use crate::error::ensure;
use crate::{Error, ErrorKind, Result};

/// Chosen items of a slice, such as a column of a matrix: what MPI calls a derived datatype.
///
/// Make it once and give it to [`Call::send_layout`](super::Call::send_layout) or
/// [`Call::receive_layout`](super::Call::receive_layout). A call fails, touching nothing, if the
/// layout reaches past the slice or would have an item written twice.
#[derive(Clone, Debug)]
pub struct Layout<T> {
    /// One for each rank or neighbour, or only one. Each is placed from the start of the slice.
    blocks: Vec<Datatype>,
    /// The items of all blocks, by where they start.
    runs: Vec<Range<usize>>,
    /// The shortest slice that holds them.
    reach: usize,
    repeats: bool,
    items: PhantomData<fn(T) -> T>,
}

impl<T: Data> Layout<T> {
    /// These ranges of a slice, in the order given.
    ///
    /// ```
    /// # use ripstop::{Call, Layout};
    /// # let world = ripstop::init()?;
    /// let ends = Layout::ranges([4..5, 0..2])?;
    /// let mut all = vec![0; 3 * world.size()];
    /// world.run(Call::allgather(&[10, 11, 12, 13, 14], &mut all).send_layout(&ends))?;
    /// assert_eq!(all[..3], [14, 10, 11]);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn ranges(ranges: impl IntoIterator<Item = Range<usize>>) -> Result<Self> {
        let runs: Vec<_> = ranges.into_iter().filter(|run| !run.is_empty()).collect();
        let block = |run: &Range<usize>| {
            isize::try_from(run.end).map_err(|_| too_large())?;
            Ok(Block { length: run.len(), displacement: run.start as isize })
        };
        let blocks = runs.iter().map(block).collect::<Result<_>>()?;
        let indexed = Constructor::Indexed { blocks, item: data::datatype::<T>() };
        Ok(Self::of(vec![Datatype::new(indexed).map_err(|_| too_large())?], runs))
    }

    /// `count` ranges like `first`, each `stride` items after the one before.
    ///
    /// ```
    /// # use ripstop::{Call, Layout};
    /// # let world = ripstop::init()?;
    /// let mut matrix = [0; 3 * 3];
    /// let middle_column = Layout::strided(1..2, 3, 3)?;
    /// world.send(&[1, 2, 3], world.rank(), 0)?;
    /// world.run(Call::receive(&mut matrix, world.rank(), 0).receive_layout(&middle_column))?;
    /// assert_eq!(matrix, [0, 1, 0, 0, 2, 0, 0, 3, 0]);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn strided(first: Range<usize>, stride: usize, count: usize) -> Result<Self> {
        let last = stride.checked_mul(count.saturating_sub(1));
        last.and_then(|last| last.checked_add(first.start.max(first.end))).ok_or_else(too_large)?;
        Self::ranges((0..count).map(|at| first.start + at * stride..first.end + at * stride))
    }

    /// The blocks of several layouts, for a buffer that has one for each rank or neighbour. This
    /// is how MPI's displacements and its `w` calls are written.
    ///
    /// ```
    /// # use ripstop::{Call, Layout};
    /// # let world = ripstop::init()?;
    /// // Each rank's two items become its column of a matrix.
    /// let ranks = world.size();
    /// let columns = (0..ranks).map(|rank| Layout::strided(rank..rank + 1, ranks, 2));
    /// let columns = Layout::blocks(columns.collect::<Result<Vec<_>, _>>()?);
    /// let mut matrix = vec![0; 2 * ranks];
    /// world.run(Call::allgather(&[1, 2], &mut matrix).receive_layout(&columns))?;
    /// assert_eq!(matrix[ranks..], vec![2; ranks]);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn blocks(layouts: impl IntoIterator<Item = Self>) -> Self {
        let (mut blocks, mut runs) = (Vec::new(), Vec::new());
        for layout in layouts {
            blocks.extend(layout.blocks);
            runs.extend(layout.runs);
        }
        Self::of(blocks, runs)
    }

    fn of(blocks: Vec<Datatype>, mut runs: Vec<Range<usize>>) -> Self {
        runs.sort_by_key(|run| run.start);
        let reach = runs.iter().map(|run| run.end).max().unwrap_or(0);
        let repeats = runs.windows(2).any(|pair| pair[1].start < pair[0].end);
        Self { blocks, runs, reach, repeats, items: PhantomData }
    }

    /// The datatypes of its blocks, if there are `count` and all lie within `len` items.
    pub(super) fn blocks_within(&self, count: usize, len: usize) -> Result<&[Datatype]> {
        let (blocks, reach) = (self.blocks.len(), self.reach);
        ensure!(blocks == count, Count, "the layout has {blocks} blocks, but {count} are needed");
        ensure!(reach <= len, Buffer, "the layout spans {reach} items, but the slice has {len}");
        Ok(&self.blocks)
    }

    pub(super) fn check_writable(&self) -> Result<()> {
        ensure!(!self.repeats, Buffer, "the layout to receive into names an item twice");
        Ok(())
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        let (mut ours, mut theirs) = (&self.runs[..], &other.runs[..]);
        while let ([a, after_a @ ..], [b, after_b @ ..]) = (ours, theirs) {
            if a.end <= b.start {
                ours = after_a;
            } else if b.end <= a.start {
                theirs = after_b;
            } else {
                return true;
            }
        }
        false
    }
}

fn too_large() -> Error {
    Error::new(ErrorKind::Buffer, "the layout reaches beyond any slice")
}
