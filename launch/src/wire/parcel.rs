//! What a rank sends to others by way of the launcher.

use std::collections::HashSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Bytes for some ranks. It crosses each connection once, however many of them lie behind that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Parcel {
    pub(crate) from: usize,
    pub(crate) to: RankSet,
    /// Of the parcels that have one key, only the first is delivered.
    pub(crate) key: Option<u64>,
    pub(crate) bytes: Vec<u8>,
}

impl Parcel {
    pub(crate) fn new(from: usize, to: impl IntoIterator<Item = usize>, bytes: Vec<u8>) -> Self {
        Self { from, to: to.into_iter().collect(), key: None, bytes }
    }

    /// Whether it is to be passed on, given the keys of those that have been.
    pub(crate) fn is_first(&self, keys: &mut HashSet<u64>) -> bool {
        self.key.is_none_or(|key| keys.insert(key))
    }
}

/// Ascending runs of ranks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RankSet(Vec<Range<usize>>);

impl RankSet {
    pub(crate) fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.iter().cloned().flatten()
    }

    pub(crate) fn contains(&self, rank: usize) -> bool {
        let run = self.0.get(self.0.partition_point(|run| run.end <= rank));
        run.is_some_and(|run| run.start <= rank)
    }
}

impl FromIterator<usize> for RankSet {
    fn from_iter<I: IntoIterator<Item = usize>>(ranks: I) -> Self {
        let mut ranks = Vec::from_iter(ranks);
        ranks.sort_unstable();
        let runs = ranks.chunk_by(|a, b| b - a <= 1);
        Self(runs.map(|run| run[0]..run[run.len() - 1] + 1).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_holds_just_its_ranks() {
        let set = RankSet::from_iter([7, 2, 3, 3, 9, 4]);
        assert_eq!(set.0, [2..5, 7..8, 9..10]);
        assert!((0..12).filter(|&rank| set.contains(rank)).eq(set.iter()));
    }
}
