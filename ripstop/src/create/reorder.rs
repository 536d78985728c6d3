//! Making a communicator with a topology whose ranks are numbered so that neighbours share a host.
//!
//! The topology stays as it was given, and a rank's new number is the node that it takes there.

use std::sync::Arc;

use super::split::split;
use super::topology::{post_edges, rank_in};
use crate::Result;
use crate::collective::Collectives;
use crate::collective::setup::bcast;
use crate::communicator::Communicator;
use crate::neighbours::{DistGraph, Edge, Topology, place, place_edges};

/// Stands for an edge that leads nowhere.
const NOBODY: usize = usize::MAX;

pub(crate) fn with_reordered_topology(
    parent: &Arc<Collectives>,
    topology: Topology,
) -> Result<Option<Arc<Collectives>>> {
    let node = reordered_rank_in(parent, &topology)?;
    let (topology, node) = match topology {
        Topology::DistGraph(graph) => {
            let (graph, node) = swap_parts(parent, graph)?;
            (Topology::DistGraph(graph), Some(node))
        }
        known => (known, node),
    };
    split(parent, node.map(|_| 0), node.unwrap_or(0) as i64, node.map(|node| (topology, node)))
}

/// It needs no other rank, so in a distributed graph it gives the present number.
pub(crate) fn reordered_rank_in(
    parent: &Communicator,
    topology: &Topology,
) -> Result<Option<usize>> {
    Ok(rank_in(parent, topology)?.map(|rank| match topology.size() {
        Some(nodes) => place(topology, &hosts(parent)[..nodes])[rank],
        None => rank,
    }))
}

/// Has rank 0 place the whole graph. Gives this rank's node and its edges, which the rank that had
/// that number has sent it.
fn swap_parts(parent: &Arc<Collectives>, graph: DistGraph) -> Result<(DistGraph, usize)> {
    let only_to = |rank: usize, list| {
        let mut lists = vec![Vec::new(); parent.size()];
        lists[rank] = list;
        post_edges(parent, &lists)
    };
    let (me, mut nodes) = (parent.rank(), vec![0; parent.size()]);
    let leaving = graph.destinations.iter().filter_map(|it| Some([me, it.rank?, it.weight]));
    let all = only_to(0, leaving.collect())?;
    if me == 0 {
        nodes = place_edges(all.iter().map(|&[a, b, weight]| (a, b, weight)), &hosts(parent));
    }
    bcast(parent, &mut nodes, 0)?;

    let heir = nodes.iter().position(|&node| node == me).expect("each node is taken");
    let sides = [&graph.sources, &graph.destinations].into_iter().enumerate();
    let mine = sides.flat_map(|(side, edges)| {
        edges.iter().map(move |edge| [side, edge.rank.unwrap_or(NOBODY), edge.weight])
    });
    let mut sides = [Vec::new(), Vec::new()];
    for [side, rank, weight] in only_to(heir, mine.collect())? {
        sides[side].push(Edge { rank: Some(rank).filter(|&rank| rank != NOBODY), weight });
    }
    let [sources, destinations] = sides;
    Ok((DistGraph { sources, destinations, ..graph }, nodes[me]))
}

fn hosts(parent: &Communicator) -> Vec<usize> {
    parent.group().job_ranks().map(|rank| parent.process().place(rank).host).collect()
}
