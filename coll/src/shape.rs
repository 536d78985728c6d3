//! What all ranks know of a call.

use crate::host_tree::{Grouping, Rule};
use crate::segment::SCRATCH_LIMIT;
use crate::step::POST_BYTES;
use crate::{Blocks, Collective, Layout, Link, Root};

/// A turn is made long enough to give each reader this much, if a post can hold that.
const LEAST_SHARE: usize = 1024;

/// The inputs to the choice of an algorithm, which are the same on every rank.
pub(crate) struct Shape<'a> {
    pub(crate) layout: &'a Layout,
    pub(crate) link: Link,
    /// Whether a reduction must follow the canonical tree.
    pub(crate) reproducible: bool,
    /// As [`Tuning::crowded`](crate::Tuning::crowded).
    pub(crate) crowded: bool,
    /// As [`Tuning::user_operation`](crate::Tuning::user_operation).
    pub(crate) user_operation: bool,
    /// What a rank posts in one turn.
    pub(crate) post_bytes: usize,
    /// What is cut into segments: the vector, or the longest block if all ranks know it.
    pub(crate) bytes: usize,
    /// All blocks together, if all ranks know them.
    pub(crate) total: usize,
    pub(crate) element_bytes: usize,
    /// `None` if nothing is reduced.
    pub(crate) commutative: Option<bool>,
    /// Whether this is a v or w call.
    pub(crate) varying: bool,
}

impl<'a> Shape<'a> {
    /// `rank` only says which of a rooted call's arguments count. A turn is made of
    /// `piece_bytes`, unless that would leave each reader less than a few lines.
    pub(crate) fn new(
        collective: &Collective,
        rank: usize,
        layout: &'a Layout,
        link: Link,
        piece_bytes: usize,
    ) -> Self {
        let for_all = layout.summary().most_on_a_host * LEAST_SHARE;
        let mut shape = Shape {
            layout,
            link,
            reproducible: false,
            crowded: false,
            user_operation: false,
            post_bytes: piece_bytes.max(for_all).min(POST_BYTES),
            bytes: 0,
            total: 0,
            element_bytes: 1,
            commutative: None,
            varying: false,
        };
        match collective {
            Collective::Barrier | Collective::Neighbours { .. } => {}
            Collective::Bcast { bytes, .. } => shape.bytes = *bytes,
            Collective::Reduce { vector, .. }
            | Collective::Allreduce { vector }
            | Collective::Scan { vector }
            | Collective::Exscan { vector } => {
                shape.bytes = vector.count * vector.element_bytes;
                shape.set_operation(vector.element_bytes, vector.commutative);
            }
            Collective::ReduceScatter { blocks, element_bytes, commutative } => {
                shape.set_blocks(blocks);
                shape.set_operation(*element_bytes, *commutative);
                if layout.remote_ranks().is_some() {
                    // The two groups agree on nothing but the total.
                    shape.bytes = shape.total;
                }
            }
            Collective::Gather { blocks: Blocks::Varying(_), .. }
            | Collective::Scatter { blocks: Blocks::Varying(_), .. }
            | Collective::Alltoall { receive: Blocks::Varying(_), .. } => shape.varying = true,
            Collective::Gather { own, root, .. } | Collective::Scatter { own, root, .. }
                if *root != Root::Rank(rank) =>
            {
                shape.set_blocks(&Blocks::Uniform(*own));
            }
            Collective::Gather { blocks, .. }
            | Collective::Scatter { blocks, .. }
            | Collective::Allgather { blocks, .. }
            | Collective::Alltoall { receive: blocks, .. } => shape.set_blocks(blocks),
        }
        shape
    }

    fn set_operation(&mut self, element_bytes: usize, commutative: bool) {
        self.element_bytes = element_bytes.max(1);
        self.commutative = Some(commutative);
    }

    fn set_blocks(&mut self, blocks: &Blocks) {
        (self.bytes, self.total, self.varying) = match blocks {
            Blocks::Uniform(len) => (*len, len * self.ranks(), false),
            Blocks::Varying(lens) => {
                (lens.iter().copied().fold(0, usize::max), lens.iter().sum(), true)
            }
        };
    }

    pub(crate) fn ranks(&self) -> usize {
        self.layout.ranks()
    }

    pub(crate) fn places(&self) -> Grouping<'a> {
        Grouping::new(self.layout, Rule::Places)
    }

    pub(crate) fn subtrees(&self) -> Grouping<'a> {
        Grouping::new(self.layout, Rule::subtrees(self.element_bytes))
    }

    /// Whether a turn can hold an element for every reader.
    pub(crate) fn fits_slots(&self) -> bool {
        self.element_bytes * (self.layout.summary().most_on_a_host - 1) <= POST_BYTES
    }

    /// How many segments run at once. While one lane computes or waits for a handshake, a second
    /// keeps the link busy. Phases in shared memory and on the network each need such a pair.
    pub(crate) fn lanes(&self) -> usize {
        let has_both = (2..self.ranks()).contains(&self.layout.hosts());
        // An intercommunicator's groups must agree, whatever their layouts.
        if has_both && self.layout.remote_ranks().is_none() { 4 } else { 2 }
    }

    /// The scratch that an algorithm may use for one segment.
    fn lane_scratch(&self) -> usize {
        SCRATCH_LIMIT / self.lanes()
    }

    /// The length of a pipelined message: long enough to hide a handshake on the other lane and to
    /// repay the gaps that it costs the core, and otherwise short enough to be reduced while it
    /// is still in the cache.
    pub(crate) fn piece(&self) -> usize {
        let link = &self.link;
        // Over tcp, 2 MiB took a quarter less time in pieces of 1 MiB than of 256 KiB.
        let seconds = (6 * link.latency).max(40 * link.gap).as_secs_f64();
        ((seconds * link.bandwidth as f64) as usize).clamp(256 << 10, 1 << 20).next_power_of_two()
    }

    /// The segment of an algorithm that sends it whole, and keeps `copies` of it in scratch.
    pub(crate) fn whole_segment(&self, copies: usize) -> usize {
        self.piece().min(self.lane_scratch() / copies.max(1))
    }

    /// The segment of an algorithm that cuts it into `blocks`, and keeps `copies` of it in scratch.
    pub(crate) fn cut_segment(&self, blocks: usize, copies: usize) -> usize {
        (blocks * self.piece()).min(self.lane_scratch() / copies)
    }

    /// The lanes of an algorithm that cuts a vector into slices. On one host a third lane posts
    /// while the first waits for results.
    pub(crate) fn sliced_lanes(&self) -> usize {
        if self.layout.hosts() == 1 { 3 } else { self.lanes() }
    }

    /// The segment of such an algorithm with so many `rails`, if it keeps `copies` in scratch. On
    /// one host it is about one turn, so that a slice is still in the cache when it is posted.
    pub(crate) fn sliced_segment(&self, rails: usize, blocks_each: usize, copies: usize) -> usize {
        let wanted = match self.layout.hosts() {
            1 => self.post_bytes.max(rails * 4 * LEAST_SHARE),
            _ => rails * blocks_each * self.piece(),
        };
        wanted.min(SCRATCH_LIMIT / self.sliced_lanes() / copies)
    }

    /// The segment of an algorithm that keeps one of its `blocks` at a time in scratch.
    pub(crate) fn streamed_segment(&self, blocks: usize) -> usize {
        let block = self.whole_segment(1);
        (block - block % self.element_bytes) * blocks
    }

    /// The segment of an algorithm in which each rank keeps its block from every rank in scratch.
    pub(crate) fn transposed_segment(&self) -> usize {
        let block = self.piece().min(self.lane_scratch() / self.ranks());
        (block - block % self.element_bytes) * self.ranks()
    }
}
