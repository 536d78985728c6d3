//! A plan part-way through.
//!
//! Its segments are independent, and several run at once, one on each lane: one is folded in the
//! host's slots while another travels the network. Messages go as their lanes come to them. Stages
//! go in the one order that all ranks of the host keep, with posts a little ahead of reads.

use std::any::Any;
use std::mem;
use std::sync::{Arc, LazyLock};

use ripstop_fabric::slots::Pool;
use ripstop_fabric::{Fabric, Transfer};

use super::data::{Data, View};
use super::host::HostTeam;
use super::lane::{Lane, Phase};
use super::schedule::Schedule;
use super::stage::{Arrivals, WrongLength};
use super::workspace::{Lines, Reading};
use crate::Result;
use crate::communicator::{Stamp, Ticket};
use crate::progress::{Advance, Guarded, Held, Partners, Progress, Report, Task, TaskId, Worker};

/// How many turns a rank posts beyond those it has read. Few keep the pieces in the cache; but
/// ranks that share a CPU do better to fill their rings before they give it up.
const LOOKAHEAD: u64 = 2;

/// Work on more bytes than this is done with the lock released, if other threads may want it.
pub(super) const LONG_WORK: usize = 16 << 10;

/// Idle workspaces beyond the first are kept only while they are smaller than this.
const KEPT_BYTES: usize = 64 << 10;

/// The workspaces that no execution is using.
static IDLE: LazyLock<Guarded<Vec<Workspace>>> = LazyLock::new(Guarded::default);

pub(super) struct Execution {
    schedule: Arc<Schedule>,
    ticket: Ticket,
    data: Data,
    worker: &'static Worker,
    /// `None` until it has begun, so that a call that waits for its turn holds nothing.
    workspace: Option<Workspace>,
    turns: Turns,
    /// Keeps the communicator alive, once this is a task.
    pub(super) owner: Option<Arc<dyn Any + Send + Sync>>,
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
#[derive(Default)]
struct Turns {
    /// Its position in the team's queue.
    place: u64,
    is_waiting: bool,
    /// The team's number for its first turn.
    first: u64,
    posting: Cursor,
    reading: Cursor,
    read: Read,
    /// How many stages it has in all.
    stages: usize,
}

#[derive(Clone, Copy, Default)]
struct Cursor {
    /// The stage's position in the host's order.
    stage: usize,
    turn: usize,
}

/// Where the turn being read stands.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Read {
    #[default]
    Awaited,
    /// Its posts have been found, and are to be read with the lock released.
    Located,
    Done,
}

/// What an attempt to get on achieved.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Blocked,
    Moved,
    /// The lock must be released next: for long work, for the user's function, or after either.
    Unlock,
}

impl Execution {
    /// Joins the team's queue. `has_posted` says that the plan's one turn is out already.
    ///
    /// # Safety
    /// `data` is that of the call which the schedule was made for, and is lent until
    /// [`release`](Task::release).
    #[inline]
    pub(super) unsafe fn new(
        (schedule, ticket): (Arc<Schedule>, Ticket),
        data: Data,
        has_posted: bool,
        worker: &'static Worker,
        held: &Held,
    ) -> Self {
        let turns = Turns {
            place: schedule.team.as_ref().map_or(0, |team| team.queue.borrow_mut(held).join()),
            posting: Cursor { stage: has_posted.into(), turn: 0 },
            stages: schedule.plan.stages() * schedule.plan.segments(),
            ..Turns::default()
        };
        Self { schedule, ticket, data, worker, workspace: None, turns, owner: None }
    }

    /// Goes as far as it can now. `None` if earlier calls still have the team's slots.
    pub(super) fn step(&mut self, progress: &mut Progress) -> Result<Option<Advance>> {
        if self.workspace.is_none() && !self.begin(&progress.held)? {
            return Ok(None);
        }
        let mut moved = false;
        loop {
            let mut outcome = self.advance_lanes(&mut progress.fabric)?;
            moved |= outcome != Outcome::Blocked;
            if outcome != Outcome::Unlock && self.turns.reading.stage < self.turns.stages {
                outcome = self.take_turns(progress)?;
                moved |= outcome != Outcome::Blocked;
                if outcome == Outcome::Moved {
                    continue;
                }
            }
            return Ok(Some(match outcome {
                Outcome::Unlock => Advance::Work,
                _ if self.lanes().any(|lane| matches!(lane.phase, Phase::Stage(_))) => {
                    Advance::Poll { moved }
                }
                _ if self.lanes().any(|lane| lane.phase != Phase::Idle) => Advance::Park { moved },
                _ => self.conclude(&progress.held),
            }));
        }
    }

    pub(super) fn transfers(&self) -> impl Iterator<Item = Transfer> {
        self.lanes().flat_map(Lane::transfers)
    }

    fn lanes(&self) -> impl Iterator<Item = &Lane> {
        self.workspace.iter().flat_map(|memory| &memory.lanes).take(self.schedule.plan.lanes())
    }

    /// Nothing is sent before the team serves the call, so whoever hears from this rank knows that
    /// it has left the slots of all earlier calls.
    fn begin(&mut self, held: &Held) -> Result<bool> {
        if let Some(team) = &self.schedule.team {
            if !team.queue.borrow(held).serves(self.turns.place) {
                return Ok(false);
            }
            self.turns.first = team.slots.borrow_mut(held).pool.team(team.id).finished();
        }
        let memory = self.workspace.insert(IDLE.borrow_mut(held).pop().unwrap_or_default());
        let lanes = self.schedule.plan.lanes();
        memory.scratch.reserve(lanes * lane_scratch(&self.schedule))?;
        if memory.lanes.len() < lanes {
            memory.lanes.resize_with(lanes, Lane::default);
        }
        memory.lanes[..lanes].iter_mut().enumerate().for_each(|(index, lane)| lane.start(index));
        Ok(true)
    }

    fn conclude(&self, held: &Held) -> Advance {
        if let Some(team) = self.schedule.team.as_ref().filter(|_| self.schedule.hears_whole_host) {
            team.slots.borrow_mut(held).pool.team(team.id).heard_from_all(self.turns.first);
        }
        Advance::Finished
    }

    /// Takes every lane to where it has to wait: for messages, or for a stage.
    fn advance_lanes(&mut self, fabric: &mut Fabric) -> Result<Outcome> {
        let ticket = self.ticket;
        let (run, lanes, reading, _) = self.parts();
        let mut outcome = Outcome::Blocked;
        for (index, lane) in lanes.iter_mut().enumerate() {
            loop {
                match lane.phase {
                    Phase::Between => {
                        lane.begin_round(run.schedule, (ticket, index), &run.view(index), fabric);
                    }
                    Phase::Messages => {
                        if !lane.collect(run.schedule, ticket.stamp, fabric)? {
                            break;
                        }
                    }
                    Phase::Local if run.must_unlock(|| lane.local_work(run.schedule)) => {
                        return Ok(Outcome::Unlock);
                    }
                    Phase::Local => {
                        lane.run_local_steps(
                            run.schedule,
                            &run.view(index),
                            &mut reading.partials,
                        )?;
                    }
                    Phase::Stage(_) | Phase::Idle => break,
                }
                outcome = Outcome::Moved;
            }
        }
        Ok(outcome)
    }

    /// Posts what can be posted, and reads one turn if its posts are there.
    fn take_turns(&mut self, Progress { held, tasks, .. }: &mut Progress) -> Result<Outcome> {
        let stamp = self.ticket.stamp;
        let (run, lanes, reading, turns) = self.parts();
        let team = run.schedule.team.as_deref().expect("a plan with stages has a team");
        let pool = &mut team.slots.borrow_mut(held).pool;
        let posted = run.post_ahead((pool, team), lanes, &mut turns.posting, stamp)?;
        // A turn is posted before it is read, since reading may overwrite an input in place.
        let slots = pool.team(team.id);
        let Some(index) =
            lane_at(lanes, turns.reading).filter(|_| slots.posted() > slots.finished())
        else {
            return Ok(posted);
        };
        let stage = lanes[index].stage(run.schedule);
        if turns.read == Read::Awaited {
            match stage.arrivals(slots, stamp) {
                Arrivals::All => {}
                Arrivals::Some => return Ok(posted),
                Arrivals::Foreign => return Err(Stamp::mismatch()),
            }
            stage.locate((pool, team.id), reading)?.map_err(
                |WrongLength { member, sent, expected }| {
                    run.schedule.route.wrong_length(team.job_ranks[member], sent, expected)
                },
            )?;
            if posted == Outcome::Unlock || run.must_unlock(|| (stage.work, stage.reduces)) {
                turns.read = Read::Located;
                return Ok(Outcome::Unlock);
            }
            // SAFETY: the posts have just been located.
            unsafe { stage.read(turns.reading.turn, &run.view(index), reading) }?;
        }
        pool.finish_turn(team.id);
        turns.read = Read::Awaited;
        if turns.reading.advance(stage.turns) {
            lanes[index].end_stage();
            let is_last = turns.reading.stage == turns.stages;
            if let Some(next) = is_last.then(|| team.queue.borrow_mut(held).leave()).flatten() {
                tasks.wake(next);
            }
        }
        Ok(if posted == Outcome::Unlock { posted } else { Outcome::Moved })
    }

    #[inline]
    fn parts(&mut self) -> (Run<'_>, &mut [Lane], &mut Reading, &mut Turns) {
        let memory = self.workspace.as_mut().expect("it has begun");
        let (schedule, scratch) = (&*self.schedule, memory.scratch.start());
        let run = Run { schedule, data: &self.data, worker: self.worker, scratch };
        (run, &mut memory.lanes[..schedule.plan.lanes()], &mut memory.reading, &mut self.turns)
    }
}

/// What stays the same while an execution runs.
struct Run<'a> {
    schedule: &'a Schedule,
    data: &'a Data,
    worker: &'a Worker,
    scratch: *mut u8,
}

impl Run<'_> {
    #[inline]
    fn view(&self, lane: usize) -> View<'_> {
        let scratch = self.scratch.wrapping_add(lane * lane_scratch(self.schedule));
        // SAFETY: the data is lent as `Execution::new` asks, and `begin` reserved this scratch.
        unsafe { self.data.view(scratch, &self.worker.process.kernels) }
    }

    /// `work` gives the bytes of some work, and whether it reduces.
    #[inline]
    fn must_unlock(&self, work: impl FnOnce() -> (usize, bool)) -> bool {
        let (calls_user, is_shared) = (self.data.calls_user(), self.worker.is_shared());
        (calls_user || is_shared) && {
            let (bytes, reduces) = work();
            (calls_user && reduces) || (is_shared && bytes > LONG_WORK)
        }
    }

    /// The pool is needed to write a post, so after a long one other threads are let in.
    fn post_ahead(
        &self,
        (pool, team): (&mut Pool, &HostTeam),
        lanes: &[Lane],
        cursor: &mut Cursor,
        stamp: Stamp,
    ) -> Result<Outcome> {
        let ahead = if self.worker.process.crowded { u64::MAX } else { LOOKAHEAD };
        let mut outcome = Outcome::Blocked;
        while let Some(index) = lane_at(lanes, *cursor) {
            let (stage, slots) = (lanes[index].stage(self.schedule), pool.team(team.id));
            if slots.posted() - slots.finished() >= ahead
                || !stage.post((pool, team.id), cursor.turn, &self.view(index), stamp)?
            {
                break;
            }
            cursor.advance(stage.turns);
            if self.must_unlock(|| (stage.posted_bytes(), false)) {
                return Ok(Outcome::Unlock);
            }
            outcome = Outcome::Moved;
        }
        Ok(outcome)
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

fn lane_at(lanes: &[Lane], cursor: Cursor) -> Option<usize> {
    lanes.iter().position(|lane| lane.phase == Phase::Stage(cursor.stage))
}

fn lane_scratch(schedule: &Schedule) -> usize {
    schedule.plan.scratch_bytes().next_multiple_of(Lines::ALIGNMENT)
}

impl Task for Execution {
    fn advance(&mut self, progress: &mut Progress, me: TaskId) -> Result<Advance> {
        let Some(advance) = self.step(progress)? else {
            let team = self.schedule.team.as_ref().expect("only a team has a queue");
            if !mem::replace(&mut self.turns.is_waiting, true) {
                team.queue.borrow_mut(&progress.held).wait(me);
            }
            return Ok(Advance::Park { moved: false });
        };
        if let Advance::Park { .. } = advance {
            self.transfers().for_each(|transfer| me.wake_on(&mut progress.fabric, transfer));
        }
        Ok(advance)
    }

    fn work(&mut self) -> Result<()> {
        let (run, lanes, reading, turns) = self.parts();
        if let Some(index) = lane_at(lanes, turns.reading).filter(|_| turns.read == Read::Located) {
            let stage = lanes[index].stage(run.schedule);
            // SAFETY: its posts have been located, and only this execution finishes the turn.
            unsafe { stage.read(turns.reading.turn, &run.view(index), reading) }?;
            turns.read = Read::Done;
        }
        for (index, lane) in lanes.iter_mut().enumerate().filter(|it| it.1.phase == Phase::Local) {
            lane.run_local_steps(run.schedule, &run.view(index), &mut reading.partials)?;
        }
        Ok(())
    }

    fn release(&mut self, Progress { fabric, held, .. }: &mut Progress) {
        let Some(mut memory) = self.workspace.take() else { return };
        memory.lanes.iter_mut().take(self.schedule.plan.lanes()).for_each(|lane| lane.stop(fabric));
        let mut idle = IDLE.borrow_mut(held);
        if idle.is_empty() || memory.scratch.bytes() + memory.reading.partials.bytes() <= KEPT_BYTES
        {
            idle.push(memory);
        }
    }

    /// It needs the other ends of its transfers, and the posts that its turn lacks. Any member of
    /// the team may make room for its own.
    fn report(&self, Progress { fabric, held, .. }: &Progress) -> Report {
        let Turns { posting, reading, stages, .. } = self.turns;
        let peers = Vec::from_iter(self.transfers().filter_map(|it| fabric.peer_of(it)));
        let mut partners = Partners { each: peers.clone(), any: peers.clone() };
        let is_at_stage = |lane: &Lane| matches!(lane.phase, Phase::Stage(_));
        let needs_slots = self.workspace.is_none() || self.lanes().any(is_at_stage);
        if let Some(team) = self.schedule.team.as_ref().filter(|_| needs_slots && stages > 0) {
            let me = self.worker.process.rank();
            partners.any.extend(team.job_ranks.iter().filter(|&&rank| rank != me));
            if let Some(lane) = self.lanes().find(|lane| lane.phase == Phase::Stage(reading.stage))
            {
                let pool = &mut team.slots.borrow_mut(held).pool;
                let missing = lane.stage(&self.schedule).missing(pool.team(team.id));
                partners.each.extend(missing.map(|member| team.job_ranks[member]));
            }
        }
        let is_waiting = |lane: &Lane| !matches!(lane.phase, Phase::Between | Phase::Local);
        let is_blocked = !partners.any.is_empty()
            && self.lanes().all(is_waiting)
            && self.transfers().all(|transfer| fabric.awaited(transfer).is_some());
        let position = [posting, reading].iter().map(|it| (it.stage << 24) + it.turn).sum();
        Report { position, peers, blocked_by: is_blocked.then_some(partners) }
    }
}
