//! Dealing ranks to hosts.

use std::collections::HashMap;

use super::{Host, Hosts, Launch, MAX_RANKS, MapBy, Program};
use crate::agent::usable_cores;
use crate::{Error, linux};

/// One host's ranks.
#[derive(Debug, PartialEq)]
pub(crate) struct Share {
    pub(crate) host: String,
    pub(crate) is_local: bool,
    /// Each rank, with the index of its program.
    pub(crate) ranks: Vec<(usize, usize)>,
}

/// The shares of the hosts that get any ranks.
pub(crate) fn map_ranks(launch: &Launch) -> Result<Vec<Share>, Error> {
    let own_name = linux::host_name();
    let mut shares: Vec<Share> = Vec::new();
    // This host has one share, under `None`, by however many names it is listed.
    let mut share_of: HashMap<Option<String>, usize> = HashMap::new();
    let mut size = 0;
    for (app_number, program) in launch.programs.iter().enumerate() {
        let hosts = match program.hosts.as_ref().or(launch.hosts.as_ref()) {
            Some(Hosts(hosts)) => hosts.clone(),
            None => vec![this_host(&own_name, program, launch.map_by)?],
        };
        let (mut indexes, mut rooms) = (Vec::new(), Vec::new());
        for host in &hosts {
            let is_local = host.is_local(&own_name);
            let index = *share_of
                .entry((!is_local).then(|| host.name.to_ascii_lowercase()))
                .or_insert(shares.len());
            if index == shares.len() {
                shares.push(Share { host: host.name.clone(), is_local, ranks: Vec::new() });
            }
            let slots = launch.map_by.per_host.map_or(host.slots, usize::from);
            indexes.push(index);
            rooms.push(Room {
                slots,
                max: host.max_slots.unwrap_or(usize::MAX),
                used: shares[index].ranks.len(),
            });
        }

        let count = program
            .ranks
            .unwrap_or_else(|| rooms.iter().map(Room::free).fold(0, usize::saturating_add));
        if count == 0 || count > MAX_RANKS - size {
            let name = program.path.display();
            return Err(Error::Request(format!(
                "{name} would have {count} ranks, but a program needs at least 1 and a job has at most {MAX_RANKS}; use -n"
            )));
        }
        for room in deal(count, &mut rooms, launch.map_by)? {
            shares[indexes[room]].ranks.push((size, app_number));
            size += 1;
        }
    }
    shares.retain(|share| !share.ranks.is_empty());
    Ok(shares)
}

/// The host of a job that names none. Its cores are counted only if the size depends on them.
fn this_host(name: &str, program: &Program, map_by: MapBy) -> Result<Host, Error> {
    let slots = match program.ranks {
        Some(ranks) => ranks,
        None => usable_cores()?.len() / map_by.cores_per_rank.map_or(1, usize::from),
    };
    Ok(Host { name: name.into(), slots: slots.max(1), max_slots: None })
}

struct Room {
    slots: usize,
    max: usize,
    used: usize,
}

impl Room {
    fn free(&self) -> usize {
        self.slots.min(self.max).saturating_sub(self.used)
    }
}

/// The room of each of `count` ranks. When all slots are taken, each is dealt again.
fn deal(count: usize, rooms: &mut [Room], map_by: MapBy) -> Result<Vec<usize>, Error> {
    let mut dealt = Vec::with_capacity(count);
    let mut passes = 1;
    let turn = if map_by.round_robin { 1 } else { usize::MAX };
    while dealt.len() < count {
        let before = dealt.len();
        for (index, room) in rooms.iter_mut().enumerate() {
            let free = room.slots.saturating_mul(passes).min(room.max).saturating_sub(room.used);
            let taken = free.min(turn).min(count - dealt.len());
            room.used += taken;
            dealt.extend(std::iter::repeat_n(index, taken));
        }
        if dealt.len() == before {
            if rooms.iter().all(|room| room.slots == 0 || room.used >= room.max) {
                return Err(Error::Request(format!(
                    "the hosts' slots and max_slots leave room for {before} of {count} ranks; ask for fewer, or add hosts"
                )));
            }
            passes += 1;
        }
    }
    Ok(dealt)
}
