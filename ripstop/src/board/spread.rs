//! The collectives that only move data. Each byte is copied twice: to a post, and from it.

use ripstop_ops::Stores;

use super::{Exchange, Pieces, Post, Posts, Protocol, Room, Sources, Team, Tools, Who};
use crate::buffer::Stream;

pub(crate) struct Spread {
    team: Team,
    flow: Flow,
    /// `None` if what this rank sends lies in the output.
    input: Option<Stream>,
    /// Whether this rank's block for itself has to be copied.
    copies_own_block: bool,
    output: Stream,
    /// Of one block.
    pieces: Pieces,
}

#[derive(Clone, Copy)]
pub(crate) enum Flow {
    /// The root's one block goes to everybody.
    Bcast(usize),
    /// Everybody's one block goes to these readers: a gather or an allgather.
    Gather(Who),
    /// These posters have a block for everybody: a scatter or an alltoall.
    Scatter(Who),
}

impl Spread {
    #[inline(always)]
    pub(crate) fn new(
        team: Team,
        flow: Flow,
        input: Option<Stream>,
        output: Stream,
        bytes: usize,
    ) -> Self {
        let blocks = if let Flow::Scatter(_) = flow { team.size - 1 } else { 1 };
        let pieces = Pieces::across(blocks, bytes, team.piece);
        Self { team, flow, copies_own_block: input.is_some(), input, output, pieces }
    }

    /// For the root of a scatter in place.
    pub(super) fn leaving_own_block(self) -> Self {
        Self { copies_own_block: false, ..self }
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
            match &self.output {
                Stream::Contiguous(output) => tools.copy(output.add(offset), from, len, stores),
                scattered => scattered.unpack(offset, from, len),
            }
        }
    }
}

impl Protocol for Spread {
    const NAME: &'static str = "slots-spread";

    fn into_exchange(self) -> Exchange {
        Exchange::Spread(self)
    }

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
        let like = self.input.as_ref().unwrap_or(&self.output).contiguous().unwrap_or_default();
        posts.then_some(Post { len: self.pieces.get(turn).1, like, personal, mutual })
    }

    #[inline(always)]
    unsafe fn write(&self, turn: usize, reader: usize, to: Room) {
        let (offset, len) = self.pieces.get(turn);
        let block = match self.flow {
            Flow::Gather(_) if self.input.is_none() => self.team.rank,
            Flow::Bcast(_) | Flow::Gather(_) => 0,
            Flow::Scatter(_) => reader,
        };
        let at = block * self.pieces.total + offset;
        // SAFETY: this is a piece of one of the source's blocks, and `to` has room for it.
        unsafe {
            match (&self.input, &self.output) {
                (Some(Stream::Contiguous(source)), _) | (None, Stream::Contiguous(source)) => {
                    to.fill(source.add(at), len);
                }
                (Some(scattered), _) | (None, scattered) => scattered.pack(at, to.address, len),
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
                    self.store(at, posts.of(poster), len, stores, &tools);
                } else if let (Some(input), true) = (&self.input, self.copies_own_block) {
                    let from = if personal { me * block + offset } else { offset };
                    match input.run(from, len) {
                        Some(own) => self.store(at, own, len, stores, &tools),
                        None => self.output.copy_from(at, input, from, len),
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
