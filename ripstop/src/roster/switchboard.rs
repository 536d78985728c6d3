//! Calling strangers at their doors, and answering this process's own.

use std::sync::mpsc::{self, Receiver, Sender};

use ripstop_fabric::{Line, Switchboard};
use ripstop_launch::{Call, Port};

use super::{Roster, lock};
use crate::threads;

/// A job rank, and what came of calling it.
type Outcome = (usize, Line);

pub(super) struct Dialler {
    roster: &'static Roster,
    outcomes: (Sender<Outcome>, Receiver<Outcome>),
    /// By their names. One may call before this process has had its card.
    callers: Vec<(u64, Call)>,
}

impl Dialler {
    pub(super) fn new(roster: &'static Roster) -> Self {
        Self { roster, outcomes: mpsc::channel(), callers: Vec::new() }
    }
}

impl Switchboard for Dialler {
    fn dial(&mut self, peer: usize) {
        let door = self.roster.stranger(peer).expect("only a stranger is dialled").door();
        let (name, outcomes) = (self.roster.name(self.roster.rank), self.outcomes.0.clone());
        let call = move || {
            let line = Port::call(&door, name).map(|call| Line::Out(call.into_socket()));
            // The fabric is never dropped.
            let _ = outcomes.send((peer, line.unwrap_or(Line::Unanswered)));
        };
        // An address that leads nowhere takes seconds, for which nothing else should wait.
        if threads::spawn("ripstop-launch", call.clone()).is_err() {
            call();
        }
    }

    fn next_line(&mut self) -> Option<(usize, Line)> {
        if let Ok(outcome) = self.outcomes.1.try_recv() {
            return Some(outcome);
        }
        for door in lock(&self.roster.doors).iter().flatten() {
            self.callers.extend(std::iter::from_fn(|| door.next_caller()));
        }
        let mut callers = self.callers.iter().enumerate();
        let (index, peer) =
            callers.find_map(|(index, (name, _))| Some((index, self.roster.job_rank(*name)?)))?;
        Some((peer, Line::In(self.callers.swap_remove(index).1.into_socket())))
    }
}
