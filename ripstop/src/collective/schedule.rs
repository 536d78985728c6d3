//! A plan resolved for one communicator: whom its peers are, and its rounds ready to run.

use std::mem;
use std::sync::Arc;

use ripstop_coll::{Collective as Shape, Layout, Plan, Step, Tuning};
use ripstop_fabric::slots::Turns;
use ripstop_ops::{Kernels, Stores};

use super::host::HostTeam;
use super::route::Route;
use super::stage::Stage;
use crate::communicator::Members;

/// A plan is written out if it has no more rounds and steps than this together.
const WRITTEN_OUT: usize = 6144;

pub(super) struct Schedule {
    pub(super) plan: Plan,
    /// What reports call it. That is the same on all hosts, even one where a rank is alone.
    pub(super) name: &'static str,
    pub(super) route: Route,
    /// `None` unless the plan has stages.
    pub(super) team: Option<Arc<HostTeam>>,
    /// As [`Plan::hears_whole_host`].
    pub(super) hears_whole_host: bool,
    /// How the last stage writes its results.
    stores: Stores,
    rounds: Rounds,
}

enum Rounds {
    /// One turn of one stage, with no scratch.
    SingleTurn(Stage),
    /// By segment, those that do anything. Deriving a short one takes longer than running it.
    WrittenOut(Vec<Vec<Round>>),
    Derived,
}

/// One round. Only the part for its kind counts, so that both keep their memory for the next.
#[derive(Default)]
pub(super) struct Round {
    pub(super) steps: Vec<Step>,
    stage: Stage,
    is_stage: bool,
}

/// Where a call runs.
pub(super) struct Site<'a> {
    pub(super) layout: &'a Layout,
    pub(super) rank: usize,
    pub(super) route: Route,
    pub(super) team: Option<&'a Arc<HostTeam>>,
    /// Whether this host has slots, or would if this rank were not alone on it.
    pub(super) has_slots: bool,
}

impl<'a> Site<'a> {
    /// Among `everyone`, by messages alone.
    pub(super) fn of_both_groups(members: &'a Members, route: Route) -> Self {
        Self {
            layout: &members.flat_layout,
            rank: members.flat_rank(),
            route,
            team: None,
            has_slots: false,
        }
    }
}

impl Schedule {
    pub(super) fn new(
        (shape, in_place): (&Shape, bool),
        Site { layout, rank, route, team, has_slots }: Site,
        tuning: &Tuning,
        kernels: &Kernels,
    ) -> Self {
        // The cost model must neither trap nor depend on how the program rounds.
        let choice = ripstop_ops::in_default_environment(|| {
            ripstop_coll::choose(shape, in_place, rank, layout, tuning)
        });
        let choice = if has_slots { choice } else { choice.without_slots() };
        let plan = choice.plan(shape, in_place, rank, layout);
        let mut schedule = Self {
            team: team.filter(|_| plan.stages() > 0).cloned(),
            hears_whole_host: plan.hears_whole_host(),
            stores: kernels.stores(plan.footprint()),
            name: choice.description(),
            plan,
            route,
            rounds: Rounds::Derived,
        };
        let is_single_turn =
            |round: &Round| round.stage().is_some_and(|it| it.turns == 1 && !it.uses_scratch());
        schedule.rounds = match schedule.write_out() {
            Some(mut all)
                if all.len() == 1 && matches!(&all[0][..], [only] if is_single_turn(only)) =>
            {
                Rounds::SingleTurn(all[0].remove(0).stage)
            }
            Some(all) => Rounds::WrittenOut(all),
            None => Rounds::Derived,
        };
        schedule
    }

    /// The stage, if one turn of it is all there is to do.
    #[inline]
    pub(super) fn single_turn(&self) -> Option<(&Stage, &HostTeam)> {
        let Rounds::SingleTurn(stage) = &self.rounds else { return None };
        Some((stage, self.team.as_deref()?))
    }

    #[inline(always)]
    pub(super) fn finish_single_turn(&self, turns: &mut Turns) {
        if self.hears_whole_host {
            let turn = turns.finished();
            turns.heard_from_all(turn);
        }
        turns.finish_turn();
    }

    /// Makes a round current, or returns false past the segment's last. So many `stages` came
    /// before it there.
    #[inline]
    pub(super) fn seek(
        &self,
        segment: usize,
        round: usize,
        stages: usize,
        derived: &mut Round,
    ) -> bool {
        match &self.rounds {
            Rounds::WrittenOut(rounds) => round < rounds[segment].len(),
            _ => self.derive(segment, round, stages, derived),
        }
    }

    /// The round that was last [sought](Self::seek) with `derived`.
    #[inline]
    pub(super) fn round<'a>(
        &'a self,
        segment: usize,
        round: usize,
        derived: &'a Round,
    ) -> &'a Round {
        if let Rounds::WrittenOut(rounds) = &self.rounds {
            &rounds[segment][round]
        } else {
            derived
        }
    }

    /// A measure of its memory, in steps.
    pub(super) fn weight(&self) -> usize {
        match &self.rounds {
            Rounds::SingleTurn(stage) => stage.weight(),
            Rounds::WrittenOut(rounds) => {
                rounds.iter().flatten().map(|round| round.steps.len() + round.stage.weight()).sum()
            }
            Rounds::Derived => 0,
        }
    }

    fn derive(&self, segment: usize, index: usize, stages: usize, round: &mut Round) -> bool {
        let exists = self.plan.round(segment, index, &mut round.steps);
        round.is_stage = matches!(round.steps.first(), Some(Step::Stage { .. }));
        if round.is_stage {
            // What an earlier stage writes is read again at once.
            let stores =
                if stages + 1 == self.plan.stages() { self.stores } else { Stores::Cached };
            let ranks = self.team.as_ref().map_or(1, |team| team.job_ranks.len());
            let member = |rank| self.plan.layout().host_index(rank);
            round.stage.resolve(&round.steps, (ranks, member), stores);
        }
        exists
    }

    fn write_out(&self) -> Option<Vec<Vec<Round>>> {
        let (segments, mut round) = (self.plan.segments(), Round::default());
        // Segments are alike, so the first shows whether all will fit.
        let write = |segment| {
            let (mut rounds, mut stages, mut room) = (Vec::new(), 0, WRITTEN_OUT / segments);
            for index in 0.. {
                if !self.derive(segment, index, stages, &mut round) {
                    break;
                }
                room = room.checked_sub(1 + round.steps.len())?;
                if round.is_stage {
                    stages += 1;
                    rounds.push(Round {
                        steps: Vec::new(),
                        stage: mem::take(&mut round.stage),
                        is_stage: true,
                    });
                } else if !round.steps.is_empty() {
                    rounds.push(Round { steps: mem::take(&mut round.steps), ..Round::default() });
                }
            }
            Some(rounds)
        };
        (0..segments).map(write).collect()
    }
}

impl Round {
    #[inline]
    pub(super) fn stage(&self) -> Option<&Stage> {
        self.is_stage.then_some(&self.stage)
    }
}
