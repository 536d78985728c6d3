//! Which of their interfaces the ranks should try, and in what order.

use std::cmp::Reverse;
use std::fmt;
use std::net::IpAddr;
use std::num::NonZero;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

/// One address of one network device.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Interface {
    /// Such as `eth0` or `mlx5_0`.
    pub device: String,
    /// libfabric's name for the network that it is on: an IP subnet, or an InfiniBand one.
    pub subnet: String,
    /// libfabric's code for the kind of address. Only equal kinds can talk.
    pub format: u32,
    pub ip: Option<IpAddr>,
    /// In bits a second, if libfabric knows it.
    pub speed: Option<NonZero<u64>>,
}

impl Interface {
    fn is_loopback(&self) -> bool {
        self.ip.is_some_and(|ip| ip.is_loopback())
    }

    /// libfabric knows no speed for a link that is newer than itself.
    fn rank_by_speed(&self) -> u64 {
        self.speed.map_or(u64::MAX, NonZero::get)
    }

    /// Such an address holds an interface's number, which means nothing to another host.
    pub fn is_link_local(&self) -> bool {
        matches!(self.ip, Some(IpAddr::V6(ip)) if ip.is_unicast_link_local())
    }
}

impl fmt::Display for Interface {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ip {
            Some(ip) => write!(f, "{} {ip}", self.device),
            None => f.write_str(&self.device),
        }
    }
}

/// A rank's interfaces, in its provider's order. Only tcp puts the fastest first.
pub(super) struct Site<'a> {
    pub host: usize,
    pub interfaces: &'a [Interface],
}

/// What a job needs of its interfaces.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    /// Sockets within one host, which stay on loopback.
    Loopback,
    /// Sockets between hosts.
    Sockets,
    /// RDMA devices, which mostly reach each other whatever their subnets.
    Devices,
}

/// A rule by which every rank narrows down its interfaces.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Rule<'a> {
    /// The devices than which none is faster.
    Fastest,
    Subnet(&'a str),
    /// For hosts that share no subnet, and are joined by routers.
    Nth(usize),
}

/// For each attempt in turn, the indexes of those interfaces that `rank` may choose from.
///
/// All ranks get as many attempts, and the same attempt follows the same rule on each.
pub(super) fn attempts(sites: &[Site<'_>], rank: usize, reach: Reach) -> Vec<Vec<usize>> {
    let ambiguous = on_several_hosts(sites);
    let usable = |interface: &Interface| match reach {
        Reach::Loopback => interface.is_loopback() || interface.ip.is_none(),
        _ => !interface.is_loopback() && !interface.ip.is_some_and(|ip| ambiguous.contains(&ip)),
    };
    let select = |site: &Site<'_>, format: u32, rule: Rule<'_>| -> Vec<usize> {
        let found = site.interfaces.iter().enumerate();
        let found = found.filter(|(_, found)| found.format == format && usable(found));
        let mut found: Vec<_> = found.collect();
        if reach == Reach::Devices {
            found.sort_by_key(|(_, found)| Reverse(found.rank_by_speed()));
        }
        let keep = |nth: usize, it: &Interface| match rule {
            Rule::Fastest => true,
            Rule::Subnet(subnet) => it.subnet == subnet,
            Rule::Nth(wanted) => nth == wanted,
        };
        let mut kept = found.into_iter().enumerate().filter(|&(nth, (_, it))| keep(nth, it));
        let Some((_, (index, best))) = kept.next() else { return Vec::new() };
        let equals = kept.filter(|(_, (_, it))| reach != Reach::Devices || it.speed == best.speed);
        [index].into_iter().chain(equals.map(|(_, (index, _))| index)).collect()
    };

    let mut first: Vec<_> = sites[0].interfaces.iter().filter(|found| usable(found)).collect();
    // IPv4 is the family most likely to be routed and let through.
    first.sort_by_key(|found| !found.ip.is_some_and(|ip| ip.is_ipv4()));
    if reach == Reach::Devices {
        first.sort_by_key(|found| Reverse(found.rank_by_speed()));
    }
    let all = first.iter().filter(|_| reach == Reach::Devices).map(|i| (i.format, Rule::Fastest));
    let subnets = first.iter().map(|i| (i.format, Rule::Subnet(&i.subnet)));
    let routed = first.iter().enumerate().map(|(at, i)| {
        (i.format, Rule::Nth(first[..at].iter().filter(|other| other.format == i.format).count()))
    });
    let mut seen = FxHashSet::default();
    (all.chain(subnets).chain(routed))
        .filter(|&attempt| seen.insert(attempt))
        .filter(|&(format, rule)| sites.iter().all(|site| !select(site, format, rule).is_empty()))
        .map(|(format, rule)| select(&sites[rank], format, rule))
        .collect()
}

/// Addresses that more than one host has, as a container bridge gives each of them.
fn on_several_hosts(sites: &[Site<'_>]) -> FxHashSet<IpAddr> {
    let mut owners = FxHashMap::default();
    let addresses = sites
        .iter()
        .flat_map(|site| site.interfaces.iter().filter_map(|found| Some((found.ip?, site.host))));
    addresses
        .filter(|&(ip, host)| *owners.entry(ip).or_insert(host) != host)
        .map(|(ip, _)| ip)
        .collect()
}

/// One of the `nearest` interfaces, such that a host's ranks take them in turn.
pub(super) fn spread(nearest: &[usize], rank_on_host: usize) -> usize {
    nearest[rank_on_host % nearest.len()]
}

/// The `eligible` interfaces whose devices no rank of the host has `taken`, dealt out among those
/// ranks.
pub(super) fn spare(
    interfaces: &[Interface],
    eligible: &[usize],
    taken: &[&Interface],
    rank_on_host: usize,
) -> Vec<usize> {
    let mut used: FxHashSet<_> = taken.iter().map(|it| &it.device).collect();
    let unused = eligible.iter().copied().filter(|&index| used.insert(&interfaces[index].device));
    unused.skip(rank_on_host).step_by(taken.len()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An address, in a subnet of 24 bits, and perhaps a speed after an `@`.
    fn interface(text: &&str) -> Interface {
        let (ip, speed) = text.split_once('@').unwrap_or((text, "0"));
        Interface {
            device: ip.into(),
            subnet: ip.rsplit_once(['.', ':']).unwrap().0.into(),
            format: ip.contains(':').into(),
            ip: Some(ip.parse().unwrap()),
            speed: speed.parse().ok(),
        }
    }

    /// The addresses that host 0 would choose from in each attempt.
    fn tried(hosts: &[&[&str]], reach: Reach) -> Vec<String> {
        let all: Vec<Vec<_>> =
            hosts.iter().map(|ips| ips.iter().map(interface).collect()).collect();
        let sites: Vec<_> =
            all.iter().enumerate().map(|(host, interfaces)| Site { host, interfaces }).collect();
        let names = |chosen: Vec<usize>| chosen.iter().map(|&i| hosts[0][i]).collect::<Vec<_>>();
        attempts(&sites, 0, reach).into_iter().map(|chosen| names(chosen).join(" ")).collect()
    }

    #[test]
    fn a_container_bridge_and_loopback_are_never_tried() {
        let a = ["172.17.0.1", "10.0.0.1", "127.0.0.1"];
        let b = ["172.17.0.1", "10.0.0.2", "127.0.0.1"];
        assert_eq!(tried(&[&a, &b], Reach::Sockets), ["10.0.0.1", "10.0.0.1"]);
    }

    #[test]
    fn a_subnet_of_all_hosts_comes_before_routed_ones() {
        let hosts: [&[&str]; 2] = [&["10.8.0.6", "10.0.0.1"], &["10.0.0.2"]];
        assert_eq!(tried(&hosts, Reach::Sockets), ["10.0.0.1", "10.8.0.6"]);
    }

    #[test]
    fn one_host_stays_on_loopback() {
        assert_eq!(tried(&[&["10.0.0.1", "::1", "127.0.0.1"]], Reach::Loopback)[0], "127.0.0.1");
        assert!(tried(&[&["10.0.0.1"]], Reach::Loopback).is_empty());
    }

    #[test]
    fn rdma_devices_are_tried_together_and_then_rail_by_rail() {
        let hosts: [&[&str]; 2] = [&["10.1.0.1", "10.2.0.1"], &["10.2.0.2", "10.1.0.2"]];
        assert_eq!(
            tried(&hosts, Reach::Devices)[..3],
            ["10.1.0.1 10.2.0.1", "10.1.0.1", "10.2.0.1"]
        );
    }

    #[test]
    fn a_slow_rdma_device_is_the_last_resort() {
        let a = ["10.0.0.1@25", "10.1.0.1@200", "10.2.0.1@200"];
        let b = ["10.0.0.2@25", "10.1.0.2@200", "10.2.0.2@200"];
        let [slow, first, second] = a;
        let both = &format!("{first} {second}");
        assert_eq!(tried(&[&a, &b], Reach::Devices)[..4], [both, first, second, slow]);
        let newer: [&[&str]; 2] = [&["10.0.0.1@25", "10.1.0.1"], &["10.0.0.2@25", "10.1.0.2"]];
        assert_eq!(tried(&newer, Reach::Devices)[0], "10.1.0.1");
    }

    #[test]
    fn devices_that_no_rank_has_taken_are_dealt_out() {
        let all =
            ["10.0.0.1", "10.1.0.1", "10.2.0.1", "10.3.0.1", "10.4.0.1"].each_ref().map(interface);
        let spare = |rank| spare(&all, &[0, 1, 2, 3, 4], &[&all[3], &all[0]], rank);
        assert_eq!([spare(0), spare(1)], [vec![1, 4], vec![2]]);
    }

    #[test]
    fn ranks_take_their_nearest_devices_in_turn() {
        assert_eq!([4, 5, 6, 7].map(|rank| spread(&[2, 3], rank)), [2, 3, 2, 3]);
    }
}
