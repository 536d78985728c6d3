//! Networks on a real libfabric. `FI_PROVIDER` and `RIPSTOP_TEST_LIBFABRIC` say which.
//!
//! One thread polls all ranks in turn, so that a test decides who runs when.

mod bulk;
mod double;
mod packets;

use std::collections::{HashMap, VecDeque};
use std::sync::{Barrier, LazyLock, Mutex};
use std::time::{Duration, Instant};

use super::*;

const KEY: [u8; 16] = *b"the job's secret";
const TIMEOUT: Duration = Duration::from_secs(120);

static HOST: LazyLock<Host> = LazyLock::new(|| Host::discover().unwrap());

struct Job {
    ranks: Vec<Rank>,
}

struct Rank {
    network: Network,
    /// A rank that is asleep is not polled.
    asleep: bool,
    packets: VecDeque<(usize, Vec<u8>)>,
    ended: HashMap<u64, bool>,
    /// The peers to which the network has reported a loss.
    lost: Vec<usize>,
}

struct Threads<'a> {
    rank: usize,
    gathered: &'a Mutex<Vec<Vec<u8>>>,
    barrier: &'a Barrier,
}

impl OutOfBand for Threads<'_> {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.gathered.lock().unwrap().len()
    }

    fn allgather(&self, mine: &[u8]) -> Result<Vec<Vec<u8>>, String> {
        self.gathered.lock().unwrap()[self.rank] = mine.to_vec();
        self.barrier.wait();
        let all = self.gathered.lock().unwrap().clone();
        self.barrier.wait();
        Ok(all)
    }
}

fn config() -> Config {
    // hwloc must be done with the environment before a provider calls `setenv` in another test.
    LazyLock::force(&HOST);
    let libfabric = std::env::var_os("RIPSTOP_TEST_LIBFABRIC").map(Into::into);
    Config { libfabric, ..Config::default() }
}

/// Opens a network for each configuration and key.
fn open(ranks: &[(Config, [u8; 16])], is_one_host: bool) -> Vec<Result<Network, Error>> {
    let gathered = &Mutex::new(vec![Vec::new(); ranks.len()]);
    let (barrier, host) = (&Barrier::new(ranks.len()), &*HOST);
    std::thread::scope(|scope| {
        let threads: Vec<_> = (ranks.iter().enumerate())
            .map(|(rank, (config, key))| {
                let oob = Threads { rank, gathered, barrier };
                scope.spawn(move || Network::open(&oob, host, config, *key, is_one_host))
            })
            .collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

impl Job {
    fn new(size: usize) -> Self {
        Self::with_keys(&vec![KEY; size])
    }

    /// One that goes on when a rank dies.
    fn surviving(size: usize) -> Self {
        Self::of(open(&vec![(Config { survives: true, ..config() }, KEY); size], true))
    }

    fn with_keys(keys: &[[u8; 16]]) -> Self {
        Self::of(open(&Vec::from_iter(keys.iter().map(|&key| (config(), key))), true))
    }

    fn of(networks: Vec<Result<Network, Error>>) -> Self {
        let rank = |network: Result<Network, Error>| Rank {
            network: network.unwrap(),
            asleep: false,
            packets: VecDeque::new(),
            ended: HashMap::new(),
            lost: Vec::new(),
        };
        Self { ranks: networks.into_iter().map(rank).collect() }
    }

    fn network(&mut self, rank: usize) -> &mut Network {
        &mut self.ranks[rank].network
    }

    fn poll(&mut self) {
        for Rank { network, packets, ended, lost, .. } in
            self.ranks.iter_mut().filter(|r| !r.asleep)
        {
            let on = |event: Event<'_>| match event {
                Event::Packet { peer, bytes } => packets.push_back((peer, bytes.to_vec())),
                Event::Pulled { token, is_whole } => {
                    assert!(ended.insert(token, is_whole).is_none())
                }
                Event::PeerError { peer, .. } => lost.push(peer),
            };
            network.poll(on).unwrap();
        }
    }

    #[track_caller]
    fn until<T>(&mut self, mut found: impl FnMut(&mut Self) -> Option<T>) -> T {
        let start = Instant::now();
        loop {
            if let Some(found) = found(self) {
                return found;
            }
            assert!(start.elapsed() < TIMEOUT, "the job is stuck");
            self.poll();
        }
    }

    fn try_send(&mut self, from: usize, to: usize, bytes: &[u8]) -> bool {
        self.network(from).try_send(to, bytes.len(), |room| room.copy_from_slice(bytes))
    }

    #[track_caller]
    fn send(&mut self, from: usize, to: usize, bytes: &[u8]) {
        self.until(|job| job.try_send(from, to, bytes).then_some(()));
    }

    #[track_caller]
    fn receive(&mut self, rank: usize) -> (usize, Vec<u8>) {
        self.until(|job| job.ranks[rank].packets.pop_front())
    }
}

/// Bytes that differ with `seed` and do not repeat at any power of two.
fn pattern(len: usize, seed: usize) -> Vec<u8> {
    let period: Vec<u8> = (0..251).map(|index| (index * 7 + seed) as u8).collect();
    let mut bytes = period.repeat(len.div_ceil(period.len()));
    bytes.truncate(len);
    bytes
}

#[test]
fn an_absent_libfabric_on_one_rank_stops_all_with_one_message() {
    let absent = Config { libfabric: Some("/nowhere/libfabric.so.1".into()), ..config() };
    let errors: Vec<_> = open(&[(config(), KEY), (absent, KEY)], true)
        .into_iter()
        .map(|opened| opened.err().unwrap().to_string())
        .collect();
    assert_eq!(errors[0], errors[1]);
    assert!(errors[0].starts_with("on rank 1, cannot use /nowhere/libfabric.so.1"), "{errors:?}");
    assert!(errors[0].contains("RIPSTOP_LIBFABRIC"), "{errors:?}");
}

#[test]
fn another_library_is_not_taken_for_libfabric() {
    let error = providers(Some("libm.so.6".as_ref())).unwrap_err().to_string();
    assert!(error.contains("it has no fi_version"), "{error}");
}

#[test]
fn the_provider_listed_as_chosen_is_the_one_that_a_job_gets() {
    let listed = providers(config().libfabric.as_deref()).unwrap().to_string();
    let chosen = format!("\n{} (chosen): ", Job::new(1).network(0).provider());
    assert!(listed.contains(&chosen), "{listed}");
}

#[test]
fn loading_libfabric_leaves_signal_handlers_alone() {
    providers(config().libfabric.as_deref()).unwrap();
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let caught = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
    let caught = u64::from_str_radix(caught.trim(), 16).unwrap();
    for signal in [libc::SIGINT, libc::SIGILL, libc::SIGABRT, libc::SIGTERM] {
        assert_eq!(caught & 1 << (signal - 1), 0, "signal {signal} has a handler");
    }
}
