//! A number that a communicator's ranks share, and add to one at a time.
//!
//! Its first rank keeps it. The others ask by notice, which needs no receive, so a counter that is
//! not used costs nothing. The keeper answers whenever it waits or polls.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::collective::Collectives;
use crate::progress::{Guarded, Incoming, Listener, Need, Notice, Progress};

/// A communicator's shared number, which is 0 at first.
pub struct Counter {
    on: Arc<Collectives>,
    counters: &'static Counters,
    /// The communicator's identity.
    key: u64,
}

/// The counters that this rank keeps, and the answers that it has had about others.
#[derive(Default)]
pub(crate) struct Counters(Guarded<Tables>);

#[derive(Default)]
struct Tables {
    values: FxHashMap<u64, usize>,
    questions: u64,
    answers: FxHashMap<u64, usize>,
}

#[derive(Serialize, Deserialize)]
enum Message {
    Add { key: u64, amount: usize, question: u64 },
    Was { value: usize, question: u64 },
}

impl Notice for Message {
    const PROTOCOL: u8 = b'+';
}

impl Counter {
    pub(crate) fn new(on: Arc<Collectives>, counters: &'static Counters) -> Result<Self> {
        Ok(Self { key: on.with_state(|state| state.identity())?, on, counters })
    }

    /// Adds `amount`, and gives the number as it was before.
    pub fn add(&self, amount: usize) -> Result<usize> {
        let (worker, keeper) = (self.on.worker(), self.on.members.everyone.job_rank(0));
        if self.is_kept_here() {
            // Those who have asked already go first, or a keeper that never waits would starve them.
            worker.poll()?;
            return Ok(self.counters.0.borrow_mut(&worker.lock().held).add(self.key, amount));
        }
        let question = {
            let Progress { fabric, held, .. } = &mut *worker.lock();
            let mut tables = self.counters.0.borrow_mut(held);
            tables.questions += 1;
            let (key, question) = (self.key, tables.questions);
            Message::Add { key, amount, question }.send_directly(fabric, [keeper]);
            question
        };
        let answer = |Progress { held, failures, .. }: &mut Progress| {
            let value = self.counters.0.borrow_mut(held).answers.remove(&question);
            value.map(Ok).or_else(|| failures.check_rank(keeper).err().map(Err))
        };
        worker.wait(|| Need::Nothing, answer)?
    }

    /// On rank 0, replaces the number. On the others it does nothing.
    pub fn set(&self, value: usize) {
        if self.is_kept_here() {
            self.counters
                .0
                .borrow_mut(&self.on.worker().lock().held)
                .values
                .insert(self.key, value);
        }
    }

    fn is_kept_here(&self) -> bool {
        self.on.members.flat_rank() == 0
    }
}

impl Drop for Counter {
    fn drop(&mut self) {
        self.counters.0.borrow_mut(&self.on.worker().lock().held).values.remove(&self.key);
    }
}

impl Tables {
    fn add(&mut self, key: u64, amount: usize) -> usize {
        let value = self.values.entry(key).or_default();
        std::mem::replace(value, value.saturating_add(amount))
    }
}

impl Listener for Counters {
    fn on_notice(&self, Progress { fabric, held, .. }: &mut Progress, notice: &Incoming) {
        let mut tables = self.0.borrow_mut(held);
        match notice.read() {
            Some(Message::Add { key, amount, question }) => {
                let value = tables.add(key, amount);
                Message::Was { value, question }.send_directly(fabric, [notice.from]);
            }
            Some(Message::Was { value, question }) => drop(tables.answers.insert(question, value)),
            None => {}
        }
    }
}
