//! Mapping ranks to hosts.

use std::collections::{HashMap, HashSet};

use ripstop_topology::Core;

use super::hosts::{Host, Hosts, MAX_RANKS};
use super::launch::{Launch, Program};
use super::policy::MapBy;
use crate::error::Error;
use crate::linux;

/// One host's ranks.
#[derive(Debug, PartialEq)]
pub(crate) struct HostRanks {
    pub(crate) host: String,
    pub(crate) is_local: bool,
    /// Each rank, with the index of its program.
    pub(crate) ranks: Vec<(usize, usize)>,
}

/// The ranks of each host that gets any.
pub(crate) fn map_ranks(launch: &Launch) -> Result<Vec<HostRanks>, Error> {
    let own_name = linux::host_name();
    let mut map: Vec<HostRanks> = Vec::new();
    // This host has one entry, under `None`, by however many names it is listed.
    let mut index_of: HashMap<Option<String>, usize> = HashMap::new();
    let per_host = ranks_per_host(launch.map_by)?;
    let mut size = 0;
    for (app_number, program) in launch.programs.iter().enumerate() {
        let hosts = match program.hosts.as_ref().or(launch.hosts.as_ref()) {
            Some(Hosts(hosts)) => hosts.clone(),
            None => vec![this_host(&own_name, program, launch.map_by)?],
        };
        let (mut indexes, mut capacities) = (Vec::new(), Vec::new());
        for host in &hosts {
            let is_local = host.is_local(&own_name);
            let index = *index_of
                .entry((!is_local).then(|| host.name.to_ascii_lowercase()))
                .or_insert(map.len());
            if index == map.len() {
                map.push(HostRanks { host: host.name.clone(), is_local, ranks: Vec::new() });
            }
            let slots = per_host.unwrap_or(host.slots);
            indexes.push(index);
            capacities.push(Capacity {
                slots,
                max: host.max_slots.unwrap_or(usize::MAX),
                used: map[index].ranks.len(),
            });
        }

        let count = program.ranks.unwrap_or_else(|| {
            capacities.iter().map(Capacity::free).fold(0, usize::saturating_add)
        });
        if count == 0 || count > MAX_RANKS - size {
            let name = program.path.display();
            return Err(Error::Request(format!(
                "{name} would have {count} ranks, but a program needs at least 1 and a job has \
                 at most {MAX_RANKS}; use -n"
            )));
        }
        for host in fill_slots(count, &mut capacities, launch.map_by)? {
            map[indexes[host]].ranks.push((size, app_number));
            size += 1;
        }
    }
    map.retain(|host| !host.ranks.is_empty());
    Ok(map)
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

struct Capacity {
    slots: usize,
    max: usize,
    used: usize,
}

impl Capacity {
    fn free(&self) -> usize {
        self.slots.min(self.max).saturating_sub(self.used)
    }
}

/// The index in `capacities` of each of `count` ranks. When all slots are taken, each is filled again.
fn fill_slots(
    count: usize,
    capacities: &mut [Capacity],
    map_by: MapBy,
) -> Result<Vec<usize>, Error> {
    let mut filled = Vec::with_capacity(count);
    let mut passes = 1;
    let turn = if map_by.round_robin { 1 } else { usize::MAX };
    while filled.len() < count {
        let before = filled.len();
        for (index, capacity) in capacities.iter_mut().enumerate() {
            let free = capacity
                .slots
                .saturating_mul(passes)
                .min(capacity.max)
                .saturating_sub(capacity.used);
            let taken = free.min(turn).min(count - filled.len());
            capacity.used += taken;
            filled.extend(std::iter::repeat_n(index, taken));
        }
        if filled.len() == before {
            if capacities
                .iter()
                .all(|capacity| capacity.slots == 0 || capacity.used >= capacity.max)
            {
                return Err(Error::Request(format!(
                    "the hosts' slots and max_slots leave room for {before} of {count} ranks; \
                     ask for fewer, or add hosts"
                )));
            }
            passes += 1;
        }
    }
    Ok(filled)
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
        let map = map_ranks(launch).unwrap();
        let mut ranks: Vec<_> = map
            .iter()
            .flat_map(|host| host.ranks.iter().map(|(rank, _)| (rank, &host.host[..1])))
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
    fn this_host_has_one_entry_by_any_name() {
        let names = format!("localhost,127.0.0.1,{}", linux::host_name());
        let map = map_ranks(&on(&names, "slot", program().ranks(3))).unwrap();
        assert!(matches!(&map[..], [HostRanks { is_local: true, ranks, .. }] if ranks.len() == 3));
    }

    #[test]
    fn an_absurd_size_is_refused() {
        assert!(map_ranks(&Launch::of(program().ranks(usize::MAX))).is_err());
        assert!(map_ranks(&Launch::of(program().ranks(0))).is_err());
    }
}
