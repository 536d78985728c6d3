//! Compares what the ranks ended with against the collective's meaning.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::flaw::Problem;
use super::heard::Heard;
use super::meaning::{Meaning, Want};
use super::memory::{Memory, Run};
use super::terms::{Term, Terms};
use super::world::World;
use crate::Collective;

/// All ranks' state, as it changes and when they have finished.
pub(super) struct Results<'a> {
    pub(super) world: &'a World<'a>,
    pub(super) meanings: &'a [Meaning],
    pub(super) terms: Terms,
    pub(super) memories: Vec<Memory>,
    pub(super) heard: Vec<Heard>,
    /// Terms that are known to be right for a range of ranks.
    proven: FxHashSet<(Term, Range<usize>)>,
}

impl<'a> Results<'a> {
    /// Each rank has only its own contribution.
    pub(super) fn new(world: &'a World, meanings: &'a [Meaning]) -> Self {
        let ranks = meanings.len();
        let memory = |(rank, meaning): (usize, &Meaning)| {
            let mut memory = Memory::new(world.parts[rank].lanes);
            let contribution = Run { term: Term(rank), origin: 0, len: meaning.given.len };
            memory.write(0, meaning.given, &[contribution]);
            memory
        };
        Results {
            world,
            meanings,
            terms: Terms::new(ranks),
            memories: meanings.iter().enumerate().map(memory).collect(),
            heard: (0..ranks).map(|rank| Heard::only(rank, ranks)).collect(),
            proven: FxHashSet::default(),
        }
    }

    pub(super) fn verify(&mut self, rank: usize, canonical: bool) -> Result<(), Problem> {
        let (world, part) = (self.world, self.world.parts[rank]);
        let is_unheard = |other: &usize| !self.heard[rank].has(*other);
        if part.collective == Collective::Barrier
            && let Some(absent) = world.sources(rank).find(is_unheard)
        {
            return Err(Problem::LeavesEarly(absent));
        }
        if part.hears_whole_host
            && let Some(reader) = world.hosts[world.host_of[rank]].iter().copied().find(is_unheard)
        {
            return Err(Problem::SlotReusedEarly(reader));
        }
        for want in &self.meanings[rank].wanted {
            let runs = self.memories[rank].read(0, want.region)?;
            self.verify_runs(&runs, want, canonical, self.meanings[rank].commutative)?;
            let first = world.group(rank).start;
            if matches!(part.collective, Collective::Allreduce { .. })
                && self.memories[first].read(0, want.region)? != runs
            {
                return Err(Problem::Disagrees(first));
            }
        }
        Ok(())
    }

    fn verify_runs(
        &mut self,
        runs: &[Run],
        want: &Want,
        canonical: bool,
        commutative: bool,
    ) -> Result<(), Problem> {
        let mut position = 0;
        for run in runs {
            let origin = want.origin + position;
            let claim = (run.term, want.ranks.clone());
            let right = self.proven.contains(&claim)
                || if canonical {
                    run.term == self.terms.canonical(want.ranks.clone())
                } else {
                    self.holds_each_once(run.term, want.ranks.clone(), commutative)
                };
            if !right || run.origin != origin {
                let wanted = self.terms.canonical(want.ranks.clone());
                return Err(Problem::WrongResult {
                    region: want.region.part(position..position + run.len),
                    found: format!("{} from byte {}", self.terms.show(run.term), run.origin),
                    wanted: format!("{} from byte {origin}", self.terms.show(wanted)),
                });
            }
            self.proven.insert(claim);
            position += run.len;
        }
        Ok(())
    }

    fn holds_each_once(&self, term: Term, ranks: Range<usize>, in_any_order: bool) -> bool {
        let mut leaves: Vec<_> = self.terms.leaves(term).take(ranks.len() + 1).collect();
        if in_any_order {
            leaves.sort_unstable();
        }
        leaves.into_iter().eq(ranks)
    }
}
