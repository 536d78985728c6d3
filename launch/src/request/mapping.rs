//! Mapping ranks to hosts.

use std::collections::{HashMap, HashSet};

use super::host_ranks::HostRanks;
use super::hosts::{Host, Hosts, MAX_RANKS};
use super::launch::{Launch, Program};
use super::pin::Pin;
use super::policy::RankBy;
use super::rankfile;
use super::streams::Readers;
use crate::error::Error;
use crate::linux;

/// The ranks of each host that gets any.
pub(crate) fn map_ranks(launch: &Launch) -> Result<Vec<HostRanks>, Error> {
    let mut map = Map { own_name: linux::host_name(), ..Map::default() };
    let rankfile = launch.map_by.rankfile.as_ref();
    let places = rankfile.map(|path| rankfile::read(path, launch.hosts.as_ref())).transpose()?;
    for (app_number, program) in launch.programs.iter().enumerate() {
        let hosts = match &places {
            Some(places) => map.place_as_listed(program, places)?,
            None => map.place_by_policy(program, launch)?,
        };
        for host in hosts {
            map.hosts[host].ranks.push((map.size, app_number));
            map.size += 1;
        }
    }
    check_ranks_exist(launch, map.size)?;
    map.hosts.retain(|host| !host.ranks.is_empty());
    Ok(map.hosts)
}

fn check_ranks_exist(launch: &Launch, job_size: usize) -> Result<(), Error> {
    let reader = if let Readers::Rank(rank) = launch.readers { Some(rank) } else { None };
    for (option, rank) in [
        ("--debug-rank", launch.debugged_rank),
        ("--stdin", reader),
        ("--output-from", launch.output.only_rank),
    ] {
        if let Some(rank) = rank.filter(|&rank| rank >= job_size) {
            let last = job_size - 1;
            return Err(Error::Request(format!(
                "{option} names rank {rank}, but the job's last is {last}"
            )));
        }
    }
    Ok(())
}

#[derive(Default)]
struct Map {
    own_name: String,
    hosts: Vec<HostRanks>,
    /// This host has one entry, under `None`, by however many names it is listed.
    indexes: HashMap<Option<String>, usize>,
    /// The number of ranks so far.
    size: usize,
}

impl Map {
    /// The index of the host of each of `program`'s ranks.
    fn place_by_policy(&mut self, program: &Program, launch: &Launch) -> Result<Vec<usize>, Error> {
        let map_by = &launch.map_by;
        let mut hosts = match program.hosts.as_ref().or(launch.hosts.as_ref()) {
            Some(Hosts(hosts)) => hosts.clone(),
            None => vec![this_host(&self.own_name, program, launch)?],
        };
        hosts.retain(|host| !(map_by.no_local && host.is_local(&self.own_name)));
        if hosts.is_empty() {
            return Err(Error::Request("--nolocal leaves no host; name others with --host".into()));
        }
        let per_host = ranks_per_host(launch)?;
        let indexes: Vec<_> = hosts.iter().map(|host| self.index_of(host)).collect();
        let capacity = |(host, &index): (&Host, &usize)| {
            let slots = per_host.unwrap_or(host.slots);
            let max = if map_by.no_oversubscribe { slots } else { usize::MAX };
            let used = self.hosts[index].ranks.len() + launch.load.on(&self.hosts[index]);
            Capacity { slots, max: host.max_slots.map_or(max, |own| own.min(max)), used }
        };
        let mut capacities: Vec<_> = hosts.iter().zip(&indexes).map(capacity).collect();

        let free = capacities.iter().map(Capacity::free).fold(0, usize::saturating_add);
        let count = self.count_ranks(program, free)?;
        let mut filled = fill_slots(count, &mut capacities, map_by.round_robin || map_by.span)?;
        let host_by_host = (map_by.span && !map_by.round_robin).then_some(RankBy::Slot);
        if let Some(rank_by) = launch.rank_by.or(host_by_host) {
            renumber(&mut filled, rank_by);
        }
        Ok(filled.into_iter().map(|host| indexes[host]).collect())
    }

    /// The same, from a rankfile's `places`.
    fn place_as_listed(
        &mut self,
        program: &Program,
        places: &[(Host, Pin)],
    ) -> Result<Vec<usize>, Error> {
        let count = self.count_ranks(program, places.len() - self.size)?;
        let own = places.get(self.size..self.size + count).ok_or_else(|| {
            Error::Request(format!("the rankfile has no line for rank {}", places.len()))
        })?;
        let place = |(host, pin): &(Host, Pin)| {
            let index = self.index_of(host);
            self.hosts[index].pins.push(pin.clone());
            index
        };
        Ok(own.iter().map(place).collect())
    }

    fn count_ranks(&self, program: &Program, free_slots: usize) -> Result<usize, Error> {
        let count = program.ranks.unwrap_or(free_slots);
        if count == 0 || count > MAX_RANKS - self.size {
            return Err(Error::Request(format!(
                "{} would have {count} ranks, but a program needs at least 1 and a job has at \
                 most {MAX_RANKS}; use -n",
                program.path.display()
            )));
        }
        Ok(count)
    }

    fn index_of(&mut self, host: &Host) -> usize {
        let is_local = host.is_local(&self.own_name);
        let key = (!is_local).then(|| host.name.to_ascii_lowercase());
        *self.indexes.entry(key).or_insert_with(|| {
            let (ranks, pins) = Default::default();
            self.hosts.push(HostRanks { host: host.name.clone(), is_local, ranks, pins });
            self.hosts.len() - 1
        })
    }
}

/// The count that replaces every host's slots, if any. All hosts are taken to be built like this
/// one.
fn ranks_per_host(launch: &Launch) -> Result<Option<usize>, Error> {
    let map_by = &launch.map_by;
    let (None, Some(level), Some(ranks)) = (map_by.per_host, map_by.level, map_by.per_part) else {
        return Ok(map_by.per_host.map(usize::from));
    };
    let parts: HashSet<_> = launch.binding().cores()?.iter().map(|core| level.part(core)).collect();
    Ok(Some(parts.len().saturating_mul(ranks.get())))
}

/// The host of a job that names none. Its cores are counted only if the size depends on them.
fn this_host(name: &str, program: &Program, launch: &Launch) -> Result<Host, Error> {
    let width = launch.map_by.cores_per_rank.map_or(1, usize::from);
    let slots = match program.ranks.filter(|_| !launch.map_by.no_oversubscribe) {
        Some(ranks) => ranks,
        None => launch.binding().cores()?.len() / width,
    };
    Ok(Host { name: name.into(), slots: slots.max(1), max_slots: None })
}

/// Reorders the ranks' `hosts`, and leaves each host as many ranks as it had.
fn renumber(hosts: &mut Vec<usize>, rank_by: RankBy) {
    hosts.sort_unstable();
    if rank_by == RankBy::Host {
        let by_host = hosts.chunk_by(|a, b| a == b);
        let mut turns: Vec<_> = by_host.flat_map(|run| run.iter().copied().enumerate()).collect();
        turns.sort_unstable();
        *hosts = turns.into_iter().map(|(_, host)| host).collect();
    }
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

/// The index in `capacities` of each of `count` ranks. When all slots are taken, each is filled
/// again.
fn fill_slots(
    count: usize,
    capacities: &mut [Capacity],
    in_turns: bool,
) -> Result<Vec<usize>, Error> {
    let mut filled = Vec::with_capacity(count);
    let mut passes = 1;
    let turn = if in_turns { 1 } else { usize::MAX };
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
    fn ranks_are_balanced_and_renumbered_on_request() {
        let five = |map_by| on("a:4,b:4", map_by, program().ranks(5));
        assert_eq!(hosts_of(&five("slot:span")), "aaabb");
        assert_eq!(hosts_of(&five("node").rank_by(RankBy::Slot)), "aaabb");
        assert_eq!(hosts_of(&five("slot").rank_by(RankBy::Host)), "abaaa");
    }

    #[test]
    fn modifiers_keep_ranks_off_this_host_and_within_the_slots() {
        assert_eq!(hosts_of(&on("localhost,a:2", ":NOLOCAL", program())), "aa");
        assert!(map_ranks(&on("localhost", ":nolocal", program())).is_err());
        assert!(map_ranks(&on("a:2", "slot:nooversubscribe", program().ranks(3))).is_err());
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
