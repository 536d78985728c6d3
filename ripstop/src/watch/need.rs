//! What a wait needs: as the engine knows it, as other ranks are told it, and in words.

use ripstop_fabric::{Awaited, Pattern, Transfer};
use serde::{Deserialize, Serialize};

use super::ranks::Ranks;
use crate::Group;
use crate::communicator::Seat;
use crate::engine::{State, TaskId};

/// How many of the requests in a wait for any are put into words.
const DESCRIBED: usize = 3;

/// What has to happen for a wait to end.
pub(crate) enum Need {
    Transfer(Transfer),
    Task(TaskId),
    Probe(Pattern),
    AnyOf(Vec<Need>),
    AllOf(Vec<Need>),
    /// Receives for the buffered sends.
    Flush,
    /// That every living member joins an agreement, whose notices are not counted as traffic.
    Agreement(Group),
    /// That every rank finishes.
    Finish,
    /// Nothing that another rank could withhold.
    Nothing,
}

/// The job ranks that a blocked collective waits for.
pub(crate) struct Partners {
    /// It cannot end without each of these.
    pub(crate) each: Vec<usize>,
    /// It cannot move without one of these.
    pub(crate) any: Vec<usize>,
}

/// A [`Need`] in terms of other ranks.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Until {
    /// It may end whatever they do.
    Soon,
    /// No call is known to be missing, but it moves only while these are inside ripstop.
    Underway(Ranks),
    /// This rank will start nothing more.
    Finish,
    /// One of these makes another call.
    Call(Ranks),
    /// Its [`Partners`] make another call, or move in a collective on the same communicator.
    Collective {
        communicator: u64,
        each: Ranks,
        any: Ranks,
    },
    AnyOf(Vec<Until>),
    AllOf(Vec<Until>),
}

impl State {
    pub(super) fn until(&self, need: &Need) -> Until {
        let each = |needs: &[Need]| {
            let mut each: Vec<_> = needs.iter().map(|need| self.until(need)).collect();
            each.sort_unstable();
            each.dedup();
            each
        };
        match need {
            Need::Transfer(transfer) => match self.fabric.awaited(*transfer) {
                Some(awaited) => Until::Call(self.counterparts(&awaited)),
                None => Until::Underway(Ranks::from_iter(self.fabric.peer_of(*transfer))),
            },
            Need::Task(task) => self.until_task(*task),
            Need::Probe(pattern) if self.fabric.probe(pattern).is_some() => Until::Soon,
            Need::Probe(pattern) => Until::Call(self.counterparts(&Awaited::Message(*pattern))),
            Need::AnyOf(needs) => Until::AnyOf(each(needs)),
            Need::AllOf(needs) => Until::AllOf(each(needs)),
            Need::Flush if self.buffered.is_unused() => Until::Soon,
            Need::Flush => Until::Call(self.whole_job()),
            Need::Finish => Until::Finish,
            Need::Agreement(members) => {
                Until::Underway(members.job_ranks().filter(|&it| self.recovery.lives(it)).collect())
            }
            Need::Nothing => Until::Soon,
        }
    }

    pub(super) fn until_task(&self, task: TaskId) -> Until {
        let Some(Partners { each, any }) = self.partners(task) else {
            return Until::Underway(Ranks::from_iter(self.peers(task)));
        };
        let communicator = self.ledger_of(task).map_or(0, |ledger| ledger.identity);
        Until::Collective { communicator, each: Ranks::from_iter(each), any: Ranks::from_iter(any) }
    }

    /// The ranks that could match a transfer.
    pub(super) fn counterparts(&self, awaited: &Awaited) -> Ranks {
        match *awaited {
            Awaited::Receive { peer, .. } | Awaited::Message(Pattern { peer: Some(peer), .. }) => {
                Ranks::from_iter([peer])
            }
            Awaited::Message(_) => match self.seat_for(awaited) {
                Some(seat) => seat.ledger.peers.job_ranks().collect(),
                None => self.whole_job(),
            },
        }
    }

    fn whole_job(&self) -> Ranks {
        (0..self.fabric.job_size()).collect()
    }

    /// The seat of the communicator that a message travels on, unless that has been freed.
    pub(crate) fn seat_for(&self, awaited: &Awaited) -> Option<&Seat> {
        self.seats.iter().find_map(|(_, seat)| {
            let ledger = &seat.ledger;
            let (receiver, context) = match awaited {
                Awaited::Message(pattern) => (ledger.place, pattern.context),
                Awaited::Receive { peer, envelope } => {
                    (ledger.everyone.rank_of(*peer)?, envelope.context)
                }
            };
            (seat.message_context(receiver).ok()? == context).then_some(seat)
        })
    }

    /// What the program did to begin the wait, worded to follow "rank 3" or "ranks 0-2".
    pub(super) fn describe(&self, need: &Need) -> String {
        match need {
            Need::Transfer(transfer) => match self.fabric.awaited(*transfer) {
                Some(awaited @ Awaited::Message(_)) => self.message("posted a receive", &awaited),
                Some(awaited) => self.message("started a send", &awaited),
                None => "waited for a message that is on its way".into(),
            },
            Need::Task(task) => self.describe_task(*task),
            Need::Probe(pattern) => {
                self.message("probed for a message", &Awaited::Message(*pattern))
            }
            Need::AnyOf(needs) | Need::AllOf(needs) => {
                let mut each: Vec<_> =
                    needs.iter().take(DESCRIBED).map(|need| self.describe(need)).collect();
                if needs.len() > DESCRIBED {
                    each.push(format!("started {} more", needs.len() - DESCRIBED));
                }
                if needs.len() > 1 && matches!(need, Need::AnyOf(_)) {
                    each.push("waited for any of them".into());
                }
                each.join(", and ")
            }
            Need::Flush => "waited for buffered sends to be received".into(),
            Need::Agreement(_) => "called MPIX_Comm_agree or MPIX_Comm_shrink".into(),
            Need::Finish => "called MPI_Finalize".into(),
            Need::Nothing => "waited for a generalized request, or for data to leave".into(),
        }
    }

    fn describe_task(&self, task: TaskId) -> String {
        let Some(ledger) = self.ledger_of(task) else {
            return "began to make a communicator from a group".into();
        };
        match self.watch.history.find(ledger.identity, self.tasks.stamp(task)) {
            Some(record) => format!("called {} on {}", record.label, ledger.title()),
            None => format!("started a collective on {}", ledger.title()),
        }
    }

    fn message(&self, verb: &str, awaited: &Awaited) -> String {
        let (way, peer, tag) = match *awaited {
            Awaited::Message(Pattern { peer, tag, .. }) => ("from", peer, tag),
            Awaited::Receive { peer, envelope } => ("to", Some(peer), Some(envelope.tag)),
        };
        let peer = peer.map_or("any rank".into(), |peer| format!("rank {peer}"));
        let tag = tag.map_or("any tag".into(), |tag| format!("tag {tag}"));
        let title =
            self.seat_for(awaited).map_or("a freed communicator".into(), |it| it.ledger.title());
        format!("{verb} {way} {peer} with {tag} on {title}")
    }
}
