//! How messages name ranks, hosts, signals and CPUs.

use ripstop_topology::list_cpus;

use crate::request::HostRanks;

pub(crate) fn signal_name(signal: i32) -> String {
    let name = signal_hook::low_level::signal_name(signal);
    name.map_or_else(|| format!("signal {signal}"), |name| format!("{name} (signal {signal})"))
}

/// Writes ascending ranks as "rank 3" or "ranks 0-2, 5".
pub(crate) fn list_ranks(ranks: &[usize]) -> String {
    let runs = ranks.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    format!(
        "rank{} {}",
        if ranks.len() == 1 { "" } else { "s" },
        runs.collect::<Vec<_>>().join(", ")
    )
}

/// For each rank, the host to name in messages. A job on this host alone needs none.
pub(crate) fn hosts_to_name(map: &[HostRanks], job_size: usize) -> Vec<Option<String>> {
    let mut hosts = vec![None; job_size];
    if map.iter().any(|entry| !entry.is_local) {
        for entry in map {
            entry.ranks.iter().for_each(|&(rank, _)| hosts[rank] = Some(entry.host.clone()));
        }
    }
    hosts
}

pub(crate) fn describe_binding(mut cpus: Vec<usize>) -> String {
    cpus.sort_unstable();
    match cpus.len() {
        0 => "not bound".into(),
        1 => format!("bound to CPU {}", cpus[0]),
        _ => format!("bound to CPUs {}", list_cpus(&cpus)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_are_listed_in_runs() {
        assert_eq!(list_ranks(&[3]), "rank 3");
        assert_eq!(list_ranks(&[0, 1, 2, 5, 7, 8]), "ranks 0-2, 5, 7-8");
    }
}
