//! A collective read or write: the ranks compare their footprints, and choose how to go about it.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use ripstop::Result;

use crate::aggregators::Surroundings;
use crate::background::{Background, WORTH_A_THREAD};
use crate::hints::{Hints, Switch};
use crate::independent;
use crate::piece::Spares;
use crate::ranks::Ranks;
use crate::storage::Storage;
use crate::transfer::{Batches, Direction, Transfer};
use crate::two_phase::TwoPhase;

/// Interleaved runs of this many bytes, on average, make large requests by themselves.
const LONG_RUN: usize = 1 << 20;

/// Ranks that each have one run are aggregated only if those are shorter than this, on average.
const SHORT_BLOCK: usize = 16 << 10;

/// What a file's calls work with, on any thread.
pub(crate) struct Resources {
    pub(crate) storage: Arc<Storage>,
    pub(crate) surroundings: Surroundings,
    pub(crate) background: Background,
    pub(crate) spares: Spares,
}

/// One rank's part in one call.
pub(crate) struct Collective {
    pub(crate) ranks: Ranks,
    pub(crate) resources: Arc<Resources>,
    pub(crate) hints: Hints,
    pub(crate) is_atomic: bool,
}

/// What a rank tells the others of its footprint. It shows none that does not ascend.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
struct Outline {
    start: usize,
    end: usize,
    bytes: usize,
    runs: usize,
    is_invalid: usize,
}

impl Collective {
    /// Gives the bytes of memory moved. A rank whose arguments were bad fails the call for all.
    pub(crate) async fn run(&self, batches: Result<Batches>) -> Result<usize> {
        if self.is_atomic {
            // Each rank's access must be whole, which its pieces in several rounds would not be.
            let batches = self.ranks.agree(batches).await?;
            return self.ranks.agree(self.alone(batches).await).await;
        }
        let mut batches = match batches {
            Ok(batches) => batches,
            Err(error) => return self.transfer(Err(error)).await,
        };
        loop {
            // SAFETY: the batch is consumed before the next statement.
            let moved = self.transfer(Ok(unsafe { batches.next() })).await?;
            batches.advance(moved);
            let mut have_ended = [batches.has_ended().into()];
            if batches.is_converted() {
                self.ranks.least(Ok(()), &mut have_ended).await?;
            }
            if have_ended == [1] {
                return Ok(batches.moved());
            }
        }
    }

    async fn transfer(&self, transfer: Result<Transfer>) -> Result<usize> {
        let outlines = self.ranks.allgather(Outline::of(&transfer)).await?;
        let transfer = match outlines.iter().any(|it| it.is_invalid != 0) {
            true => self.ranks.agree(transfer).await,
            false => transfer,
        }?;
        let moved = match self.span_to_buffer(&outlines, transfer.direction) {
            Some(span) if transfer.footprint.ascends => self.buffer(transfer, span).await?,
            Some(span) => {
                let footprint = transfer.footprint.part(0..0);
                let served = self.buffer(Transfer { footprint, ..transfer.clone() }, span).await?;
                served.and(self.alone(Batches::plain(transfer)).await)
            }
            None => self.alone(Batches::plain(transfer)).await,
        };
        self.ranks.agree(moved).await
    }

    /// What all footprints span, if they are to go through the aggregators.
    fn span_to_buffer(&self, outlines: &[Outline], direction: Direction) -> Option<Range<usize>> {
        let outlines = Vec::from_iter(outlines.iter().copied().filter(|it| it.bytes > 0));
        let starts = outlines.iter().map(|it| it.start);
        let span = starts.min()?..outlines.iter().map(|it| it.end).max()?;
        let switch = match direction {
            Direction::Read => self.hints.buffers_reads,
            Direction::Write => self.hints.buffers_writes,
        };
        let is_worth_it = || self.resources.surroundings.is_incoherent || gains(outlines);
        (switch == Switch::ON || (switch == Switch::AUTOMATIC && is_worth_it())).then_some(span)
    }

    /// The inner result is this rank's own.
    async fn buffer(&self, mut transfer: Transfer, span: Range<usize>) -> Result<Result<usize>> {
        let Self { ranks, resources, hints, .. } = self;
        let Resources { storage, surroundings, background, spares } = &**resources;
        if transfer.direction == Direction::Read {
            // Asked only now, when all ranks have finished what they wrote before this call.
            let asks = surroundings.aggregators(hints).contains(&ranks.rank);
            let size = if asks { storage.size() } else { Ok(0) };
            let mut longest = [!size.as_ref().unwrap_or(&0)];
            ranks.least(size, &mut longest).await?;
            transfer.footprint = transfer.footprint.part(0..transfer.footprint.before(!longest[0]));
        }
        let (domains, transfer) = (surroundings.domains(hints, span.clone()), &transfer);
        let two_phase = TwoPhase { ranks, storage, background, spares, domains, transfer };
        Ok(two_phase.run(span.start).await?.map(|()| transfer.footprint.len()))
    }

    async fn alone(&self, batches: Batches) -> Result<usize> {
        let Self { ref ranks, ref resources, hints, is_atomic } = *self;
        if ranks.call.is_blocking() || batches.whole.footprint.len() < WORTH_A_THREAD {
            return independent::run(&resources.storage, &hints, is_atomic, batches);
        }
        let storage = resources.storage.clone();
        let work = move || independent::run(&storage, &hints, is_atomic, batches);
        resources.background.start(true, work).finish(&ranks.call).await
    }
}

impl Outline {
    fn of(transfer: &Result<Transfer>) -> Self {
        match transfer {
            Ok(Transfer { footprint, .. }) if footprint.ascends => {
                let Range { start, end } = footprint.span();
                Self {
                    start,
                    end,
                    bytes: footprint.len(),
                    runs: footprint.run_count,
                    is_invalid: 0,
                }
            }
            _ => Self { is_invalid: transfer.is_err().into(), ..Self::default() },
        }
    }
}

/// Whether aggregators would make much larger requests than the ranks of these footprints.
fn gains(mut outlines: Vec<Outline>) -> bool {
    let sum = |of: fn(&Outline) -> usize| outlines.iter().map(of).fold(0, usize::saturating_add);
    let (bytes, runs) = (sum(|it| it.bytes), sum(|it| it.runs));
    outlines.sort_unstable_by_key(|it| it.start);
    match outlines.windows(2).any(|pair| pair[1].start < pair[0].end) {
        true => bytes / runs < LONG_RUN,
        false => runs > 1 && runs == outlines.len() && bytes / runs < SHORT_BLOCK,
    }
}
