//! The parts of a host that a thread is bound within.

use crate::error::Error;
use crate::hardware::Resource;
use crate::host::{Binding, Host};
use crate::hwloc;

impl Resource {
    /// Each kind that this host has, for the calling thread as it is bound now.
    pub fn of_this_thread() -> Result<Vec<Self>, Error> {
        let tree = hwloc::Tree::load()?;
        Ok(tree.resources(Host::new(&tree, &Binding::current(), None)?.bound_cpus()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_binding_is_within_the_parts_that_hold_all_of_it() {
        let tree = hwloc::Tree::synthetic("package:2 [numa] l3:2 core:2 pu:2");
        let found = tree.resources(&[12, 14]).into_iter().map(|it| (it.name, it.instance));
        let within = [("Package", Some(1)), ("NUMANode", Some(1)), ("L3Cache", Some(3))];
        assert!(found.eq(within.into_iter().chain([("Core", None), ("PU", None)])));
    }
}
