//! The collectives that only move data. Each byte is copied twice: to a post, and from it.

use ripstop_ops::Stores;

use super::{Pieces, Post, Posts, Protocol, Sources, Team, Tools, Who};
use crate::collective::Call;
use crate::raw::Stream;

pub(crate) struct Spread {
    team: Team,
    flow: Flow,
    in_place: bool,
    /// What this rank sends from, which in place may be the output.
    source: Stream,
    output: Stream,
    /// Of one block.
    pieces: Pieces,
}

#[derive(Clone, Copy)]
pub(super) enum Flow {
    /// The root's one block goes to everybody.
    Bcast(usize),
    /// Everybody's one block goes to these readers: a gather or an allgather.
    Gather(Who),
    /// These posters have a block for everybody: a scatter or an alltoall.
    Scatter(Who),
}

impl Spread {
    #[inline(always)]
    pub(super) fn new(team: Team, call: &Call, flow: Flow, bytes: usize, piece: usize) -> Self {
        let (from_output, blocks) = match flow {
            Flow::Bcast(_) => (true, 1),
            Flow::Gather(_) => (call.in_place, 1),
            Flow::Scatter(posters) => (call.in_place && posters == Who::All, team.size - 1),
        };
        let source = if from_output { call.output.clone() } else { call.input.clone() };
        let pieces = Pieces::across(blocks, bytes, piece);
        Self { team, flow, in_place: call.in_place, source, output: call.output.clone(), pieces }
    }

    /// Copies part of a post to the output.
    #[inline(always)]
    unsafe fn store(
        &self,
        offset: usize,
        from: *const u8,
        len: usize,
        stores: Stores,
        tools: &Tools<'_>,
    ) {
        // SAFETY: the caller passes a range of the output, and a post that holds `len` bytes.
        unsafe {
            match self.output.run(offset, len) {
                Some(to) if stores == Stores::Streaming => {
                    tools.kernels.copy(to, from, len, stores)
                }
                _ => self.output.unpack(offset, from, len),
            }
        }
    }
}

impl Protocol for Spread {
    const NAME: &'static str = "slots-spread";

    #[inline(always)]
    fn turns(&self) -> usize {
        self.pieces.count()
    }

    fn needs(&self, _: usize) -> usize {
        0
    }

    #[inline(always)]
    fn offers(&self, turn: usize) -> Option<Post> {
        let me = self.team.rank;
        let (posts, personal, mutual) = match self.flow {
            Flow::Bcast(root) => (root == me, false, false),
            Flow::Gather(readers) => (readers != Who::Only(me), false, readers == Who::All),
            Flow::Scatter(posters) => (posters.includes(me), true, posters == Who::All),
        };
        posts.then_some(Post { len: self.pieces.get(turn).1, personal, mutual })
    }

    #[inline(always)]
    unsafe fn write(&self, turn: usize, reader: usize, to: *mut u8) {
        let (offset, len) = self.pieces.get(turn);
        let block = match self.flow {
            Flow::Gather(_) if self.in_place => self.team.rank,
            Flow::Bcast(_) | Flow::Gather(_) => 0,
            Flow::Scatter(_) => reader,
        };
        // SAFETY: this is a piece of one of the source's blocks, and `to` has room for it.
        unsafe { self.source.pack(block * self.pieces.total + offset, to, len) };
    }

    #[inline(always)]
    fn sources(&self, _: usize) -> Sources {
        self.team.sources(match self.flow {
            Flow::Bcast(root) => Some(Who::Only(root)),
            Flow::Gather(readers) => readers.includes(self.team.rank).then_some(Who::All),
            Flow::Scatter(posters) => Some(posters),
        })
    }

    #[inline(always)]
    unsafe fn read(&mut self, turn: usize, posts: Posts<'_>, tools: Tools<'_>) {
        let (me, block, (offset, len)) = (self.team.rank, self.pieces.total, self.pieces.get(turn));
        let (sources, personal) = (self.sources(turn), matches!(self.flow, Flow::Scatter(_)));
        let stores = tools.kernels.stores((sources.count + 1) * block);
        for index in 0..sources.count {
            let (poster, at) = (sources.rank(index), index * block + offset);
            // SAFETY: the output has a block for each source, and each post has our piece of it.
            unsafe {
                if poster != me {
                    self.store(at, posts.of(poster), len, stores, &tools);
                } else if !self.in_place && !matches!(self.flow, Flow::Bcast(_)) {
                    let from = if personal { me * block + offset } else { offset };
                    match self.source.run(from, len) {
                        Some(own) => self.store(at, own, len, stores, &tools),
                        None => self.output.copy_from(at, &self.source, from, len),
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn hears_from_all(&self) -> bool {
        self.sources(0).count == self.team.size
    }

    #[inline(always)]
    fn team(&self) -> Team {
        self.team
    }
}
