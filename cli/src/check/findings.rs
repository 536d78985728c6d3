//! What is wrong in a report, or worse than on the rest of the cluster.

use std::collections::BTreeSet;

use super::hosts::Host;
use super::links::Link;
use super::report::{Report, limit_in_kib};

/// A speed is named if the usual one is this many times as high.
const SLOWER: f64 = 2.0;
/// The same for latency, which each switch on the way adds to.
const LATER: f64 = 4.0;
/// A memlock limit this high is enough, whatever other hosts have.
const AMPLE_MEMLOCK: u64 = 4 << 30;

pub(super) fn of(report: &Report) -> Vec<String> {
    let wrong = report.collectives.iter().filter_map(|outcome| {
        Some(format!("{} gave a wrong result at rank {}", outcome.name, outcome.wrong_at?))
    });
    let warnings = BTreeSet::from_iter(report.hosts.iter().flat_map(|host| host.warnings.clone()));
    let mut found = Vec::from_iter(wrong.chain(warnings));
    found.extend(of_hosts(&report.hosts));
    found.extend(of_links(&report.hosts, &report.links));
    found
}

fn of_hosts(hosts: &[Host]) -> Vec<String> {
    let memlock = |host: &Host| host.memlock_bytes.unwrap_or(u64::MAX);
    let roomiest = hosts.iter().max_by_key(|host| memlock(host));
    let rated = usual(hosts.iter().filter_map(Host::rated_speed));
    let copy = usual(hosts.iter().filter_map(|host| host.copy_gb_per_s));
    let mut found = Vec::new();
    for host @ Host { name, cpus, .. } in hosts {
        if let Some(other) = roomiest.filter(|it| memlock(host) < memlock(it).min(AMPLE_MEMLOCK)) {
            found.push(format!(
                "{name} has a memlock limit of {}, and {} has {}; RDMA needs `ulimit -l unlimited`",
                limit_in_kib(host.memlock_bytes),
                other.name,
                limit_in_kib(other.memlock_bytes)
            ));
        }
        if host.ranks.len() > *cpus {
            let ranks = host.ranks.len();
            found.push(format!("{name} has {ranks} ranks, but CPUs for only {cpus} of them"));
        }
        if let Some(speed) = host.rated_speed().filter(|&speed| speed < rated) {
            found.push(format!("{name} has a device of {speed} Gb/s, where {rated} is usual"));
        }
        if let Some(speed) = host.copy_gb_per_s.filter(|speed| speed * SLOWER < copy) {
            found.push(format!(
                "{name} is slow: it copies memory at {speed:.1} GB/s, where {copy:.1} is usual"
            ));
        }
    }
    found
}

fn of_links(hosts: &[Host], links: &[Link]) -> Vec<String> {
    let speed = usual(links.iter().map(|link| link.gb_per_s));
    let latency = -usual(links.iter().map(|link| -link.latency_us));
    let is_slow = |link: &Link| link.gb_per_s * SLOWER < speed || link.latency_us > latency * LATER;
    let figures = |link: &Link| {
        format!(
            "{:.3} GB/s and {:.1} us, where {speed:.3} GB/s and {latency:.1} us are usual",
            link.gb_per_s, link.latency_us
        )
    };
    let (mut found, mut unexplained) =
        (Vec::new(), Vec::from_iter(links.iter().filter(|it| is_slow(it))));
    for (verb, is_sender) in [("send", true), ("receive", false)] {
        let end = |link: &Link| if is_sender { link.from } else { link.to };
        for host in BTreeSet::from_iter(unexplained.iter().map(|link| end(link))) {
            let its = Vec::from_iter(links.iter().filter(|link| end(link) == host));
            if its.len() > 1 && its.iter().all(|link| is_slow(link)) {
                let name = &hosts[host].name;
                found.push(format!("{name} is slow to {verb}: {}", figures(its[0])));
                unexplained.retain(|link| end(link) != host);
            }
        }
    }
    found.extend(unexplained.into_iter().map(|link| {
        let (from, to) = (&hosts[link.from].name, &hosts[link.to].name);
        format!("the link from {from} to {to} is slow: {}", figures(link))
    }));
    found
}

/// The upper quartile. Among three hosts, one that is slow spoils the median of the links.
fn usual(values: impl Iterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values.get(values.len() * 3 / 4).copied().unwrap_or(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(count: usize) -> Vec<Host> {
        (0..count).map(|index| Host { name: format!("n{index}"), ..Host::default() }).collect()
    }

    /// What is said before the figures, if these links are slow.
    fn named(count: usize, is_slow: fn(usize, usize) -> bool) -> Vec<String> {
        let pairs = (0..count).flat_map(|from| (0..count).map(move |to| (from, to)));
        let links = Vec::from_iter(pairs.filter(|(from, to)| from != to).map(|(from, to)| {
            let gb_per_s = if is_slow(from, to) { 1.0 } else { 10.0 + from as f64 };
            Link { from, to, latency_us: 2.0 + to as f64, gb_per_s }
        }));
        let found = of_links(&hosts(count), &links);
        found.iter().map(|line| line.split(':').next().unwrap().into()).collect()
    }

    #[test]
    fn a_host_is_named_if_all_its_links_are_slow_and_otherwise_the_link() {
        assert_eq!(named(5, |_, _| false), [""; 0]);
        assert_eq!(named(5, |from, to| (from, to) == (3, 1)), ["the link from n3 to n1 is slow"]);
        assert_eq!(named(2, |from, _| from == 1), ["the link from n1 to n0 is slow"]);
        assert_eq!(
            named(3, |from, to| from == 1 || to == 1),
            ["n1 is slow to send", "n1 is slow to receive"]
        );
    }

    #[test]
    fn a_host_is_compared_with_the_rest() {
        let mut hosts = hosts(4);
        for host in &mut hosts {
            (host.copy_gb_per_s, host.devices) = (Some(9.0), [("ib".into(), Some(200.0))].into());
        }
        hosts[0].memlock_bytes = Some(AMPLE_MEMLOCK);
        assert_eq!(of_hosts(&hosts), [""; 0]);
        hosts[1].copy_gb_per_s = Some(4.0);
        hosts[2].devices.insert("eth".into(), Some(25.0));
        (hosts[3].ranks, hosts[3].cpus) = (vec![3, 4], 1);
        let expected = [
            "n1 is slow: it copies memory at 4.0 GB/s, where 9.0 is usual",
            "n2 has a device of 25 Gb/s, where 200 is usual",
            "n3 has 2 ranks, but CPUs for only 1 of them",
        ];
        assert_eq!(of_hosts(&hosts), expected);
    }
}
