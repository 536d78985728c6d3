//! A plan resolved for one communicator: whom its peers are, and its rounds ready to run.

use std::sync::Arc;

use ripstop_coll::{Collective as Shape, Layout, Plan, Step, Tuning};
use ripstop_ops::{Kernels, Stores};

use super::host::HostTeam;
use super::route::Route;
use super::stage::Stage;
use crate::communicator::Members;

/// A plan of one segment is written out if it has no more rounds and steps than this together.
const WRITTEN_OUT: usize = 2048;

pub(super) struct Schedule {
    pub(super) plan: Plan,
    pub(super) route: Route,
    /// `None` unless the plan has stages.
    pub(super) team: Option<Arc<HostTeam>>,
    /// As [`Plan::hears_whole_host`].
    pub(super) hears_whole_host: bool,
    /// How the last stage writes its results.
    stores: Stores,
    /// The rounds that do anything, if they are few: deriving one takes longer than running it.
    rounds: Option<Box<[Round]>>,
    /// Whether it is one turn of one stage, with no scratch.
    is_single_turn: bool,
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
}

impl<'a> Site<'a> {
    /// Among `everyone`, by messages alone.
    pub(super) fn of_both_groups(members: &'a Members, route: Route) -> Self {
        Self { layout: &members.flat_layout, rank: members.flat_rank(), route, team: None }
    }
}

impl Schedule {
    pub(super) fn new(
        (shape, in_place): (&Shape, bool),
        Site { layout, rank, route, team }: Site,
        tuning: &Tuning,
        kernels: &Kernels,
    ) -> Self {
        // The cost model must neither trap nor depend on how the program rounds.
        let choice = ripstop_ops::in_default_environment(|| {
            ripstop_coll::choose(shape, in_place, rank, layout, tuning)
        });
        let choice = if team.is_some() { choice } else { choice.without_slots() };
        let plan = choice.plan(shape, in_place, rank, layout);
        let mut schedule = Self {
            team: team.filter(|_| plan.stages() > 0).cloned(),
            hears_whole_host: plan.hears_whole_host(),
            stores: kernels.stores(plan.footprint()),
            plan,
            route,
            rounds: None,
            is_single_turn: false,
        };
        schedule.rounds = schedule.write_out();
        let only_stage = schedule.rounds.as_deref().and_then(|rounds| match rounds {
            [only] => only.stage(),
            _ => None,
        });
        schedule.is_single_turn = only_stage.is_some_and(|it| it.turns == 1 && !it.uses_scratch());
        schedule
    }

    /// The stage, if one turn of it is all there is to do.
    #[inline]
    pub(super) fn single_turn(&self) -> Option<(&Stage, &HostTeam)> {
        let round = self.rounds.as_deref().filter(|_| self.is_single_turn)?.first()?;
        Some((&round.stage, self.team.as_deref()?))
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
            Some(rounds) => round < rounds.len(),
            None => self.derive(segment, round, stages, derived),
        }
    }

    /// The round that was last [sought](Self::seek) with `derived`.
    #[inline]
    pub(super) fn round<'a>(&'a self, round: usize, derived: &'a Round) -> &'a Round {
        self.rounds.as_ref().map_or(derived, |rounds| &rounds[round])
    }

    /// A measure of its memory, in steps.
    pub(super) fn weight(&self) -> usize {
        self.rounds.iter().flatten().map(|round| round.steps.len()).sum()
    }

    fn derive(&self, segment: usize, index: usize, stages: usize, round: &mut Round) -> bool {
        let exists = self.plan.round(segment, index, &mut round.steps);
        round.is_stage = matches!(round.steps.first(), Some(Step::Stage { .. }));
        if round.is_stage {
            // What an earlier stage writes is read again at once.
            let stores =
                if stages + 1 == self.plan.stages() { self.stores } else { Stores::Cached };
            round.stage.resolve(&round.steps, |rank| self.plan.layout().host_index(rank), stores);
        }
        exists
    }

    fn write_out(&self) -> Option<Box<[Round]>> {
        let mut room = (self.plan.segments() == 1).then_some(WRITTEN_OUT)?;
        let (mut rounds, mut round, mut stages) = (Vec::new(), Round::default(), 0);
        for index in 0.. {
            if !self.derive(0, index, stages, &mut round) {
                break;
            }
            room = room.checked_sub(1 + round.steps.len())?;
            stages += usize::from(round.is_stage);
            if !round.steps.is_empty() {
                rounds.push(std::mem::take(&mut round));
            }
        }
        Some(rounds.into())
    }
}

impl Round {
    #[inline]
    pub(super) fn stage(&self) -> Option<&Stage> {
        self.is_stage.then_some(&self.stage)
    }
}
