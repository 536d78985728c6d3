//! Works out from the ranks' standings who can never go on, and who waits for whom.
//!
//! A rank is *free* if it may make another call: it did not answer, or has a thread that is not
//! waiting, or has a wait that free ranks can end. A rank that is not free still takes its
//! nonblocking collectives forward, so those count as helpers too. Whoever is left is *stuck*.

use std::collections::{BTreeMap, BTreeSet};

use super::account::Standing;
use super::ranks::{self, Ranks};
use super::verdict::{Finding, Subject};
use super::view::Until;
use crate::process::Process;

/// A message follows a cycle, and lists different calls, no further than this.
const TOLD: usize = 8;

/// The standings of the ranks that answered.
pub(super) type Standings<'a> = BTreeMap<usize, &'a Standing>;

pub(super) struct WaitGraph<'a> {
    standings: &'a Standings<'a>,
    /// By job rank.
    is_stuck: Vec<bool>,
    /// The ranks and communicators whose collectives can move.
    moving: BTreeSet<(usize, u64)>,
}

impl<'a> WaitGraph<'a> {
    pub(super) fn new(standings: &'a Standings<'a>, job_size: usize) -> Self {
        // Once any rank has left, the others are only about to see their last wait end.
        let is_over = standings.values().any(|standing| standing.has_left);
        let waits = |rank| standings.get(&rank).is_some_and(|it| !it.has_free_thread && !is_over);
        let is_stuck = (0..job_size).map(waits).collect();
        let mut graph = Self { standings, is_stuck, moving: BTreeSet::new() };
        // Both ways, so that a chain of waits along the ranks takes one pass.
        while standings
            .keys()
            .chain(standings.keys().rev())
            .filter(|it| graph.release(**it))
            .count()
            > 0
        {}
        graph
    }

    /// Says whether something more of `rank` has been found able to move.
    fn release(&mut self, rank: usize) -> bool {
        let standing = self.standings[&rank];
        if !self.is_stuck[rank] {
            return false;
        }
        if standing.waits.iter().any(|wait| self.can_end(&wait.until)) {
            self.is_stuck[rank] = false;
            return true;
        }
        let before = self.moving.len();
        for (&communicator, movers) in &standing.movers {
            let helps = |mover| self.helps(mover, communicator);
            if movers.as_ref().is_none_or(|movers| movers.iter().any(helps)) {
                self.moving.insert((rank, communicator));
            }
        }
        self.moving.len() > before
    }

    fn can_end(&self, until: &Until) -> bool {
        match until {
            Until::Soon | Until::Underway(_) => true,
            Until::Finish => false,
            Until::Call(ranks) => ranks.iter().any(|rank| self.is_free(rank)),
            Until::Reported { callers, server } => {
                callers.iter().chain([*server]).any(|rank| !self.is_stuck[rank])
            }
            Until::Collective { communicator, each, any } => {
                let helps = |rank| self.helps(rank, *communicator);
                each.iter().all(helps) && any.iter().any(helps)
            }
            Until::AnyOf(each) => each.iter().any(|until| self.can_end(until)),
            Until::AllOf(each) => each.iter().all(|until| self.can_end(until)),
        }
    }

    fn helps(&self, rank: usize, communicator: u64) -> bool {
        self.is_free(rank) || self.moving.contains(&(rank, communicator))
    }

    /// A process of another job is never asked, and so always is.
    fn is_free(&self, rank: usize) -> bool {
        self.is_stuck.get(rank) != Some(&true)
    }

    /// The stuck ranks, unless all that they wait for is the end of the job.
    pub(super) fn stuck(&self) -> Ranks {
        let stuck = self.standings.keys().copied().filter(|&rank| self.is_stuck[rank]);
        if stuck.clone().all(|rank| self.is_finishing(rank)) {
            return Ranks::default();
        }
        stuck.collect()
    }

    fn is_finishing(&self, rank: usize) -> bool {
        self.standings[&rank].is_finishing()
    }

    /// Puts the deadlock into words. There must be [stuck](Self::stuck) ranks.
    pub(super) fn finding(&self) -> Finding {
        let stuck = self.stuck();
        let chain = self.chain(stuck.iter().find(|&rank| !self.is_finishing(rank)));
        let groups = calls(self.standings, stuck.iter(), &chain);
        let serial = |rank: usize| self.standings[&rank].waits[0].serial;
        Finding {
            key: format!("deadlock {} {}", chain[0], serial(chain[0])),
            text: format!("deadlock: {}:{}", self.follow(&chain), list(&groups)),
            witnesses: witnesses(&groups),
            subject: Subject::Deadlock { serials: stuck.iter().map(serial).collect(), stuck },
        }
    }

    /// Ranks that each wait for the next: a cycle, which ends with its first rank again, or one
    /// rank and the finishing rank that it waits for.
    fn chain(&self, start: Option<usize>) -> Vec<usize> {
        let (mut chain, mut places) = (Vec::new(), BTreeMap::new());
        let mut next = start;
        while let Some(rank) = next {
            chain.push(rank);
            if let Some(place) = places.insert(rank, chain.len() - 1) {
                return chain.split_off(place);
            }
            let mut blockers = Vec::new();
            self.standings[&rank].waits.iter().for_each(|it| self.blame(&it.until, &mut blockers));
            next = blockers.into_iter().min_by_key(|&it| (it == rank, !self.is_finishing(it)));
        }
        chain.split_off(chain.len().saturating_sub(2))
    }

    /// Adds the stuck ranks for want of which a wait cannot end.
    fn blame(&self, until: &Until, blockers: &mut Vec<usize>) {
        match until {
            _ if self.can_end(until) => {}
            Until::Soon | Until::Underway(_) | Until::Finish => {}
            Until::Call(ranks) | Until::Reported { callers: ranks, .. } => {
                blockers.extend(ranks.iter())
            }
            Until::Collective { communicator, each, any } => {
                let withholds = |rank: &usize| !self.helps(*rank, *communicator);
                let ranks = if each.iter().any(|rank| withholds(&rank)) { each } else { any };
                blockers.extend(ranks.iter().filter(withholds));
            }
            Until::AnyOf(each) | Until::AllOf(each) => {
                each.iter().for_each(|until| self.blame(until, blockers));
            }
        }
    }

    fn follow(&self, chain: &[usize]) -> String {
        let (first, last) = (chain[0], chain[chain.len() - 1]);
        if chain == [first, first] {
            return format!("rank {first} waits for itself");
        }
        let awaited = chain[1..].iter().take(TOLD).map(|rank| format!("rank {rank}"));
        let awaited = awaited.collect::<Vec<_>>().join(", which waits for ");
        let ending = match chain.len() - 1 {
            _ if last != first => ", which has called MPI_Finalize".into(),
            length if length > TOLD => format!(", and so on round a cycle of {length} ranks"),
            _ => String::new(),
        };
        format!("rank {first} waits for {awaited}{ending}")
    }
}

/// Says who waits for whom after `seconds`, when nothing is proven to be wrong.
pub(super) fn long_wait(standings: &Standings<'_>, process: &Process, seconds: u64) -> String {
    let job_size = process.job_size();
    let waits = |rank: &usize| standings.get(rank).is_some_and(|it| !it.waits.is_empty());
    let waiting = Ranks::from_iter((0..job_size).filter(waits));
    let mut awaited = vec![false; job_size];
    for wait in standings.values().flat_map(|standing| &standing.waits) {
        mark(&wait.until, &mut awaited);
    }
    let awaited = (0..job_size).filter(|&rank| awaited[rank]);
    let mut causes = Ranks::from_iter(awaited.clone().filter(|rank| !waits(rank)));
    let mut groups = calls(standings, waiting.iter(), &[]);
    groups.truncate(TOLD);
    let (busy, silent): (_, Vec<_>) = causes.iter().partition(|it| standings.contains_key(it));
    // Under another launcher a dead link cannot be told from these.
    let may_be_cut_off =
        |&rank: &usize| process.job.host_timeout().is_none() && !process.shares_host_with(rank);
    let (remote, silent) = silent.into_iter().partition(may_be_cut_off);
    let threaded = waiting.iter().filter(|rank| standings[rank].has_free_thread).collect();
    let remarks: [(Vec<usize>, _); 4] = [
        (silent, "gave no answer: computing outside ripstop, or stopped"),
        (remote, "gave no answer: computing outside ripstop, stopped, or cut off by the network"),
        (busy, "answered from calls that do not wait, such as tests and probes"),
        (threaded, "also had other threads, which may yet make a call"),
    ];
    let remarks = remarks.into_iter().filter(|(ranks, _)| !ranks.is_empty());
    groups.extend(remarks.map(|(ranks, words)| (Ranks::from_iter(ranks), words.into())));
    if causes.is_empty() {
        causes = awaited.collect();
    }
    let whom = if causes.is_empty() { String::new() } else { format!(" for {causes}") };
    let lines: String =
        groups.iter().map(|(ranks, words)| format!("\n  {ranks} {words}")).collect();
    let who = waiting.subject("is", "are");
    format!("after {seconds} s, {who} still waiting{whom}; the job goes on:{lines}")
}

/// Marks the ranks that a wait depends on.
fn mark(until: &Until, awaited: &mut [bool]) {
    let job_size = awaited.len();
    let mut mark_all = |ranks: &Ranks| {
        ranks.iter().take_while(|&rank| rank < job_size).for_each(|rank| awaited[rank] = true);
    };
    match until {
        Until::Soon => {}
        Until::Finish => awaited.fill(true),
        Until::Call(ranks) | Until::Underway(ranks) | Until::Reported { callers: ranks, .. } => {
            mark_all(ranks)
        }
        Until::Collective { each, any, .. } => mark_all(if each.is_empty() { any } else { each }),
        Until::AnyOf(each) | Until::AllOf(each) => each.iter().for_each(|it| mark(it, awaited)),
    }
}

/// These ranks grouped by what they called, those of `chain` first.
fn calls(
    standings: &Standings<'_>,
    ranks: impl Iterator<Item = usize>,
    chain: &[usize],
) -> Vec<(Ranks, String)> {
    let words = |rank| {
        let waits = standings[&rank].waits.iter().map(|wait| wait.words.as_str());
        (rank, waits.collect::<Vec<_>>().join(", and in another thread "))
    };
    let mut groups = ranks::group(ranks.map(words));
    groups.sort_by_cached_key(|(ranks, _)| {
        (chain.iter().take(TOLD).take_while(|&&rank| !ranks.contains(rank)).count(), ranks.first())
    });
    groups
}

/// One rank for each call that [`list`] tells of.
pub(super) fn witnesses(groups: &[(Ranks, String)]) -> Vec<usize> {
    groups.iter().take(TOLD).filter_map(|(ranks, _)| ranks.first()).collect()
}

pub(super) fn list(groups: &[(Ranks, String)]) -> String {
    let (told, untold) = groups.split_at(groups.len().min(TOLD));
    let mut lines: String = told.iter().map(|(ranks, it)| format!("\n  {ranks} {it}")).collect();
    let others = Ranks::from_iter(untold.iter().flat_map(|(ranks, _)| ranks.iter()));
    if !others.is_empty() {
        lines += &format!("\n  {} stuck too", others.subject("is", "are"));
    }
    lines
}
