//! Control messages between the engines of a job.

use std::time::Duration;

use ripstop_fabric::NOTICE_LIMIT;
use serde::{Deserialize, Serialize};

use super::account::{Account, Question};
use super::{Verdict, site};
use crate::Group;
use crate::engine::{Engine, State};
use crate::recovery::Motion;

/// A message that needs no receive. A rank acts on it when it next waits or polls.
#[derive(Serialize, Deserialize)]
pub(crate) enum Notice {
    /// What are you doing?
    Question(Question),
    Answer {
        round: u64,
        account: Account,
    },
    /// Where in the program are the witnesses? A verdict follows within the limit.
    Locate {
        witnesses: Vec<usize>,
        limit: Duration,
    },
    Site(Option<String>),
    Verdict(Verdict),
    /// The user has been told of the present long waits.
    Noted {
        seconds: u64,
    },
    Revoked {
        communicator: u64,
        members: Vec<usize>,
    },
    Motion(Motion),
}

impl State {
    /// Sends a notice to these job ranks, which may include this one.
    pub(crate) fn notify(&mut self, ranks: impl IntoIterator<Item = usize>, notice: &Notice) {
        let bytes = postcard::to_stdvec(notice).expect("plain data always serialises");
        // Only the account of an enormous wait can be too long, and silence accuses nobody.
        if bytes.len() <= NOTICE_LIMIT {
            ranks.into_iter().for_each(|rank| self.fabric.notify(rank, &bytes));
        }
    }
}

impl Engine {
    pub(super) fn other_ranks(&self) -> impl Iterator<Item = usize> {
        (0..self.job_size()).filter(|&rank| rank != self.job_rank())
    }

    pub(super) fn dispatch(&self, state: &mut State, from: usize, notice: Notice) {
        match notice {
            Notice::Question(question) => {
                state.watch.inquiry.yield_to(from, self.job_rank());
                let (round, account) = (question.round, self.account(state, &question));
                state.notify([from], &Notice::Answer { round, account });
            }
            Notice::Answer { round, account } => state.take_answer(from, round, account),
            Notice::Locate { witnesses, limit } => {
                state.watch.inquiry.await_verdict(limit);
                if witnesses.contains(&self.job_rank()) {
                    state.notify([from], &Notice::Site(site::of_caller()));
                }
            }
            Notice::Site(site) => state.watch.inquiry.take_site(from, site),
            Notice::Verdict(verdict) => self.enforce(state, verdict),
            Notice::Noted { seconds } => state.watch.grow_patience(seconds),
            Notice::Revoked { communicator, members } => {
                state.take_revocation(from, communicator, Group::from_job_ranks(members));
            }
            Notice::Motion(motion) => state.take_motion(from, motion),
        }
    }
}
