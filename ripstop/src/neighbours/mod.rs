//! Virtual topologies: which ranks of a communicator are each other's neighbours.

mod balance;
mod bisection;
mod graph;
mod grid;
mod placement;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

pub use balance::balanced_sides;
pub use graph::{DistGraph, Edge, Graph};
pub use grid::{Axis, Grid};
pub(crate) use placement::{place, place_edges};

/// The neighbours of a communicator's ranks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Topology {
    /// Ranks on a grid.
    Cartesian(Grid),
    /// A graph that every rank knows in full.
    Graph(Graph),
    /// A graph of which each rank knows its own edges.
    DistGraph(DistGraph),
}

/// Why a topology cannot be made, or has no answer to a question.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TopologyError {
    /// The sides of a grid are impossible.
    #[error("{0}")]
    Sides(String),
    /// A coordinate lies beyond the edge of a dimension that does not wrap round.
    #[error(
        "coordinate {coordinate} is outside dimension {dimension}, which has {side} ranks and is not periodic"
    )]
    OffGrid {
        /// The dimension.
        dimension: usize,
        /// The coordinate that was asked for.
        coordinate: isize,
        /// The dimension's length.
        side: usize,
    },
    /// A graph's description contradicts itself.
    #[error("{0}")]
    Graph(String),
}

impl From<TopologyError> for crate::Error {
    fn from(error: TopologyError) -> Self {
        Self::new(crate::ErrorKind::Topology, error)
    }
}

impl Topology {
    /// How many ranks it has room for. A distributed graph takes all of a communicator's.
    pub(crate) fn size(&self) -> Option<usize> {
        match self {
            Topology::Cartesian(grid) => Some(grid.size()),
            Topology::Graph(graph) => Some(graph.size()),
            Topology::DistGraph(_) => None,
        }
    }

    /// The ranks that `rank` receives from in a neighbourhood collective, one for each block of its
    /// receive buffer. `None` is the missing neighbour beyond a grid's edge. A distributed graph
    /// answers only for its own rank.
    pub fn sources(&self, rank: usize) -> Vec<Option<usize>> {
        match self {
            Topology::Cartesian(grid) => grid.neighbours(rank),
            Topology::Graph(graph) => graph.neighbours(rank).iter().copied().map(Some).collect(),
            Topology::DistGraph(graph) => graph.sources.iter().map(|edge| edge.rank).collect(),
        }
    }

    /// The ranks that `rank` sends to, one for each block of its send buffer.
    pub fn destinations(&self, rank: usize) -> Vec<Option<usize>> {
        match self {
            Topology::DistGraph(graph) => graph.destinations.iter().map(|edge| edge.rank).collect(),
            _ => self.sources(rank),
        }
    }

    /// How many sources and destinations `rank` has.
    pub fn degrees(&self, rank: usize) -> (usize, usize) {
        match self {
            Topology::Cartesian(grid) => (2 * grid.axes().len(), 2 * grid.axes().len()),
            Topology::Graph(graph) => (graph.neighbours(rank).len(), graph.neighbours(rank).len()),
            Topology::DistGraph(graph) => (graph.sources.len(), graph.destinations.len()),
        }
    }

    /// A hash of the edges that leave `rank`, less that of those which reach it. Over all ranks these
    /// add up to zero only if both ends list each edge.
    pub(crate) fn imbalance(&self, rank: usize) -> u64 {
        // Fixed keys, so that all ranks hash alike. A linear hash would let edges cancel.
        let hash = |edge| BuildHasherDefault::<DefaultHasher>::new().hash_one(edge);
        let leaving = self.destinations(rank).into_iter().flatten().map(|to| hash((rank, to)));
        let arriving = self.sources(rank).into_iter().flatten().map(|from| hash((from, rank)));
        leaving.chain(arriving.map(u64::wrapping_neg)).fold(0, u64::wrapping_add)
    }

    /// The order in which `rank` must send its blocks, if receives are posted in block order and
    /// messages match in order.
    ///
    /// On a periodic dimension of one or two ranks, both neighbours are the same rank. What goes up
    /// must still arrive as the block from below (MPI 4.1, section 8.6), so a grid sends up before
    /// it sends down.
    pub(crate) fn send_order(&self, rank: usize) -> Vec<usize> {
        match self {
            Topology::Cartesian(grid) => (0..2 * grid.axes().len()).map(|turn| turn ^ 1).collect(),
            _ => (0..self.degrees(rank).1).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{HashMap, VecDeque};

    use super::*;

    #[test]
    fn in_order_matching_delivers_each_block_to_the_opposite_side() {
        for sides in [[1, 1, 2], [2, 2, 1], [3, 2, 1]] {
            let grid = Grid::new(sides.map(|side| Axis { side, periodic: true }).to_vec()).unwrap();
            let (ranks, topology) = (grid.size(), Topology::Cartesian(grid));
            let mut wires: HashMap<_, VecDeque<usize>> = HashMap::new();
            for rank in 0..ranks {
                for block in topology.send_order(rank) {
                    wires
                        .entry((rank, topology.destinations(rank)[block].unwrap()))
                        .or_default()
                        .push_back(block);
                }
            }
            for rank in 0..ranks {
                let receive = |source: Option<usize>| wires.get_mut(&(source?, rank))?.pop_front();
                let received: Option<Vec<_>> =
                    topology.sources(rank).into_iter().map(receive).collect();
                assert_eq!(received.unwrap(), [1, 0, 3, 2, 5, 4], "rank {rank} of {sides:?}");
            }
        }
    }
}
