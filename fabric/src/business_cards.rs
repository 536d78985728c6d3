//! The one exchange at start, from which every rank learns where the others are.

use ripstop_topology::{Host, HostId};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::shm::{self, LocalRanks, MemoryServer};
use crate::{Config, Error, OutOfBand};

/// Comes first in a rank's entry, in a form that never changes.
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What a rank says about itself.
#[derive(Clone, Serialize, Deserialize)]
struct BusinessCard {
    host: [u8; HostId::BYTES],
    shared_memory: bool,
    /// The CPUs that it may run on, as inclusive ranges.
    cpus: Vec<(u16, u16)>,
    cpu_quota: Option<f64>,
    /// The name of its [`MemoryServer`].
    server_name: u64,
    /// Random bytes. Rank 0's are the job's key.
    secret: [u8; 16],
    payload: Vec<u8>,
}

/// What all ranks of a job have said about themselves. A [`Fabric`](crate::Fabric) opens from it.
pub struct BusinessCards {
    rank: usize,
    cards: Vec<BusinessCard>,
    server: Option<MemoryServer>,
}

impl BusinessCards {
    /// Takes one allgather, which also carries the caller's `payload` to every rank. It fails
    /// unless all run one version of ripstop.
    pub fn exchange(
        oob: &dyn OutOfBand,
        host: &Host,
        config: &Config,
        payload: &[u8],
    ) -> Result<Self, Error> {
        let failure = |cause| shm::failure("prepare", cause);
        let secret = shm::random().map_err(failure)?;
        let server_name = u128::from_ne_bytes(shm::random().map_err(failure)?) as u64;
        // Nobody knows yet who is lowest on a host, so each rank opens a server in case it is.
        let may_share = config.shared_memory && oob.size() > 1;
        let server =
            may_share.then(|| MemoryServer::open(server_name)).transpose().map_err(failure)?;
        let host_id = HostId::current().map_err(|cause| Error::SharedMemory(cause.to_string()))?;
        let runs = host.bound_cpus().chunk_by(|a, b| a + 1 == *b);
        let card = BusinessCard {
            host: host_id.to_bytes(),
            shared_memory: config.shared_memory,
            cpus: runs.map(|run| (run[0] as u16, run[run.len() - 1] as u16)).collect(),
            cpu_quota: host.cpu_quota(),
            server_name,
            secret,
            payload: payload.into(),
        };
        let entry = postcard::to_stdvec(&(VERSION, &card)).expect("a card is plain data");
        let entries = oob.allgather(&entry).map_err(Error::OutOfBand)?;
        if entries.len() != oob.size() {
            let (got, size) = (entries.len(), oob.size());
            return Err(Error::OutOfBand(format!("{got} of {size} ranks answered")));
        }
        let rank = oob.rank();
        Ok(Self { rank, cards: read_cards(rank, &entries)?, server })
    }

    /// Each rank's payload, in rank order.
    pub fn payloads(&self) -> impl Iterator<Item = &[u8]> {
        self.cards.iter().map(|card| card.payload.as_slice())
    }

    /// Fails unless all ranks lay out their shared memory alike.
    pub(crate) fn check_settings(&self) -> Result<(), Error> {
        match self.cards.iter().position(|card| card.shared_memory != self.cards[0].shared_memory) {
            Some(peer) => Err(Error::Mismatch(format!(
                "ranks 0 and {peer} have different shared-memory settings; give all ranks the same"
            ))),
            None => Ok(()),
        }
    }

    pub(crate) fn key(&self) -> [u8; 16] {
        self.cards[0].secret
    }

    /// The host of each rank, numbered in order of first appearance.
    pub(crate) fn hosts(&self) -> Vec<usize> {
        if !self.cards[0].shared_memory {
            return (0..self.cards.len()).collect();
        }
        let mut numbers = FxHashMap::default();
        let number = |card: &BusinessCard| {
            let next = numbers.len();
            *numbers.entry(card.host).or_insert(next)
        };
        self.cards.iter().map(number).collect()
    }

    /// A random number that all ranks have, and that is no secret.
    pub fn job_name(&self) -> u64 {
        self.cards[0].server_name
    }

    /// Whether loopback reaches every rank.
    pub fn is_one_namespace(&self) -> bool {
        self.cards.iter().all(|card| card.host == self.cards[0].host)
    }

    /// Whether this kernel has more of the job's ranks than CPUs for them.
    pub(crate) fn is_crowded(&self) -> bool {
        let here = HostId::from_bytes(self.cards[self.rank].host).kernel();
        let is_here = |card: &&BusinessCard| HostId::from_bytes(card.host).kernel() == here;
        Self::outnumber_cpus(self.cards.iter().filter(is_here))
    }

    pub(crate) fn is_any_crowded(&self) -> bool {
        let mut kernels = FxHashMap::<_, Vec<_>>::default();
        for card in &self.cards {
            kernels.entry(HostId::from_bytes(card.host).kernel()).or_default().push(card);
        }
        kernels.values().any(|cards| Self::outnumber_cpus(cards.iter().copied()))
    }

    fn outnumber_cpus<'a>(rivals: impl Iterator<Item = &'a BusinessCard> + Clone) -> bool {
        let mut ranges: Vec<_> = rivals.clone().flat_map(|card| &card.cpus).collect();
        ranges.sort_unstable();
        let (mut cpus, mut counted_below) = (0, 0);
        for &(first, last) in ranges {
            let end = usize::from(last) + 1;
            cpus += end.saturating_sub(counted_below.max(first.into()));
            counted_below = counted_below.max(end);
        }
        let capacity = rivals.clone().filter_map(|card| card.cpu_quota).fold(cpus as f64, f64::min);
        rivals.count() as f64 > capacity
    }

    /// The ranks that `hosts` puts with this one.
    pub(crate) fn local_ranks(&mut self, hosts: &[usize]) -> LocalRanks {
        let members: Vec<_> =
            (0..hosts.len()).filter(|&rank| hosts[rank] == hosts[self.rank]).collect();
        let server_name = self.cards[members[0]].server_name;
        let local_rank = members.partition_point(|&rank| rank < self.rank);
        LocalRanks { members, local_rank, key: self.key(), server_name, server: self.server.take() }
    }
}

/// Decodes all entries, which must be of this version.
fn read_cards(rank: usize, entries: &[Vec<u8>]) -> Result<Vec<BusinessCard>, Error> {
    let read = |(peer, entry): (usize, &Vec<u8>)| {
        let malformed = |_| Error::Malformed { peer, what: "its business card is unreadable" };
        let (version, rest) = postcard::take_from_bytes::<&str>(entry).map_err(malformed)?;
        if version != VERSION {
            return Err(Error::Mismatch(format!(
                "rank {peer} runs ripstop {} and rank {rank} runs {VERSION}; \
                 install one version on all hosts",
                version.escape_debug()
            )));
        }
        postcard::from_bytes::<BusinessCard>(rest).map_err(malformed)
    };
    entries.iter().enumerate().map(read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn card(kernel: u8, namespace: u8, cpus: &[(u16, u16)]) -> BusinessCard {
        let mut host = [kernel; HostId::BYTES];
        host[HostId::BYTES - 1] = namespace;
        BusinessCard {
            host,
            shared_memory: true,
            cpus: cpus.to_vec(),
            cpu_quota: None,
            server_name: 0,
            secret: [0; 16],
            payload: Vec::new(),
        }
    }

    fn exchanged(cards: &[BusinessCard]) -> BusinessCards {
        BusinessCards { rank: 0, cards: cards.to_vec(), server: None }
    }

    #[test]
    fn namespaces_are_hosts_but_compete_for_their_kernels_cpus() {
        let both = [(0, 1)];
        let cards =
            [card(1, 1, &both), card(2, 1, &both), card(1, 2, &both), card(1, 1, &[(1, 1)])];
        assert_eq!(exchanged(&cards).hosts(), [0, 1, 2, 0]);
        assert!(exchanged(&cards).is_crowded());
        assert!(!exchanged(&cards[..3]).is_crowded());
    }

    #[test]
    fn a_quota_crowds_ranks_that_have_a_cpu_each() {
        let mut cards = [card(1, 1, &[(0, 0)]), card(1, 1, &[(5, 5)])];
        assert!(!exchanged(&cards).is_crowded());
        cards[1].cpu_quota = Some(1.5);
        assert!(exchanged(&cards).is_crowded());
    }

    #[test]
    fn other_versions_and_settings_are_named() {
        let ours = card(1, 1, &[]);
        let refusal = |theirs| {
            let entries = [postcard::to_stdvec(&(VERSION, &ours)).unwrap(), theirs];
            read_cards(0, &entries).err().unwrap().to_string()
        };
        let newer = postcard::to_stdvec(&("99.0.0", "a card of another form")).unwrap();
        assert!(refusal(newer).starts_with("rank 1 runs ripstop 99.0.0 and rank 0 runs"));
        assert!(refusal(Vec::new()).contains("unreadable"));
        let apart = exchanged(&[ours.clone(), BusinessCard { shared_memory: false, ..ours }]);
        assert!(apart.check_settings().unwrap_err().to_string().starts_with("ranks 0 and 1 have"));
    }
}
