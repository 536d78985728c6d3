//! A reduction in which whoever wants the result reads all contributions and folds them itself.
//!
//! It has the fewest turns, but a reader takes in (p-1)n bytes. Where everybody reads and there
//! are many ranks, it goes in stages: a rank folds 16 posts, posts the result, and folds 16 such.

use ripstop_ops::Stores;

use super::fold::fold;
use super::{
    Exchange, Host, Pieces, Post, Posts, Protocol, Room, Sources, Team, Tools, Vectors, Who,
};

/// The bytes that a rank can read in the time that one more turn costs.
const TURN_BYTES: usize = 4096;
/// The same where ranks share CPUs, and a turn costs each a switch of context.
const CROWDED_TURN_BYTES: usize = 32 << 10;

pub(crate) struct Direct {
    team: Team,
    vectors: Vectors,
    readers: Who,
    /// More than one only where there is one stage.
    pieces: Pieces,
    stages: usize,
}

impl Direct {
    /// `None` if the vector is too long for this to be the best way.
    #[inline(always)]
    pub(crate) fn new(team: Team, vectors: Vectors, readers: Who) -> Option<Self> {
        let (stages, longest) = match readers {
            Who::All => (team.stages, team.direct_bytes[0]),
            Who::Only(_) => (1, team.direct_bytes[1]),
        };
        let pieces = Pieces { total: vectors.bytes, each: team.piece };
        (vectors.bytes <= longest).then_some(Self { team, vectors, readers, pieces, stages })
    }

    /// The length up to which reading `posts` whole vectors beats [`Shared`](super::Shared), which
    /// reads 2n(p-1)/p bytes but takes one more turn, with a flag from each of the `p` ranks. With
    /// two ranks both read the same, so there is no limit.
    pub(super) fn longest(p: usize, posts: usize, host: Host) -> usize {
        let turn = if host.crowded { CROWDED_TURN_BYTES } else { TURN_BYTES };
        let saved = p * (turn + p * super::LINE);
        saved.checked_div(posts * p - 2 * (p - 1)).unwrap_or(usize::MAX)
    }

    /// A turn's stage, the offset and length of its piece, and where this rank's operand is.
    #[inline(always)]
    fn part(&self, turn: usize) -> (usize, usize, usize, *const u8) {
        let (stage, piece) = if self.stages == 1 { (0, turn) } else { (turn, 0) };
        let (offset, len) = self.pieces.get(piece);
        let own = if stage == 0 { self.vectors.input } else { self.vectors.output };
        (stage, offset, len, own.wrapping_add(offset))
    }
}

impl Protocol for Direct {
    const NAME: &'static str = "slots-direct";

    fn into_exchange(self) -> Exchange {
        Exchange::Direct(self)
    }

    #[inline(always)]
    fn turns(&self) -> usize {
        self.stages * self.pieces.count()
    }

    fn needs(&self, turn: usize) -> usize {
        self.part(turn).0
    }

    #[inline(always)]
    fn offers(&self, turn: usize) -> Option<Post> {
        let mutual = self.readers == Who::All && self.stages == 1;
        let (_, _, len, like) = self.part(turn);
        let post = Post { len, like, personal: false, mutual };
        (self.readers != Who::Only(self.team.rank)).then_some(post)
    }

    #[inline(always)]
    unsafe fn write(&self, turn: usize, _: usize, to: Room) {
        let (_, _, len, own) = self.part(turn);
        // SAFETY: the piece lies within the vector, and `to` has room for it.
        unsafe { to.fill(own, len) };
    }

    #[inline(always)]
    fn sources(&self, turn: usize) -> Sources {
        match self.readers {
            Who::All => self.team.stage(self.part(turn).0),
            Who::Only(root) => self.team.sources((root == self.team.rank).then_some(Who::All)),
        }
    }

    #[inline(always)]
    unsafe fn read(&mut self, turn: usize, posts: Posts<'_>, tools: Tools<'_>) {
        let (sources, (_, offset, len, own)) = (self.sources(turn), self.part(turn));
        let me = self.team.rank;
        let operand = move |index| match sources.rank(index) {
            rank if rank == me => own,
            rank => posts.of(rank),
        };
        let Vectors { kernel, output, bytes, .. } = self.vectors;
        // The input passes through the cache as well.
        let stores = if len == bytes { Stores::Cached } else { tools.kernels.stores(2 * bytes) };
        if sources.count > 0 {
            // SAFETY: every operand holds this piece, and only our own can be the output.
            unsafe {
                fold(
                    kernel,
                    stores,
                    output.add(offset),
                    len,
                    sources.count,
                    operand,
                    tools.temporaries,
                );
            }
        }
    }

    #[inline(always)]
    fn hears_from_all(&self) -> bool {
        self.readers.includes(self.team.rank)
    }

    #[inline(always)]
    fn team(&self) -> Team {
        self.team
    }
}
