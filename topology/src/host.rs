//! The description of a host, and this process's place in it.

use crate::error::Error;
use crate::hardware::{Caches, Core};
use crate::{hwloc, linux, quota};

/// A snapshot of this host and of the calling thread's binding.
#[derive(Clone, Debug)]
pub struct Host {
    cores: Vec<Core>,
    caches: Caches,
    bound_cpus: Vec<usize>,
    /// The NUMA node that the process ran on when it looked.
    home: usize,
    cpu_quota: Option<f64>,
}

/// Where a process is bound. A field is `None` when the binding spans several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The index of its NUMA node.
    pub numa: Option<usize>,
    /// The index of its last-level cache.
    pub cache: Option<usize>,
}

impl Host {
    /// Describes this host, leaving I/O devices out.
    pub fn discover() -> Result<Host, Error> {
        Host::new(&hwloc::Tree::load()?, &Binding::current(), quota::cpu_quota())
    }

    pub(crate) fn new(
        tree: &hwloc::Tree,
        binding: &Binding,
        cpu_quota: Option<f64>,
    ) -> Result<Host, Error> {
        let cores = tree.cores();
        let mut allowed: Vec<usize> = cores.iter().flat_map(|core| core.cpus.clone()).collect();
        allowed.sort_unstable();
        let mut bound_cpus = allowed.clone();
        bound_cpus.retain(|cpu| binding.cpus.contains(cpu));
        if bound_cpus.is_empty() {
            // A synthetic machine need not have any of the real one's CPUs.
            bound_cpus = allowed;
        }
        let first = *bound_cpus.first().ok_or(Error::NoCpus)?;
        let cpu = if bound_cpus.contains(&binding.current) { binding.current } else { first };
        let home = cores.iter().find(|core| core.cpus.contains(&cpu)).ok_or(Error::NoCpus)?.numa;
        Ok(Host { caches: tree.caches_of(cpu), cores, bound_cpus, home, cpu_quota })
    }

    /// The cache sizes.
    pub fn caches(&self) -> Caches {
        self.caches
    }

    /// The cores that this process's cpuset allows, neighbours next to each other. The binding
    /// may be narrower.
    pub fn cores(&self) -> &[Core] {
        &self.cores
    }

    /// The [`cores`](Self::cores) that this process is bound to, each with only its bound CPUs.
    pub fn usable_cores(&self) -> Vec<Core> {
        let narrow = |core: &Core| {
            let cpus = core.cpus.iter().filter(|cpu| self.bound_cpus.binary_search(cpu).is_ok());
            Core { cpus: cpus.copied().collect(), ..*core }
        };
        self.cores.iter().map(narrow).filter(|core| !core.cpus.is_empty()).collect()
    }

    /// The CPUs of [`cores`](Self::cores) that this process is bound to, in ascending order;
    /// never empty.
    pub fn bound_cpus(&self) -> &[usize] {
        &self.bound_cpus
    }

    /// How many CPUs' worth of time the tightest enclosing cgroup grants, if any sets a limit.
    pub fn cpu_quota(&self) -> Option<f64> {
        self.cpu_quota
    }

    /// The NUMA node and last-level cache that the binding lies within.
    pub fn place(&self) -> Place {
        let cores = self.usable_cores();
        let common = |index_of: fn(&Core) -> usize| {
            let mut indexes = cores.iter().map(index_of);
            indexes.next().filter(|&first| indexes.all(|index| index == first))
        };
        Place { numa: common(|core| core.numa), cache: common(|core| core.cache) }
    }

    /// One CPU for each core that this process is bound to on its NUMA node, but no more than
    /// the quota can keep busy; never empty.
    pub fn local_cpus(&self) -> Vec<usize> {
        let most = self.cpu_quota.map_or(usize::MAX, |quota| (quota as usize).max(1));
        let local = self.usable_cores().into_iter().filter(|core| core.numa == self.home);
        local.map(|core| core.cpus[0]).take(most).collect()
    }

    /// The indexes in `names` of the network or RDMA devices (`eth0`, `mlx5_1`) that are nearest
    /// to this process. All of them if hwloc cannot tell them apart.
    ///
    /// Given a choice, this walks the PCI tree, which takes tens of milliseconds on a server.
    pub fn nearest_devices(&self, names: &[&str]) -> Vec<usize> {
        match (names.len() > 1).then(hwloc::Tree::load_with_devices) {
            Some(Ok(tree)) => tree.nearest_devices(names, &self.bound_cpus),
            _ => (0..names.len()).collect(),
        }
    }
}

/// Where the kernel lets a thread run, and where it runs now.
pub(crate) struct Binding {
    pub(crate) cpus: Vec<usize>,
    pub(crate) current: usize,
}

impl Binding {
    pub(crate) fn current() -> Self {
        Self { cpus: linux::affinity(), current: linux::current_cpu() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 2 NUMA nodes of 2 last-level caches of 2 cores of 2 CPUs.
    const SERVER: &str = "package:2 [numa] l3:2(size=16777216) l2:2(size=1048576) \
                          l1d:1(size=49152) core:1 pu:2";

    fn host(machine: &str, cpus: impl IntoIterator<Item = usize>, quota: Option<f64>) -> Host {
        let cpus: Vec<usize> = cpus.into_iter().collect();
        let binding = Binding { current: cpus[cpus.len() - 1], cpus };
        Host::new(&hwloc::Tree::synthetic(machine), &binding, quota).unwrap()
    }

    #[test]
    fn cores_and_caches_follow_the_machine() {
        let host = host(SERVER, 0..16, None);
        assert_eq!(host.cores().len(), 8);
        assert_eq!(host.cores()[6], Core { cpus: vec![12, 13], cache: 3, numa: 1, package: 1 });
        let Caches { line, l1, l2, last_level, last_level_sharers } = host.caches();
        assert_eq!((line, l1, l2), (64, 48 << 10, 1 << 20));
        assert_eq!((last_level, last_level_sharers), (16 << 20, 2));
    }

    #[test]
    fn a_place_is_what_the_whole_binding_shares() {
        let place = |cpus| host(SERVER, cpus, None).place();
        assert_eq!(place(12..16), Place { numa: Some(1), cache: Some(3) });
        assert_eq!(place(8..16), Place { numa: Some(1), cache: None });
        assert_eq!(place(7..9), Place { numa: None, cache: None });
    }

    #[test]
    fn local_cpus_are_one_a_core_on_the_current_node_within_the_quota() {
        assert_eq!(host(SERVER, 0..16, None).local_cpus(), [8, 10, 12, 14]);
        assert_eq!(host(SERVER, [1, 2, 3], None).local_cpus(), [1, 2]);
        assert_eq!(host(SERVER, 0..8, Some(2.5)).local_cpus(), [0, 2]);
        assert_eq!(host(SERVER, 0..8, Some(0.5)).local_cpus(), [0]);
    }

    #[test]
    fn a_bare_machine_still_has_cores_and_caches() {
        let host = host("pu:3", [99], None);
        assert_eq!(host.bound_cpus(), [0, 1, 2]);
        assert_eq!(host.cores()[2], Core { cpus: vec![2], cache: 0, numa: 0, package: 0 });
        assert!(host.caches().l1 > 0 && host.caches().last_level >= host.caches().l2);
    }

    #[test]
    fn the_report_names_cores_caches_binding_and_quota() {
        assert_eq!(
            host(SERVER, [0, 1, 2, 5], Some(1.5)).to_string(),
            "Cores       8 (16 CPUs)\n\
             Packages    2\n\
             NUMA nodes  2\n\
             Caches      L1 48 KiB, L2 1 MiB, last level 16 MiB shared by 2, lines of 64 B\n\
             Binding     CPUs 0-2,5\n\
             CPU quota   1.5"
        );
    }

    #[test]
    fn the_real_host_reports_a_new_binding() {
        let cpu = *Host::discover().unwrap().bound_cpus().last().unwrap();
        let bound = std::thread::spawn(move || {
            crate::bind_thread(&[cpu]).unwrap();
            Host::discover().unwrap()
        });
        let host = bound.join().unwrap();
        assert_eq!(host.bound_cpus(), [cpu]);
        assert_eq!(host.local_cpus(), [cpu]);
        assert_eq!(host.nearest_devices(&["absent0", "absent1"]), [0, 1]);
    }
}
