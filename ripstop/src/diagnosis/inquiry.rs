//! Asks every rank what it is doing, round after round, until the wait ends or is explained.
//!
//! A rank that has just been asked leaves the asking to the other, and of two inquirers the lower
//! rank goes on. A rank is never asked again before it has answered. So however many ranks are
//! waiting, the job sends about two notices a second for each. In a large job they follow the
//! launcher's tree, so asking opens no connection, and the answers come back merged.
//!
//! A deadlock is proven by two rounds in which the same ranks are stuck in the same standings, with
//! as many packets received among them as sent. All of them then stood so at one instant between
//! the rounds, with nothing on its way that could have set one free.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::{Duration, Instant};

use super::account::{self, Account, CallId, Question, Standing};
use super::deadlock::{self, Standings, WaitGraph};
use super::message::Message;
use super::ranks::Ranks;
use super::verdict::{Finding, Verdict};
use super::view::View;
use super::{mismatch, site, skipped};
use crate::communicator::Registry;
use crate::process::Process;
use crate::progress::{Need, Notice, Progress};

/// How long a rank waits before it asks.
const STALL: Duration = Duration::from_secs(1);
/// So that few begin at once, each of the first ranks waits this much longer than the one below.
const STAGGER: Duration = Duration::from_millis(20);
const FIRST_RANKS: usize = 32;
/// The others wait in tiers, each twice as large as the last. One that asks has this long to be
/// heard before the next tier begins.
const TIER: Duration = Duration::from_millis(120);
/// How long a round waits for answers, and how often rounds begin while nothing is suspected.
const ROUND: Duration = Duration::from_secs(1);
/// How often they begin while something is.
const QUICK_ROUND: Duration = Duration::from_millis(50);
/// A rank that has been asked does not ask for this long.
const DEFERENCE: Duration = Duration::from_secs(2);
/// How long a proven mismatch is held back, for the remaining members to say what they called.
const GRACE: Duration = Duration::from_secs(2);
/// How long a finding is held back, for the other witnesses to look up their source lines.
const LOOK_UP: Duration = Duration::from_secs(2);
/// The same, when the mistake keeps them and the inquirer from going on. They are then at work on
/// the answer, which on a busy host can take long, unless they have been stopped.
const SURE_LOOK_UP: Duration = Duration::from_secs(30);
/// The most collectives that one round compares.
const COMPARED: usize = 64;
/// After a notice of a long wait, the next needs a wait this many times as long.
const PATIENCE_GROWTH: u64 = 4;

pub(super) struct Inquiry {
    registry: &'static Registry,
    /// How long a wait lasts before the user is told of it.
    patience: Option<Duration>,
    /// The serial of the latest long wait that the user has been told of.
    pub(super) noted: u64,
    /// Whether this rank has left the job.
    pub(super) has_left: bool,
    step: Step,
    rounds: u64,
    /// The ranks that have yet to answer this rank's last question to them.
    owing: BTreeSet<usize>,
    /// Until then, the asking is left to another rank.
    defers_until: Option<Instant>,
    /// The serial of the oldest unfinished collective, and since when it has been that.
    oldest: Option<(u64, Instant)>,
}

#[derive(Default)]
enum Step {
    #[default]
    Idle,
    Asking(Round),
    Pausing {
        until: Instant,
        leads: Leads,
    },
    Locating {
        until: Instant,
        finding: Finding,
        sites: BTreeMap<usize, Option<String>>,
    },
}

struct Round {
    began: Instant,
    question: Question,
    leads: Leads,
    awaited: BTreeSet<usize>,
    accounts: BTreeMap<usize, Account>,
}

/// What one round hands to the next.
#[derive(Default)]
struct Leads {
    calls: Vec<CallId>,
    /// When the round began that first showed a mismatch.
    mismatch_since: Option<Instant>,
    suspects: Ranks,
    /// The suspects' standings, if they counted their traffic with these same suspects.
    standings: Vec<Standing>,
}

/// Listening.
impl Inquiry {
    pub(super) fn new(registry: &'static Registry, patience: Option<Duration>) -> Self {
        Self {
            registry,
            patience,
            noted: 0,
            has_left: false,
            step: Step::Idle,
            rounds: 0,
            owing: BTreeSet::new(),
            defers_until: None,
            oldest: None,
        }
    }

    pub(super) fn take_answer(&mut self, from: usize, answered: u64, account: Account) {
        self.owing.remove(&from);
        let Step::Asking(round) = &mut self.step else { return };
        if round.question.round == answered {
            round.awaited.remove(&from);
            round.accounts.insert(from, account);
        }
    }

    /// Whether this rank is asking, or has just been asked.
    pub(super) fn is_underway(&self) -> bool {
        let is_asked = self.defers_until.is_some_and(|until| Instant::now() < until);
        !self.has_left && (is_asked || !matches!(self.step, Step::Idle))
    }

    /// The ranks that have yet to answer a question that went through the fabric.
    pub(super) fn silent(&self) -> impl Iterator<Item = usize> {
        self.owing.iter().copied().filter(|_| !self.process().relays_notices)
    }

    /// Notes that the user has been told of the present waits, which have lasted this long.
    pub(super) fn grow_patience(&mut self, progress: &Progress, seconds: u64) {
        self.patience = Some(Duration::from_secs(seconds.saturating_mul(PATIENCE_GROWTH)));
        self.noted = progress.waits.long.last().map_or(self.noted, |wait| wait.serial);
    }

    /// Notes a question from rank `asker`.
    pub(super) fn yield_to(&mut self, asker: usize) {
        let me = self.process().rank();
        if asker != me {
            self.defer(DEFERENCE);
        }
        if asker < me {
            self.stop_asking();
        }
    }

    /// Notes that another rank has a finding, and will take up to `limit` to pronounce it. Ranks
    /// give no answers while they look up their source lines, so asking them would only mislead.
    pub(super) fn await_verdict(&mut self, limit: Duration) {
        self.defer(limit + DEFERENCE);
        self.stop_asking();
    }

    pub(super) fn take_site(&mut self, from: usize, site: Option<String>) {
        if let Step::Locating { sites, .. } = &mut self.step {
            sites.insert(from, site);
        }
    }

    /// Lets this rank ask at once, since whoever asked last has finished with the verdict `key`.
    pub(super) fn take_verdict(&mut self, key: &str) {
        self.defers_until = None;
        // The witnesses now go on, and may never say where they were.
        if let Step::Locating { until, finding, .. } = &mut self.step
            && finding.key == key
        {
            *until = Instant::now();
        }
    }

    fn defer(&mut self, time: Duration) {
        self.defers_until = self.defers_until.max(Some(Instant::now() + time));
    }

    fn stop_asking(&mut self) {
        if !matches!(self.step, Step::Locating { .. }) {
            self.step = Step::Idle;
        }
    }
}

/// Asking.
impl Inquiry {
    /// Takes the inquiry as far as it can go now.
    pub(super) fn advance(&mut self, progress: &mut Progress) -> Option<Verdict> {
        let now = Instant::now();
        let cause = self.cause(progress, now);
        let defers = self.defers_until.is_some_and(|until| now < until);
        self.step = match mem::take(&mut self.step) {
            Step::Locating { until, finding, sites }
                if now >= until || sites.len() >= finding.witnesses.len() =>
            {
                return Some(finding.into_verdict(&sites));
            }
            step @ Step::Locating { .. } => step,
            _ if cause.is_none() => Step::Idle,
            Step::Idle if !defers && cause >= Some(self.stagger()) => {
                self.ask(progress, Leads::default())
            }
            Step::Pausing { until, leads } if now >= until => self.ask(progress, leads),
            Step::Asking(round) if round.awaited.is_empty() || now >= round.began + ROUND => {
                self.weigh(progress, round)
            }
            step => step,
        };
        None
    }

    /// For how long this rank has had cause to ask.
    fn cause(
        &mut self,
        Progress { tasks, waits, .. }: &Progress,
        now: Instant,
    ) -> Option<Duration> {
        let oldest = tasks.unfinished().map(|task| tasks.serial(task)).min();
        if self.oldest.map(|(serial, _)| serial) != oldest {
            self.oldest = oldest.map(|serial| (serial, now));
        }
        let waits = waits.long.iter().filter_map(|wait| match wait.need {
            // Waiting for others to finish is no sign of a mistake.
            Need::Finish => {
                wait.since.checked_add(self.patience.filter(|_| wait.serial > self.noted)?)
            }
            _ => Some(wait.since + STALL),
        });
        let polled = self.oldest.map(|(_, since)| since + STALL);
        let disputes = tasks.unfinished().filter_map(|task| Some(tasks.dispute(task)?.1));
        // After finishing, ranks may have exited, and a question to one might never leave.
        let stalls = waits.chain(polled).filter(|_| !self.has_left);
        now.checked_duration_since(stalls.chain(disputes).min()?)
    }

    fn process(&self) -> &'static Process {
        &self.registry.worker.process
    }

    fn stagger(&self) -> Duration {
        stagger(self.process().rank(), self.process().job_size())
    }

    fn ask(&mut self, progress: &mut Progress, mut leads: Leads) -> Step {
        let mut calls = mem::take(&mut leads.calls);
        calls.extend(account::unfinished(&View::new(self.registry, progress)));
        self.rounds += 1;
        let question = Question { round: self.rounds, calls, suspects: leads.suspects.clone() };
        let awaited: BTreeSet<_> =
            (0..self.process().job_size()).filter(|&rank| self.owing.insert(rank)).collect();
        Message::Question(question.clone()).poll(
            self.process(),
            &mut progress.fabric,
            awaited.iter().copied(),
        );
        let accounts = BTreeMap::new();
        Step::Asking(Round { began: Instant::now(), question, leads, awaited, accounts })
    }

    /// Asks the witnesses where they are. `is_held` says whether the mistake holds a rank up.
    fn locate(
        &self,
        progress: &mut Progress,
        finding: Finding,
        is_held: impl Fn(usize) -> bool,
    ) -> Step {
        let (me, witnesses) = (self.process().rank(), finding.witnesses.clone());
        let is_sure = witnesses.iter().copied().chain([me]).all(is_held);
        let limit = if is_sure { SURE_LOOK_UP } else { LOOK_UP };
        Message::Locate { witnesses, limit }.send_to_others(progress, self.process());
        // The clock starts afterwards, because the others need about as long.
        let sites =
            BTreeMap::from_iter(finding.witnesses.contains(&me).then(|| (me, site::of_caller())));
        Step::Locating { until: Instant::now() + limit, finding, sites }
    }

    /// Draws what conclusions a round allows.
    fn weigh(&mut self, progress: &mut Progress, round: Round) -> Step {
        let Round { began, question, leads: old, accounts, .. } = round;
        let mut leads = Leads { calls: to_compare(&accounts, question.round), ..Leads::default() };
        if let Some(mismatch) = mismatch::find(&accounts).or_else(|| skipped::find(&accounts)) {
            let since = old.mismatch_since.unwrap_or(began);
            if mismatch.is_complete || since.elapsed() >= GRACE {
                let is_held = |rank| {
                    let is_concerned = |it: &CallId| it.communicator == mismatch.call.communicator;
                    accounts.get(&rank).is_some_and(|it| {
                        it.standing.is_finishing() || it.unfinished.iter().any(is_concerned)
                    })
                };
                return self.locate(progress, mismatch.finding, is_held);
            }
            leads.calls.push(mismatch.call);
            leads.mismatch_since = Some(since);
            return Step::Pausing { until: began + QUICK_ROUND, leads };
        }

        let standings: Standings =
            accounts.iter().map(|(&rank, it)| (rank, &it.standing)).collect();
        let graph = WaitGraph::new(&standings, self.process().job_size());
        leads.suspects = graph.stuck();
        if leads.suspects == old.suspects {
            leads.standings = leads.suspects.iter().map(|rank| standings[&rank].clone()).collect();
        }
        if is_proof(&old.standings, &leads.standings) {
            return self.locate(progress, graph.finding(), |rank| leads.suspects.contains(rank));
        }
        let longest = accounts.values().map(|account| account.waited).max().unwrap_or(0);
        if let Some(seconds) = self.patience.map(|patience| patience.as_secs())
            && longest >= seconds
            && (leads.suspects.is_empty() || !old.standings.is_empty())
        {
            let text = deadlock::long_wait(&standings, self.process(), longest);
            self.process().job.report(&format!("long wait {seconds}"), &format!("ripstop: {text}"));
            self.grow_patience(progress, seconds);
            Message::Noted { seconds }.send(
                self.process(),
                &mut progress.fabric,
                0..self.process().job_size(),
            );
        }

        // Suspects that have already failed one proof are only slow, and are not pestered.
        let is_fresh = !leads.suspects.is_empty() && old.standings.is_empty();
        let is_unasked = |call| !question.calls.contains(call);
        let mut disputes = accounts.values().flat_map(|account| &account.disputes);
        let is_hot = is_fresh || disputes.any(|dispute| is_unasked(&dispute.call));
        Step::Pausing { until: began + if is_hot { QUICK_ROUND } else { ROUND }, leads }
    }
}

/// How long after a stall `rank` asks.
fn stagger(rank: usize, job_size: usize) -> Duration {
    if rank < FIRST_RANKS {
        return STAGGER * rank as u32;
    }
    // Scrambled, so that any set of waiting ranks has just a few in its first tier.
    let place = (rank as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    let place = (place * job_size as u64) >> 32;
    STAGGER * FIRST_RANKS as u32 + TIER * (place + 1).ilog2()
}

/// The collectives that ranks are in; if there are too many, other ones in each round.
fn to_compare(accounts: &BTreeMap<usize, Account>, round: u64) -> Vec<CallId> {
    let all: BTreeSet<_> = accounts.values().flat_map(|account| &account.unfinished).collect();
    let first = round as usize * COMPARED % all.len().max(1);
    let some = all.iter().cycle().skip(first).take(all.len().min(COMPARED)).copied();
    let disputed = accounts.values().flat_map(|account| &account.disputes).map(|it| &it.call);
    some.chain(disputed.min()).copied().collect()
}

fn is_proof(before: &[Standing], after: &[Standing]) -> bool {
    let total = |count: fn(&Standing) -> u64| after.iter().map(count).sum::<u64>();
    !after.is_empty() && before == after && total(|it| it.sent) == total(|it| it.received)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn few_of_any_waiting_ranks_begin_within_a_tick() {
        for (first, step) in [(0, 1), (5000, 1), (33, 2), (191, 192), (9000, 1)] {
            let delays =
                Vec::from_iter((first..10_000).step_by(step).map(|it| stagger(it, 10_000)));
            let tick = *delays.iter().min().unwrap() + Duration::from_millis(100);
            assert!(delays.iter().filter(|&&delay| delay < tick).count() <= 8, "{first}, {step}");
            assert!(delays.iter().all(|delay| delay.as_secs() < 3));
        }
    }
}
