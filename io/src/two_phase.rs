//! Collective buffering: ranks exchange their data with aggregators, which read and write it.
//!
//! This is the two-phase method of Thakur, Gropp and Lusk (1999), without its writing of holes. A
//! round covers one piece for each aggregator, and takes three all-to-alls: how many runs each rank
//! has in each piece, those runs, and their data, which goes straight between the caller's buffer
//! and the piece. An aggregator has two pieces in hand, so that its file's thread can read or write
//! one while the other is exchanged. Rounds that would be empty are skipped.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use ripstop::Result;
use ripstop::raw::{Blocks, Buffer, Datatype};

use crate::aggregators::Domains;
use crate::background::{Background, Job, WORTH_A_THREAD};
use crate::piece::{Piece, Spares};
use crate::ranks::Ranks;
use crate::storage::Storage;
use crate::transfer::{Direction, Transfer};

const NONE: usize = usize::MAX;

/// One rank's part in one call. Its footprint ascends, and lies within the file if it is read.
pub(crate) struct TwoPhase<'a> {
    pub(crate) ranks: &'a Ranks,
    pub(crate) storage: &'a Arc<Storage>,
    pub(crate) background: &'a Background,
    pub(crate) spares: &'a Spares,
    pub(crate) domains: Domains<'a>,
    pub(crate) transfer: &'a Transfer,
}

/// What a rank tells another as a round begins.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Heading {
    /// How long its list of runs in the other's piece is.
    listed: usize,
    /// Its first offset after this round, or [`NONE`].
    next: usize,
    has_failed: usize,
}

struct Round {
    /// For each rank, the positions of this one's bytes in its piece.
    shares: Vec<Range<usize>>,
    /// Where the next round starts, unless this is the last or an aggregator has failed.
    next: Option<usize>,
}

impl TwoPhase<'_> {
    /// Moves the data of all ranks from `start` on. The inner result is this aggregator's own.
    pub(crate) async fn run(&self, start: usize) -> Result<Result<()>> {
        match self.transfer.direction {
            Direction::Read => self.read(start).await,
            Direction::Write => self.write(start).await,
        }
    }

    async fn write(&self, start: usize) -> Result<Result<()>> {
        let (mut next, mut outcome) = (Some(start), Ok(()));
        let mut writing: Option<Job<Result<()>>> = None;
        loop {
            let Some(start) = next else { return Ok(self.settle(outcome, writing).await) };
            let (round, mut piece) = self.plan(start, outcome.is_err()).await?;
            self.exchange(&round, &mut piece).await?;
            (next, outcome) = (round.next, self.settle(outcome, writing).await);
            let (storage, overlaps) = (self.storage.clone(), self.overlaps(&piece, next.is_some()));
            writing = Some(self.background.start(overlaps, move || piece.write(&storage)));
        }
    }

    async fn settle(&self, outcome: Result<()>, writing: Option<Job<Result<()>>>) -> Result<()> {
        match writing {
            Some(job) => outcome.and(job.finish(&self.ranks.call).await),
            None => outcome,
        }
    }

    async fn read(&self, start: usize) -> Result<Result<()>> {
        let mut outcome = Ok(());
        let mut ahead = Some(self.begin_reading(start, &outcome, false).await?);
        while let Some((round, reading)) = ahead.take() {
            let (mut piece, read) = reading.finish(&self.ranks.call).await;
            outcome = outcome.and(read);
            if let Some(start) = round.next {
                ahead = Some(self.begin_reading(start, &outcome, true).await?);
            }
            self.exchange(&round, &mut piece).await?;
        }
        Ok(outcome)
    }

    async fn begin_reading(
        &self,
        start: usize,
        so_far: &Result<()>,
        has_other_work: bool,
    ) -> Result<(Round, Job<(Piece, Result<()>)>)> {
        let (round, mut piece) = self.plan(start, so_far.is_err()).await?;
        let (storage, overlaps) = (self.storage.clone(), self.overlaps(&piece, has_other_work));
        let read = move || {
            let outcome = piece.read(&storage);
            (piece, outcome)
        };
        Ok((round, self.background.start(overlaps, read)))
    }

    /// Whether a piece is best left to the file's thread.
    fn overlaps(&self, piece: &Piece, has_other_work: bool) -> bool {
        piece.len() >= WORTH_A_THREAD && (has_other_work || !self.ranks.call.is_blocking())
    }

    /// Tells the aggregators what this rank has in the round that holds `start`, and hears the same.
    async fn plan(&self, start: usize, has_failed: bool) -> Result<(Round, Piece)> {
        let (footprint, size) = (&self.transfer.footprint, self.ranks.size);
        let (mut shares, mut lists) = (vec![0..0; size], vec![Vec::new(); size]);
        let mut position = footprint.before(start);
        for (aggregator, piece) in self.domains.round(start) {
            let share = position..footprint.before(piece.end);
            if !share.is_empty() {
                (position, lists[aggregator]) = (share.end, footprint.runs(share.clone()));
                shares[aggregator] = share;
            }
        }
        let (next, has_failed) = (footprint.offset_of(position).unwrap_or(NONE), has_failed.into());
        let headings = lists.iter().map(|runs| Heading { listed: runs.len(), next, has_failed });
        let headings = self.ranks.alltoall(headings.collect()).await?;
        let lengths = headings.iter().map(|it| it.listed).collect();
        let wanted = self.ranks.alltoall_lists(lists, lengths).await?;
        let next = headings.iter().map(|it| it.next).filter(|&next| next != NONE).min();
        let next = next.filter(|_| headings.iter().all(|it| it.has_failed == 0));
        Ok((Round { shares, next }, Piece::new(wanted, self.spares)))
    }

    async fn exchange(&self, round: &Round, piece: &mut Piece) -> Result<()> {
        let exchanging = {
            let Transfer { direction, memory, .. } = self.transfer;
            let part =
                |share: &Range<usize>| (!share.is_empty()).then(|| memory.part(share.clone()));
            let (own, held) = (Vec::from_iter(round.shares.iter().map(part)), piece.parts());
            let (own, held) = (buffers(&own), buffers(&held));
            let (send, receive) = match direction {
                Direction::Read => (Blocks::Varying(&held), Blocks::Varying(&own)),
                Direction::Write => (Blocks::Varying(&own), Blocks::Varying(&held)),
            };
            // SAFETY: the memory is lent to the call, and the piece is borrowed until this has been
            // awaited. Each rank's runs lie within it.
            unsafe { self.ranks.exchange(send, receive) }
        };
        exchanging.await
    }
}

fn buffers(parts: &[Option<(*mut u8, Datatype)>]) -> Vec<Buffer<'_>> {
    let buffers = parts.iter().map(|part| match part {
        Some((address, datatype)) => Buffer { address: *address, count: 1, datatype },
        None => Buffer::unused(),
    });
    buffers.collect()
}
