//! What one rank passes to a collective, and what it must get.

use std::ops::Range;

use super::noise::noise;
use crate::catalogue::Collective::{self, *};
use crate::catalogue::Form;

pub(super) struct Shape {
    pub(super) collective: Collective,
    pub(super) form: Form,
    pub(super) rank: usize,
    ranks: usize,
    /// The items of the size being measured.
    pub(super) len: usize,
    /// The items of each block.
    pub(super) counts: Vec<usize>,
}

impl Shape {
    pub(super) fn new(
        collective: Collective,
        form: Form,
        (rank, ranks): (usize, usize),
        blocks: usize,
        len: usize,
    ) -> Self {
        // A reduce-scatter's size is that of the whole vector, as in OSU's.
        let count = |block| match (collective, form) {
            (ReduceScatter, Form::Even) => len.div_ceil(blocks),
            (ReduceScatter, _) => len / blocks + usize::from(block < len % blocks),
            _ => len,
        };
        Self { collective, form, rank, ranks, len, counts: (0..blocks).map(count).collect() }
    }

    /// The lengths of the input and the output.
    pub(super) fn buffers(&self) -> (usize, usize) {
        let (one, all) = (self.len, self.counts.iter().sum());
        let at_root = if self.rank == 0 { all } else { 0 };
        match self.collective {
            Barrier | Bcast => (0, one),
            Reduce | Gather => (one, at_root),
            Scatter => (at_root, one),
            ReduceScatter => (all, self.counts[self.rank]),
            Allreduce | Scan | Exscan | Allgather | NeighbourAllgather => (one, all),
            Alltoall | NeighbourAlltoall => (all, all),
        }
    }

    pub(super) fn input(&self, rank: usize, at: usize, round: u64) -> u8 {
        let byte = (noise(rank, at, round) >> 56) as u8;
        // At most 16 terms of at most 15, so that every element type sums them exactly.
        match self.collective.reduces() {
            false => byte,
            true if (rank + at) % self.ranks < 16 => 1 + byte % 15,
            true => 0,
        }
    }

    pub(super) fn output(&self, at: usize, round: u64) -> u8 {
        let (ranks, at) = self.origin(at);
        ranks.map(|rank| self.input(rank, at, round)).sum()
    }

    /// An item of the output is the sum of these ranks' inputs at this index.
    fn origin(&self, at: usize) -> (Range<usize>, usize) {
        let Self { rank, ranks, len, .. } = *self;
        let (block, within) = (at / len, at % len);
        let only = |rank| rank..rank + 1;
        let neighbour = (rank + if block == 0 { ranks - 1 } else { 1 }) % ranks;
        match self.collective {
            Barrier | Bcast => (only(0), at),
            Reduce | Allreduce => (0..ranks, at),
            Scan => (0..rank + 1, at),
            Exscan => (0..rank, at),
            ReduceScatter => (0..ranks, self.counts[..rank].iter().sum::<usize>() + at),
            Gather | Allgather => (only(block), within),
            Scatter => (only(0), rank * len + at),
            Alltoall => (only(block), rank * len + within),
            NeighbourAllgather => (only(neighbour), within),
            NeighbourAlltoall => (only(neighbour), (1 - block) * len + within),
        }
    }
}
