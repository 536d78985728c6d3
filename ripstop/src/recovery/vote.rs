//! What ranks bring to an agreement, and what they all take from it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// One member's contribution. Ranks go by their names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Vote {
    /// One for each group of an intercommunicator.
    pub(super) flags: [u32; 2],
    /// The members that it knows to be dead, of which it has acknowledged the first so many.
    pub(super) dead: Vec<usize>,
    pub(super) acknowledged: usize,
    /// Its offer to join a new communicator, if this is a shrink.
    pub(super) offer: Option<Vec<u8>>,
}

/// The outcome, which is the same on every member that learns it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Decision {
    /// The bitwise and over the survivors.
    pub(super) flags: [u32; 2],
    /// Those who did not vote, and those whom a voter knew to be dead.
    pub(super) dead: BTreeSet<usize>,
    /// One of them that some survivor had not acknowledged.
    pub(super) unacknowledged: Option<usize>,
    /// The survivors' offers, in their order as members.
    pub(super) offers: Vec<Vec<u8>>,
}

impl Decision {
    pub(super) fn of(members: &[usize], votes: &BTreeMap<usize, Vote>) -> Self {
        let silent = members.iter().filter(|rank| !votes.contains_key(rank));
        let reported = votes.values().flat_map(|vote| &vote.dead);
        let dead: BTreeSet<_> = silent.chain(reported).copied().collect();
        let survivors = members.iter().filter(|rank| !dead.contains(rank));
        let votes = survivors.map(|rank| &votes[rank]);
        let mut acknowledgements = BTreeMap::new();
        for rank in votes.clone().flat_map(|vote| vote.dead.iter().take(vote.acknowledged)) {
            *acknowledgements.entry(*rank).or_insert(0) += 1;
        }
        let voters = votes.clone().count();
        let is_news = |rank: &usize| *acknowledgements.get(rank).unwrap_or(&0) < voters;
        Self {
            flags: [0, 1].map(|side| votes.clone().fold(!0, |all, vote| all & vote.flags[side])),
            unacknowledged: dead.iter().copied().find(is_news),
            offers: votes.clone().filter_map(|vote| vote.offer.clone()).collect(),
            dead,
        }
    }
}
