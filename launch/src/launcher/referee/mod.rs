//! The job's rules: when an exchange is complete, what is a failure, and the exit status.
//!
//! News goes in and actions come out. There is no I/O here, and no clock.

#[cfg(test)]
mod tests;

use std::collections::HashSet;

use crate::Event;
use crate::wire::{End, FromRank, ToRank};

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
    /// End the job, which has failed.
    Halt,
}

pub(super) struct Referee {
    ranks: Vec<Rank>,
    survives: bool,
    /// How many ranks are in each [`State`].
    census: [usize; 5],
    /// The allgather or barrier that ranks are waiting in, and how many.
    exchange: Option<(Exchange, usize)>,
    reported: HashSet<String>,
    verdict: Option<Verdict>,
    /// The first status other than 0 of a rank that had left.
    late_status: Option<u8>,
    /// The status of the first death that the job survived.
    survived_status: Option<u8>,
    actions: Vec<Action>,
}

struct Rank {
    /// Its host, if the job has several.
    host: Option<String>,
    state: State,
    /// What it has brought to the exchange that it waits in.
    waiting: Option<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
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

struct Verdict {
    status: u8,
    /// Whether a crash that comes to light next would be the better explanation. A rank can see
    /// its peer's connection break, and give up, before that peer's agent has seen it die.
    yields_to_crash: bool,
}

impl Referee {
    /// Takes the host to name for each rank.
    pub(super) fn new(hosts: Vec<Option<String>>, survives: bool) -> Self {
        Self {
            census: [hosts.len(), 0, 0, 0, 0],
            ranks: hosts
                .into_iter()
                .map(|host| Rank { host, state: State::Starting, waiting: None })
                .collect(),
            survives,
            exchange: None,
            reported: HashSet::new(),
            verdict: None,
            late_status: None,
            survived_status: None,
            actions: Vec::new(),
        }
    }

    pub(super) fn take_actions(&mut self) -> Vec<Action> {
        std::mem::take(&mut self.actions)
    }

    pub(super) fn all_ended(&self) -> bool {
        self.count(&[State::Finished, State::Dead]) == self.ranks.len()
    }

    pub(super) fn status(&self) -> u8 {
        let unsurvived = self.survived_status.filter(|_| self.count(&[State::Finished]) == 0);
        self.verdict
            .as_ref()
            .map(|verdict| verdict.status)
            .or(self.late_status)
            .or(unsurvived)
            .unwrap_or(0)
    }

    pub(super) fn joined(&mut self, rank: usize) {
        if !self.has_ended(rank) {
            self.enter(rank, State::Member);
        }
    }

    pub(super) fn heard(&mut self, rank: usize, message: FromRank) {
        match message {
            FromRank::Allgather(bytes) => self.arrive(rank, Exchange::Allgather, bytes),
            FromRank::Barrier => self.arrive(rank, Exchange::Barrier, Vec::new()),
            FromRank::Leave if self.has_ended(rank) => {}
            FromRank::Leave => self.enter(rank, State::Left),
            FromRank::Abort { status, message } => {
                self.halt(Verdict { status, yields_to_crash: true }, message)
            }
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
            (State::Finished | State::Dead, _) => {}
            (State::Starting | State::Left, End::Exited(0)) => self.enter(rank, State::Finished),
            // The others no longer depend on it, and may still be writing their results.
            (State::Left, End::Exited(_)) => {
                self.enter(rank, State::Finished);
                if self.verdict.is_none() && self.late_status.is_none() {
                    self.late_status = Some(status);
                    self.actions
                        .push(Action::Print(format!("ripstop: {} {cause}", self.name(rank))));
                }
            }
            _ => {
                let is_crash = !matches!(end, End::Exited(_));
                if is_crash {
                    self.verdict.take_if(|verdict| verdict.yields_to_crash);
                }
                let news = format!("{} {cause}", self.name(rank));
                self.bury(&[rank], Verdict { status, yields_to_crash: !is_crash }, &cause, &news);
            }
        }
        self.settle();
    }

    /// A host is gone with all its `ranks`, as `news` explains.
    pub(super) fn lost(&mut self, ranks: &[usize], news: &str) {
        let running: Vec<_> = ranks.iter().copied().filter(|&rank| !self.has_ended(rank)).collect();
        if !running.is_empty() {
            self.verdict.take_if(|verdict| verdict.yields_to_crash);
            self.bury(
                &running,
                Verdict { status: FAILURE, yields_to_crash: false },
                &format!("was lost: {news}"),
                news,
            );
            self.settle();
        }
    }

    /// Ends the job for a reason that is no rank's doing, unless it has failed already.
    pub(super) fn fail(&mut self, status: u8, message: String) {
        self.halt(Verdict { status, yields_to_crash: false }, message);
    }

    /// The ranks are about to be killed, so that their ends explain nothing from now on.
    pub(super) fn close_verdict(&mut self) {
        if let Some(verdict) = &mut self.verdict {
            verdict.yields_to_crash = false;
        }
    }

    /// Asks the ranks what they are doing, and answers for those that cannot.
    pub(super) fn show_calls(&mut self) {
        self.actions.push(Action::Tell(ToRank::Event(Event::ShowCalls)));
        for (state, doing) in
            [(State::Starting, "not yet in MPI_Init"), (State::Left, "past MPI_Finalize")]
        {
            let ranks: Vec<_> =
                (0..self.ranks.len()).filter(|&rank| self.ranks[rank].state == state).collect();
            if !ranks.is_empty() {
                self.actions
                    .push(Action::Print(format!("ripstop: {}: {doing}", list_ranks(&ranks))));
            }
        }
    }

    fn bury(&mut self, ranks: &[usize], verdict: Verdict, cause: &str, news: &str) {
        for &rank in ranks {
            self.enter(rank, State::Dead);
        }
        if !self.survives
            || self.count(&[State::Dead]) == self.ranks.len() && self.survived_status.is_none()
        {
            return self.halt(verdict, format!("ripstop: {news}; ending the job"));
        }
        if self.verdict.is_none() {
            self.survived_status.get_or_insert(verdict.status);
            self.actions.push(Action::Print(format!("ripstop: {news}")));
            let events = ranks.iter().map(|&rank| Event::Failed { rank, cause: cause.into() });
            self.actions.extend(events.map(|event| Action::Tell(ToRank::Event(event))));
        }
    }

    fn halt(&mut self, verdict: Verdict, message: String) {
        if self.verdict.is_none() {
            self.verdict = Some(verdict);
            self.actions.extend([Action::Print(message), Action::Halt]);
        }
    }

    fn arrive(&mut self, rank: usize, kind: Exchange, bytes: Vec<u8>) {
        if self.ranks[rank].state != State::Member || self.ranks[rank].waiting.is_some() {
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
        let Some((kind, waiting)) = self.exchange.filter(|_| self.verdict.is_none()) else {
            return;
        };
        if self.count(&[State::Finished]) > 0 && kind == Exchange::Allgather {
            self.bury_absentees();
        }
        // A rank that has left may join again with its script's next program, and is then in the
        // allgather.
        let awaited = match kind {
            Exchange::Allgather => self.count(&[State::Starting, State::Member, State::Left]),
            Exchange::Barrier => self.count(&[State::Starting, State::Member]),
        };
        if self.verdict.is_some() || self.exchange.is_none() || waiting < awaited {
            return;
        }
        self.exchange = None;
        let parts: Vec<_> = self.ranks.iter_mut().map(|rank| rank.waiting.take()).collect();
        self.actions.push(Action::Tell(match (kind, parts.iter().position(Option::is_none)) {
            (Exchange::Barrier, _) => ToRank::Released,
            (Exchange::Allgather, Some(rank)) => ToRank::Missing(rank),
            (Exchange::Allgather, None) => ToRank::Gathered(parts.into_iter().flatten().collect()),
        }));
    }

    /// A program need not join its job at all, but it is a failure not to when others wait for it.
    fn bury_absentees(&mut self) {
        for rank in 0..self.ranks.len() {
            if self.ranks[rank].state == State::Finished {
                let cause = "exited without calling MPI_Init, while others wait for it there";
                let news = format!("{} {cause}", self.name(rank));
                self.bury(
                    &[rank],
                    Verdict { status: FAILURE, yields_to_crash: false },
                    cause,
                    &news,
                );
            }
        }
    }

    fn enter(&mut self, rank: usize, state: State) {
        let rank = &mut self.ranks[rank];
        self.census[rank.state as usize] -= 1;
        self.census[state as usize] += 1;
        rank.state = state;
        if rank.waiting.take().is_some() {
            self.exchange = self
                .exchange
                .map(|(kind, waiting)| (kind, waiting - 1))
                .filter(|&(_, waiting)| waiting > 0);
        }
    }

    fn count(&self, states: &[State]) -> usize {
        states.iter().map(|&state| self.census[state as usize]).sum()
    }

    fn has_ended(&self, rank: usize) -> bool {
        matches!(self.ranks[rank].state, State::Finished | State::Dead)
    }

    fn name(&self, rank: usize) -> String {
        self.ranks[rank]
            .host
            .as_ref()
            .map_or_else(|| format!("rank {rank}"), |host| format!("rank {rank} on {host}"))
    }
}

/// The status for a rank's end, and the words for it.
fn describe(end: End, state: State) -> (u8, String) {
    let early = if state == State::Member { " before calling MPI_Finalize" } else { "" };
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

pub(super) fn signal_name(signal: i32) -> String {
    let name = signal_hook::low_level::signal_name(signal);
    name.map_or_else(|| format!("signal {signal}"), |name| format!("{name} (signal {signal})"))
}

/// Writes ascending ranks as "rank 3" or "ranks 0-2, 5".
pub(super) fn list_ranks(ranks: &[usize]) -> String {
    let runs = ranks.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    format!(
        "rank{} {}",
        if ranks.len() == 1 { "" } else { "s" },
        runs.collect::<Vec<_>>().join(", ")
    )
}
