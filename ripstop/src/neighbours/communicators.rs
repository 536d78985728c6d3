//! Making communicators that have a topology.

use super::{DistGraph, Edge, Topology};
use crate::error::ensure;
use crate::raw::{Blocks, Buffer, Collective, Communicator};
use crate::{Error, ErrorKind, Result};

impl Communicator {
    /// A communicator of as many of the first ranks as `topology` has room for; the rest get none.
    /// It is collective.
    pub fn with_topology(&self, topology: Topology) -> Result<Option<Self>> {
        let colour = self.rank_in(&topology)?.map(|_| 0);
        self.split_with_topology(colour, 0, Some(topology))
    }

    /// The rank that [`with_topology`](Self::with_topology) would give this one.
    pub fn rank_in(&self, topology: &Topology) -> Result<Option<usize>> {
        ensure!(!self.is_inter(), Communicator, "an intercommunicator cannot have a topology");
        let size = self.size();
        let nodes = match topology {
            Topology::Cartesian(grid) => grid.size(),
            Topology::Graph(graph) => graph.size(),
            Topology::DistGraph(_) => size,
        };
        ensure!(
            nodes <= size,
            Argument,
            "the topology has {nodes} ranks, but the communicator only {size}"
        );
        Ok(Some(self.rank()).filter(|&rank| rank < nodes))
    }

    /// The slice of this communicator's grid that holds this rank and spans the dimensions to
    /// `keep`. It is collective.
    pub fn slice_grid(&self, keep: &[bool]) -> Result<Self> {
        let Some(Topology::Cartesian(grid)) = self.topology() else {
            return Err(Error::new(ErrorKind::Topology, "the communicator has no grid to slice"));
        };
        let dimensions = grid.axes().len();
        ensure!(
            keep.len() == dimensions,
            Argument,
            "the grid has {dimensions} dimensions to keep or drop"
        );
        let (slice, number) = grid.slice(self.rank(), keep);
        let made =
            self.split_with_topology(Some(number as u32), 0, Some(Topology::Cartesian(slice)))?;
        Ok(made.expect("every rank has a colour"))
    }

    /// Tells each edge, given with the rank that it leaves, to both of its ends, and returns this
    /// rank's part of the graph. It is collective. Edges are listed in the order of the ranks that
    /// gave them.
    pub fn deal_edges(&self, edges: &[(usize, Edge)]) -> Result<DistGraph> {
        ensure!(!self.is_inter(), Communicator, "an intercommunicator cannot have a topology");
        let (mut leaving, mut arriving) =
            (vec![Vec::new(); self.size()], vec![Vec::new(); self.size()]);
        for &(tail, Edge { rank, weight }) in edges {
            let Some(head) = rank.filter(|&head| head.max(tail) < self.size()) else {
                return Err(Error::new(
                    ErrorKind::Rank,
                    "an edge must join two of the communicator's ranks",
                ));
            };
            leaving[tail].push([head, weight]);
            arriving[head].push([tail, weight]);
        }
        let (sources, destinations) = (self.post_edges(&arriving)?, self.post_edges(&leaving)?);
        Ok(DistGraph { sources, destinations, weighted: true })
    }

    /// Sends each rank its list of (rank, weight), and joins the lists that come back.
    fn post_edges(&self, lists: &[Vec<[usize; 2]>]) -> Result<Vec<Edge>> {
        let lengths: Vec<_> = lists.iter().map(|list| vec![list.len()]).collect();
        let lengths = self.swap_lists(&lengths, &vec![1; lists.len()])?.concat();
        let received = self.swap_lists(lists, &lengths)?.concat();
        Ok(received.into_iter().map(|[rank, weight]| Edge { rank: Some(rank), weight }).collect())
    }

    fn swap_lists<T: bytemuck::Pod>(
        &self,
        lists: &[Vec<T>],
        lengths: &[usize],
    ) -> Result<Vec<Vec<T>>> {
        let mut received: Vec<_> = lengths.iter().map(|&len| vec![T::zeroed(); len]).collect();
        let buffer =
            |first: *mut T, len: usize| Buffer::of_bytes(first.cast(), len * size_of::<T>());
        let send: Vec<_> =
            lists.iter().map(|list| buffer(list.as_ptr().cast_mut(), list.len())).collect();
        let receive: Vec<_> =
            received.iter_mut().map(|list| buffer(list.as_mut_ptr(), list.len())).collect();
        let (send, receive) = (Some(Blocks::Varying(&send)), Blocks::Varying(&receive));
        // SAFETY: the buffers are distinct vectors that outlive the call, and any bytes are a `T`.
        unsafe { self.run(Collective::Alltoall { send, receive }) }?;
        Ok(received)
    }
}
