//! Questions put to hwloc's tree of objects.

use hwlocality::Topology;
use hwlocality::cpu::cpuset::CpuSet;
use hwlocality::object::TopologyObject;
use hwlocality::object::attributes::ObjectAttributes;
use hwlocality::object::types::ObjectType;
use hwlocality::topology::builder::{BuildFlags, TopologyBuilder, TypeFilter};

use crate::error::Error;
use crate::hardware::{Caches, Core, RESOURCE_NAMES, Resource};

/// For hosts that hide their caches, as some virtual machines do.
const ASSUMED: Caches =
    Caches { line: 64, l1: 32 << 10, l2: 512 << 10, last_level: 2 << 20, last_level_sharers: 1 };

/// `x86` visits every CPU in turn, queueing behind ranks that spin there, to learn what the kernel
/// has already said. The others would start GPU runtimes and open displays in a search for NICs.
const UNWANTED: [&str; 7] = ["x86", "cuda", "gl", "levelzero", "nvml", "opencl", "rsmi"];

/// The whole host, including the parts that this process's cpuset forbids.
pub(crate) struct Tree(Topology);

impl Tree {
    pub(crate) fn load() -> Result<Tree, Error> {
        Tree::build(Topology::builder())
    }

    pub(crate) fn load_with_devices() -> Result<Tree, Error> {
        let builder = Topology::builder().with_io_type_filter(TypeFilter::KeepImportant);
        Tree::build(builder.map_err(refused)?)
    }

    fn build(mut builder: TopologyBuilder) -> Result<Tree, Error> {
        for component in UNWANTED {
            // Naming one that is not installed is an error, which costs the builder.
            if Topology::builder().without_component(component).is_ok() {
                builder = builder.without_component(component).map_err(refused)?;
            }
        }
        let builder = builder.with_flags(BuildFlags::INCLUDE_DISALLOWED).map_err(refused)?;
        builder.build().map(Tree).map_err(refused)
    }

    /// The allowed cores. Where hwloc sees none, each CPU counts as one.
    pub(crate) fn cores(&self) -> Vec<Core> {
        let allowed = self.0.allowed_cpuset();
        let mut cores: Vec<Core> = Vec::new();
        let mut previous = None;
        for unit in self.0.objects_with_type(ObjectType::PU) {
            let Some(cpu) = unit.os_index().filter(|&cpu| allowed.is_set(cpu)) else { continue };
            let owner = ancestor(unit, ObjectType::Core).unwrap_or(unit).global_persistent_index();
            if previous.replace(owner) != Some(owner) {
                let package = ancestor(unit, ObjectType::Package).map_or(0, |p| p.logical_index());
                let cache = data_caches(unit).last().map_or(package, |c| c.logical_index());
                cores.push(Core { cpus: Vec::new(), cache, numa: numa_node(unit), package });
            }
            if let Some(core) = cores.last_mut() {
                core.cpus.push(cpu);
            }
        }
        cores
    }

    pub(crate) fn caches_of(&self, cpu: usize) -> Caches {
        let mut caches = ASSUMED;
        let unit = self.0.objects_with_type(ObjectType::PU).find(|u| u.os_index() == Some(cpu));
        for cache in unit.into_iter().flat_map(data_caches) {
            let Some(ObjectAttributes::Cache(attributes)) = cache.attributes() else { continue };
            let Some(size) = attributes.size().map(|size| size.get() as usize) else { continue };
            match attributes.depth() {
                1 => caches.l1 = size,
                2 => caches.l2 = size,
                _ => {}
            }
            if attributes.depth() == 1 {
                caches.line = attributes.line_size().map_or(ASSUMED.line, |line| line.get());
            } else {
                caches.last_level = size;
                caches.last_level_sharers = cores_under(cache).max(1);
            }
        }
        caches
    }

    /// Each kind of part that the host has, with the one that holds all of `cpus`.
    pub(crate) fn resources(&self, cpus: &[usize]) -> Vec<Resource> {
        use ObjectType::{Core, Die, L1Cache, L2Cache, L3Cache, NUMANode, PU, Package};
        let holds_all = |part: &&TopologyObject| {
            part.cpuset().is_some_and(|own| cpus.iter().all(|&cpu| own.is_set(cpu)))
        };
        let kinds = [Package, Die, NUMANode, L3Cache, L2Cache, Core, L1Cache, PU];
        let resource = |(name, kind)| {
            self.0.objects_with_type(kind).next()?;
            let holder = self.0.objects_with_type(kind).find(holds_all);
            Some(Resource { name, instance: holder.map(TopologyObject::logical_index) })
        };
        RESOURCE_NAMES.into_iter().zip(kinds).filter_map(resource).collect()
    }

    /// The indexes of the `names` whose devices hang nearest to `cpus`.
    pub(crate) fn nearest_devices(&self, names: &[&str], cpus: &[usize]) -> Vec<usize> {
        let mut bound = CpuSet::new();
        cpus.iter().for_each(|&cpu| bound.set(cpu));
        let distances: Vec<_> = names.iter().map(|name| self.distance(name, &bound)).collect();
        let least = distances.iter().flatten().min().copied();
        (0..names.len()).filter(|&index| distances[index] == least).collect()
    }

    /// How many CPUs lie under the smallest object that holds both the device and one of `bound`.
    fn distance(&self, name: &str, bound: &CpuSet) -> Option<usize> {
        let named = |device: &&TopologyObject| {
            device.name().is_some_and(|own| own.to_bytes() == name.as_bytes())
        };
        let device = self.0.os_devices().find(named)?;
        let mut sets = device.ancestors().filter_map(TopologyObject::cpuset);
        sets.find(|set| set.intersects(bound))?.weight()
    }

    #[cfg(test)]
    pub(crate) fn synthetic(description: &str) -> Tree {
        Tree::build(Topology::builder().from_synthetic(description).unwrap()).unwrap()
    }
}

fn refused(cause: impl std::fmt::Display) -> Error {
    Error::Hwloc(cause.to_string())
}

fn ancestor(object: &TopologyObject, kind: ObjectType) -> Option<&TopologyObject> {
    object.first_ancestor_with_type(kind)
}

/// From the first level to the last.
fn data_caches(unit: &TopologyObject) -> impl Iterator<Item = &TopologyObject> {
    unit.ancestors().filter(|object| object.object_type().is_cpu_data_cache())
}

/// NUMA nodes hang beside the tree, not in it; of several, the first is ordinary memory.
fn numa_node(unit: &TopologyObject) -> usize {
    let nearest = unit.ancestors().find_map(|object| object.memory_children().next());
    nearest.map_or(0, TopologyObject::logical_index)
}

fn cores_under(object: &TopologyObject) -> usize {
    match object.object_type() {
        ObjectType::Core | ObjectType::PU => 1,
        _ => object.normal_children().map(cores_under).sum(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two packages of one CPU, each with the named RDMA devices.
    fn machine_with(devices: [&[&str]; 2]) -> Tree {
        let sets = |cpus: usize| {
            format!(r#"cpuset="{cpus:#x}" complete_cpuset="{cpus:#x}" "#)
                + r#"nodeset="0x1" complete_nodeset="0x1""#
        };
        let mut xml = format!(
            r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0"><object type="Machine" os_index="0" {all}>
<object type="NUMANode" os_index="0" {all}/>"#,
            all = sets(3)
        );
        for (index, names) in devices.iter().enumerate() {
            let own = format!(r#"os_index="{index}" {}"#, sets(1 << index));
            xml += &format!(r#"<object type="Package" {own}><object type="PU" {own}/>"#);
            for name in *names {
                xml += &format!(r#"<object type="OSDev" name="{name}" osdev_type="3"/>"#);
            }
            xml += "</object>";
        }
        xml += "</object></topology>";
        let builder = Topology::builder().from_xml(&xml).unwrap();
        Tree::build(builder.with_io_type_filter(TypeFilter::KeepAll).unwrap()).unwrap()
    }

    #[test]
    fn the_nearest_devices_share_the_smallest_part_of_the_machine() {
        let tree = machine_with([&["mlx5_0"], &["mlx5_1", "mlx5_2"]]);
        let names = ["unknown", "mlx5_0", "mlx5_1", "mlx5_2"];
        assert_eq!(tree.nearest_devices(&names, &[0]), [1]);
        assert_eq!(tree.nearest_devices(&names, &[1]), [2, 3]);
        assert_eq!(tree.nearest_devices(&names, &[0, 1]), [1, 2, 3]);
        assert_eq!(tree.nearest_devices(&names[..2], &[1]), [1]);
    }
}
