//! Consensus among a communicator's members, any of whom may die at any moment.
//!
//! The first living member leads. It gathers a *vote* from each living member, *proposes* a
//! decision, gathers their *acceptances*, and *commits*: four hops and 4p notices. When it dies,
//! all vote again, to the next. That one proposes what it has accepted, if anything; and since a
//! commit needs every living member's acceptance, whatever was committed is what it has accepted.
//!
//! A rank keeps nothing of a finished agreement, yet can still answer for it: once there is a
//! proposal all the living have voted, so one that is not in the agreement has finished it.
//!
//! There is no I/O here. Ranks go by their names, and motions between a pair arrive in order.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use serde::{Deserialize, Serialize};

use super::vote::{Decision, Vote};

/// A communicator's identity, and which of its agreements this is.
pub(super) type Topic = (u64, u64);

/// A message about an agreement.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Motion(Topic, Step);

#[derive(Clone, Serialize, Deserialize)]
enum Step {
    Vote { vote: Vote, has_accepted: bool },
    Propose(Decision),
    Accept,
    Commit,
}

/// All of this rank's agreements.
#[derive(Default)]
pub(super) struct Agreements {
    open: BTreeMap<Topic, Agreement>,
    /// They may come before this rank has begun, or knows that it leads.
    votes: BTreeMap<Topic, BTreeMap<usize, Vote>>,
    decided: BTreeMap<Topic, Decision>,
    dead: BTreeSet<usize>,
    outbox: Vec<(Vec<usize>, Motion)>,
}

struct Agreement {
    members: Vec<usize>,
    me: usize,
    vote: Vote,
    /// A place in `members`. All before it are dead.
    leader: usize,
    accepted: Option<Decision>,
    /// Who has accepted this rank's proposal; `None` until it has made one.
    acceptances: Option<BTreeSet<usize>>,
    /// How many of the first members have answered in the leader's present step, or died.
    settled: usize,
}

impl Agreements {
    pub(super) fn begin(&mut self, topic: Topic, members: Vec<usize>, me: usize, vote: Vote) {
        let agreement = Agreement {
            members,
            me,
            vote,
            leader: 0,
            accepted: None,
            acceptances: None,
            settled: 0,
        };
        self.open.insert(topic, agreement);
        self.vote(topic);
    }

    pub(super) fn take_decision(&mut self, topic: Topic) -> Option<Decision> {
        self.decided.remove(&topic)
    }

    pub(super) fn is_decided(&self, topic: Topic) -> bool {
        self.decided.contains_key(&topic)
    }

    /// The motions to send, each with its receivers, who may include this rank.
    pub(super) fn take_outbox(&mut self) -> Vec<(Vec<usize>, Motion)> {
        mem::take(&mut self.outbox)
    }

    pub(super) fn note_death(&mut self, rank: usize) {
        self.dead.insert(rank);
        for topic in Vec::from_iter(self.open.keys().copied()) {
            let Agreement { members, leader, .. } = &self.open[&topic];
            if members[*leader] == rank {
                self.vote(topic);
            }
            self.lead(topic);
        }
    }

    pub(super) fn receive(&mut self, from: usize, Motion(topic, step): Motion) {
        match (step, self.open.get_mut(&topic)) {
            (Step::Vote { has_accepted: true, .. }, None) => {
                self.send(vec![from], topic, Step::Commit);
            }
            (Step::Vote { vote, .. }, _) => {
                self.votes.entry(topic).or_default().insert(from, vote);
            }
            (Step::Propose(_), None) => self.send(vec![from], topic, Step::Accept),
            (Step::Propose(decision), Some(agreement)) => {
                // One from an earlier leader is out of date.
                let mut candidates = agreement.members[agreement.leader..].iter();
                if let Some(skipped) = candidates.position(|&rank| rank == from)
                    && !self.dead.contains(&from)
                {
                    agreement.leader += skipped;
                    agreement.accepted = Some(decision);
                    self.send(vec![from], topic, Step::Accept);
                }
            }
            (Step::Accept, Some(Agreement { acceptances: Some(acceptances), .. })) => {
                acceptances.insert(from);
            }
            (Step::Commit, Some(_)) => self.commit(topic),
            (Step::Accept | Step::Commit, _) => {}
        }
        self.lead(topic);
    }

    /// Sends this rank's vote to the first member that it takes to be alive.
    fn vote(&mut self, topic: Topic) {
        let Some(agreement) = self.open.get_mut(&topic) else { return };
        while self.dead.contains(&agreement.members[agreement.leader]) {
            agreement.leader += 1;
        }
        let (vote, has_accepted) = (agreement.vote.clone(), agreement.accepted.is_some());
        let leader = agreement.members[agreement.leader];
        self.send(vec![leader], topic, Step::Vote { vote, has_accepted });
    }

    /// Takes the leader's next step, if this rank leads and has heard enough.
    fn lead(&mut self, topic: Topic) {
        let leads = |it: &&mut Agreement| it.members[it.leader] == it.me;
        let Some(agreement) = self.open.get_mut(&topic).filter(leads) else { return };
        // It goes on from where it last stopped, so that a whole step takes linear time.
        let mut have_all = |answered: &dyn Fn(&usize) -> bool| {
            let rest = agreement.members[agreement.settled..].iter();
            agreement.settled +=
                rest.take_while(|it| answered(it) || self.dead.contains(it)).count();
            agreement.settled == agreement.members.len()
        };
        if let Some(acceptances) = &agreement.acceptances {
            if have_all(&|rank| acceptances.contains(rank)) {
                self.commit(topic);
            }
            return;
        }
        let decision = match (&agreement.accepted, self.votes.get_mut(&topic)) {
            (Some(accepted), _) => accepted.clone(),
            (None, Some(votes)) => {
                if !have_all(&|rank| votes.contains_key(rank)) {
                    return;
                }
                votes.retain(|rank, _| !self.dead.contains(rank));
                Decision::of(&agreement.members, votes)
            }
            (None, None) => return,
        };
        (agreement.acceptances, agreement.settled) = (Some(BTreeSet::new()), 0);
        let members = agreement.members.clone();
        self.send(members, topic, Step::Propose(decision));
    }

    /// Finishes, and tells all who may be waiting for this rank to say so.
    fn commit(&mut self, topic: Topic) {
        let Some(Agreement { members, me, leader, accepted, .. }) = self.open.remove(&topic) else {
            return;
        };
        let voters = self.votes.remove(&topic).unwrap_or_default().into_keys().collect();
        self.send(if members[leader] == me { members } else { voters }, topic, Step::Commit);
        self.decided.insert(topic, accepted.expect("a commit needs this rank's acceptance"));
    }

    fn send(&mut self, ranks: Vec<usize>, topic: Topic, step: Step) {
        self.outbox.push((ranks, Motion(topic, step)));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    const TOPIC: Topic = (1, 1);

    #[test]
    fn a_leader_of_very_many_sends_two_motions() {
        // So many that a leader which looked through all members for each answer would never end.
        const SIZE: usize = 200_000;
        let vote = Vote { flags: [1; 2], dead: Vec::new(), acknowledged: 0, offer: None };
        let mut leader = Agreements::default();
        leader.begin(TOPIC, (0..SIZE).collect(), 0, vote.clone());
        leader.take_outbox();
        let step = Step::Vote { vote, has_accepted: false };
        (0..SIZE).for_each(|rank| leader.receive(rank, Motion(TOPIC, step.clone())));
        let [(_, proposal)] = &leader.take_outbox()[..] else { panic!("no one proposal") };
        leader.receive(0, proposal.clone());
        leader.take_outbox();
        (0..SIZE).for_each(|rank| leader.receive(rank, Motion(TOPIC, Step::Accept)));
        assert_eq!(Vec::from_iter(leader.take_outbox().iter().map(|it| it.0.len())), [SIZE]);
        assert_eq!(leader.take_decision(TOPIC).unwrap().flags, [1; 2]);
    }

    /// Begins, delivers, kills and tells of deaths in an order that the seed picks.
    #[test]
    fn all_who_decide_agree_and_all_who_live_decide() {
        for seed in 0..5000_u64 {
            let mut state = seed;
            let mut below = |limit: usize| {
                state = state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
                (state >> 33) as usize % limit
            };
            let size = 1 + below(6);
            let mut ranks: Vec<_> = (0..size).map(|_| Agreements::default()).collect();
            let mut wires: Vec<VecDeque<Motion>> = vec![VecDeque::new(); size * size];
            let (mut begun, mut dead) = (BTreeSet::new(), BTreeSet::new());
            loop {
                let living = Vec::from_iter((0..size).filter(|rank| !dead.contains(rank)));
                let is_idle = |&me: &usize| {
                    let is_quiet = wires[me * size..][..size].iter().all(VecDeque::is_empty);
                    begun.contains(&me) && ranks[me].dead == dead && is_quiet
                };
                if living.iter().all(is_idle) {
                    break;
                }
                let (me, other) = (living[below(living.len())], below(size));
                if below(20 * size) == 0 && living.len() > 1 {
                    // Mostly the leader. Any tail of what it has sent is lost.
                    let victim = if below(3) == 0 { me } else { living[0] };
                    dead.insert(victim);
                    for wire in wires.iter_mut().skip(victim).step_by(size) {
                        wire.truncate(below(wire.len() + 1));
                    }
                } else if below(4) == 0 && begun.insert(me) {
                    let flags = [!(1 << me); 2];
                    let vote = Vote { flags, dead: Vec::new(), acknowledged: 0, offer: None };
                    ranks[me].begin(TOPIC, (0..size).collect(), me, vote);
                } else if below(2) == 0 && dead.contains(&other) {
                    ranks[me].note_death(other);
                } else if let Some(motion) = wires[me * size + other].pop_front() {
                    ranks[me].receive(other, motion);
                }
                for (receivers, motion) in ranks[me].take_outbox() {
                    receivers.iter().for_each(|to| wires[to * size + me].push_back(motion.clone()));
                }
            }

            let decisions = Vec::from_iter(ranks.iter_mut().map(|it| it.take_decision(TOPIC)));
            let decision = decisions.iter().flatten().next().expect("somebody decides");
            assert!(decision.dead.is_subset(&dead), "seed {seed}");
            for (rank, theirs) in decisions.iter().enumerate() {
                let has_counted = decision.flags[0] & 1 << rank == 0;
                assert_eq!(has_counted, !decision.dead.contains(&rank), "seed {seed}");
                let is_right = theirs.as_ref().map_or(dead.contains(&rank), |it| it == decision);
                assert!(is_right, "seed {seed}: rank {rank} decided {theirs:?}, not {decision:?}");
            }
        }
    }
}
