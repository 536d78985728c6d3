//! The values of `--map-by`, `--rank-by` and `--bind-to`, in Open MPI's and MPICH's spellings.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;

use ripstop_topology::Core;
use serde::{Deserialize, Serialize};

use super::pin::{Indexes, Pin};
use crate::error::Error;

/// What a rank is confined to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BindTo {
    /// Nothing: it may run wherever its launcher may.
    None,
    /// One hardware thread.
    Thread,
    /// Its own core or cores.
    Core,
    /// The cores that share a last-level cache with its own.
    Cache,
    /// The cores of its NUMA node.
    Numa,
    /// The cores of its package (socket).
    Package,
}

impl FromStr for BindTo {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.to_ascii_lowercase();
        let mut words = text.split([':', ',']);
        let target = match words.next().unwrap_or_default() {
            "none" | "machine" | "board" => Self::None,
            "hwthread" | "thread" | "rr" => Self::Thread,
            "slot" | "cpu-list" | "cpulist" => Self::Core,
            other => match Level::named(other) {
                Some(Level::Core) => Self::Core,
                Some(Level::Cache) => Self::Cache,
                Some(Level::Numa) => Self::Numa,
                Some(Level::Package) => Self::Package,
                None => return Err("use none, hwthread, core, l3cache, numa or package".into()),
            },
        };
        // These ask for what is done anyway.
        match words.find(|word| !["overload-allowed", "if-supported", "ordered"].contains(word)) {
            Some(word) => Err(format!("{word:?} is not a modifier; see --cores-per-rank")),
            None => Ok(target),
        }
    }
}

/// How ranks are mapped to hosts, and to the cores of each. By default, hosts and cores fill in
/// order.
///
/// It is parsed from `slot`, `node`, `l3cache`, `numa`, `package`, `ppr:N:PART`, `pe-list=LIST` or
/// `rankfile:file=PATH`, any of which may be followed by modifiers such as `:PE=N`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MapBy {
    /// Whether consecutive ranks go to different hosts.
    pub(crate) round_robin: bool,
    /// Whether all hosts get equally many ranks, as far as their slots allow.
    pub(crate) span: bool,
    /// The parts of a host over which its ranks are spread.
    pub(crate) level: Option<Level>,
    /// This many consecutive ranks for each of those parts, whatever the slots.
    pub(crate) per_part: Option<NonZeroUsize>,
    /// This many ranks for each host, whatever its slots.
    pub per_host: Option<NonZeroUsize>,
    /// The cores that each rank gets for its threads.
    pub cores_per_rank: Option<NonZeroUsize>,
    /// Whether each hardware thread counts as a core.
    pub hardware_threads: bool,
    /// The only cores of each host to use.
    pub cpu_set: Option<Indexes>,
    /// Whether the launcher's own host gets no rank.
    pub no_local: bool,
    /// Whether more ranks than slots are a mistake.
    pub no_oversubscribe: bool,
    /// A file that gives each rank its host and cores, in place of all the rest.
    pub rankfile: Option<PathBuf>,
}

impl FromStr for MapBy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut map = Self::default();
        let mut words = text.split(':');
        let first = words.next().unwrap_or_default();
        let (policy, attached) = first.split_once(',').unwrap_or((first, ""));
        match policy.to_ascii_lowercase().as_str() {
            "" | "slot" | "core" | "hwthread" | "rankfile" | "machine" | "board" => {}
            "node" | "host" => map.round_robin = true,
            "seq" => return Err("use --rankfile to give each rank its host".into()),
            "ppr" => {
                let ranks = count(words.next().unwrap_or_default())?;
                let rest = words.next().unwrap_or_default();
                let (part, attached) = rest.split_once(',').unwrap_or((rest, ""));
                map.set_ranks_per(&part.to_ascii_lowercase(), ranks)?;
                map.modify(attached)?;
            }
            other if other.starts_with("pe-list=") => {
                map.modify(first)?;
                return words.try_for_each(|word| map.modify(word)).map(|()| map);
            }
            other => {
                let problem = "use slot, node, l3cache, numa, package or ppr:N:node";
                map.level = Some(Level::named(other).ok_or(problem)?);
            }
        }
        words.chain([attached]).try_for_each(|word| map.modify(word))?;
        if policy.eq_ignore_ascii_case("rankfile") && map.rankfile.is_none() {
            return Err("name the file, as in rankfile:file=PATH".into());
        }
        Ok(map)
    }
}

impl MapBy {
    fn set_ranks_per(&mut self, part: &str, ranks: NonZeroUsize) -> Result<(), String> {
        if matches!(part, "node" | "host") {
            self.per_host = Some(ranks);
            return Ok(());
        }
        self.hardware_threads = part == "hwthread";
        let level = Level::named(if self.hardware_threads { "core" } else { part })
            .ok_or("ppr counts ranks for each node, package, numa, l3cache, core or hwthread")?;
        (self.level, self.per_part) = (Some(level), Some(ranks));
        Ok(())
    }

    /// Commas part modifiers, but for the two whose values may hold commas themselves.
    fn modify(&mut self, modifiers: &str) -> Result<(), String> {
        match modifiers.split_once('=').map(|(key, value)| (key.to_ascii_lowercase(), value)) {
            Some((key, path)) if key == "file" => self.rankfile = Some(path.into()),
            Some((key, list)) if key == "pe-list" => self.cpu_set = Some(list.parse()?),
            _ => modifiers.to_ascii_lowercase().split(',').try_for_each(|it| self.set_flag(it))?,
        }
        Ok(())
    }

    fn set_flag(&mut self, word: &str) -> Result<(), String> {
        match word {
            "" | "oversubscribe" | "ordered" | "inherit" | "noinherit" => {}
            "nooversubscribe" => self.no_oversubscribe = true,
            "nolocal" => self.no_local = true,
            "span" => self.span = true,
            "hwtcpus" | "corecpus" => self.hardware_threads = word == "hwtcpus",
            _ => {
                let problem =
                    || format!("{word:?} is not a modifier; use PE=N for N cores to a rank");
                self.cores_per_rank = Some(count(word.strip_prefix("pe=").ok_or_else(problem)?)?);
            }
        }
        Ok(())
    }
}

fn count(word: &str) -> Result<NonZeroUsize, String> {
    word.parse().map_err(|_| format!("{word:?} is not a count of 1 or more"))
}

/// How the places that [`MapBy`] has chosen are numbered, if not in the order of their choosing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RankBy {
    /// Host by host.
    Slot,
    /// Host by host, and inside each in the order of its cores.
    Core,
    /// Over the hosts in turn.
    Host,
}

impl FromStr for RankBy {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_ascii_lowercase().as_str() {
            // Inside a host, ranks take the parts that they are mapped by in turn anyway.
            "slot" | "socket" | "package" | "numa" | "l3cache" => Ok(Self::Slot),
            "core" | "hwthread" | "fill" => Ok(Self::Core),
            "node" => Ok(Self::Host),
            _ => Err("use slot, core or node, or give any other order with --rankfile"),
        }
    }
}

/// A part of a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Level {
    Core,
    Cache,
    Numa,
    Package,
}

impl Level {
    /// The number of the part that holds `core`.
    pub(crate) fn part(self, core: &Core) -> usize {
        match self {
            Self::Core => core.cpus[0],
            Self::Cache => core.cache,
            Self::Numa => core.numa,
            Self::Package => core.package,
        }
    }

    fn named(name: &str) -> Option<Self> {
        match name {
            // On servers, each core has these two caches to itself.
            "core" | "l1cache" | "l2cache" => Some(Self::Core),
            "l3cache" | "l3" | "cache" => Some(Self::Cache),
            "numa" => Some(Self::Numa),
            "package" | "socket" => Some(Self::Package),
            _ => None,
        }
    }
}

/// What an agent needs to place ranks on its own cores.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Binding {
    /// `None` binds to cores, but only if all ranks fit.
    pub(crate) to: Option<BindTo>,
    pub(crate) spread_over: Option<Level>,
    /// How many consecutive ranks each of those parts takes in its turn, if not one.
    pub(crate) per_part: Option<NonZeroUsize>,
    pub(crate) cores_per_rank: Option<NonZeroUsize>,
    /// Whether ranks get the chosen cores in the cores' own order.
    pub(crate) in_core_order: bool,
    pub(crate) hardware_threads: bool,
    pub(crate) cpu_set: Option<Indexes>,
    /// If there are any, the host's ranks take these in turn, whatever else is asked for.
    pub(crate) pins: Vec<Pin>,
}

impl Binding {
    /// What counts as this host's cores.
    pub(crate) fn cores(&self) -> Result<Vec<Core>, Error> {
        let mut cores = ripstop_topology::Host::discover()?.usable_cores();
        if self.hardware_threads {
            let split = |core: &Core| -> Vec<Core> {
                core.cpus.iter().map(|&cpu| Core { cpus: vec![cpu], ..*core }).collect()
            };
            cores = cores.iter().flat_map(split).collect();
        }
        let Some(set) = &self.cpu_set else { return Ok(cores) };
        set.select(&cores).map_err(|problem| Error::Request(format!("--cpu-set: {problem}")))
    }
}
