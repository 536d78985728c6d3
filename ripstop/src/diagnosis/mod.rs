//! Finds out why a rank is waiting, so that a mistake is an error with a reason and not a hang.
//!
//! A correct program pays nothing for it but the history that communicators keep. All of it happens
//! when a notice has come or the clock has ticked:
//!
//! 1. A rank that has waited a second, or has seen a wrong stamp, opens an [`Inquiry`]. In each of
//!    its rounds, every rank that is inside ripstop gives an [`Account`].
//! 2. From the accounts the inquirer may prove a [`mismatch`], a [`skipped`] call or a
//!    [`deadlock`]. It prints the [`Verdict`], and the calls concerned fail on every rank.
//! 3. What nobody waited for is left to the [`audit`] at the end.
//!
//! Meanwhile each rank makes sure that no [`link`] which it has used is dead.

mod account;
mod audit;
mod deadlock;
mod inquiry;
mod link;
mod linux;
mod message;
mod mismatch;
mod python;
mod ranks;
mod signals;
mod site;
mod skipped;
mod verdict;
mod view;
mod warning;

use std::collections::VecDeque;
use std::sync::Mutex;

use account::Account;
use inquiry::Inquiry;
use link::Links;
use message::Message;
use ranks::Ranks;
use rustc_hash::FxHashSet;
use verdict::{Subject, Verdict};
use view::{Until, View};

use crate::communicator::{Difference, Registry};
use crate::observer::Observer;
use crate::process::Process;
use crate::progress::{Incoming, Listener, Need, Notice, Progress};
use crate::settings::Settings;
use crate::threads::lock;
use crate::{Error, Result};

/// How many verdicts a rank keeps.
const KEPT: usize = 64;

/// The observer that explains.
pub(crate) struct Diagnosis {
    registry: &'static Registry,
    inquiry: Mutex<Inquiry>,
    links: Mutex<Links>,
    /// The latest that this rank has heard of. An abort reads them without the engine's lock.
    verdicts: Mutex<VecDeque<Verdict>>,
    /// Those that this rank has warned of.
    differences: Mutex<FxHashSet<Difference>>,
}

impl Diagnosis {
    pub(crate) fn new(settings: &Settings, registry: &'static Registry) -> Self {
        let inquiry = Mutex::new(Inquiry::new(registry, settings.patience));
        let links = Mutex::new(Links::new(&registry.worker.process));
        Self { registry, inquiry, links, verdicts: Mutex::default(), differences: Mutex::default() }
    }

    fn process(&self) -> &'static Process {
        &self.registry.worker.process
    }

    /// Fails the calls on this rank that a verdict concerns.
    fn enforce(&self, progress: &mut Progress, verdict: Verdict) {
        lock(&self.inquiry).take_verdict(&verdict.key);
        match &verdict.subject {
            &(Subject::Mismatch { communicator } | Subject::Skipped { communicator, .. }) => {
                self.registry.fail(progress, communicator, &verdict.error());
            }
            Subject::Deadlock { stuck, serials } => {
                let mine = stuck.iter().zip(serials).find(|it| it.0 == self.process().rank());
                let first_wait = progress.waits.long.first().map(|wait| wait.serial);
                if mine.is_none_or(|(_, &serial)| first_wait != Some(serial)) {
                    return;
                }
                self.break_deadlock(progress, stuck, &verdict.error());
            }
        }
        self.remember(verdict);
    }

    /// Fails all that depends on the stuck ranks, not only what is being waited for: a wait for
    /// many requests would otherwise meet the same deadlock once for each.
    fn break_deadlock(&self, progress: &mut Progress, stuck: &Ranks, error: &Error) {
        let all_stuck = |ranks: &Ranks| ranks.iter().all(|rank| stuck.contains(rank));
        let view = View::new(self.registry, progress);
        let tasks = Vec::from_iter(progress.tasks.unfinished().filter(|&task| {
            matches!(view.until_task(task), Until::Collective { each, any, .. }
                if all_stuck(&any) || each.iter().any(|rank| stuck.contains(rank)))
        }));
        let mut transfers = progress.fabric.unmatched();
        transfers.retain(|(_, awaited)| all_stuck(&view.counterparts(awaited)));
        drop(view);

        tasks.into_iter().for_each(|task| progress.tasks.fail(task, error));
        for (transfer, _) in transfers {
            progress.failures.give_up(&mut progress.fabric, transfer, error);
        }
        let mut conditions = Vec::new();
        progress.waits.long.iter().for_each(|wait| wait.need.list_conditions(&mut conditions));
        for condition in conditions {
            if !condition.is_settled(progress) {
                condition.give_up(progress, error);
            }
        }
        for wait in &mut progress.waits.long {
            // These have no request that could carry the error.
            if matches!(wait.need, Need::Probe(_) | Need::Flush(_)) {
                wait.failure = Some(error.clone());
            }
        }
    }

    fn remember(&self, verdict: Verdict) {
        let mut verdicts = lock(&self.verdicts);
        if verdicts.len() == KEPT {
            verdicts.pop_front();
        }
        verdicts.push_back(verdict);
    }
}

impl Listener for Diagnosis {
    fn on_notice(&self, progress: &mut Progress, notice: &Incoming) {
        let (from, me) = (notice.from, self.process().rank());
        lock(&self.links).on_notice(&mut progress.fabric, notice);
        let Some(message) = notice.read() else { return };
        match message {
            Message::Question(question) => {
                let (view, mut inquiry) = (View::new(self.registry, progress), lock(&self.inquiry));
                inquiry.yield_to(from);
                let account = Account::new(&view, &question, inquiry.noted, inquiry.has_left);
                drop(view);
                Message::Answer { round: question.round, account }.reply(
                    self.process(),
                    &mut progress.fabric,
                    from,
                );
            }
            Message::Answer { round, account } => {
                lock(&self.inquiry).take_answer(from, round, account);
            }
            Message::Locate { witnesses, limit } => {
                lock(&self.inquiry).await_verdict(limit);
                if witnesses.contains(&me) {
                    Message::Site(site::of_caller()).send(
                        self.process(),
                        &mut progress.fabric,
                        [from],
                    );
                }
            }
            Message::Site(site) => lock(&self.inquiry).take_site(from, site),
            Message::Verdict(verdict) => self.enforce(progress, verdict),
            Message::Noted { seconds } => lock(&self.inquiry).grow_patience(progress, seconds),
        }
    }

    fn on_tick(&self, progress: &mut Progress) {
        lock(&self.links).on_tick(&mut progress.fabric, &lock(&self.inquiry));
        let Some(verdict) = lock(&self.inquiry).advance(progress) else { return };
        verdict.print(self.process().job);
        Message::Verdict(verdict.clone()).send_to_others(progress, self.process());
        self.enforce(progress, verdict);
    }

    fn describe_calls(&self, progress: &Progress) -> Option<String> {
        let view = View::new(self.registry, progress);
        let mut calls = Vec::from_iter(progress.waits.long.iter().map(|wait| {
            let seconds = wait.since.elapsed().as_secs();
            format!("{}, and has waited {seconds} s", view.describe(&wait.need))
        }));
        if calls.is_empty() {
            calls.push("is testing or probing".into());
        }
        calls.extend(site::of_caller().map(|site| format!("it is {site}")));
        Some(calls.join("; "))
    }

    fn explains_mismatches(&self) -> bool {
        true
    }
}

impl Observer for Diagnosis {
    fn on_difference(&self, difference: Difference) {
        if lock(&self.differences).insert(difference) {
            warning::print(self.process(), difference);
        }
    }

    fn on_finish(&self) -> Result<()> {
        let mut mismatches = Vec::from(lock(&self.verdicts).clone());
        mismatches.retain(|verdict| matches!(verdict.subject, Subject::Mismatch { .. }));
        let untold = audit::run(self.registry, mismatches);
        lock(&self.inquiry).has_left = true;
        let Some(verdict) = untold? else { return Ok(()) };
        let error = verdict.error();
        self.remember(verdict);
        Err(error)
    }

    /// Leaves out any verdict that the message quotes, which is printed once by itself.
    fn on_abort(&self, message: String) -> String {
        let verdicts = lock(&self.verdicts);
        let Some(verdict) = verdicts.iter().rfind(|it| message.contains(&it.text)) else {
            return message;
        };
        // The job may end before the inquirer's own report has got through.
        verdict.print(self.process().job);
        message.replace(&verdict.text, &verdict.last_words())
    }
}
