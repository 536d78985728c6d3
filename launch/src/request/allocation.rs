//! The hosts that a batch system has given to the job that this process runs in.

use std::collections::HashSet;
use std::env;
use std::path::{Path, PathBuf};

use super::hosts::{Host, Hosts, MAX_NAME_BYTES, MAX_RANKS, checked_name};
use super::text::{numbered_lines, read_text};
use crate::error::Error;

const NODES: &str = "SLURM_JOB_NODELIST";
const TASKS: &str = "SLURM_TASKS_PER_NODE";
const LSF_HOSTS: &str = "LSB_MCPU_HOSTS";
const ADVICE: &str = "not understood; name the hosts with --host or --hostfile";

pub(crate) struct Allocation {
    system: System,
    hosts: Hosts,
    names: HashSet<String>,
}

#[derive(Clone, Copy)]
enum System {
    Pbs,
    Slurm,
    Lsf,
    GridEngine,
}

/// The command with which a batch system starts processes on a job's hosts.
pub(crate) enum Starter {
    Srun(PathBuf),
    Blaunch(PathBuf),
    Qrsh(PathBuf),
}

impl Hosts {
    /// The hosts of the PBS, Slurm, LSF or Grid Engine allocation around this process, if there is
    /// one.
    pub fn allocated() -> Result<Option<Self>, Error> {
        Ok(Allocation::around()?.map(|allocation| allocation.hosts))
    }
}

impl Allocation {
    pub(crate) fn around() -> Result<Option<Self>, Error> {
        let malformed = |place| Error::Malformed { place, problem: ADVICE.into() };
        let (system, hosts) = if let Some(path) = env::var_os("PBS_NODEFILE") {
            (System::Pbs, Hosts::read(path.as_ref())?)
        } else if let (Ok(nodes), Ok(tasks)) = (env::var(NODES), env::var(TASKS)) {
            let place = format!("{NODES}={nodes} with {TASKS}={tasks}");
            (System::Slurm, from_slurm(&nodes, &tasks).ok_or_else(|| malformed(place))?)
        } else if let Some(list) = env::var(LSF_HOSTS).ok().filter(|it| !it.trim().is_empty()) {
            (System::Lsf, from_lsf(&list).ok_or_else(|| malformed(format!("{LSF_HOSTS}={list}")))?)
        } else if let Some(path) = present_file("LSB_DJOB_HOSTFILE") {
            (System::Lsf, Hosts::read(&path)?)
        } else if let Some(path) = present_file("PE_HOSTFILE") {
            (System::GridEngine, from_grid_engine(&path)?)
        } else {
            return Ok(None);
        };
        let names = hosts.0.iter().map(|host| host.name.clone()).collect();
        Ok(Some(Self { system, hosts, names }))
    }

    /// Whether the batch system knows one of the job's hosts by this name.
    pub(crate) fn has(&self, host: &str) -> bool {
        self.names.contains(host)
    }

    /// `None` if there is none, as in a container that has only the variables.
    pub(crate) fn starter(&self) -> Option<Starter> {
        let folder = |name| env::var_os(name).map(PathBuf::from);
        match self.system {
            System::Pbs => None,
            // Without a job's id, srun would ask for an allocation of its own.
            System::Slurm => env::var_os("SLURM_JOB_ID").and(find("srun", None)).map(Starter::Srun),
            System::Lsf => find("blaunch", folder("LSF_BINDIR")).map(Starter::Blaunch),
            System::GridEngine => {
                let own = folder("SGE_ROOT").zip(folder("ARC"));
                find("qrsh", own.map(|(root, arch)| root.join("bin").join(arch))).map(Starter::Qrsh)
            }
        }
    }
}

/// A container inherits the variable, but often cannot see the file.
fn present_file(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).map(PathBuf::from).filter(|path| path.exists())
}

/// Seeks a program in the batch system's `own` folder, and then in `PATH`.
fn find(program: &str, own: Option<PathBuf>) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = own.into_iter().chain(env::split_paths(&path));
    std::path::absolute(folders.map(|folder| folder.join(program)).find(|it| it.is_file())?).ok()
}

/// Reads names and counts in turn, as in `n1 4 n2 4`.
fn from_lsf(list: &str) -> Option<Hosts> {
    let words: Vec<_> = list.split_whitespace().collect();
    Some(words.chunks(2)).filter(|_| !words.is_empty())?.map(counted_host).collect()
}

/// Each line has a host, its slots, a queue and a binding.
fn from_grid_engine(path: &Path) -> Result<Hosts, Error> {
    let text = read_text("host file", path)?;
    let hosts = numbered_lines(&text).map(|(at, line)| {
        let words: Vec<_> = line.split_whitespace().collect();
        counted_host(&words).ok_or_else(|| Error::in_file(path, Some(at), ADVICE))
    });
    let hosts: Hosts = hosts.collect::<Result<_, _>>()?;
    Some(hosts).filter(|it| !it.0.is_empty()).ok_or_else(|| Error::in_file(path, None, ADVICE))
}

fn counted_host(words: &[&str]) -> Option<Host> {
    let [name, slots, ..] = words else { return None };
    Some(Host { name: checked_name(name).ok()?.into(), slots: bounded(slots)?, max_slots: None })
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
    fn lsf_gives_each_host_a_count() {
        assert_eq!(from_lsf("b 1 a 4 b 3 "), "b:4,a:4".parse().ok());
        for list in ["", "a", "a 4 b", "4 a", "-x 1"] {
            assert_eq!(from_lsf(list), None, "{list}");
        }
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
