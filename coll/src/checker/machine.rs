//! Executes all ranks' rounds on symbols. A send completes only when its receive is posted.

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::FxHashSet;

use super::flaw::{Flaw, Problem};
use super::meaning::{Meaning, Want};
use super::memory::{Memory, Run};
use super::terms::{Term, Terms};
use super::world::World;
use crate::{Collective, Region, Step};

pub(super) struct Machine<'a> {
    world: &'a World<'a>,
    meanings: &'a [Meaning],
    terms: Terms,
    ranks: Vec<Rank>,
    /// Ranks whose round has no transfer left to wait for.
    ready: VecDeque<usize>,
    /// Terms that are known to be right for a range of ranks.
    proven: FxHashSet<(Term, Range<usize>)>,
}

#[derive(Default)]
struct Rank {
    memory: Memory,
    /// The number of rounds posted in this segment.
    posted: usize,
    /// The current round's unmatched transfers, each with its peer.
    waiting: Vec<(usize, Step)>,
    /// In a barrier, who is known to have entered: when this round began, and by now.
    heard_before: Vec<bool>,
    heard: Vec<bool>,
}

impl<'a> Machine<'a> {
    pub(super) fn new(world: &'a World, meanings: &'a [Meaning]) -> Self {
        let start = |(index, meaning): (usize, &Meaning)| {
            let mut rank = Rank::default();
            let contribution = Run { term: Term(index), origin: 0, len: meaning.given.len };
            rank.memory.write(meaning.given, &[contribution]);
            if world.parts[index].collective == Collective::Barrier {
                rank.heard = (0..meanings.len()).map(|other| other == index).collect();
            }
            rank
        };
        Machine {
            world,
            meanings,
            terms: Terms::new(meanings.len()),
            ranks: meanings.iter().enumerate().map(start).collect(),
            ready: VecDeque::new(),
            proven: FxHashSet::default(),
        }
    }

    pub(super) fn run(&mut self, segment: usize) -> Result<(), Flaw> {
        for rank in &mut self.ranks {
            rank.memory.clear_scratch();
            rank.posted = 0;
        }
        self.ready.extend(0..self.ranks.len());
        while let Some(rank) = self.ready.pop_front() {
            let rounds = &self.world.parts[rank].segments[segment];
            let posted = self.ranks[rank].posted;
            for &step in posted.checked_sub(1).map_or(&[][..], |last| &rounds[last]) {
                self.compute(rank, step).map_err(|problem| Flaw { rank, problem })?;
            }
            if let Some(round) = rounds.get(posted) {
                self.post(rank, round)?;
            }
        }
        let stuck = |(rank, state): (usize, &Rank)| {
            state.waiting.first().map(|&(_, step)| Flaw { rank, problem: Problem::Deadlock(step) })
        };
        self.ranks.iter().enumerate().find_map(stuck).map_or(Ok(()), Err)
    }

    fn post(&mut self, rank: usize, round: &[Step]) -> Result<(), Flaw> {
        let state = &mut self.ranks[rank];
        state.posted += 1;
        state.heard_before.clone_from(&state.heard);
        for &step in round {
            let (Step::Send { to: peer, .. } | Step::Receive { from: peer, .. }) = step else {
                continue;
            };
            let Some(peer) = self.world.resolve(rank, peer) else {
                return Err(Flaw { rank, problem: Problem::Malformed(step) });
            };
            let is_send = |step| matches!(step, Step::Send { .. });
            let waiting = &mut self.ranks[peer].waiting;
            let other_half = waiting
                .iter()
                .position(|&(to, other)| to == rank && is_send(other) != is_send(step));
            let Some((_, other)) = other_half.map(|index| waiting.remove(index)) else {
                self.ranks[rank].waiting.push((peer, step));
                continue;
            };
            if peer != rank && waiting.is_empty() {
                self.ready.push_back(peer);
            }
            match (step, other) {
                (Step::Send { data, .. }, Step::Receive { into, .. }) => {
                    self.deliver((rank, data), (peer, into), other)?;
                }
                (Step::Receive { into, .. }, Step::Send { data, .. }) => {
                    self.deliver((peer, data), (rank, into), step)?;
                }
                _ => unreachable!("a send is matched only with a receive"),
            }
        }
        if self.ranks[rank].waiting.is_empty() {
            self.ready.push_back(rank);
        }
        Ok(())
    }

    fn deliver(
        &mut self,
        (sender, data): (usize, Region),
        (receiver, into): (usize, Region),
        receive: Step,
    ) -> Result<(), Flaw> {
        if data.len != into.len {
            let problem = Problem::LengthMismatch(receive, data.len);
            return Err(Flaw { rank: receiver, problem });
        }
        let source = &self.ranks[sender];
        let runs = source.memory.read(data).map_err(|problem| Flaw { rank: sender, problem })?;
        let news = source.heard_before.clone();
        let destination = &mut self.ranks[receiver];
        destination.memory.write(into, &runs);
        destination.heard.iter_mut().zip(news).for_each(|(heard, new)| *heard |= new);
        Ok(())
    }

    fn compute(&mut self, rank: usize, step: Step) -> Result<(), Problem> {
        let memory = &self.ranks[rank].memory;
        let (into, runs) = match step {
            Step::Copy { into, from } => (into, memory.read(from)?),
            Step::Reduce { into, left, right } => {
                let (left, right) = (memory.read(left)?, memory.read(right)?);
                let runs = self.reduce(left, right, self.meanings[rank].element_bytes);
                (into, runs.ok_or(Problem::Malformed(step))?)
            }
            Step::Send { .. } | Step::Receive { .. } => return Ok(()),
        };
        self.ranks[rank].memory.write(into, &runs);
        Ok(())
    }

    /// `None` unless the two operands are the same whole elements of the contributions.
    fn reduce(
        &mut self,
        left: Vec<Run>,
        right: Vec<Run>,
        element_bytes: usize,
    ) -> Option<Vec<Run>> {
        let (mut left, mut right) = (VecDeque::from(left), VecDeque::from(right));
        let mut runs = Vec::new();
        while let (Some(a), Some(b)) = (left.pop_front(), right.pop_front()) {
            let len = a.len.min(b.len);
            let whole = a.origin.is_multiple_of(element_bytes) && len.is_multiple_of(element_bytes);
            if a.origin != b.origin || !whole {
                return None;
            }
            runs.push(Run { term: self.terms.reduce(a.term, b.term), origin: a.origin, len });
            for (run, rest) in [(a, &mut left), (b, &mut right)] {
                if run.len > len {
                    rest.push_front(run.skip(len));
                }
            }
        }
        Some(runs)
    }

    /// Compares a rank's final state with the collective's meaning.
    pub(super) fn verify(&mut self, rank: usize, canonical: bool) -> Result<(), Problem> {
        let (state, collective) = (&self.ranks[rank], &self.world.parts[rank].collective);
        if let Some(absent) = self.world.sources(rank).find(|&r| state.heard.get(r) == Some(&false))
        {
            return Err(Problem::LeavesEarly(absent));
        }
        for want in &self.meanings[rank].wanted {
            let runs = self.ranks[rank].memory.read(want.region)?;
            self.verify_runs(&runs, want, canonical, self.meanings[rank].commutative)?;
            let first = self.world.group(rank).start;
            if matches!(collective, Collective::Allreduce { .. })
                && self.ranks[first].memory.read(want.region)? != runs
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
