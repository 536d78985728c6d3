//! The settings that steer the choice of an algorithm.

use std::fmt;
use std::str::FromStr;

use crate::algorithms::allreduce;
use crate::link::Link;
use crate::step::POST_BYTES;

/// What the user and the machine say about algorithms. It must be the same on every rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tuning {
    /// The network between hosts.
    pub link: Link,
    /// The allreduce algorithm to use wherever its preconditions hold.
    pub allreduce: Option<AllreduceAlgorithm>,
    /// Whether every reduction follows the canonical tree.
    pub reproducible: bool,
    /// How much of a long vector a core's cache can work on at a time.
    pub piece_bytes: usize,
    /// Whether ranks outnumber CPUs, so that every wait costs switches of context.
    pub crowded: bool,
    /// Whether the call reduces with a function of the user's, whose work is worth sharing sooner.
    pub user_operation: bool,
}

impl Default for Tuning {
    fn default() -> Tuning {
        Tuning {
            link: Link::default(),
            allreduce: None,
            reproducible: false,
            piece_bytes: POST_BYTES,
            crowded: false,
            user_operation: false,
        }
    }
}

/// An allreduce algorithm. The cost model still picks among its forms and widths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AllreduceAlgorithm(&'static str);

/// A name that no allreduce algorithm has.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("no allreduce algorithm is called {0:?}: choose from {names}", names = AllreduceAlgorithm::names().join(", "))]
pub struct UnknownAlgorithm(String);

impl AllreduceAlgorithm {
    /// The names of all of them.
    pub fn names() -> Vec<&'static str> {
        let mut names: Vec<_> = allreduce::ALGORITHMS.iter().map(|forms| forms[0].name).collect();
        names.dedup();
        names
    }

    /// Its name.
    pub fn name(self) -> &'static str {
        self.0
    }
}

impl FromStr for AllreduceAlgorithm {
    type Err = UnknownAlgorithm;

    fn from_str(text: &str) -> Result<Self, UnknownAlgorithm> {
        let wanted = text.trim().to_ascii_lowercase().replace('_', "-");
        let known = Self::names().into_iter().find(|name| *name == wanted);
        known.map(AllreduceAlgorithm).ok_or_else(|| UnknownAlgorithm(text.to_owned()))
    }
}

impl fmt::Display for AllreduceAlgorithm {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.0)
    }
}
