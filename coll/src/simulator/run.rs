//! One run of all ranks' plans, event by event.
//!
//! Each core, and each direction of each NIC, does one thing at a time in the order asked. A
//! post is a message that its reader can begin to copy once the first piece is written.

use std::cmp::Reverse;
use std::collections::VecDeque;

use radix_heap::RadixHeapMap;

use super::cluster::{self, Cluster, FLAG_TIME, LOCAL_EAGER_BYTES, SECOND, Time};
use crate::{Operand, Plan, Step};

/// How much of the plans to run: the first segments, and the first rounds of each.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub(super) segments: usize,
    pub(super) rounds: usize,
}

/// The time at which the last rank finishes.
pub(super) fn seconds(cluster: &Cluster, plans: &[Plan], extent: Extent) -> f64 {
    let lanes_per_rank = plans[0].lanes();
    let lane = |index| Lane { segment: index % lanes_per_rank, ..Lane::default() };
    let mut run = Run {
        cluster,
        plans,
        extent,
        lanes_per_rank,
        lanes: (0..plans.len() * lanes_per_rank).map(lane).collect(),
        cores: vec![Queue::default(); plans.len()],
        nics_out: vec![Queue::default(); cluster.hosts],
        nics_in: vec![Queue::default(); cluster.hosts],
        events: RadixHeapMap::new(),
        steps: Vec::new(),
    };
    (0..run.lanes.len()).for_each(|lane| run.next_round(lane, 0));
    while let Some((Reverse(now), event)) = run.events.pop() {
        match event {
            Event::RoundComplete(lane) => run.next_round(lane as usize, now),
            Event::GoAhead(message) => run.launch(message, now),
            Event::Depart(message) => run.depart(message, now),
            Event::Arrive(message) => run.arrive(message, now),
            Event::Read(message) => run.read(message, now),
        }
    }
    let finished = run.lanes.iter().all(|lane| lane.segment >= extent.segments);
    assert!(finished || extent.rounds < usize::MAX, "the plans deadlock");
    run.cores.iter().map(|core| core.free_at).fold(0, Time::max) as f64 / SECOND
}

struct Run<'a> {
    cluster: &'a Cluster,
    plans: &'a [Plan],
    extent: Extent,
    lanes_per_rank: usize,
    /// Rank by rank.
    lanes: Vec<Lane>,
    cores: Vec<Queue>,
    nics_out: Vec<Queue>,
    nics_in: Vec<Queue>,
    events: RadixHeapMap<Reverse<Time>, Event>,
    steps: Vec<Step>,
}

#[derive(Default)]
struct Lane {
    segment: usize,
    next_round: usize,
    /// The current round's transfers that have no end time yet.
    pending: usize,
    /// When the round began, and when the last of its other transfers ends.
    began: Time,
    ends: Time,
    /// Its reduces and copies.
    work: Time,
    /// The lanes that its unmatched receives wait for.
    expected: VecDeque<u32>,
    /// Messages that no receive has matched, each with the time from which it is known here.
    unexpected: VecDeque<(Message, Time)>,
}

#[derive(Clone, Copy)]
struct Message {
    from: u32,
    to: u32,
    bytes: usize,
    /// The turns of the stage if it is a post, and otherwise 0.
    turns: u32,
}

#[derive(Clone, Copy)]
enum Event {
    /// All of a lane's transfers have ended.
    RoundComplete(u32),
    /// A sender learns that the receiver is ready for a long message.
    GoAhead(Message),
    /// A message joins the queue of its sender's NIC.
    Depart(Message),
    /// Its first byte reaches the receiver's NIC.
    Arrive(Message),
    /// A receiver may copy a message out of shared memory.
    Read(Message),
}

/// Something that does one thing at a time.
#[derive(Clone, Copy, Default)]
struct Queue {
    free_at: Time,
}

impl Queue {
    /// Takes on work that is asked for at `now`, and says when it is done.
    fn serve(&mut self, now: Time, work: Time) -> Time {
        self.free_at = self.free_at.max(now) + work;
        self.free_at
    }
}

impl Run<'_> {
    /// Does the finished round's work and posts the next.
    fn next_round(&mut self, index: usize, now: Time) {
        let rank = self.rank(index as u32);
        let lane = &mut self.lanes[index];
        let now = self.cores[rank].serve(now, lane.work);
        loop {
            if lane.segment >= self.extent.segments {
                return;
            }
            let plan = &self.plans[rank];
            if lane.next_round < self.extent.rounds
                && plan.round(lane.segment, lane.next_round, &mut self.steps)
            {
                break;
            }
            (lane.segment, lane.next_round) = (lane.segment + self.lanes_per_rank, 0);
        }
        lane.next_round += 1;
        lane.work = self
            .steps
            .iter()
            .map(|step| self.cluster.compute_time(rank, self.lanes_per_rank, step))
            .sum();
        // The extra one keeps the round open until all of it is posted.
        (lane.began, lane.pending) = (now, 1);

        let (me, lanes_per_rank) = (index as u32, self.lanes_per_rank);
        let lane_of = |peer| (index - rank * lanes_per_rank + peer * lanes_per_rank) as u32;
        let (turns, first_piece) = self.write_posts(rank, now);
        for position in 0..self.steps.len() {
            match self.steps[position] {
                Step::Send { to, data } => {
                    self.send(Message { from: me, to: lane_of(to), bytes: data.len, turns }, now);
                }
                Step::Post { to, data, .. } => {
                    let path = self.cluster.local_path(rank, to).expect("readers share a host");
                    let post = Message { from: me, to: lane_of(to), bytes: data.len, turns };
                    self.announce(post, first_piece + path.latency());
                }
                Step::Receive { from, .. }
                | Step::Read { from, .. }
                | Step::Operand(Operand::Posted { from, .. }) => self.receive(index, lane_of(from)),
                _ => {}
            }
        }
        self.complete(me, if turns > 0 { self.cores[rank].free_at } else { now });
    }

    /// If the round is a stage, gives its posts to the core. Returns its turns, and the time from
    /// which a reader can follow: that of the first piece, unless the poster reads too.
    fn write_posts(&mut self, rank: usize, now: Time) -> (u32, Time) {
        let Some(&Step::Stage { turns, .. }) = self.steps.first() else { return (0, now) };
        let (mut work, mut last_slot, mut reads) = (0, None, false);
        for step in &self.steps {
            match *step {
                Step::Post { slot, data, .. } if last_slot != Some(slot) => {
                    let flags = if last_slot.is_none() { turns as Time * FLAG_TIME } else { 0 };
                    (work, last_slot) = (work + flags + cluster::write_time(data.len), Some(slot));
                }
                Step::Read { .. } | Step::Fold { .. } => reads = true,
                _ => {}
            }
        }
        let written = self.cores[rank].serve(now, work);
        (turns as u32, if reads { written } else { written - work + work / turns as Time })
    }

    fn send(&mut self, message: Message, now: Time) {
        let (from, to) = (self.rank(message.from), self.rank(message.to));
        let path = self.cluster.local_path(from, to);
        let overhead = match path {
            Some(_) => cluster::packets_time(message.bytes) + cluster::write_time(message.bytes),
            None => self.cluster.send_overhead,
        };
        let started = self.cores[from].serve(now, overhead);
        self.lanes[message.from as usize].pending += 1;
        match path {
            Some(path) => {
                self.announce(message, started + path.latency());
                if message.bytes <= LOCAL_EAGER_BYTES {
                    self.complete(message.from, started);
                }
            }
            None if self.is_eager(message) => self.launch(message, started),
            None => self.announce(message, started + self.cluster.control_flight()),
        }
    }

    fn receive(&mut self, index: usize, from: u32) {
        let lane = &mut self.lanes[index];
        lane.pending += 1;
        let position = lane.unexpected.iter().position(|(message, _)| message.from == from);
        match position.and_then(|position| lane.unexpected.remove(position)) {
            Some((message, known)) => self.matched(message, known),
            None => lane.expected.push_back(from),
        }
    }

    /// The receiver learns of a message: its data if that was sent eagerly, else its envelope.
    fn announce(&mut self, message: Message, known: Time) {
        let lane = &mut self.lanes[message.to as usize];
        let position = lane.expected.iter().position(|&from| from == message.from);
        match position.and_then(|position| lane.expected.remove(position)) {
            Some(_) => self.matched(message, known),
            None => lane.unexpected.push_back((message, known)),
        }
    }

    fn matched(&mut self, message: Message, known: Time) {
        let (from, to) = (self.rank(message.from), self.rank(message.to));
        let time = known.max(self.lanes[message.to as usize].began);
        if self.cluster.host(from) == self.cluster.host(to) {
            self.schedule(time, Event::Read(message));
        } else if self.is_eager(message) {
            self.complete(message.to, time);
        } else {
            // The receiver starts its go-ahead, and when that lands the sender starts the data.
            let answered = time + 2 * self.cluster.send_overhead + self.cluster.control_flight();
            self.schedule(answered, Event::GoAhead(message));
        }
    }

    fn launch(&mut self, message: Message, now: Time) {
        let first_byte = self.copy(message.from, message.bytes, now);
        self.schedule(first_byte, Event::Depart(message));
    }

    /// Gives a lane's core its work on a network message's bytes, and says when that begins. The
    /// NIC works meanwhile.
    fn copy(&mut self, lane: u32, bytes: usize, now: Time) -> Time {
        let rank = self.rank(lane);
        self.cluster.copy_time(bytes).map_or(now, |work| self.cores[rank].serve(now, work) - work)
    }

    fn depart(&mut self, message: Message, now: Time) {
        let (host, held) = (self.host(message.from), self.cluster.nic_time(message.bytes));
        let sent = self.nics_out[host].serve(now, held);
        self.schedule(sent - held + self.cluster.wire, Event::Arrive(message));
        self.complete(message.from, if self.is_eager(message) { now } else { sent });
    }

    fn arrive(&mut self, message: Message, now: Time) {
        let (host, held) = (self.host(message.to), self.cluster.nic_time(message.bytes));
        self.copy(message.to, message.bytes, now);
        let received = self.nics_in[host].serve(now, held);
        if self.is_eager(message) {
            self.announce(message, received);
        } else {
            self.complete(message.to, received);
        }
    }

    fn read(&mut self, message: Message, now: Time) {
        let (from, to) = (self.rank(message.from), self.rank(message.to));
        let path = self.cluster.local_path(from, to).expect("only local messages are read");
        let overhead = match message.turns {
            0 => cluster::packets_time(message.bytes),
            turns => Time::from(turns) * FLAG_TIME,
        };
        let done = self.cores[to].serve(now, overhead + path.read_time(message.bytes));
        self.complete(message.to, done);
        if message.turns == 0 && message.bytes > LOCAL_EAGER_BYTES {
            self.complete(message.from, done);
        }
    }

    /// One of a lane's transfers is known to end at `time`.
    fn complete(&mut self, index: u32, time: Time) {
        let lane = &mut self.lanes[index as usize];
        lane.ends = lane.ends.max(time);
        lane.pending -= 1;
        if lane.pending == 0 {
            self.events.push(Reverse(lane.ends), Event::RoundComplete(index));
        }
    }

    fn schedule(&mut self, time: Time, event: Event) {
        self.events.push(Reverse(time), event);
    }

    fn is_eager(&self, message: Message) -> bool {
        message.bytes <= self.cluster.eager_bytes
    }

    fn rank(&self, lane: u32) -> usize {
        (lane / self.lanes_per_rank as u32) as usize
    }

    fn host(&self, lane: u32) -> usize {
        self.cluster.host(self.rank(lane))
    }
}
