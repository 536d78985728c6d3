//! A reduction in which each rank folds its own share of every piece.
//!
//! A piece takes two turns. In the first, ranks post their *contributions* to the others' shares,
//! and each folds its own. In the second they post the *results*, and readers collect them. A
//! rank reads 2n(p-1)/p bytes, however many there are. A reduce-scatter is the first turn alone.
//!
//! The turns run C0 C1 R0 C2 R1 … so that there is work to do while a result is on its way.

use ripstop_ops::Stores;

use super::fold::fold;
use super::{
    Exchange, LINE, Pieces, Post, Posts, Protocol, Room, Sources, Team, Tools, Vectors, Who,
};

pub(crate) struct Shared {
    team: Team,
    vectors: Vectors,
    /// Who collects the results; `None` in a reduce-scatter.
    readers: Option<Who>,
    /// Of the whole vector or, in a reduce-scatter, of each rank's block.
    pieces: Pieces,
    /// The most bytes of a piece that one rank folds.
    share: usize,
    /// Where a rank that has no output keeps the shares of two pieces until they are posted.
    results: Vec<u8>,
}

#[derive(Clone, Copy)]
enum Turn {
    Contributions(usize),
    Results(usize),
}

impl Shared {
    pub(super) fn whole(team: Team, vectors: Vectors, readers: Who) -> Self {
        let even = vectors.bytes.div_ceil(team.size).next_multiple_of(LINE);
        let share = even.min(team.piece / team.size / LINE * LINE);
        let pieces = Pieces { total: vectors.bytes, each: share * team.size };
        let results = vec![0; if readers.includes(team.rank) { 0 } else { 2 * share }];
        Self { team, vectors, readers: Some(readers), pieces, share, results }
    }

    #[inline(always)]
    pub(super) fn scattered(team: Team, vectors: Vectors) -> Self {
        let pieces = Pieces::across(team.size - 1, vectors.bytes, team.piece);
        Self { team, vectors, readers: None, pieces, share: pieces.each, results: Vec::new() }
    }

    #[inline(always)]
    fn turn(&self, turn: usize) -> Turn {
        match turn {
            _ if self.readers.is_none() || turn == 0 => Turn::Contributions(turn),
            _ if turn + 1 == self.turns() => Turn::Results(turn / 2),
            _ if turn % 2 == 1 => Turn::Contributions(turn.div_ceil(2)),
            _ => Turn::Results(turn / 2 - 1),
        }
    }

    /// The offset in the input, and the length, of the share of a piece that `rank` folds.
    #[inline(always)]
    fn share(&self, piece: usize, rank: usize) -> (usize, usize) {
        let (offset, len) = self.pieces.get(piece);
        if self.readers.is_none() {
            return (rank * self.vectors.bytes + offset, len);
        }
        let (within, len) = Pieces { total: len, each: self.share }.get(rank);
        (offset + within, len)
    }

    fn collects(&self) -> bool {
        self.readers.is_some_and(|readers| readers.includes(self.team.rank))
    }

    /// Where this rank's folded share of a piece goes.
    #[inline(always)]
    fn result(&mut self, piece: usize) -> *mut u8 {
        match self.readers {
            None => self.vectors.output.wrapping_add(self.pieces.get(piece).0),
            _ if self.collects() => {
                self.vectors.output.wrapping_add(self.share(piece, self.team.rank).0)
            }
            _ => self.results[piece % 2 * self.share..].as_mut_ptr(),
        }
    }
}

impl Protocol for Shared {
    const NAME: &'static str = "slots-shared";

    fn into_exchange(self) -> Exchange {
        Exchange::Shared(self)
    }

    #[inline(always)]
    fn turns(&self) -> usize {
        self.pieces.count() << usize::from(self.readers.is_some())
    }

    fn needs(&self, turn: usize) -> usize {
        match self.turn(turn) {
            Turn::Contributions(_) => 0,
            Turn::Results(piece) => (2 * piece).max(1),
        }
    }

    #[inline(always)]
    fn offers(&self, turn: usize) -> Option<Post> {
        match self.turn(turn) {
            Turn::Contributions(_) => Some(Post {
                len: self.share,
                like: self.vectors.input,
                personal: true,
                mutual: true,
            }),
            Turn::Results(_) if self.readers == Some(Who::Only(self.team.rank)) => None,
            Turn::Results(piece) => Some(Post {
                len: self.share(piece, self.team.rank).1,
                like: self.vectors.output,
                personal: false,
                mutual: false,
            }),
        }
    }

    #[inline(always)]
    unsafe fn write(&self, turn: usize, reader: usize, to: Room) {
        let (me, Vectors { input, output, .. }) = (self.team.rank, self.vectors);
        // SAFETY: shares lie within the vectors, and `to` has room for one.
        unsafe {
            match self.turn(turn) {
                Turn::Contributions(piece) => {
                    let (offset, len) = self.share(piece, reader);
                    to.fill(input.add(offset), len);
                }
                Turn::Results(piece) => {
                    let (offset, len) = self.share(piece, me);
                    let kept = || self.results[piece % 2 * self.share..].as_ptr();
                    to.fill(if self.collects() { output.add(offset) } else { kept() }, len);
                }
            }
        }
    }

    #[inline(always)]
    fn sources(&self, turn: usize) -> Sources {
        let reads = matches!(self.turn(turn), Turn::Contributions(_)) || self.collects();
        self.team.sources(reads.then_some(Who::All))
    }

    #[inline(always)]
    unsafe fn read(&mut self, turn: usize, posts: Posts<'_>, tools: Tools<'_>) {
        let (Team { rank: me, size, .. }, Vectors { kernel, input, output, bytes }) =
            (self.team, self.vectors);
        // All ranks' inputs and outputs pass through the cache.
        let stores =
            tools.kernels.stores(if self.readers.is_some() { 2 } else { size + 1 } * bytes);
        match self.turn(turn) {
            Turn::Contributions(piece) => {
                let (into, (offset, len)) = (self.result(piece), self.share(piece, me));
                let operand = move |rank| match rank == me {
                    true => input.wrapping_add(offset),
                    false => posts.of(rank),
                };
                // A result that is yet to be posted is read again at once.
                let stores = if self.readers.is_some() { Stores::Cached } else { stores };
                // SAFETY: every operand holds this share, and only our own can be the output.
                unsafe { fold(kernel, stores, into, len, size, operand, tools.temporaries) };
            }
            Turn::Results(piece) if self.collects() => {
                for rank in self.team.others() {
                    let (offset, len) = self.share(piece, rank);
                    // SAFETY: the share lies within the output, and its post holds it.
                    unsafe { tools.copy(output.add(offset), posts.of(rank), len, stores) };
                }
            }
            Turn::Results(_) => {}
        }
    }

    #[inline(always)]
    fn hears_from_all(&self) -> bool {
        true
    }

    #[inline(always)]
    fn team(&self) -> Team {
        self.team
    }
}
