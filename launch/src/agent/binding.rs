//! Choosing the CPUs of each rank on this host.

use ripstop_topology::{Core, Host};

use crate::Error;
use crate::request::{BindTo, Binding, Level};

/// The CPUs of each of `ranks` ranks, or none for a rank that stays unbound.
pub(super) fn choose_cpus(cores: &[Core], ranks: usize, binding: Binding) -> Vec<Vec<usize>> {
    let width = binding.cores_per_rank.map_or(1, usize::from);
    let fits = ranks.saturating_mul(width) <= cores.len();
    let target = binding.to.unwrap_or(if fits { BindTo::Core } else { BindTo::None });
    if target == BindTo::None || cores.is_empty() {
        return vec![Vec::new(); ranks];
    }
    let homes = homes(cores, width.min(cores.len()), ranks, binding.spread_over);
    let cpus_of = |rank: usize| {
        let home = &homes[rank % homes.len()];
        let around = |level| {
            let near = cores
                .iter()
                .filter(|core| home.iter().any(|own| part(own, level) == part(core, level)));
            near.flat_map(|core| core.cpus.iter().copied()).collect()
        };
        match target {
            // A core's second thread is used only when every core's first is taken.
            BindTo::Thread => {
                home.iter().map(|core| core.cpus[rank / homes.len() % core.cpus.len()]).collect()
            }
            BindTo::Core | BindTo::None => {
                home.iter().flat_map(|core| core.cpus.iter().copied()).collect()
            }
            BindTo::Cache => around(Level::Cache),
            BindTo::Numa => around(Level::Numa),
            BindTo::Package => around(Level::Package),
        }
    };
    (0..ranks).map(cpus_of).collect()
}

/// The cores that this process may use, so that a job under `taskset` stays where it was put.
pub(crate) fn usable_cores() -> Result<Vec<Core>, Error> {
    let host = Host::discover()?;
    let mut cores = host.cores().to_vec();
    cores.retain_mut(|core| {
        core.cpus.retain(|cpu| host.bound_cpus().contains(cpu));
        !core.cpus.is_empty()
    });
    Ok(cores)
}

/// Disjoint sets of `width` cores, in the order in which ranks get them.
fn homes(
    cores: &[Core],
    width: usize,
    ranks: usize,
    spread_over: Option<Level>,
) -> Vec<Vec<&Core>> {
    let packed = || cores.chunks_exact(width).map(|home| home.iter().collect()).collect();
    let Some(level) = spread_over else { return packed() };
    let mut sorted: Vec<&Core> = cores.iter().collect();
    sorted.sort_by_key(|core| part(core, level));
    let parts = sorted.chunk_by(|a, b| part(a, level) == part(b, level));
    let mut turns: Vec<_> = parts.flat_map(|part| part.chunks_exact(width).enumerate()).collect();
    turns.sort_by_key(|&(turn, _)| turn);
    // Homes that keep within one part may be too few, where homes that straddle them are not.
    if turns.len() < ranks.min(cores.len() / width) {
        return packed();
    }
    turns.into_iter().map(|(_, home)| home.to_vec()).collect()
}

fn part(core: &Core, level: Level) -> usize {
    match level {
        Level::Cache => core.cache,
        Level::Numa => core.numa,
        Level::Package => core.package,
    }
}
