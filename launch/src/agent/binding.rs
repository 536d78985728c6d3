//! Choosing the CPUs of each rank on this host.

use std::collections::BTreeSet;

use ripstop_topology::Core;

use crate::request::{BindTo, Binding, Level, Pin};

/// Past this many jobs on every core, it matters little which ones the next takes.
const JOBS_PER_CORE: usize = 8;

/// The CPUs of each of `ranks` ranks, or none for a rank that stays unbound.
///
/// `claim` is given cores and a number of earlier jobs, and returns whether this job can be the
/// next there.
pub(super) fn choose_cpus(
    cores: &[Core],
    ranks: usize,
    binding: &Binding,
    claim: impl FnMut(&[&Core], usize) -> bool,
) -> Result<Vec<Vec<usize>>, String> {
    if !binding.pins.is_empty() {
        return follow_pins(cores, ranks, &binding.pins, claim);
    }
    let width = binding.cores_per_rank.map_or(1, usize::from);
    let fits = ranks.saturating_mul(width) <= cores.len();
    let target = binding.to.unwrap_or(if fits { BindTo::Core } else { BindTo::None });
    if target == BindTo::None || cores.is_empty() {
        let allowed = cores.iter().filter(|_| binding.cpu_set.is_some());
        return Ok(vec![allowed.flat_map(|core| core.cpus.iter().copied()).collect(); ranks]);
    }
    let mut sets =
        least_used(core_sets(cores, width.min(cores.len()), ranks, binding), ranks, claim);
    if binding.in_core_order {
        sets.sort_by_key(|set| cores.iter().position(|core| core == set[0]));
    }
    let cpus_of = |rank: usize| {
        let set = &sets[rank % sets.len()];
        let around = |level: Level| {
            let near = cores
                .iter()
                .filter(|core| set.iter().any(|own| level.part(own) == level.part(core)));
            near.flat_map(|core| core.cpus.iter().copied()).collect()
        };
        match target {
            // A core's second thread is used only when every core's first is taken.
            BindTo::Thread => {
                set.iter().map(|core| core.cpus[rank / sets.len() % core.cpus.len()]).collect()
            }
            BindTo::Core | BindTo::None => {
                set.iter().flat_map(|core| core.cpus.iter().copied()).collect()
            }
            BindTo::Cache => around(Level::Cache),
            BindTo::Numa => around(Level::Numa),
            BindTo::Package => around(Level::Package),
        }
    };
    Ok((0..ranks).map(cpus_of).collect())
}

fn follow_pins(
    cores: &[Core],
    ranks: usize,
    pins: &[Pin],
    mut claim: impl FnMut(&[&Core], usize) -> bool,
) -> Result<Vec<Vec<usize>>, String> {
    let cpus = pins.iter().cycle().take(ranks).map(|pin| pin.cpus(cores));
    let cpus = cpus.collect::<Result<Vec<_>, _>>()?;
    let is_used = |core: &&Core| cpus.iter().flatten().any(|cpu| core.cpus.contains(cpu));
    for core in cores.iter().filter(is_used) {
        // The user has chosen, so this only keeps later jobs away.
        let _ = (0..JOBS_PER_CORE).any(|earlier| claim(&[core], earlier));
    }
    Ok(cpus)
}

/// The `wanted` of `sets` that the fewest other jobs use, in their order.
fn least_used(
    sets: Vec<Vec<&Core>>,
    wanted: usize,
    mut claim: impl FnMut(&[&Core], usize) -> bool,
) -> Vec<Vec<&Core>> {
    let mut chosen = BTreeSet::new();
    for earlier in 0..=JOBS_PER_CORE {
        for (index, set) in sets.iter().enumerate() {
            let is_needed = chosen.len() < wanted && !chosen.contains(&index);
            if is_needed && (earlier == JOBS_PER_CORE || claim(set, earlier)) {
                chosen.insert(index);
            }
        }
    }
    chosen.into_iter().map(|index| sets[index].clone()).collect()
}

/// Disjoint sets of `width` cores, in the order in which ranks get them.
fn core_sets<'a>(
    cores: &'a [Core],
    width: usize,
    ranks: usize,
    binding: &Binding,
) -> Vec<Vec<&'a Core>> {
    let packed = || cores.chunks_exact(width).map(|set| set.iter().collect()).collect();
    let Some(level) = binding.spread_over else { return packed() };
    let mut sorted: Vec<&Core> = cores.iter().collect();
    sorted.sort_by_key(|core| level.part(core));
    let parts = sorted.chunk_by(|a, b| level.part(a) == level.part(b));
    let mut turns: Vec<_> = parts.flat_map(|part| part.chunks_exact(width).enumerate()).collect();
    turns.sort_by_key(|&(index, _)| index / binding.per_part.map_or(1, usize::from));
    // Sets that keep within one part may be too few, where sets that straddle them are not.
    if turns.len() < ranks.min(cores.len() / width) {
        return packed();
    }
    turns.into_iter().map(|(_, set)| set.to_vec()).collect()
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroUsize;

    use super::*;

    /// Two packages of four cores, in pairs that share a cache. Core `c` has CPUs `c` and `c + 8`.
    fn cpus(ranks: usize, binding: Binding) -> Vec<Vec<usize>> {
        let core =
            |c: usize| Core { cpus: vec![c, c + 8], cache: c / 2, numa: c / 4, package: c / 4 };
        choose_cpus(&(0..8).map(core).collect::<Vec<_>>(), ranks, &binding, |_, _| true).unwrap()
    }

    fn to(target: BindTo) -> Binding {
        Binding { to: Some(target), ..Binding::default() }
    }

    #[test]
    fn ranks_get_cores_only_if_all_fit() {
        assert_eq!(cpus(2, Binding::default()), [[0, 8], [1, 9]]);
        assert_eq!(cpus(9, Binding::default()), [[0; 0]; 9]);
        assert_eq!(cpus(9, to(BindTo::Core))[8], [0, 8]);
    }

    #[test]
    fn threaded_ranks_get_several_cores() {
        let wide = Binding { cores_per_rank: NonZeroUsize::new(3), ..Binding::default() };
        assert_eq!(cpus(2, wide.clone()), [[0, 8, 1, 9, 2, 10], [3, 11, 4, 12, 5, 13]]);
        assert_eq!(cpus(3, wide.clone()), [[0; 0]; 3]);
        assert_eq!(
            cpus(2, Binding { spread_over: Some(Level::Numa), ..wide })[1],
            [4, 12, 5, 13, 6, 14]
        );
    }

    #[test]
    fn second_threads_are_used_last() {
        assert_eq!(cpus(10, to(BindTo::Thread)).concat(), [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]);
    }

    #[test]
    fn ranks_spread_over_packages_in_turns_or_in_blocks() {
        let spread = Binding { spread_over: Some(Level::Package), ..to(BindTo::Thread) };
        assert_eq!(cpus(4, spread.clone()).concat(), [0, 4, 1, 5]);
        assert_eq!(
            cpus(4, Binding { per_part: NonZeroUsize::new(2), ..spread }).concat(),
            [0, 1, 4, 5]
        );
    }

    #[test]
    fn a_wider_binding_covers_the_part_around_the_core() {
        assert_eq!(cpus(3, to(BindTo::Cache)), [[0, 8, 1, 9], [0, 8, 1, 9], [2, 10, 3, 11]]);
        assert_eq!(cpus(5, to(BindTo::Package))[4], [4, 12, 5, 13, 6, 14, 7, 15]);
    }
}
