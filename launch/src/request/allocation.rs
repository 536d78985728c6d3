//! The hosts that a batch system has given to the job that this process runs in.

use std::env;

use super::hosts::{Host, Hosts, MAX_NAME_BYTES, MAX_RANKS, checked_name};
use crate::error::Error;

const NODES: &str = "SLURM_JOB_NODELIST";
const TASKS: &str = "SLURM_TASKS_PER_NODE";

impl Hosts {
    /// The hosts of the PBS or Slurm allocation around this process, if there is one.
    pub fn allocated() -> Result<Option<Self>, Error> {
        if let Some(path) = env::var_os("PBS_NODEFILE") {
            return Self::read(path.as_ref()).map(Some);
        }
        let (Ok(nodes), Ok(tasks)) = (env::var(NODES), env::var(TASKS)) else { return Ok(None) };
        from_slurm(&nodes, &tasks).map(Some).ok_or_else(|| Error::Malformed {
            place: format!("{NODES}={nodes} with {TASKS}={tasks}"),
            problem: "not understood; name the hosts with --host or --hostfile".into(),
        })
    }
}

/// Reads names such as `n[01-03,7],gpu1` and counts such as `4(x3),2,1`.
fn from_slurm(nodes: &str, tasks: &str) -> Option<Hosts> {
    let mut slots = Vec::new();
    for run in tasks.split(',') {
        let (count, times) =
            run.strip_suffix(')').map_or(Some((run, "1")), |run| run.split_once("(x"))?;
        let (count, times) = (bounded(count)?, bounded(times)?);
        (slots.len() + times <= MAX_RANKS)
            .then(|| slots.extend(std::iter::repeat_n(count, times)))?;
    }
    let mut names = Vec::new();
    let mut in_brackets = false;
    let is_separator = |c| {
        in_brackets = c == '[' || in_brackets && c != ']';
        c == ',' && !in_brackets
    };
    for pattern in nodes.split(is_separator) {
        expand("", pattern, &mut names, slots.len())?;
    }
    let hosts =
        names.into_iter().zip(&slots).map(|(name, &slots)| Host { name, slots, max_slots: None });
    (hosts.len() == slots.len()).then(|| hosts.collect())
}

/// Adds the names that start with `prefix` and go on as `pattern` says, up to `limit` in all.
fn expand(prefix: &str, pattern: &str, names: &mut Vec<String>, limit: usize) -> Option<()> {
    let Some((before, rest)) = pattern.split_once('[') else {
        let name = checked_name(&format!("{prefix}{pattern}")).ok()?.to_owned();
        return (names.len() < limit).then(|| names.push(name));
    };
    let (ranges, after) = rest.split_once(']')?;
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let width = u8::try_from(first.len()).ok()?.into();
        let numbers = first.parse::<u64>().ok()?..=last.parse().ok()?;
        for number in Some(numbers).filter(|numbers| !numbers.is_empty())? {
            let prefix = format!("{prefix}{before}{number:0width$}");
            // The length also bounds the depth of these calls.
            (prefix.len() <= MAX_NAME_BYTES).then(|| expand(&prefix, after, names, limit))??;
        }
    }
    Some(())
}

fn bounded(count: &str) -> Option<usize> {
    count.parse().ok().filter(|&count| count <= MAX_RANKS)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    #[test]
    fn ranges_keep_their_zeroes_and_counts_repeat() {
        let hosts = from_slurm("n[08-10,7],gpu1,r[1-2]c[3]", "4(x3),2,1,8(x2)").unwrap();
        assert_eq!(hosts, "n08:4,n09:4,n10:4,n7:2,gpu1,r1c3:8,r2c3:8".parse().unwrap());
    }

    #[test]
    fn names_and_counts_must_agree() {
        assert_eq!(from_slurm("n[1-2]", "4"), None);
        assert_eq!(from_slurm("n[1-2]", "4(x3)"), None);
        assert_eq!(from_slurm("n[1-99999999999]", "4(x3)"), None);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_list_gives_plain_names_or_nothing(
            nodes in "(n|-|,|\\[[0-3]{1,2}(-[0-3])?\\]|[\\[\\]; é]){0,5}",
            hosts in 1..4usize,
        ) {
            let hosts = from_slurm(&nodes, &format!("2(x{hosts})")).unwrap_or_default();
            for Host { name, .. } in hosts.0 {
                prop_assert!(!name.starts_with('-') && !name.contains(['[', ']', ';', ' ']));
            }
        }
    }
}
