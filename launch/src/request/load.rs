//! How many ranks of a family of jobs run on each host.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::host_ranks::HostRanks;

/// By a host's name in lower case, or `None` for this one. No count is 0.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Load(BTreeMap<Option<String>, usize>);

impl Load {
    pub(crate) fn of(map: &[HostRanks]) -> Self {
        Self(map.iter().map(|host| (key(host), host.ranks.len())).collect())
    }

    /// That of a program that was started by hand.
    pub(crate) fn of_this_process() -> Self {
        Self([(None, 1)].into())
    }

    pub(super) fn on(&self, host: &HostRanks) -> usize {
        self.0.get(&key(host)).copied().unwrap_or(0)
    }

    pub(crate) fn ranks(&self) -> usize {
        self.0.values().sum()
    }

    /// Whether any rank is on another host than this.
    pub(crate) fn is_remote(&self) -> bool {
        self.0.keys().any(Option::is_some)
    }

    pub(crate) fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(host, ranks)| *self.0.entry(host.clone()).or_default() += ranks);
    }

    /// Takes back what has been added.
    pub(crate) fn remove(&mut self, other: &Self) {
        self.0.retain(|host, ranks| {
            *ranks -= other.0.get(host).unwrap_or(&0);
            *ranks > 0
        });
    }
}

fn key(host: &HostRanks) -> Option<String> {
    (!host.is_local).then(|| host.host.to_ascii_lowercase())
}
