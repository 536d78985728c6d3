//! Collectives inside a host, worked straight out of [shared slots](ripstop_fabric::slots).
//!
//! A call is a fixed number of turns. In each, a rank posts what others need from it and reads
//! what it needs from them. A long vector flows in *pieces* that fit the cache, a turn or two for
//! each, and a rank posts the next piece before it reads the last. Every reduction follows the
//! canonical tree, as the plans do that replace these protocols when no page is free.

mod barrier;
mod direct;
mod fold;
mod run;
mod shared;
mod spread;

use std::ops::RangeInclusive;

use ripstop_coll::{Blocks, Collective as Shape, Root};
use ripstop_fabric::slots::{self, Channel, Post, Room};
use ripstop_ops::{Kernel, Kernels, Stores};

pub(crate) use barrier::Barrier;
pub(crate) use direct::Direct;
pub(crate) use fold::Temporaries;
pub(crate) use run::begin;
use shared::Shared;
pub(crate) use spread::{Flow, Spread};

use crate::collective::{Call, Collectives};
use crate::operation::Reducer;

/// The sizes of communicator that use slots. The largest still posts a line for each rank.
const RANKS: RangeInclusive<usize> = 2..=Channel::POST_BYTES / LINE;

const LINE: usize = 64;

/// A piece is made long enough to give each rank this much, if a post can hold that.
const SHARE_BYTES: usize = 1024;

/// One call's protocol.
pub(crate) enum Exchange {
    Barrier(Barrier),
    Direct(Direct),
    Shared(Shared),
    Spread(Spread),
}

/// What a protocol does in each of its turns, which count from 0.
pub(crate) trait Protocol {
    const NAME: &'static str;

    fn into_exchange(self) -> Exchange;

    fn turns(&self) -> usize;

    /// How many turns must have been read before this one can be posted.
    fn needs(&self, turn: usize) -> usize;

    /// What this rank posts; `None` if nobody reads its post.
    fn offers(&self, turn: usize) -> Option<Post>;

    /// # Safety
    /// The call's buffers are valid, and `to` has room for what [`offers`](Self::offers) said.
    unsafe fn write(&self, turn: usize, reader: usize, to: Room);

    /// Whose posts this rank reads. It may be among them, but does not wait for itself.
    fn sources(&self, turn: usize) -> Sources;

    /// # Safety
    /// The call's buffers are valid, and the posts of all sources are there.
    unsafe fn read(&mut self, turn: usize, posts: Posts<'_>, tools: Tools<'_>);

    /// Whether this rank can only finish after every rank has started.
    fn hears_from_all(&self) -> bool;

    fn team(&self) -> Team;
}

/// This rank among the others of a communicator that can use slots.
#[derive(Clone, Copy)]
pub(crate) struct Team {
    rank: usize,
    size: usize,
    /// The most bytes that a rank posts in a turn: a whole number of lines.
    piece: usize,
    /// How many stages it takes to hear from everybody, [`RADIX`] at a time.
    stages: usize,
    /// The longest vector for [`Direct`], where everybody reads and where only a root does.
    direct_bytes: [usize; 2],
}

/// What all ranks of a host agree on.
#[derive(Clone, Copy)]
pub(crate) struct Host {
    /// How much of a long vector to work on at a time.
    pub(crate) piece_bytes: usize,
    /// Whether ranks outnumber CPUs.
    pub(crate) crowded: bool,
}

/// Everybody, or only a root.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Who {
    All,
    Only(usize),
}

/// Evenly spaced ranks, where one past the last rank stands for the last.
#[derive(Clone, Copy)]
pub(crate) struct Sources {
    first: usize,
    stride: usize,
    count: usize,
    last_rank: usize,
}

/// The posts of one turn.
#[derive(Clone, Copy)]
pub(crate) struct Posts<'a> {
    channel: &'a Channel,
    turn: u64,
}

pub(crate) struct Tools<'a> {
    kernels: &'a Kernels,
    temporaries: &'a mut Temporaries,
}

/// The vectors of a reduction.
#[derive(Clone, Copy)]
pub(crate) struct Vectors {
    pub(crate) kernel: Kernel,
    pub(crate) input: *const u8,
    pub(crate) output: *mut u8,
    /// Of the whole vector or, in a reduce-scatter, of each rank's block.
    pub(crate) bytes: usize,
}

// SAFETY: the caller lent the memory to the operation, whichever thread advances it.
unsafe impl Send for Vectors {}

impl Exchange {
    /// The protocol for a call, if it has one. All ranks get the same answer, since it rests on
    /// nothing but the signature and job-wide settings.
    pub(crate) fn of(call: &Call, communicator: &Collectives) -> Option<Self> {
        let (process, team) = (communicator.process(), Team::of(communicator)?);
        let (input, output) = (call.input.contiguous(), call.output.contiguous());
        let vectors = |bytes| {
            let Some(Reducer::Kernel(kernel)) = call.reducer else { return None };
            let input = if call.in_place { output } else { input };
            Some(Vectors { kernel, input: input?, output: output?, bytes })
        };
        let (flow, bytes) = match call.shape {
            Shape::Barrier => return Some(Self::Barrier(Barrier::new(team))),
            Shape::Allreduce { vector } if process.tuning.allreduce.is_none() => {
                let vectors = vectors(vector.count * vector.element_bytes)?;
                return Some(Self::reduction(team, vectors, Who::All));
            }
            Shape::Reduce { vector, root: Root::Rank(root) } => {
                let vectors = vectors(vector.count * vector.element_bytes)?;
                return Some(Self::reduction(team, vectors, Who::Only(root)));
            }
            Shape::ReduceScatter { blocks: Blocks::Uniform(bytes), .. } => {
                return Some(Self::Shared(Shared::scattered(team, vectors(bytes)?)));
            }
            Shape::Bcast { bytes, root: Root::Rank(root) } => (Flow::Bcast(root), bytes),
            Shape::Gather { blocks: Blocks::Uniform(bytes), root: Root::Rank(root), .. } => {
                (Flow::Gather(Who::Only(root)), bytes)
            }
            Shape::Allgather { blocks: Blocks::Uniform(bytes), .. } => {
                (Flow::Gather(Who::All), bytes)
            }
            Shape::Scatter { blocks: Blocks::Uniform(bytes), root: Root::Rank(root), .. } => {
                (Flow::Scatter(Who::Only(root)), bytes)
            }
            Shape::Alltoall { send: Blocks::Uniform(_), receive: Blocks::Uniform(bytes) } => {
                (Flow::Scatter(Who::All), bytes)
            }
            _ => return None,
        };
        let (input, output) = (call.input.clone(), call.output.clone());
        Some(Self::Spread(match flow {
            Flow::Bcast(_) => Spread::new(team, flow, None, output, bytes),
            Flow::Scatter(Who::Only(_)) if call.in_place => {
                Spread::new(team, flow, Some(input), output, bytes).leaving_own_block()
            }
            _ => Spread::new(team, flow, (!call.in_place).then_some(input), output, bytes),
        }))
    }

    fn reduction(team: Team, vectors: Vectors, readers: Who) -> Self {
        match Direct::new(team, vectors, readers) {
            Some(direct) => Self::Direct(direct),
            None => Self::Shared(Shared::whole(team, vectors, readers)),
        }
    }

    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Barrier(_) => Barrier::NAME,
            Self::Direct(_) => Direct::NAME,
            Self::Shared(_) => Shared::NAME,
            Self::Spread(_) => Spread::NAME,
        }
    }
}

impl Team {
    /// For ranks that share a host; `None` if they are too few or too many.
    pub(crate) fn new(rank: usize, size: usize, host: Host) -> Option<Self> {
        RANKS.contains(&size).then(|| {
            let piece = host.piece_bytes.max(size * SHARE_BYTES).min(Channel::POST_BYTES);
            let stages = ((size - 1).ilog2() / RADIX.ilog2()) as usize + 1;
            let in_stages = if stages > 1 { RADIX + size / RADIX } else { size - 1 };
            let [all, root] = [in_stages, size - 1].map(|posts| Direct::longest(size, posts, host));
            // A call that goes in stages is not cut into pieces.
            let direct_bytes = [if stages > 1 { all.min(piece) } else { all }, root];
            Self { rank, size, piece, stages, direct_bytes }
        })
    }

    #[inline(always)]
    pub(crate) fn of(communicator: &Collectives) -> Option<Self> {
        communicator.team
    }

    #[inline(always)]
    fn others(self) -> impl Iterator<Item = usize> {
        (0..self.size).filter(move |&rank| rank != self.rank)
    }

    #[inline(always)]
    fn sources(self, who: Option<Who>) -> Sources {
        let (first, count) = match who {
            None => (0, 0),
            Some(Who::All) => (0, self.size),
            Some(Who::Only(root)) => (root, 1),
        };
        Sources { first, stride: 1, count, last_rank: self.size - 1 }
    }

    /// In stage s, ranks that are `RADIX^s` apart read each other. Each speaks for its aligned
    /// block of that many ranks, which is a whole subtree of the canonical tree.
    #[inline(always)]
    fn stage(self, stage: usize) -> Sources {
        let shift = stage as u32 * RADIX.ilog2();
        let stride = 1 << shift;
        let base = self.rank & !(stride * RADIX - 1);
        let count = ((self.size - base - 1) >> shift).min(RADIX - 1) + 1;
        Sources {
            first: base + (self.rank & (stride - 1)),
            stride,
            count,
            last_rank: self.size - 1,
        }
    }
}

/// How many lines a rank reads at once: about as many misses as a core can have outstanding.
const RADIX: usize = 16;

impl Who {
    #[inline(always)]
    fn includes(self, rank: usize) -> bool {
        self == Self::All || self == Self::Only(rank)
    }
}

impl Sources {
    #[inline(always)]
    fn rank(self, index: usize) -> usize {
        (self.first + index * self.stride).min(self.last_rank)
    }
}

impl Tools<'_> {
    /// # Safety
    /// `from` holds `len` bytes, `to` has room for them, and the two do not overlap.
    #[inline(always)]
    unsafe fn copy(&self, to: *mut u8, from: *const u8, len: usize, stores: Stores) {
        // SAFETY: as the caller says.
        unsafe {
            match stores {
                Stores::Cached => slots::copy(to, from, len),
                Stores::Streaming => self.kernels.copy(to, from, len, stores),
            }
        }
    }
}

impl Posts<'_> {
    #[inline(always)]
    fn of(self, rank: usize) -> *const u8 {
        self.channel.data(rank, self.turn)
    }
}

/// A length cut into equal pieces, but for a shorter last one.
#[derive(Clone, Copy)]
struct Pieces {
    total: usize,
    each: usize,
}

impl Pieces {
    #[inline(always)]
    fn count(self) -> usize {
        // A small call is spared the division.
        if self.total <= self.each { 1 } else { self.total.div_ceil(self.each) }
    }

    /// The offset and length of a piece; past the end it is empty.
    #[inline(always)]
    fn get(self, index: usize) -> (usize, usize) {
        let offset = (index * self.each).min(self.total);
        (offset, self.each.min(self.total - offset))
    }

    /// Pieces of blocks, such that one piece of each of `blocks` blocks fits `piece` bytes.
    #[inline(always)]
    fn across(blocks: usize, total: usize, piece: usize) -> Self {
        let each = if total * blocks <= piece { total } else { piece / blocks / LINE * LINE };
        Self { total, each }
    }
}
