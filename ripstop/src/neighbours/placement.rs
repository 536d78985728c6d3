//! Which rank takes which node of a topology, so that few edges join two hosts.
//!
//! All ranks that ask get the same answer, and it is never worse than leaving them where they are.

use std::collections::BTreeMap;

use super::bisection::{Links, deal};
use super::{Grid, Topology};

/// The node that each rank takes, given the host of each, in a grid or a graph of as many nodes.
pub(crate) fn place(topology: &Topology, hosts: &[usize]) -> Vec<usize> {
    let edges = (0..hosts.len()).flat_map(|node| {
        topology.destinations(node).into_iter().flatten().map(move |other| (node, other, 1))
    });
    let grid = if let Topology::Cartesian(grid) = topology { Some(grid) } else { None };
    place_with(edges, grid, hosts)
}

/// The same for a graph of these edges, each with its two nodes and its weight.
pub(crate) fn place_edges(
    edges: impl Iterator<Item = (usize, usize, usize)>,
    hosts: &[usize],
) -> Vec<usize> {
    place_with(edges, None, hosts)
}

fn place_with(
    edges: impl Iterator<Item = (usize, usize, usize)>,
    grid: Option<&Grid>,
    hosts: &[usize],
) -> Vec<usize> {
    // Processes of different jobs may number the hosts differently, so only equality counts.
    let mut numbers = BTreeMap::new();
    let number = |&host| {
        let next = numbers.len();
        *numbers.entry(host).or_insert(next)
    };
    let present = Vec::from_iter(hosts.iter().map(number));
    let mut sizes = vec![0; numbers.len()];
    present.iter().for_each(|&host| sizes[host] += 1);
    let unmoved = Vec::from_iter(0..hosts.len());
    if sizes.len() <= 1 || sizes.len() == hosts.len() {
        return unmoved;
    }

    let links = Links::new(hosts.len(), edges);
    let owners = grid.and_then(|it| blocks(it, &sizes)).unwrap_or_else(|| deal(&links, &sizes));
    if links.cut(&owners) >= links.cut(&present) {
        return unmoved;
    }
    let mut nodes = vec![Vec::new(); sizes.len()];
    (0..hosts.len()).rev().for_each(|node| nodes[owners[node]].push(node));
    present
        .iter()
        .map(|&host| nodes[host].pop().expect("a host gets a node for each rank"))
        .collect()
}

/// The host of each node, if the hosts are of one size and blocks of that size tile the grid.
fn blocks(grid: &Grid, sizes: &[usize]) -> Option<Vec<usize>> {
    sizes.iter().all(|&size| size == sizes[0]).then_some(())?;
    let (_, shape) = best_shape(grid, 0, sizes[0])?;
    let host = |node| {
        let axes = grid.axes().iter().zip(&shape).zip(grid.coordinates(node));
        axes.fold(0, |host, ((axis, length), at)| host * (axis.side / length) + at / length)
    };
    Some((0..grid.size()).map(host).collect())
}

/// The fewest edges that blocks of `size` nodes cut in the dimensions from `first` on, and the
/// blocks' sides there.
fn best_shape(grid: &Grid, first: usize, size: usize) -> Option<(usize, Vec<usize>)> {
    let Some(axis) = grid.axes().get(first) else { return (size == 1).then(Default::default) };
    let lengths = (1..=size).filter(|&it| size.is_multiple_of(it) && axis.side.is_multiple_of(it));
    let shapes = lengths.filter_map(|length| {
        let (cut, rest) = best_shape(grid, first + 1, size / length)?;
        let blocks = axis.side / length;
        let planes = if axis.periodic && blocks > 1 { blocks } else { blocks - 1 };
        Some((cut + planes * grid.size() / axis.side, [vec![length], rest].concat()))
    });
    shapes.min()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::Axis;
    use super::*;

    /// How many of the edges join two hosts, once each rank has taken its node.
    fn cut(edges: &[(usize, usize, usize)], hosts: &[usize], nodes: &[usize]) -> usize {
        let host = |node| hosts[nodes.iter().position(|&it| it == node).unwrap()];
        edges.iter().filter(|&&(a, b, _)| host(a) != host(b)).map(|edge| edge.2).sum()
    }

    /// Before and after, with each edge counted once.
    fn cuts_of_grid(sides: &[usize], periodic: bool, sizes: &[usize]) -> [usize; 2] {
        let grid = Grid::new(sides.iter().map(|&side| Axis { side, periodic }).collect()).unwrap();
        let hosts = sizes.iter().enumerate().flat_map(|(host, &size)| vec![host; size]);
        let (hosts, mut edges) = (Vec::from_iter(hosts), Vec::new());
        for node in 0..grid.size() {
            edges.extend(
                (0..sides.len()).filter_map(|it| Some((node, grid.shift(node, it, 1)?, 1))),
            );
        }
        let unmoved = Vec::from_iter(0..grid.size());
        [unmoved, place(&Topology::Cartesian(grid), &hosts)].map(|it| cut(&edges, &hosts, &it))
    }

    #[test]
    fn a_grid_is_cut_into_blocks() {
        assert_eq!(cuts_of_grid(&[6, 6], false, &[4; 9]), [36, 24]);
        assert_eq!(cuts_of_grid(&[16, 16], true, &[16; 16]), [256, 128]);
        assert_eq!(cuts_of_grid(&[8, 8, 8], true, &[64; 8]), [512, 384]);
        assert_eq!(cuts_of_grid(&[2, 8], false, &[8, 8]), [8, 2]);
    }

    #[test]
    fn hosts_of_different_sizes_get_compact_parts() {
        let [before, after] = cuts_of_grid(&[16, 16], false, &[[15, 17]; 8].concat());
        // Blocks of 16 would cut 96.
        assert!(before >= 240 && after <= 120, "{before} and {after}");
    }

    #[test]
    fn heavy_edges_stay_inside_hosts() {
        let light = (0..12).map(|node| (node, (node + 1) % 12, 1));
        let edges = Vec::from_iter(light.chain((0..12).map(|node| (node, (node + 3) % 12, 100))));
        let hosts = Vec::from_iter((0..12).map(|rank| rank / 4));
        assert_eq!(cut(&edges, &hosts, &place_edges(edges.iter().copied(), &hosts)), 12);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn each_node_is_taken_once_and_no_more_is_cut(
            hosts in prop::collection::vec(0..5_usize, 1..24),
            edges in prop::collection::vec((0..24_usize, 0..24_usize, 0..9_usize), 0..60),
        ) {
            let size = hosts.len();
            let edges = Vec::from_iter(edges.iter().map(|&(a, b, it)| (a % size, b % size, it)));
            let (mut nodes, unmoved) =
                (place_edges(edges.iter().copied(), &hosts), Vec::from_iter(0..size));
            prop_assert!(cut(&edges, &hosts, &nodes) <= cut(&edges, &hosts, &unmoved));
            nodes.sort_unstable();
            prop_assert_eq!(nodes, unmoved);
        }
    }
}
