//! Dealing ranks to hosts.

use std::collections::{HashMap, HashSet};

use ripstop_topology::Core;

use super::{Host, Hosts, Launch, MAX_RANKS, MapBy, Program};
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
    let per_host = ranks_per_host(launch.map_by)?;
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
            let slots = per_host.unwrap_or(host.slots);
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
                "{name} would have {count} ranks, but a program needs at least 1 and a job has \
                 at most {MAX_RANKS}; use -n"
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

/// The count that replaces every host's slots, if any. All hosts are taken to be built like this
/// one.
fn ranks_per_host(map_by: MapBy) -> Result<Option<usize>, Error> {
    let (None, Some(level), Some(ranks)) = (map_by.per_host, map_by.level, map_by.per_part) else {
        return Ok(map_by.per_host.map(usize::from));
    };
    let parts: HashSet<_> = usable_cores()?.iter().map(|core| level.part(core)).collect();
    Ok(Some(parts.len().saturating_mul(ranks.get())))
}

/// The host of a job that names none. Its cores are counted only if the size depends on them.
fn this_host(name: &str, program: &Program, map_by: MapBy) -> Result<Host, Error> {
    let slots = match program.ranks {
        Some(ranks) => ranks,
        None => usable_cores()?.len() / map_by.cores_per_rank.map_or(1, usize::from),
    };
    Ok(Host { name: name.into(), slots: slots.max(1), max_slots: None })
}

fn usable_cores() -> Result<Vec<Core>, Error> {
    Ok(ripstop_topology::Host::discover()?.usable_cores())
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
                    "the hosts' slots and max_slots leave room for {before} of {count} ranks; \
                     ask for fewer, or add hosts"
                )));
            }
            passes += 1;
        }
    }
    Ok(dealt)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn program() -> Program {
        Program::new("program", [""; 0])
    }

    fn on(hosts: &str, map_by: &str, program: Program) -> Launch {
        Launch::of(program).hosts(hosts.parse().unwrap()).map_by(map_by.parse().unwrap())
    }

    /// The first letter of each rank's host.
    fn hosts_of(launch: &Launch) -> String {
        let shares = map_ranks(launch).unwrap();
        let mut ranks: Vec<_> = shares
            .iter()
            .flat_map(|share| share.ranks.iter().map(|(rank, _)| (rank, &share.host[..1])))
            .collect();
        ranks.sort();
        ranks.into_iter().map(|(_, host)| host).collect()
    }

    #[test]
    fn slots_fill_in_order_or_in_turns() {
        assert_eq!(hosts_of(&on("a:3,b:2,c", "slot", program())), "aaabbc");
        assert_eq!(hosts_of(&on("a:3,b:2,c", "node", program())), "abcaba");
        assert_eq!(hosts_of(&on("a:3,b:2,c", "ppr:2:node", program())), "aabbcc");
        assert_eq!(hosts_of(&on("a:3,b:0,c", "slot", program().ranks(4))), "aaac");
    }

    #[test]
    fn extra_ranks_go_round_again_up_to_max_slots() {
        assert_eq!(hosts_of(&on("a:2,b", "slot", program().ranks(7))), "aabaaba");
        assert_eq!(hosts_of(&on("a:2 max_slots=2,b", "slot", program().ranks(5))), "aabbb");
        let error = map_ranks(&on("a max_slots=2", "slot", program().ranks(3))).unwrap_err();
        assert!(error.to_string().contains("room for 2 of 3 ranks"), "{error}");
    }

    #[test]
    fn later_programs_take_the_slots_that_are_left() {
        let launch = on("a:2,b:2", "slot", program().ranks(1)).and(program());
        assert_eq!(map_ranks(&launch).unwrap()[0].ranks, [(0, 0), (1, 1)]);
        assert_eq!(hosts_of(&launch.and(program().hosts("c:2".parse().unwrap()))), "aabbcc");
    }

    #[test]
    fn this_host_has_one_share_by_any_name() {
        let names = format!("localhost,127.0.0.1,{}", linux::host_name());
        let shares = map_ranks(&on(&names, "slot", program().ranks(3))).unwrap();
        assert!(matches!(&shares[..], [Share { is_local: true, ranks, .. }] if ranks.len() == 3));
    }

    #[test]
    fn an_absurd_size_is_refused() {
        assert!(map_ranks(&Launch::of(program().ranks(usize::MAX))).is_err());
        assert!(map_ranks(&Launch::of(program().ranks(0))).is_err());
    }
}
