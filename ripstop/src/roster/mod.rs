//! The processes that this one knows of: its job's ranks, and those of the jobs that it has met.
//!
//! The latter are *strangers*. Their job ranks follow the job's own, in the order in which this
//! process met them, so they mean nothing to another. What must be said of a process where a
//! stranger may hear it is said by its *name*, which is the same everywhere.

mod switchboard;

use std::ops::Range;
use std::sync::Mutex;

use bytemuck::{Pod, Zeroable};
use ripstop_coll::Place;
use ripstop_fabric::Fabric;
use ripstop_launch::Port;
use rustc_hash::FxHashMap;

use crate::Result;
use crate::threads::lock;
use switchboard::Dialler;

/// The room for a port's name, which is padded with zeros.
const DOOR_BYTES: usize = Port::NAME_BYTES + 1;

pub(crate) struct Roster {
    /// The name of rank 0. The other ranks' follow it.
    first_name: u64,
    rank: usize,
    job_size: usize,
    shares_memory: bool,
    strangers: Mutex<Strangers>,
    /// Where strangers call: one for this host, and one that the network reaches too.
    doors: Mutex<[Option<Port>; 2]>,
}

#[derive(Default)]
struct Strangers {
    cards: Vec<Card>,
    /// By their names.
    job_ranks: FxHashMap<u64, usize>,
}

/// What a process says of itself to those that it meets.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Card {
    name: u64,
    /// In its own job, as are the next two.
    rank: usize,
    job_size: usize,
    host: usize,
    numa: usize,
    cache: usize,
    /// Empty if it could open none.
    door: [u8; DOOR_BYTES],
}

impl Card {
    pub(crate) fn has_door(&self) -> bool {
        self.door[0] != 0
    }

    fn door(&self) -> String {
        String::from_utf8_lossy(&self.door).trim_end_matches('\0').into()
    }
}

impl Roster {
    /// `job_name` is random, and the same on all ranks.
    pub(crate) fn new(job_name: u64, rank: usize, job_size: usize, shares_memory: bool) -> Self {
        // Far above any number of hosts, and far below overflowing.
        let first_name = 1 << 62 | job_name >> 3;
        let (strangers, doors) = Default::default();
        Self { first_name, rank, job_size, shares_memory, strangers, doors }
    }

    #[inline]
    pub(crate) fn is_stranger(&self, job_rank: usize) -> bool {
        job_rank >= self.job_size
    }

    pub(crate) fn has_strangers(&self) -> bool {
        !lock(&self.strangers).cards.is_empty()
    }

    /// Their job ranks.
    pub(crate) fn strangers(&self) -> Range<usize> {
        self.job_size..self.job_size + lock(&self.strangers).cards.len()
    }

    /// The names of one job's ranks are in their order.
    pub(crate) fn name(&self, job_rank: usize) -> u64 {
        self.stranger(job_rank).map_or(self.first_name + job_rank as u64, |card| card.name)
    }

    /// The job rank of the process of this name, if this one has met it.
    pub(crate) fn job_rank(&self, name: u64) -> Option<usize> {
        let own = name.checked_sub(self.first_name).filter(|&rank| rank < self.job_size as u64);
        own.map(|rank| rank as usize)
            .or_else(|| lock(&self.strangers).job_ranks.get(&name).copied())
    }

    /// What a message calls a process.
    pub(crate) fn title(&self, job_rank: usize) -> String {
        match self.stranger(job_rank) {
            Some(card) => format!("rank {} of another job", card.rank),
            None => format!("rank {job_rank}"),
        }
    }

    /// Where a stranger runs. Jobs share no slots, so no host counts as belonging to two.
    pub(crate) fn place(&self, job_rank: usize) -> Option<Place> {
        let Card { name, rank, host, numa, cache, .. } = self.stranger(job_rank)?;
        Some(Place { host: name as usize - rank + host, numa, cache })
    }

    /// Lets strangers call this process: from other hosts only if `on_network`.
    pub(crate) fn open_door(&self, on_network: bool) -> Result<String> {
        let mut doors = lock(&self.doors);
        let door = if on_network || doors[1].is_some() { &mut doors[1] } else { &mut doors[0] };
        let port = door.take().map_or_else(|| Port::open(on_network), Ok)?;
        Ok(door.insert(port).name().into())
    }

    pub(crate) fn own_card(&self, Place { host, numa, cache }: Place, door: &str) -> Card {
        let (name, &Self { rank, job_size, .. }) = (self.name(self.rank), self);
        let mut card = Card { name, rank, job_size, host, numa, cache, door: [0; DOOR_BYTES] };
        card.door[..door.len()].copy_from_slice(door.as_bytes());
        card
    }

    /// The job rank of the process with this card, which gets one if it is new.
    pub(crate) fn enrol(&'static self, fabric: &mut Fabric, card: Card) -> Result<usize> {
        if let Some(job_rank) = self.job_rank(card.name) {
            // Its door may have been opened to the network since.
            if let Some(index) = job_rank.checked_sub(self.job_size) {
                lock(&self.strangers).cards[index] = card;
            }
            return Ok(job_rank);
        }
        fabric.open_to_late_peers(|| Dialler::new(self), self.shares_memory)?;
        let (job_rank, mut strangers) = (fabric.add_peer(card.job_size), lock(&self.strangers));
        strangers.cards.push(card);
        strangers.job_ranks.insert(card.name, job_rank);
        Ok(job_rank)
    }

    fn stranger(&self, job_rank: usize) -> Option<Card> {
        job_rank.checked_sub(self.job_size).map(|index| lock(&self.strangers).cards[index])
    }
}
