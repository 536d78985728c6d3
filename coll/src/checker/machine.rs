//! Executes all ranks' rounds on symbols, with the least buffering that an executor may have: a
//! send completes only when its receive is posted, and a stage when the whole host has reached it.

use std::collections::VecDeque;
use std::mem;

use rustc_hash::FxHashMap;

use super::flaw::{Flaw, Problem};
use super::heard::Heard;
use super::meaning::Meaning;
use super::memory::{self, Run};
use super::results::Results;
use super::stages::opening;
use super::world::World;
use crate::{Operand, Region, Step};

pub(super) struct Machine<'a> {
    state: Results<'a>,
    lanes_per_rank: usize,
    /// Rank by rank.
    lanes: Vec<Lane<'a>>,
    hosts: Vec<Host>,
    /// Lanes whose round has nothing left to wait for.
    ready: VecDeque<usize>,
}

#[derive(Default)]
struct Lane<'a> {
    segment: usize,
    /// How many of the segment's rounds, and of its stages, have begun.
    rounds: usize,
    stages: usize,
    /// The current round, until its local steps have run.
    round: &'a [Step],
    /// Its unmatched transfers, each with its peer.
    waiting: Vec<(usize, Step)>,
    /// What the rank had heard when the round began.
    heard_before: Heard,
}

#[derive(Default)]
struct Host {
    finished_stages: usize,
    /// By a stage's position, the lanes that have reached it.
    arrivals: FxHashMap<usize, Vec<usize>>,
}

/// A stage's unread posts, by poster, reader and slot.
type Posts = FxHashMap<(usize, usize, usize), (Step, Vec<Run>)>;

impl<'a> Machine<'a> {
    pub(super) fn new(world: &'a World, meanings: &'a [Meaning]) -> Self {
        let lanes_per_rank = world.parts[0].lanes;
        let all = 0..world.parts.len() * lanes_per_rank;
        let lane = |index| Lane { segment: index % lanes_per_rank, ..Lane::default() };
        Machine {
            state: Results::new(world, meanings),
            lanes_per_rank,
            lanes: all.clone().map(lane).collect(),
            hosts: world.hosts.iter().map(|_| Host::default()).collect(),
            ready: all.collect(),
        }
    }

    pub(super) fn run(mut self) -> Result<Results<'a>, Flaw> {
        while let Some(lane) = self.ready.pop_front() {
            self.finish_round(lane, &mut Posts::default())?;
            self.begin_round(lane)?;
        }
        let stuck = |(index, lane): (usize, &Lane)| {
            let step = lane.waiting.first().map(|(_, step)| step).or(lane.round.first())?;
            Some(Flaw { rank: index / self.lanes_per_rank, problem: Problem::Deadlock(*step) })
        };
        self.lanes.iter().enumerate().find_map(stuck).map_or(Ok(self.state), Err)
    }

    /// A lane's rank, and its number there.
    fn locate(&self, lane: usize) -> (usize, usize) {
        (lane / self.lanes_per_rank, lane % self.lanes_per_rank)
    }

    fn begin_round(&mut self, index: usize) -> Result<(), Flaw> {
        let (rank, number) = self.locate(index);
        let (part, lane) = (self.state.world.parts[rank], &mut self.lanes[index]);
        lane.round = loop {
            let Some(rounds) = part.segments.get(lane.segment) else { return Ok(()) };
            if let Some(round) = rounds.get(lane.rounds) {
                break round;
            }
            (lane.segment, lane.rounds, lane.stages) = (lane.segment + self.lanes_per_rank, 0, 0);
            self.state.memories[rank].clear_scratch(number);
        };
        lane.rounds += 1;
        lane.heard_before = self.state.heard[rank].clone();
        if opening(lane.round).is_none() {
            return self.post_messages(index);
        }
        let host = self.state.world.host_of[rank];
        let position = part.stage_positions[lane.segment][lane.stages];
        lane.stages += 1;
        self.hosts[host].arrivals.entry(position).or_default().push(index);
        self.run_stages(host)
    }

    /// Runs the host's next stages, as long as all its ranks have reached them.
    fn run_stages(&mut self, index: usize) -> Result<(), Flaw> {
        loop {
            let Host { finished_stages, arrivals } = &mut self.hosts[index];
            let members = self.state.world.hosts[index].len();
            let next = arrivals.get_mut(finished_stages).filter(|lanes| lanes.len() == members);
            let Some(lanes) = next.map(mem::take) else { return Ok(()) };
            *finished_stages += 1;
            let mut posts = Posts::default();
            lanes.iter().try_for_each(|&lane| self.make_posts(lane, &mut posts))?;
            lanes.iter().try_for_each(|&lane| self.finish_round(lane, &mut posts))?;
            if let Some((&(rank, ..), &(step, _))) = posts.iter().next() {
                return Err(Flaw { rank, problem: Problem::Unread(step) });
            }
            self.ready.extend(lanes);
        }
    }

    fn make_posts(&self, lane: usize, posts: &mut Posts) -> Result<(), Flaw> {
        let (rank, number) = self.locate(lane);
        let flaw = |problem| Flaw { rank, problem };
        for &step in self.lanes[lane].round {
            let Step::Post { to, slot, data, .. } = step else { continue };
            let reader =
                self.state.world.resolve(rank, to).ok_or(flaw(Problem::Malformed(step)))?;
            let runs = self.state.memories[rank].read(number, data).map_err(flaw)?;
            if posts.insert((rank, reader, slot), (step, runs)).is_some() {
                return Err(flaw(Problem::Unread(step)));
            }
        }
        Ok(())
    }

    fn post_messages(&mut self, lane: usize) -> Result<(), Flaw> {
        let (rank, number) = self.locate(lane);
        for &step in self.lanes[lane].round {
            let (Step::Send { to: peer, .. } | Step::Receive { from: peer, .. }) = step else {
                continue;
            };
            let Some(peer) = self.state.world.resolve(rank, peer) else {
                return Err(Flaw { rank, problem: Problem::Malformed(step) });
            };
            let peer = peer * self.lanes_per_rank + number;
            let is_send = |step| matches!(step, Step::Send { .. });
            let waiting = &mut self.lanes[peer].waiting;
            let other_half = waiting
                .iter()
                .position(|&(to, other)| to == lane && is_send(other) != is_send(step));
            let Some((_, other)) = other_half.map(|index| waiting.remove(index)) else {
                self.lanes[lane].waiting.push((peer, step));
                continue;
            };
            if peer != lane && waiting.is_empty() {
                self.ready.push_back(peer);
            }
            match (step, other) {
                (Step::Send { data, .. }, Step::Receive { into, .. }) => {
                    self.deliver((lane, data), (peer, into), other)?;
                }
                (Step::Receive { into, .. }, Step::Send { data, .. }) => {
                    self.deliver((peer, data), (lane, into), step)?;
                }
                _ => unreachable!("a send is matched only with a receive"),
            }
        }
        if self.lanes[lane].waiting.is_empty() {
            self.ready.push_back(lane);
        }
        Ok(())
    }

    fn deliver(
        &mut self,
        (from, data): (usize, Region),
        (to, into): (usize, Region),
        receive: Step,
    ) -> Result<(), Flaw> {
        let ((sender, number), (receiver, _)) = (self.locate(from), self.locate(to));
        if data.len != into.len {
            let problem = Problem::LengthMismatch(receive, data.len);
            return Err(Flaw { rank: receiver, problem });
        }
        let runs = self.state.memories[sender].read(number, data);
        let runs = runs.map_err(|problem| Flaw { rank: sender, problem })?;
        self.state.memories[receiver].write(number, into, &runs);
        self.state.heard[receiver].add(&self.lanes[from].heard_before);
        Ok(())
    }

    /// Runs the round's local steps, unless they have run.
    fn finish_round(&mut self, lane: usize, posts: &mut Posts) -> Result<(), Flaw> {
        let (rank, _) = self.locate(lane);
        let mut operands = Vec::new();
        for &step in mem::take(&mut self.lanes[lane].round) {
            let done = self.compute(lane, step, &mut operands, posts);
            done.map_err(|problem| Flaw { rank, problem })?;
        }
        let unfolded = operands.first().map(|&(step, _)| Problem::Malformed(step));
        unfolded.map_or(Ok(()), |problem| Err(Flaw { rank, problem }))
    }

    fn compute(
        &mut self,
        lane: usize,
        step: Step,
        operands: &mut Vec<(Step, Vec<Run>)>,
        posts: &mut Posts,
    ) -> Result<(), Problem> {
        let (rank, number) = self.locate(lane);
        let (memory, element_bytes) =
            (&self.state.memories[rank], self.state.meanings[rank].element_bytes);
        let (into, runs) = match step {
            Step::Copy { into, from } => (into, Some(memory.read(number, from)?)),
            Step::Reduce { into, left, right } => {
                let (left, right) = (memory.read(number, left)?, memory.read(number, right)?);
                (into, memory::reduce(&mut self.state.terms, left, right, element_bytes))
            }
            Step::Read { from, slot, into, declared } => {
                let runs = self.take_post(lane, step, (from, slot, declared), posts)?;
                (into, Some(as_long_as(into, step, runs)?))
            }
            Step::Operand(operand) => {
                let runs = match operand {
                    Operand::Own(region) => memory.read(number, region)?,
                    Operand::Posted { from, slot } => {
                        self.take_post(lane, step, (from, slot, None), posts)?
                    }
                };
                operands.push((step, runs));
                return Ok(());
            }
            Step::Fold { into } => {
                let all = operands.drain(..).map(|(step, runs)| as_long_as(into, step, runs));
                let all = all.collect::<Result<_, _>>()?;
                (into, memory::fold(&mut self.state.terms, all, element_bytes))
            }
            _ => return Ok(()),
        };
        self.state.memories[rank].write(number, into, &runs.ok_or(Problem::Malformed(step))?);
        Ok(())
    }

    fn take_post(
        &mut self,
        lane: usize,
        step: Step,
        (from, slot, expected): (usize, usize, Option<usize>),
        posts: &mut Posts,
    ) -> Result<Vec<Run>, Problem> {
        let (rank, number) = self.locate(lane);
        let poster = self.state.world.resolve(rank, from).ok_or(Problem::Malformed(step))?;
        let (post, runs) = posts.remove(&(poster, rank, slot)).ok_or(Problem::Deadlock(step))?;
        if let Step::Post { declared, data, .. } = post
            && declared != expected
        {
            return Err(Problem::LengthMismatch(step, declared.unwrap_or(data.len)));
        }
        self.state.heard[rank].add(&self.lanes[poster * self.lanes_per_rank + number].heard_before);
        Ok(runs)
    }
}

fn as_long_as(into: Region, step: Step, runs: Vec<Run>) -> Result<Vec<Run>, Problem> {
    let len = runs.iter().map(|run| run.len).sum();
    if len == into.len { Ok(runs) } else { Err(Problem::LengthMismatch(step, len)) }
}
