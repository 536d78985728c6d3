//! Making communicators that have a topology.

use std::sync::Arc;

use bytemuck::Pod;

use super::split::split;
use crate::collective::Collectives;
use crate::collective::setup::alltoall;
use crate::communicator::Communicator;
use crate::error::ensure;
use crate::neighbours::{DistGraph, Edge, Topology};
use crate::{Error, ErrorKind, Result};

pub(crate) fn with_topology(
    parent: &Arc<Collectives>,
    topology: Topology,
) -> Result<Option<Arc<Collectives>>> {
    let rank = rank_in(parent, &topology)?;
    split(parent, rank.map(|_| 0), 0, rank.map(|rank| (topology, rank)))
}

pub(crate) fn rank_in(parent: &Communicator, topology: &Topology) -> Result<Option<usize>> {
    ensure!(!parent.is_inter(), Communicator, "an intercommunicator cannot have a topology");
    let size = parent.size();
    let nodes = topology.size().unwrap_or(size);
    ensure!(
        nodes <= size,
        Argument,
        "the topology has {nodes} ranks, but the communicator only {size}"
    );
    Ok(Some(parent.rank()).filter(|&rank| rank < nodes))
}

pub(crate) fn slice_grid(parent: &Arc<Collectives>, keep: &[bool]) -> Result<Arc<Collectives>> {
    let Some(Topology::Cartesian(grid)) = parent.topology() else {
        return Err(Error::new(ErrorKind::Topology, "the communicator has no grid to slice"));
    };
    let dimensions = grid.axes().len();
    ensure!(
        keep.len() == dimensions,
        Argument,
        "the grid has {dimensions} dimensions to keep or drop"
    );
    let (slice, number, place) = grid.slice(parent.rank(), keep);
    let made = split(parent, Some(number as u32), 0, Some((Topology::Cartesian(slice), place)))?;
    Ok(made.expect("every rank has a colour"))
}

pub(crate) fn deal_edges(parent: &Arc<Collectives>, edges: &[(usize, Edge)]) -> Result<DistGraph> {
    ensure!(!parent.is_inter(), Communicator, "an intercommunicator cannot have a topology");
    let (mut leaving, mut arriving) =
        (vec![Vec::new(); parent.size()], vec![Vec::new(); parent.size()]);
    for &(tail, Edge { rank, weight }) in edges {
        let Some(head) = rank.filter(|&head| head.max(tail) < parent.size()) else {
            return Err(Error::new(
                ErrorKind::Rank,
                "an edge must join two of the communicator's ranks",
            ));
        };
        leaving[tail].push([head, weight]);
        arriving[head].push([tail, weight]);
    }
    let deal = |lists: &[Vec<[usize; 2]>]| -> Result<_> {
        let edges = post_edges(parent, lists)?.into_iter();
        Ok(edges.map(|[rank, weight]| Edge { rank: Some(rank), weight }).collect())
    };
    let (sources, destinations) = (deal(&arriving)?, deal(&leaving)?);
    Ok(DistGraph { sources, destinations, weighted: true })
}

/// Sends each rank its list, and joins the lists that come back.
pub(super) fn post_edges<T: Pod + Send>(
    parent: &Arc<Collectives>,
    lists: &[Vec<T>],
) -> Result<Vec<T>> {
    let lengths: Vec<_> = lists.iter().map(|list| vec![list.len()]).collect();
    let lengths = alltoall(parent, &lengths, &vec![1; lists.len()])?.concat();
    Ok(alltoall(parent, lists, &lengths)?.concat())
}
