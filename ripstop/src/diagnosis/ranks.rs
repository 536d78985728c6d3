//! Sets of job ranks that are short on the wire and in a sentence.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// A sentence names no more than this many runs of ranks.
const NAMED_RUNS: usize = 16;

/// Sorted runs of consecutive ranks, each as its first and last. Shown as "ranks 0-2, 5".
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Ranks(Vec<(usize, usize)>);

impl Ranks {
    pub(super) fn iter(&self) -> impl Iterator<Item = usize> + Clone {
        // Not `flat_map`, whose compiled form tests bytes that Valgrind reports as undefined.
        let (mut runs, mut next) = (self.0.as_slice(), 0usize);
        std::iter::from_fn(move || {
            let (&(first, last), later) = runs.split_first()?;
            let rank = next.max(first);
            (runs, next) = (if rank == last { later } else { runs }, rank + 1);
            Some(rank)
        })
    }

    pub(super) fn len(&self) -> usize {
        self.0.iter().map(|(first, last)| last - first + 1).sum()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn first(&self) -> Option<usize> {
        self.0.first().map(|run| run.0)
    }

    pub(super) fn contains(&self, rank: usize) -> bool {
        let run = self.0.get(self.0.partition_point(|&(_, last)| last < rank));
        run.is_some_and(|&(first, _)| first <= rank)
    }

    /// The ranks followed by whichever verb agrees with them.
    pub(super) fn subject(&self, singular: &str, plural: &str) -> String {
        format!("{self} {}", if self.len() == 1 { singular } else { plural })
    }
}

/// The ranks that say each thing, the fewest first, since they are the likeliest to be wrong.
pub(super) fn group<T: Ord>(said: impl Iterator<Item = (usize, T)>) -> Vec<(Ranks, T)> {
    let mut groups = BTreeMap::<T, Vec<usize>>::new();
    said.for_each(|(rank, thing)| groups.entry(thing).or_default().push(rank));
    let mut groups: Vec<_> =
        groups.into_iter().map(|(thing, ranks)| (Ranks::from_iter(ranks), thing)).collect();
    groups.sort_by_key(|(ranks, _)| (ranks.len(), ranks.first()));
    groups
}

impl FromIterator<usize> for Ranks {
    fn from_iter<I: IntoIterator<Item = usize>>(ranks: I) -> Self {
        let mut ranks = Vec::from_iter(ranks);
        ranks.sort_unstable();
        let runs = ranks.chunk_by(|a, b| b - a <= 1);
        Self(runs.map(|run| (run[0], run[run.len() - 1])).collect())
    }
}

impl fmt::Display for Ranks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.len() == 1 { "rank" } else { "ranks" })?;
        let (named, rest) = self.0.split_at(self.0.len().min(NAMED_RUNS));
        for (index, &(first, last)) in named.iter().enumerate() {
            write!(f, "{} {first}", if index == 0 { "" } else { "," })?;
            if last > first {
                write!(f, "-{last}")?;
            }
        }
        match Self(rest.to_vec()).len() {
            0 => Ok(()),
            more => write!(f, " and {more} more"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_are_joined_and_long_lists_cut_short() {
        let ranks = Ranks::from_iter([5, 1, 0, 2, 2]);
        assert_eq!((ranks.to_string().as_str(), ranks.len()), ("ranks 0-2, 5", 4));
        assert!((0..8).filter(|&rank| ranks.contains(rank)).eq(ranks.iter()));
        assert_eq!(Ranks::from_iter([3]).to_string(), "rank 3");
        assert!(Ranks::from_iter((0..100).step_by(2)).to_string().ends_with(" 30 and 34 more"));
    }
}
