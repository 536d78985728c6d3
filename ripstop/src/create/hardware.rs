//! Which of a communicator's ranks are bound within the same package, cache, core and so on.

use std::sync::Arc;

use ripstop_topology::{RESOURCE_NAMES, Resource};
use rustc_hash::FxHashSet;

use crate::Result;
use crate::collective::Collectives;
use crate::collective::setup::Allgather;
use crate::communicator::{Kind, Mode};

/// hwloc's name for a host, which comes before the [`RESOURCE_NAMES`].
const MACHINE: &str = "Machine";
const LEVELS: usize = 1 + RESOURCE_NAMES.len();
/// Stands for the instance of a rank that is not within one.
const NONE: usize = usize::MAX;

/// Where the ranks of a communicator were bound when they were asked.
pub struct Bindings {
    /// For each member that takes part, its host and then its instance of each resource there.
    all: Vec<[usize; LEVELS]>,
    mine: [usize; LEVELS],
}

impl Bindings {
    /// A rank that takes no part does not look at its hardware, which takes milliseconds.
    pub(crate) fn gather(on: &Arc<Collectives>, takes_part: bool) -> Result<Self> {
        let (mut mine, resources) = ([NONE; LEVELS], takes_part.then(Resource::of_this_thread));
        // The others must not be left waiting.
        if let Some(Ok(resources)) = &resources {
            mine[0] = 0;
            for Resource { name, instance } in resources {
                mine[level(name).expect("it is one of the names")] = instance.unwrap_or(NONE);
            }
        }
        let mut all = Allgather::start(on, Kind::Split, Mode::Blocking, mine)?.wait()?;
        resources.transpose()?;
        for (binding, rank) in all.iter_mut().zip(on.members.everyone.job_ranks()) {
            if binding[0] != NONE {
                binding[0] = on.process().place(rank).host;
            }
        }
        let mine = all[on.members.flat_rank()];
        all.retain(|binding| binding[0] != NONE);
        Ok(Self { all, mine })
    }

    /// A number that just the ranks within this one's instance of the resource get. `None` if it is
    /// not within one, or hwloc has no such name.
    pub fn colour(&self, resource: &str) -> Option<u32> {
        let level = level(resource)?;
        let mine = instance(&self.mine, level)?;
        self.all.iter().position(|it| instance(it, level) == Some(mine)).map(|first| first as u32)
    }

    /// The resource that divides the ranks into the fewest parts, but more than one. One that every
    /// rank is within comes before one that leaves some out.
    pub fn largest_divider(&self) -> Option<&'static str> {
        let rate = |(level, name)| {
            let within = Vec::from_iter(self.all.iter().filter_map(|it| instance(it, level)));
            let (left_out, parts) =
                (self.all.len() - within.len(), FxHashSet::from_iter(within).len());
            (parts > 0 && parts + left_out > 1).then_some((left_out, parts, level, name))
        };
        names().enumerate().filter_map(rate).min().map(|(.., name)| name)
    }
}

/// Each kind of resource that this host has, and whether the calling thread is bound within one.
pub fn bound_resources() -> Result<Vec<(&'static str, bool)>> {
    let resources = Resource::of_this_thread()?.into_iter();
    let within = resources.map(|Resource { name, instance }| (name, instance.is_some()));
    Ok([(MACHINE, true)].into_iter().chain(within).collect())
}

fn names() -> impl Iterator<Item = &'static str> {
    [MACHINE].into_iter().chain(RESOURCE_NAMES)
}

fn level(resource: &str) -> Option<usize> {
    names().position(|name| name.eq_ignore_ascii_case(resource))
}

fn instance(binding: &[usize; LEVELS], level: usize) -> Option<(usize, usize)> {
    (binding[level] != NONE).then_some((binding[0], binding[level]))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each rank is a host, a package and a core.
    fn bindings(ranks: &[[usize; 3]]) -> Bindings {
        let all = Vec::from_iter(ranks.iter().map(|known| {
            let mut binding = [NONE; LEVELS];
            for (name, &instance) in [MACHINE, "Package", "Core"].iter().zip(known) {
                binding[level(name).unwrap()] = instance;
            }
            binding
        }));
        Bindings { mine: all[all.len() - 1], all }
    }

    #[test]
    fn the_largest_resource_that_divides_the_ranks_is_chosen() {
        let divider = |ranks| bindings(ranks).largest_divider();
        assert_eq!(divider(&[[0, 0, 0], [0, 1, 4], [1, 0, 0]]), Some("Machine"));
        assert_eq!(divider(&[[0, 0, 0], [0, 1, 4], [0, 1, 5]]), Some("Package"));
        assert_eq!(divider(&[[0, 1, 4], [0, 1, 5]]), Some("Core"));
        assert_eq!(divider(&[[0, 1, 4], [0, 1, NONE]]), Some("Core"));
        assert_eq!(divider(&[[0, 1, NONE], [0, 1, NONE]]), None);
        assert_eq!(divider(&[[0, 1, 4]]), None);
    }

    #[test]
    fn instances_of_one_number_on_two_hosts_are_told_apart() {
        let bindings = bindings(&[[0, 1, 4], [1, 1, 5], [1, 1, NONE]]);
        assert_eq!(
            ["package", "Core", "Rack"].map(|it| bindings.colour(it)),
            [Some(1), None, None]
        );
    }
}
