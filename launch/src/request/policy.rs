//! The values of `--map-by` and `--bind-to`, in Open MPI's and MPICH's spellings.

use std::num::NonZeroUsize;
use std::str::FromStr;

use ripstop_topology::Core;
use serde::{Deserialize, Serialize};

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
        match text.strip_suffix(":overload-allowed").unwrap_or(&text) {
            "none" => Ok(Self::None),
            "hwthread" | "thread" => Ok(Self::Thread),
            "core" => Ok(Self::Core),
            other => match Level::named(other) {
                Some(Level::Cache) => Ok(Self::Cache),
                Some(Level::Numa) => Ok(Self::Numa),
                Some(Level::Package) => Ok(Self::Package),
                None => Err("use none, hwthread, core, l3cache, numa or package".into()),
            },
        }
    }
}

/// How ranks are mapped to hosts, and to the cores of each. By default, hosts and cores fill in
/// order.
///
/// It is parsed from `slot`, `node`, `l3cache`, `numa`, `package` or `ppr:N:PART`, any of which
/// may be followed by `:PE=N` for that many cores to a rank.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MapBy {
    /// Whether consecutive ranks go to different hosts.
    pub(crate) round_robin: bool,
    /// This many ranks for each host, whatever its slots.
    pub(crate) per_host: Option<NonZeroUsize>,
    /// The parts of a host over which its ranks are spread.
    pub(crate) level: Option<Level>,
    /// This many consecutive ranks for each of those parts, whatever the slots.
    pub(crate) per_part: Option<NonZeroUsize>,
    pub(crate) cores_per_rank: Option<NonZeroUsize>,
}

impl MapBy {
    /// Puts `ranks` on each host, whatever its slots.
    #[must_use]
    pub fn ranks_per_host(self, ranks: NonZeroUsize) -> Self {
        Self { per_host: Some(ranks), ..self }
    }

    /// Gives each rank `cores` for its threads.
    #[must_use]
    pub fn cores_per_rank(self, cores: NonZeroUsize) -> Self {
        Self { cores_per_rank: Some(cores), ..self }
    }
}

impl FromStr for MapBy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let count =
            |word: &str| word.parse().map_err(|_| format!("{word:?} is not a count of 1 or more"));
        let text = text.to_ascii_lowercase();
        let mut words = text.split([':', ',']);
        let mut map = Self::default();
        match words.next().unwrap_or_default() {
            "" | "slot" | "core" | "hwthread" => {}
            "node" | "host" => map.round_robin = true,
            "ppr" => {
                let ranks = Some(count(words.next().unwrap_or_default())?);
                match words.next().unwrap_or_default() {
                    "node" | "host" => map.per_host = ranks,
                    other => {
                        let problem = "ppr counts ranks for each node, package, numa or l3cache";
                        (map.level, map.per_part) =
                            (Some(Level::named(other).ok_or(problem)?), ranks);
                    }
                }
            }
            other => {
                map.level = Some(
                    Level::named(other)
                        .ok_or("use slot, node, l3cache, numa, package or ppr:N:node")?,
                );
            }
        }
        for word in words {
            match word.strip_prefix("pe=") {
                Some(cores) => map.cores_per_rank = Some(count(cores)?),
                None if word == "oversubscribe" => {}
                None => {
                    return Err(format!(
                        "{word:?} is not a modifier; use PE=N for N cores to a rank"
                    ));
                }
            }
        }
        Ok(map)
    }
}

/// A part of a host that holds several cores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Level {
    Cache,
    Numa,
    Package,
}

impl Level {
    /// The number of the part that holds `core`.
    pub(crate) fn part(self, core: &Core) -> usize {
        match self {
            Self::Cache => core.cache,
            Self::Numa => core.numa,
            Self::Package => core.package,
        }
    }

    fn named(name: &str) -> Option<Self> {
        match name {
            "l3cache" | "l3" | "cache" => Some(Self::Cache),
            "numa" => Some(Self::Numa),
            "package" | "socket" => Some(Self::Package),
            _ => None,
        }
    }
}

/// What an agent needs to place ranks on its own cores.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Binding {
    /// `None` binds to cores, but only if all ranks fit.
    pub(crate) to: Option<BindTo>,
    pub(crate) spread_over: Option<Level>,
    /// How many consecutive ranks each of those parts takes in its turn, if not one.
    pub(crate) per_part: Option<NonZeroUsize>,
    pub(crate) cores_per_rank: Option<NonZeroUsize>,
}
