//! Allgathers and barriers: up the tree and down again, or else through the launcher's store.
//!
//! The store is the last resort. It takes a request for each pair of ranks, and Slurm ends a job
//! whose ranks reach a PMIx fence more than 300 s apart.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Instant;

use super::kvs::{Fence, Kvs};
use super::tree::{Message, Parts, Tree};
use crate::error::Error;
use crate::rank::client::idle_period;

pub(super) enum Exchanges {
    OverTree {
        tree: Arc<Tree>,
        /// What each neighbour has sent. It closes when that one leaves the job.
        arrivals: Vec<Receiver<Parts>>,
    },
    ThroughStore {
        store: Arc<dyn Kvs>,
        allgathers: usize,
    },
}

impl Exchanges {
    pub(super) fn allgather(
        &mut self,
        (rank, size): (usize, usize),
        mine: &[u8],
    ) -> Result<Vec<Vec<u8>>, Error> {
        match self {
            Self::OverTree { tree, arrivals } => {
                let mut parts = sweep(tree, arrivals, vec![(rank, mine.to_vec())], &mut || ())?;
                parts.sort_unstable_by_key(|&(rank, _)| rank);
                // One that brings nothing is in a barrier, on its way out.
                match (0..size).find(|&rank| parts.get(rank).is_none_or(|part| part.0 != rank)) {
                    Some(missing) => Err(Error::RankGone(missing)),
                    None => Ok(parts.into_iter().map(|(_, bytes)| bytes).collect()),
                }
            }
            Self::ThroughStore { store, allgathers } => {
                *allgathers += 1;
                let key = format!("ripstop-{allgathers}");
                store.put(&key, mine)?;
                store.fence(Fence::Collecting, &mut || ())?;
                (0..size).map(|rank| store.get(rank, &key)).collect()
            }
        }
    }

    pub(super) fn barrier(&self, idle: &mut dyn FnMut()) -> Result<(), Error> {
        match self {
            Self::OverTree { tree, arrivals } => sweep(tree, arrivals, Vec::new(), idle).map(drop),
            Self::ThroughStore { store, .. } => store.fence(Fence::Bare, idle),
        }
    }
}

/// Returns the parts of all ranks that the tree still joins. A send that fails is left to the failure
/// detector.
fn sweep(
    tree: &Tree,
    arrivals: &[Receiver<Parts>],
    mut parts: Parts,
    idle: &mut dyn FnMut(),
) -> Result<Parts, Error> {
    let start = Instant::now();
    let mut receive = |rank: usize, arrivals: &Receiver<Parts>| loop {
        idle();
        match arrivals.recv_timeout(idle_period(start)) {
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) if tree.survives => return Ok(None),
            result => return result.map(Some).map_err(|_| Error::RankGone(rank)),
        }
    };
    let mut neighbours = tree.neighbours.iter().map(|neighbour| neighbour.rank).zip(arrivals);
    for (child, arrivals) in neighbours.clone().filter(|&(rank, _)| rank > tree.rank) {
        parts.extend(receive(child, arrivals)?.into_iter().flatten());
    }
    if let Some((parent, arrivals)) = neighbours.find(|&(rank, _)| rank < tree.rank) {
        tree.send_up(&Message::Parts(parts.clone()));
        parts = receive(parent, arrivals)?.unwrap_or(parts);
    }
    tree.send_down(&Message::Parts(parts.clone()));
    Ok(parts)
}
