//! One lane of a running plan: it takes one segment after another, a round at a time.

use ripstop_coll::Step;
use ripstop_fabric::{Fabric, Outcome, Transfer};
use ripstop_ops::Stores;

use super::data::View;
use super::fold::{Source, fold_two};
use super::schedule::{Round, Schedule};
use super::stage::Stage;
use super::workspace::Lines;
use crate::Result;
use crate::communicator::{Stamp, Ticket};

#[derive(Default)]
pub(super) struct Lane {
    pub(super) phase: Phase,
    segment: usize,
    round: usize,
    /// How many of the segment's stages it has been through.
    stages: usize,
    /// The round, unless the schedule has it at hand.
    derived: Round,
    /// Each transfer in flight, with the index of its step.
    transfers: Vec<(Transfer, usize)>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Phase {
    /// Its next round has yet to begin.
    Between,
    /// It waits for the round's messages.
    Messages,
    /// They have moved, and the round's reductions and copies are next.
    Local,
    /// It waits for the stage at this position in the host's order to be run.
    Stage(usize),
    #[default]
    Idle,
}

impl Lane {
    pub(super) fn start(&mut self, segment: usize) {
        (self.phase, self.segment, self.round, self.stages) = (Phase::Between, segment, 0, 0);
    }

    /// Begins the next round, moving to the lane's next segment when this one is over.
    pub(super) fn begin_round(
        &mut self,
        schedule: &Schedule,
        call: (Ticket, usize),
        view: &View,
        fabric: &mut Fabric,
    ) {
        let plan = &schedule.plan;
        while !schedule.seek(self.segment, self.round, self.stages, &mut self.derived) {
            self.start(self.segment + plan.lanes());
            if self.segment >= plan.segments() {
                self.phase = Phase::Idle;
                return;
            }
        }
        let round = schedule.round(self.segment, self.round, &self.derived);
        if round.stage().is_some() {
            let position = match plan.segments() {
                1 => self.stages,
                _ => plan.stage_position(self.segment, self.stages),
            };
            self.phase = Phase::Stage(position);
            return;
        }
        // Sends first, as others are waiting for them. Nothing arrives until progress is made.
        for (index, &step) in round.steps.iter().enumerate() {
            if let Step::Send { to, data } = step {
                // SAFETY: the view's memory is lent until the transfer ends or is abandoned.
                let transfer = unsafe { schedule.route.send(fabric, call, to, view.span(data)) };
                self.transfers.extend(transfer.map(|transfer| (transfer, index)));
            }
        }
        for (index, &step) in round.steps.iter().enumerate() {
            if let Step::Receive { from, into } = step {
                // SAFETY: likewise.
                let transfer =
                    unsafe { schedule.route.receive(fabric, call, from, view.span(into)) };
                self.transfers.push((transfer, index));
            }
        }
        self.phase = Phase::Messages;
    }

    /// Takes in finished transfers. Says whether the round's messages are all done.
    pub(super) fn collect(
        &mut self,
        schedule: &Schedule,
        stamp: Stamp,
        fabric: &mut Fabric,
    ) -> Result<bool> {
        // Every one is looked at, so that a failure is not hidden behind a transfer that is stuck.
        for index in (0..self.transfers.len()).rev() {
            let (transfer, step) = self.transfers[index];
            let Some(outcome) = fabric.take(transfer) else { continue };
            self.transfers.swap_remove(index);
            match (outcome, self.steps(schedule)[step]) {
                (Outcome::Failed(error), _) => return Err(error.into()),
                (Outcome::Received(delivery), Step::Receive { from, into }) => {
                    schedule.route.check(stamp, (from, into.len), &delivery)?;
                }
                _ => {}
            }
        }
        if self.transfers.is_empty() {
            self.phase = Phase::Local;
        }
        Ok(self.transfers.is_empty())
    }

    /// The bytes that the round's local steps write, and whether any of them reduces.
    pub(super) fn local_work(&self, schedule: &Schedule) -> (usize, bool) {
        self.steps(schedule).iter().fold((0, false), |(bytes, reduces), step| match step {
            Step::Copy { into, .. } => (bytes + into.len, reduces),
            Step::Reduce { into, .. } => (bytes + into.len, true),
            _ => (bytes, reduces),
        })
    }

    pub(super) fn run_local_steps(
        &mut self,
        schedule: &Schedule,
        view: &View,
        partials: &mut Lines,
    ) -> Result<()> {
        for &step in self.steps(schedule) {
            match step {
                Step::Copy { into, from } => view.copy(into, from, Stores::Cached),
                Step::Reduce { into, left, right } => {
                    let operands = [Source::Own(left), Source::Own(right)];
                    // SAFETY: that is what the checker asks of a reduction's regions.
                    unsafe { fold_two(view, (into, Stores::Cached), operands, partials) }?;
                }
                _ => {}
            }
        }
        (self.phase, self.round) = (Phase::Between, self.round + 1);
        Ok(())
    }

    /// The stage that it waits at.
    #[inline]
    pub(super) fn stage<'a>(&'a self, schedule: &'a Schedule) -> &'a Stage {
        schedule
            .round(self.segment, self.round, &self.derived)
            .stage()
            .expect("the lane is at a stage")
    }

    pub(super) fn end_stage(&mut self) {
        (self.phase, self.round, self.stages) = (Phase::Between, self.round + 1, self.stages + 1);
    }

    pub(super) fn transfers(&self) -> impl Iterator<Item = Transfer> {
        self.transfers.iter().map(|&(transfer, _)| transfer)
    }

    /// Stops whatever is still in flight.
    pub(super) fn stop(&mut self, fabric: &mut Fabric) {
        self.phase = Phase::Idle;
        self.transfers.drain(..).for_each(|(transfer, _)| fabric.abandon(transfer));
    }

    fn steps<'a>(&'a self, schedule: &'a Schedule) -> &'a [Step] {
        &schedule.round(self.segment, self.round, &self.derived).steps
    }
}
