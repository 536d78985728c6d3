//! A plan part-way through.
//!
//! Its segments are independent, and several run at once, one on each lane: one is folded in the
//! host's slots while another travels the network. Messages go as their lanes come to them. Stages
//! go in the one order that all ranks of the host keep, with posts a little ahead of reads.

use std::sync::LazyLock;

use ripstop_fabric::slots::{Pool, Refusal};
use ripstop_fabric::{Fabric, Transfer};

use super::data::View;
use super::lane::{Lane, Phase};
use super::running::{Read, Runner, Running};
use super::workspace::{Lines, Reading};
use crate::Result;
use crate::progress::{Advance, Guarded, Held, Partners, Progress, Report, Task, TaskId};

/// How many turns a rank posts beyond those it has read. Few keep the pieces in the cache; but
/// ranks that share a CPU do better to fill their rings before they give it up.
const LOOKAHEAD: u64 = 2;

/// Idle workspaces beyond the first are kept only while they are smaller than this.
const KEPT_BYTES: usize = 64 << 10;

/// The workspaces that no execution is using.
static IDLE: LazyLock<Guarded<Vec<Workspace>>> = LazyLock::new(Guarded::default);

pub(super) struct Execution {
    call: Running,
    /// `None` until it has begun, so that a call that waits for its team holds nothing.
    workspace: Option<Workspace>,
    stages: Stages,
}

/// The memory that an execution needs, kept for the next one so that it need not allocate.
type Workspace = Box<Memory>;

#[derive(Default)]
struct Memory {
    lanes: Vec<Lane>,
    /// For all lanes.
    scratch: Lines,
    reading: Reading,
}

/// How far a call has got through its stages.
#[derive(Clone, Copy, Default)]
struct Stages {
    count: usize,
    /// The team's number for its first turn.
    first_turn: u64,
    posting: Cursor,
    reading: Cursor,
    read: Read,
}

#[derive(Clone, Copy, Default)]
struct Cursor {
    /// The stage's position in the host's order.
    stage: usize,
    turn: usize,
}

/// What an attempt to get on achieved.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Blocked,
    Moved,
    /// The lock must be released next: for long work, for the user's function, or after a long post.
    Unlock,
}

/// An execution that has begun, taken apart.
struct Run<'a> {
    call: &'a Running,
    scratch: *mut u8,
    lanes: &'a mut [Lane],
    reading: &'a mut Reading,
    stages: &'a mut Stages,
}

impl Execution {
    pub(super) fn new(call: Running) -> Self {
        let count = call.schedule.plan.stages() * call.schedule.plan.segments();
        Self { call, workspace: None, stages: Stages { count, ..Stages::default() } }
    }

    /// Nothing is sent before the team serves the call, so whoever hears from this rank knows that
    /// it has left the slots of all earlier calls.
    fn begin(&mut self, held: &Held) -> Result<bool> {
        if let Some(team) = &self.call.schedule.team {
            if !team.serves(&self.call.position, held) {
                return Ok(false);
            }
            self.stages.first_turn = team.slots.borrow_mut(held).pool.turns(team.id).finished();
        }
        let memory = self.workspace.insert(IDLE.borrow_mut(held).pop().unwrap_or_default());
        let lanes = self.call.schedule.plan.lanes();
        if memory.lanes.len() < lanes {
            memory.lanes.resize_with(lanes, Lane::default);
        }
        memory.scratch.reserve(lanes * lane_scratch(&self.call))?;
        memory.lanes[..lanes].iter_mut().enumerate().for_each(|(index, lane)| lane.start(index));
        Ok(true)
    }

    #[inline]
    fn run(&mut self) -> Run<'_> {
        let Memory { lanes, scratch, reading } =
            &mut **self.workspace.as_mut().expect("it has begun");
        let lanes = &mut lanes[..self.call.schedule.plan.lanes()];
        Run { call: &self.call, scratch: scratch.start(), lanes, reading, stages: &mut self.stages }
    }

    fn lanes(&self) -> &[Lane] {
        self.workspace.as_ref().map_or(&[], |it| &it.lanes[..self.call.schedule.plan.lanes()])
    }

    fn transfers(&self) -> impl Iterator<Item = Transfer> {
        self.lanes().iter().flat_map(Lane::transfers)
    }
}

impl<'a> Run<'a> {
    fn advance(&mut self, progress: &mut Progress) -> Result<Advance> {
        let mut moved = false;
        loop {
            let mut outcome = self.advance_lanes(&mut progress.fabric)?;
            moved |= outcome != Outcome::Blocked;
            let is_at_stage = self.lanes.iter().any(|lane| matches!(lane.phase, Phase::Stage(_)));
            if is_at_stage && outcome != Outcome::Unlock {
                outcome = self.take_turns(progress)?;
                moved |= outcome != Outcome::Blocked;
            }
            return Ok(match outcome {
                Outcome::Unlock => Advance::Work,
                Outcome::Moved if is_at_stage => continue,
                _ if is_at_stage => Advance::Poll { moved },
                _ if self.lanes.iter().any(|lane| lane.phase != Phase::Idle) => {
                    Advance::Park { moved }
                }
                _ => self.conclude(&progress.held),
            });
        }
    }

    fn conclude(&self, held: &Held) -> Advance {
        let schedule = &self.call.schedule;
        if let Some(team) = schedule.team.as_ref().filter(|_| schedule.hears_whole_host) {
            team.slots.borrow_mut(held).pool.turns(team.id).heard_from_all(self.stages.first_turn);
        }
        Advance::Finished
    }

    /// Takes every lane to where it has to wait: for messages, or for a stage.
    fn advance_lanes(&mut self, fabric: &mut Fabric) -> Result<Outcome> {
        let (call, schedule, mut outcome) = (self.call, &*self.call.schedule, Outcome::Blocked);
        for index in 0..self.lanes.len() {
            loop {
                match self.lanes[index].phase {
                    Phase::Between => {
                        let view = self.view(index);
                        self.lanes[index].begin_round(
                            schedule,
                            (call.ticket, index),
                            &view,
                            fabric,
                        );
                    }
                    Phase::Messages => {
                        if !self.lanes[index].collect(schedule, call.ticket.stamp, fabric)? {
                            break;
                        }
                    }
                    Phase::Local if call.must_unlock(|| self.lanes[index].local_work(schedule)) => {
                        return Ok(Outcome::Unlock);
                    }
                    Phase::Local => self.run_local_steps(index)?,
                    Phase::Stage(_) | Phase::Idle => break,
                }
                outcome = Outcome::Moved;
            }
        }
        Ok(outcome)
    }

    fn run_local_steps(&mut self, lane: usize) -> Result<()> {
        let view = self.view(lane);
        self.lanes[lane].run_local_steps(&self.call.schedule, &view, &mut self.reading.partials)
    }

    /// Posts what can be posted, and reads one turn if its posts are there.
    fn take_turns(&mut self, Progress { held, tasks, .. }: &mut Progress) -> Result<Outcome> {
        let (call, team) = (self.call, self.call.team());
        let pool = &mut team.slots.borrow_mut(held).pool;
        let posted = self.post_ahead(pool)?;
        let mut turns = pool.turns(team.id);
        // A turn is posted before it is read, since reading may overwrite an input in place.
        let lane = self.lane_at(self.stages.reading).filter(|_| turns.posted() > turns.finished());
        let Some(lane) = lane else { return Ok(posted) };
        if self.stages.read == Read::Awaited {
            let stage = self.lanes[lane].stage(&call.schedule);
            if !call.find_posts(stage, &mut turns, self.reading)? {
                return Ok(posted);
            }
            self.stages.read = Read::Located;
            if posted == Outcome::Unlock || call.must_unlock(|| (stage.work, stage.reduces)) {
                return Ok(Outcome::Unlock);
            }
            self.read_turn()?;
        }
        turns.finish_turn();
        self.stages.read = Read::Awaited;
        if self.stages.reading.advance(self.lanes[lane].stage(&call.schedule).turns) {
            self.lanes[lane].end_stage();
            if self.stages.reading.stage == self.stages.count {
                team.leave(held).into_iter().for_each(|next| tasks.wake(next));
            }
        }
        Ok(if posted == Outcome::Unlock { posted } else { Outcome::Moved })
    }

    /// The pool is needed to write a post, so after a long one other threads are let in.
    fn post_ahead(&mut self, pool: &mut Pool) -> Result<Outcome> {
        let (call, team, mut outcome) = (self.call, self.call.team().id, Outcome::Blocked);
        let ahead = if call.worker.process.crowded { u64::MAX } else { LOOKAHEAD };
        while let Some(lane) = self.lane_at(self.stages.posting) {
            let (stage, mut turns) = (self.lanes[lane].stage(&call.schedule), pool.turns(team));
            if turns.posted() - turns.finished() >= ahead {
                break;
            }
            match stage.post(
                &mut turns,
                self.stages.posting.turn,
                &self.view(lane),
                call.ticket.stamp,
            ) {
                Ok(()) => {}
                Err(Refusal::NeedsRing) if pool.lend_ring(team)? => continue,
                Err(_) => break,
            }
            self.stages.posting.advance(stage.turns);
            if call.must_unlock(|| (stage.posted_bytes(), false)) {
                return Ok(Outcome::Unlock);
            }
            outcome = Outcome::Moved;
        }
        Ok(outcome)
    }

    /// Does the work of the turn being read, if its posts have been located.
    fn read_turn(&mut self) -> Result<()> {
        let Stages { reading: cursor, read, .. } = *self.stages;
        if let Some(lane) = self.lane_at(cursor).filter(|_| read == Read::Located) {
            let (view, stage) = (self.view(lane), self.lanes[lane].stage(&self.call.schedule));
            // SAFETY: they have been, and only this execution finishes the turn.
            unsafe { stage.read(cursor.turn, &view, self.reading) }?;
            self.stages.read = Read::Done;
        }
        Ok(())
    }

    #[inline]
    fn lane_at(&self, cursor: Cursor) -> Option<usize> {
        self.lanes.iter().position(|lane| lane.phase == Phase::Stage(cursor.stage))
    }

    #[inline]
    fn view(&self, lane: usize) -> View<'a> {
        // SAFETY: `begin` reserved this much for each lane.
        unsafe { self.call.view(self.scratch.wrapping_add(lane * lane_scratch(self.call))) }
    }
}

impl Cursor {
    /// Moves on in a stage of so many turns, and says whether that was its last.
    fn advance(&mut self, turns: usize) -> bool {
        self.turn += 1;
        if self.turn == turns {
            *self = Self { stage: self.stage + 1, turn: 0 };
        }
        self.turn == 0
    }
}

#[inline]
fn lane_scratch(call: &Running) -> usize {
    call.schedule.plan.scratch_bytes().next_multiple_of(Lines::ALIGNMENT)
}

impl Runner for Execution {
    fn call(&mut self) -> &mut Running {
        &mut self.call
    }

    fn step(&mut self, progress: &mut Progress) -> Result<Option<Advance>> {
        if self.workspace.is_none() && !self.begin(&progress.held)? {
            return Ok(None);
        }
        self.run().advance(progress).map(Some)
    }

    fn has_transfers(&self) -> bool {
        self.lanes().iter().any(|lane| lane.phase == Phase::Messages)
    }
}

impl Task for Execution {
    fn advance(&mut self, progress: &mut Progress, me: TaskId) -> Result<Advance> {
        let advance = self.step(progress)?;
        if let Some(Advance::Park { .. }) = advance {
            self.transfers().for_each(|transfer| me.wake_on(&mut progress.fabric, transfer));
        }
        Ok(advance.unwrap_or_else(|| self.call.wait_for_team(me, &progress.held)))
    }

    fn work(&mut self) -> Result<()> {
        let mut run = self.run();
        run.read_turn()?;
        for lane in 0..run.lanes.len() {
            if run.lanes[lane].phase == Phase::Local {
                run.run_local_steps(lane)?;
            }
        }
        Ok(())
    }

    fn release(&mut self, Progress { fabric, held, .. }: &mut Progress) {
        let Some(mut memory) = self.workspace.take() else { return };
        memory.lanes[..self.call.schedule.plan.lanes()]
            .iter_mut()
            .for_each(|lane| lane.stop(fabric));
        let mut idle = IDLE.borrow_mut(held);
        if idle.is_empty() || memory.scratch.bytes() + memory.reading.partials.bytes() <= KEPT_BYTES
        {
            idle.push(memory);
        }
    }

    /// It needs the other ends of its transfers, and what its next stage needs.
    fn report(&self, Progress { fabric, held, .. }: &Progress) -> Report {
        let (Stages { posting, reading, .. }, schedule) = (self.stages, &self.call.schedule);
        let peers = Vec::from_iter(self.transfers().filter_map(|it| fabric.peer_of(it)));
        let mut partners = Partners { each: peers.clone(), any: peers.clone() };
        let lane = self.lanes().iter().find(|lane| lane.phase == Phase::Stage(reading.stage));
        let is_at_stage = self.lanes().iter().any(|lane| matches!(lane.phase, Phase::Stage(_)));
        if let Some(team) =
            schedule.team.as_ref().filter(|_| is_at_stage || self.workspace.is_none())
        {
            let Partners { each, any } = team.partners(lane.map(|it| it.stage(schedule)), held);
            partners.each.extend(each);
            partners.any.extend(any);
        }
        let is_waiting = |lane: &Lane| !matches!(lane.phase, Phase::Between | Phase::Local);
        let is_blocked = !partners.any.is_empty()
            && self.lanes().iter().all(is_waiting)
            && self.transfers().all(|transfer| fabric.awaited(transfer).is_some());
        let position = [posting, reading].iter().map(|it| (it.stage << 24) + it.turn).sum();
        Report { position, peers, blocked_by: is_blocked.then_some(partners) }
    }
}
