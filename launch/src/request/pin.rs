//! Cores and CPUs that a user names by number.

use std::str::FromStr;

use ripstop_topology::Core;
use serde::{Deserialize, Serialize};

use super::text::quoted;

/// More than any host has, and few enough to list.
const MAX_INDEX: usize = 1 << 16;

/// Numbers such as `0-3,8`, in the order given.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Indexes(Vec<usize>);

impl Indexes {
    /// The `cores` at these places.
    pub(crate) fn select<T: Clone>(&self, cores: &[T]) -> Result<Vec<T>, String> {
        let missing = |index| {
            format!("there is no core {index}: the job may use {}, counted from 0", cores.len())
        };
        self.0
            .iter()
            .map(|&index| cores.get(index).cloned().ok_or_else(|| missing(index)))
            .collect()
    }
}

impl FromStr for Indexes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |word: &str| word.trim().parse().ok().filter(|&index| index < MAX_INDEX);
        let range = |word: &str| {
            let (first, last) = word.split_once('-').unwrap_or((word, word));
            Some(number(first)?..=number(last)?).filter(|range| !range.is_empty())
        };
        let ranges: Option<Vec<_>> = text.split(',').map(range).collect();
        let ranges =
            ranges.ok_or_else(|| format!("{} is not a list such as 0-3,8", quoted(text)))?;
        let mut seen = vec![false; MAX_INDEX];
        let is_new = |&index: &usize| !std::mem::replace(&mut seen[index], true);
        Ok(Self(ranges.into_iter().flatten().filter(is_new).collect()))
    }
}

/// Where one rank is bound.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Pin {
    /// By the kernel's numbers.
    Cpus(Indexes),
    /// Each entry counts cores inside one package, or over the host. With no list it has them all.
    Cores(Vec<(Option<usize>, Option<Indexes>)>),
}

impl Pin {
    /// Parses a rankfile's `slot=`, such as `2-3`, `1:0-2`, `1:*` or `0:0;1:0`.
    pub(super) fn of_slots(text: &str) -> Result<Self, String> {
        let entry = |text: &str| {
            let (package, cores) = text.split_once(':').map_or((None, text), |(p, c)| (Some(p), c));
            let number = |word: &str| {
                word.parse().map_err(|_| format!("{} is not a package's number", quoted(word)))
            };
            Ok((
                package.map(number).transpose()?,
                (cores != "*").then(|| cores.parse()).transpose()?,
            ))
        };
        text.split(';').map(entry).collect::<Result<_, String>>().map(Self::Cores)
    }

    /// Its CPUs on a host that has these `cores`.
    pub(crate) fn cpus(&self, cores: &[Core]) -> Result<Vec<usize>, String> {
        let entries = match self {
            Self::Cores(entries) => entries,
            Self::Cpus(Indexes(cpus)) => {
                return match cpus.iter().find(|cpu| !cores.iter().any(|it| it.cpus.contains(cpu))) {
                    Some(cpu) => Err(format!("CPU {cpu} is not one that the job may use")),
                    None => Ok(cpus.clone()),
                };
            }
        };
        let mut cpus = Vec::new();
        for (package, indexes) in entries {
            let is_inside = |core: &&Core| package.is_none_or(|package| core.package == package);
            let mut chosen: Vec<_> = cores.iter().filter(is_inside).collect();
            if let Some(package) = package.filter(|_| chosen.is_empty()) {
                return Err(format!("the job may use no core of package {package}"));
            }
            if let Some(indexes) = indexes {
                chosen = indexes.select(&chosen)?;
            }
            cpus.extend(chosen.iter().flat_map(|core| &core.cpus));
        }
        Ok(cpus)
    }
}

/// The CPUs of each of a host's ranks, in MPICH's form: `0+2,1+3` gives the first rank 0 and 2.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuMap(pub(crate) Vec<Pin>);

impl FromStr for CpuMap {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let pins = text.split(',').map(|cpus| cpus.replace('+', ",").parse().map(Pin::Cpus));
        pins.collect::<Result<_, _>>().map(Self)
    }
}
