//! A host as `ripstop info` prints it.

use std::collections::BTreeSet;
use std::fmt;

use crate::hardware::Core;
use crate::host::Host;

/// One labelled row a line, with no newline after the last.
impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (cores, caches) = (self.cores(), self.caches());
        let distinct = |index_of: fn(&Core) -> usize| {
            cores.iter().map(index_of).collect::<BTreeSet<_>>().len()
        };
        let cpus: usize = cores.iter().map(|core| core.cpus.len()).sum();
        writeln!(f, "Cores       {} ({cpus} CPUs)", cores.len())?;
        writeln!(f, "Packages    {}", distinct(|core| core.package))?;
        writeln!(f, "NUMA nodes  {}", distinct(|core| core.numa))?;
        writeln!(
            f,
            "Caches      L1 {}, L2 {}, last level {} shared by {}, lines of {} B",
            size(caches.l1),
            size(caches.l2),
            size(caches.last_level),
            caches.last_level_sharers,
            caches.line
        )?;
        writeln!(f, "Binding     CPUs {}", list_cpus(self.bound_cpus()))?;
        match self.cpu_quota() {
            Some(quota) => write!(f, "CPU quota   {}", (quota * 100.0).round() / 100.0),
            None => write!(f, "CPU quota   none"),
        }
    }
}

fn size(bytes: usize) -> String {
    if bytes.is_multiple_of(1 << 20) {
        format!("{} MiB", bytes >> 20)
    } else {
        format!("{} KiB", bytes >> 10)
    }
}

/// Ascending `cpus` in the kernel's list format, such as `0-3,8`.
pub fn list_cpus(cpus: &[usize]) -> String {
    let runs = cpus.chunk_by(|cpu, next| cpu + 1 == *next).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}
