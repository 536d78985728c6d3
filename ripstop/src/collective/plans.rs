//! The plans of a communicator's latest calls, so that a solver's loop builds none.

use std::sync::Arc;

use ripstop_coll::{Collective as Shape, Plan, Step};

/// How many plans a communicator keeps.
const ENTRIES: usize = 16;
/// A plan of one segment is written out if it has no more rounds and steps than this together.
const WRITTEN_OUT: usize = 128;

#[derive(Default)]
pub(crate) struct PlanCache {
    entries: Vec<(PlanKey, Arc<KeptPlan>)>,
    oldest: usize,
}

/// The shape of a call, whether it is in place, and whether it spans both groups as one.
type PlanKey = (Shape, bool, bool);

/// A plan, with its rounds at hand if they are few: deriving one takes longer than sending it.
pub(crate) struct KeptPlan {
    pub(super) plan: Plan,
    rounds: Option<Box<[Box<[Step]>]>>,
}

impl PlanCache {
    #[inline]
    pub(super) fn get(&self, shape: &Shape, in_place: bool, flat: bool) -> Option<Arc<KeptPlan>> {
        let wanted = |key: &PlanKey| (&key.0, key.1, key.2) == (shape, in_place, flat);
        self.entries.iter().find(|(key, _)| wanted(key)).map(|(_, plan)| plan.clone())
    }

    pub(super) fn put(&mut self, key: PlanKey, plan: Plan) -> Arc<KeptPlan> {
        let kept = Arc::new(KeptPlan { rounds: write_out(&plan), plan });
        if self.entries.len() < ENTRIES {
            self.entries.push((key, kept.clone()));
        } else {
            self.entries[self.oldest] = (key, kept.clone());
            self.oldest = (self.oldest + 1) % ENTRIES;
        }
        kept
    }
}

impl KeptPlan {
    /// For a plan that is run only once.
    pub(super) fn once(plan: Plan) -> Arc<Self> {
        Arc::new(Self { plan, rounds: None })
    }

    /// Makes a round current, or returns false past the last, as [`Plan::round`] does.
    #[inline]
    pub(super) fn seek(&self, segment: usize, round: usize, derived: &mut Vec<Step>) -> bool {
        match &self.rounds {
            Some(rounds) => round < rounds.len(),
            None => self.plan.round(segment, round, derived),
        }
    }

    /// The steps of the round that was last [sought](Self::seek) with `derived`.
    #[inline]
    pub(super) fn steps<'a>(&'a self, round: usize, derived: &'a [Step]) -> &'a [Step] {
        self.rounds.as_ref().map_or(derived, |rounds| &rounds[round])
    }
}

fn write_out(plan: &Plan) -> Option<Box<[Box<[Step]>]>> {
    let mut room = (plan.segments() == 1).then_some(WRITTEN_OUT)?;
    let (mut rounds, mut steps) = (Vec::new(), Vec::new());
    while plan.round(0, rounds.len(), &mut steps) {
        room = room.checked_sub(1 + steps.len())?;
        rounds.push(steps.as_slice().into());
    }
    Some(rounds.into())
}
