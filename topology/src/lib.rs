//! This host as hwloc sees it: cores, caches, NUMA nodes, binding and CPU quota.
