//! The collectives that only move data. Each byte is copied twice: to a post, and from it.

use ripstop_ops::Stores;

use super::{Pieces, Posts, Protocol, Sources, Team, Tools, Who};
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
        let source = if from_output { &call.output } else { &call.input }.clone();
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
    fn offers(&self, turn: usize) -> Option<usize> {
        let (Team { rank, size }, (_, len)) = (self.team, self.pieces.get(turn));
        match self.flow {
            Flow::Bcast(root) => (root == rank).then_some(len),
            Flow::Gather(readers) => (readers != Who::Only(rank)).then_some(len),
            Flow::Scatter(posters) => posters.includes(rank).then_some((size - 1) * len),
        }
    }

    #[inline(always)]
    unsafe fn write(&self, turn: usize, to: *mut u8) {
        let (me, block, (offset, len)) = (self.team.rank, self.pieces.total, self.pieces.get(turn));
        // SAFETY: these are pieces of the source's blocks, and `to` has room for them.
        unsafe {
            match self.flow {
                Flow::Gather(_) if self.in_place => self.source.pack(me * block + offset, to, len),
                Flow::Bcast(_) | Flow::Gather(_) => self.source.pack(offset, to, len),
                Flow::Scatter(_) => self.team.others().for_each(|rank| {
                    self.source.pack(
                        rank * block + offset,
                        to.add(Team::slot(me, rank) * len),
                        len,
                    );
                }),
            }
        }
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
                    let skip = if personal { Team::slot(poster, me) * len } else { 0 };
                    self.store(at, posts.of(poster).add(skip), len, stores, &tools);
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
