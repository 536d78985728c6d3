//! The job's state machine: when an exchange is complete, what is a failure, and the exit status.
//!
//! News goes in and actions come out. There is no I/O here, and no clock.

#[cfg(test)]
mod tests;

use std::collections::HashSet;

use crate::wire::{End, Event, FromRank, Parcel, ToRank};
use crate::wording::{list_ranks, signal_name};

/// The status of a failure that brings none of its own.
const FAILURE: u8 = 1;
/// A shell gives this plus the number of the signal that killed a program.
pub(super) const SIGNALLED: u8 = 128;

#[derive(Debug, PartialEq)]
pub(super) enum Action {
    /// Print this on standard error.
    Print(String),
    /// Tell every rank.
    Tell(ToRank),
    Deliver(Parcel),
    /// Start a process that joins in place of this rank, and then only waits for the end.
    StandIn(usize),
    /// End the job, which has failed.
    Halt,
}

pub(super) struct JobState {
    ranks: Vec<Rank>,
    survives: bool,
    /// The job's number, if it is spawned.
    spawned: Option<usize>,
    /// How many ranks are in each [`RankState`].
    counts: [usize; 5],
    /// The allgather or barrier that ranks are waiting in, and how many.
    exchange: Option<(Exchange, usize)>,
    reported: HashSet<String>,
    /// The keys of the parcels that have been delivered.
    relayed: HashSet<u64>,
    failure: Option<Failure>,
    /// Whether the job has been told to end, so that its ranks may yet save their state and leave.
    is_interrupted: bool,
    /// Counts up as ranks reach the steps of `MPI_Finalize`.
    finalizations: usize,
    late_exit: Option<LateExit>,
    /// The status of the first death that the job survived.
    survived_status: Option<u8>,
    actions: Vec<Action>,
}

struct Rank {
    /// Its host, if the job has several.
    host: Option<String>,
    state: RankState,
    /// What it has brought to the exchange that it waits in.
    waiting: Option<Vec<u8>>,
    /// Whether that can do without the ranks that have exited.
    allows_absences: bool,
    /// That count when it called `MPI_Finalize`.
    finalized_at: Option<usize>,
}

/// Of the ranks that have left and then exited with a status other than 0, the one that called
/// `MPI_Finalize` first. A rank that gives up goes there early, and the others fail for lack of
/// it. They all leave together, so the order of their exits tells nothing.
struct LateExit {
    finalized_at: Option<usize>,
    status: u8,
    news: String,
}

#[derive(Clone, Copy, PartialEq)]
enum RankState {
    Starting,
    Member,
    Left,
    Finished,
    Dead,
}

#[derive(Clone, Copy, PartialEq)]
enum Exchange {
    Allgather,
    Barrier,
}

struct Failure {
    status: u8,
    /// The crashes that would be the better explanation if they came to light next. A rank can see
    /// its peer's connection break, and give up, before that peer's agent has seen it die.
    yields_to: Option<Crash>,
    /// What to say at the very end, if the ranks' output has pushed the first message up.
    summary: Option<String>,
}

impl Failure {
    fn of(status: u8) -> Self {
        Self { status, yields_to: None, summary: None }
    }
}

/// A death by a signal, or with a host. Each kind includes those after it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Crash {
    /// SIGABRT, which is also how C++ and `assert` give up after an error from a peer's exit.
    Deliberate,
    Sudden,
}

impl JobState {
    /// Takes the host to name for each rank.
    pub(super) fn new(hosts: Vec<Option<String>>, survives: bool) -> Self {
        Self {
            counts: [hosts.len(), 0, 0, 0, 0],
            ranks: hosts
                .into_iter()
                .map(|host| Rank {
                    host,
                    state: RankState::Starting,
                    waiting: None,
                    allows_absences: false,
                    finalized_at: None,
                })
                .collect(),
            survives,
            spawned: None,
            exchange: None,
            reported: HashSet::new(),
            relayed: HashSet::new(),
            failure: None,
            is_interrupted: false,
            finalizations: 0,
            late_exit: None,
            survived_status: None,
            actions: Vec::new(),
        }
    }

    /// Makes it a spawned job. Any death fails that, [until](Self::begin_to_survive) its parent
    /// has stopped waiting for it.
    pub(super) fn set_spawned(&mut self, number: usize) {
        (self.spawned, self.survives) = (Some(number), false);
    }

    pub(super) fn begin_to_survive(&mut self) {
        self.survives = true;
    }

    pub(super) fn take_actions(&mut self) -> Vec<Action> {
        std::mem::take(&mut self.actions)
    }

    pub(super) fn all_ended(&self) -> bool {
        self.count(&[RankState::Finished, RankState::Dead]) == self.ranks.len()
    }

    pub(super) fn status(&self) -> u8 {
        let has_survivors = self.count(&[RankState::Finished]) > 0 || self.spawned.is_some();
        let unsurvived = self.survived_status.filter(|_| !has_survivors);
        self.failure
            .as_ref()
            .map(|failure| failure.status)
            .or(self.late_exit.as_ref().map(|exit| exit.status))
            .or(unsurvived)
            .unwrap_or(0)
    }

    pub(super) fn has_members(&self) -> bool {
        self.count(&[RankState::Member]) > 0
    }

    /// The job's last line, which names the rank that failed first. A failure that was printed at
    /// the time is repeated only if it `is_buried` under later output.
    pub(super) fn conclusion(&self, is_buried: bool) -> Option<&str> {
        let late = self.late_exit.as_ref().map(|exit| exit.news.as_str());
        late.or(self.failure.as_ref().filter(|_| is_buried).and_then(|it| it.summary.as_deref()))
    }

    pub(super) fn joined(&mut self, rank: usize) {
        if !self.has_ended(rank) {
            self.enter(rank, RankState::Member);
            self.ranks[rank].finalized_at = None;
            // A script's next program may use the same keys.
            self.relayed.clear();
        }
    }

    pub(super) fn heard(&mut self, rank: usize, message: FromRank) {
        if matches!(message, FromRank::Barrier | FromRank::Leave) {
            self.finalizations += 1;
            self.ranks[rank].finalized_at.get_or_insert(self.finalizations);
        }
        match message {
            FromRank::Allgather(bytes) => self.arrive(rank, Exchange::Allgather, bytes),
            FromRank::Barrier => self.arrive(rank, Exchange::Barrier, Vec::new()),
            FromRank::AllowAbsences => self.ranks[rank].allows_absences = true,
            FromRank::Leave if self.has_ended(rank) => {}
            FromRank::Leave => self.enter(rank, RankState::Left),
            FromRank::Abort { status, message } => {
                let summary =
                    Some(format!("{} aborted the job with status {status}", self.name(rank)));
                self.halt(Failure { status, yields_to: Some(Crash::Deliberate), summary }, message)
            }
            FromRank::Relay(parcel) => {
                if parcel.is_first(&mut self.relayed) {
                    self.actions.push(Action::Deliver(parcel));
                }
            }
            // The launcher passes these on.
            FromRank::Request { .. } | FromRank::Poll(_) | FromRank::Reply(_) => {}
            FromRank::Report { key, text } => {
                if self.reported.insert(key) {
                    self.actions.push(Action::Print(text));
                }
            }
        }
        self.settle();
    }

    pub(super) fn ended(&mut self, rank: usize, end: End) {
        let state = self.ranks[rank].state;
        let (status, cause) = describe(end, state);
        match (state, end) {
            (RankState::Finished | RankState::Dead, _) => {}
            (RankState::Starting | RankState::Left, End::Exited(0)) => {
                self.enter(rank, RankState::Finished)
            }
            // The others no longer depend on it, and may still be writing their results.
            (RankState::Left, End::Exited(_)) => {
                self.enter(rank, RankState::Finished);
                let Rank { finalized_at, .. } = self.ranks[rank];
                let is_first =
                    self.late_exit.as_ref().is_none_or(|it| finalized_at < it.finalized_at);
                if self.failure.is_none() && is_first {
                    let news = format!("{} {cause}", self.name(rank));
                    self.late_exit = Some(LateExit { finalized_at, status, news });
                }
            }
            _ => {
                match end {
                    End::Exited(_) => {}
                    End::Killed(libc::SIGABRT) => self.reconsider(Crash::Deliberate),
                    End::Killed(_) | End::Vanished => self.reconsider(Crash::Sudden),
                }
                let failure = Failure {
                    status,
                    yields_to: matches!(end, End::Exited(_)).then_some(Crash::Sudden),
                    summary: Some(format!(
                        "{} failed first, with status {status}",
                        self.name(rank)
                    )),
                };
                self.mark_dead(&[rank], failure, &cause, &format!("{} {cause}", self.name(rank)));
            }
        }
        self.settle();
    }

    /// A host is gone with all its `ranks`, as `news` explains.
    pub(super) fn lost(&mut self, ranks: &[usize], news: &str) {
        let running: Vec<_> = ranks.iter().copied().filter(|&rank| !self.has_ended(rank)).collect();
        if !running.is_empty() {
            self.reconsider(Crash::Sudden);
            self.mark_dead(&running, Failure::of(FAILURE), &format!("was lost: {news}"), news);
            self.settle();
        }
    }

    /// Ends the job for a reason that is no rank's doing, unless it has failed already.
    pub(super) fn fail(&mut self, status: u8, message: String) {
        self.halt(Failure::of(status), message);
    }

    /// The same for the failure of a spawned job, which a rank here may have given up over.
    pub(super) fn fail_with_offspring(&mut self, status: u8, message: String) {
        self.reconsider(Crash::Deliberate);
        self.fail(status, message);
    }

    /// The same on request, after which ranks that handle the signal can still finalize.
    pub(super) fn interrupt(&mut self, status: u8, message: String) {
        self.is_interrupted = true;
        self.fail(status, message);
        self.settle();
    }

    /// The ranks are about to be killed, so that their ends explain nothing from now on.
    pub(super) fn fix_failure(&mut self) {
        if let Some(failure) = &mut self.failure {
            failure.yields_to = None;
        }
    }

    /// Asks the ranks what they are doing, and answers for those that cannot.
    pub(super) fn show_calls(&mut self) {
        self.actions.push(Action::Tell(ToRank::Event(Event::ShowCalls)));
        for (state, doing) in
            [(RankState::Starting, "not yet in MPI_Init"), (RankState::Left, "past MPI_Finalize")]
        {
            let ranks: Vec<_> =
                (0..self.ranks.len()).filter(|&rank| self.ranks[rank].state == state).collect();
            if !ranks.is_empty() {
                self.actions
                    .push(Action::Print(format!("ripstop: {}: {doing}", list_ranks(&ranks))));
            }
        }
    }

    fn mark_dead(&mut self, ranks: &[usize], failure: Failure, cause: &str, news: &str) {
        for &rank in ranks {
            self.enter(rank, RankState::Dead);
        }
        let is_wiped_out = self.count(&[RankState::Dead]) == self.ranks.len();
        if !self.survives
            || is_wiped_out && self.survived_status.is_none() && self.spawned.is_none()
        {
            return self.halt(failure, format!("ripstop: {news}; ending the job"));
        }
        if self.failure.is_none() {
            self.survived_status.get_or_insert(failure.status);
            self.actions.push(Action::Print(format!("ripstop: {news}")));
            let events = ranks.iter().map(|&rank| Event::Failed { rank, cause: cause.into() });
            self.actions.extend(events.map(|event| Action::Tell(ToRank::Event(event))));
        }
    }

    fn halt(&mut self, failure: Failure, message: String) {
        if self.failure.is_none() {
            self.failure = Some(failure);
            self.actions.extend([Action::Print(message), Action::Halt]);
        }
    }

    fn arrive(&mut self, rank: usize, kind: Exchange, bytes: Vec<u8>) {
        if self.ranks[rank].state != RankState::Member || self.ranks[rank].waiting.is_some() {
            return;
        }
        let (current, waiting) = self.exchange.get_or_insert((kind, 0));
        if *current != kind {
            let message = format!(
                "ripstop: {} is starting up while others are finishing, or the reverse",
                self.name(rank)
            );
            return self.fail(FAILURE, message);
        }
        *waiting += 1;
        self.ranks[rank].waiting = Some(bytes);
    }

    /// Completes the exchange if nobody is left to wait for.
    fn settle(&mut self) {
        let Some((kind, waiting)) = self.exchange.filter(|_| self.exchanges_go_on()) else {
            return;
        };
        if self.count(&[RankState::Finished]) > 0 && kind == Exchange::Allgather {
            let needs_all = |rank: &Rank| rank.waiting.is_some() && !rank.allows_absences;
            if self.ranks.iter().any(needs_all) {
                self.fail_unjoined()
            } else {
                self.replace_unjoined()
            }
        }
        // A rank that has left may join again with its script's next program, and is then in the
        // allgather.
        let awaited = match kind {
            Exchange::Allgather => {
                self.count(&[RankState::Starting, RankState::Member, RankState::Left])
            }
            Exchange::Barrier => self.count(&[RankState::Starting, RankState::Member]),
        };
        if !self.exchanges_go_on() || self.exchange.is_none() || waiting < awaited {
            return;
        }
        self.exchange = None;
        self.ranks.iter_mut().for_each(|rank| rank.allows_absences = false);
        let parts: Vec<_> = self.ranks.iter_mut().map(|rank| rank.waiting.take()).collect();
        self.actions.push(Action::Tell(match (kind, parts.iter().position(Option::is_none)) {
            (Exchange::Barrier, _) => ToRank::Released,
            (Exchange::Allgather, Some(rank)) => ToRank::Missing(rank),
            (Exchange::Allgather, None) => ToRank::Gathered(parts.into_iter().flatten().collect()),
        }));
    }

    fn exchanges_go_on(&self) -> bool {
        self.failure.is_none() || self.is_interrupted
    }

    /// Forgets a failure that this `crash` explains.
    fn reconsider(&mut self, crash: Crash) {
        self.failure.take_if(|failure| failure.yields_to.is_some_and(|least| crash >= least));
    }

    /// A program need not join its job at all, but it is a failure not to when others wait for it.
    fn fail_unjoined(&mut self) {
        for rank in 0..self.ranks.len() {
            if self.ranks[rank].state == RankState::Finished {
                let cause = "exited without calling MPI_Init, while others wait for it there";
                let news = format!("{} {cause}", self.name(rank));
                self.mark_dead(&[rank], Failure::of(FAILURE), cause, &news);
            }
        }
    }

    fn replace_unjoined(&mut self) {
        for rank in 0..self.ranks.len() {
            if self.ranks[rank].state == RankState::Finished {
                self.enter(rank, RankState::Starting);
                self.ranks[rank].allows_absences = true;
                self.actions.push(Action::StandIn(rank));
            }
        }
    }

    fn enter(&mut self, rank: usize, state: RankState) {
        let rank = &mut self.ranks[rank];
        self.counts[rank.state as usize] -= 1;
        self.counts[state as usize] += 1;
        rank.state = state;
        if rank.waiting.take().is_some() {
            self.exchange = self
                .exchange
                .map(|(kind, waiting)| (kind, waiting - 1))
                .filter(|&(_, waiting)| waiting > 0);
        }
    }

    fn count(&self, states: &[RankState]) -> usize {
        states.iter().map(|&state| self.counts[state as usize]).sum()
    }

    pub(super) fn has_ended(&self, rank: usize) -> bool {
        matches!(self.ranks[rank].state, RankState::Finished | RankState::Dead)
    }

    fn name(&self, rank: usize) -> String {
        let job = self.spawned.map(|number| format!(" of spawned job {number}"));
        let host = self.ranks[rank].host.as_ref().map(|host| format!(" on {host}"));
        format!("rank {rank}{}{}", job.unwrap_or_default(), host.unwrap_or_default())
    }
}

/// The status for a rank's end, and the words for it.
fn describe(end: End, state: RankState) -> (u8, String) {
    let early = if state == RankState::Member { " before calling MPI_Finalize" } else { "" };
    match end {
        End::Killed(signal) => {
            (SIGNALLED.wrapping_add(signal as u8), format!("was killed by {}", signal_name(signal)))
        }
        End::Exited(status @ 129..160) => {
            let signal = signal_name((status - SIGNALLED).into());
            (
                status,
                format!(
                    "exited with status {status}{early}, which is how a shell reports {signal}"
                ),
            )
        }
        End::Exited(status) => (status.max(FAILURE), format!("exited with status {status}{early}")),
        End::Vanished => (FAILURE, format!("ended{early}, though the process around it runs on")),
    }
}
