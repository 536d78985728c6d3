//! Communicators whose ranks have neighbours.

use super::Communicator;
use crate::Result;
use crate::error::ensure;
use crate::neighbours::{Axis, DistGraph, Edge, Graph, Grid, Topology};

/// Giving ranks neighbours. Each of these is a collective.
impl Communicator {
    /// The same ranks on a grid, the last axis varying fastest. A rank's neighbours are the one
    /// below and the one above it on each axis in turn.
    ///
    /// ```
    /// use ripstop::{Axis, balanced_sides};
    ///
    /// # let world = ripstop::init()?;
    /// let sides = balanced_sides(world.size(), &[None, None])?;
    /// let torus = world.cartesian(&[0, 1].map(|at| Axis { side: sides[at], periodic: true }))?;
    /// let coordinates = torus.grid().unwrap().coordinates(torus.rank());
    /// assert_eq!(coordinates[1], torus.rank() % sides[1]);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn cartesian(&self, axes: &[Axis]) -> Result<Self> {
        let grid = Grid::new(axes.to_vec())?;
        let (places, size) = (grid.size(), self.size());
        ensure!(places == size, Topology, "the grid has {places} places for {size} ranks");
        self.with_topology(Topology::Cartesian(grid))
    }

    /// The ranks of this grid that differ from this one only along the axes to `keep`.
    ///
    /// ```
    /// # let world = ripstop::init()?;
    /// let axes = [world.size(), 1].map(|side| ripstop::Axis { side, periodic: false });
    /// let row = world.cartesian(&axes)?.slice_grid(&[false, true])?;
    /// assert_eq!(row.size(), 1);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn slice_grid(&self, keep: &[bool]) -> Result<Self> {
        self.0.slice_grid(keep).map(Self)
    }

    /// The same ranks in a directed graph. Each names the ranks that it receives from and those
    /// that it sends to, so every edge is named at both ends.
    ///
    /// ```
    /// # let world = ripstop::init()?;
    /// let (rank, size) = (world.rank(), world.size());
    /// let ring = world.graph(&[(rank + size - 1) % size], &[(rank + 1) % size])?;
    /// let mut previous = [0];
    /// ring.run(ripstop::Call::neighbour_allgather(&[rank], &mut previous))?;
    /// assert_eq!((previous[0] + 1) % size, rank);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn graph(&self, sources: &[usize], destinations: &[usize]) -> Result<Self> {
        let edge =
            |&rank: &usize| self.0.inner.peer(rank).map(|_| Edge { rank: Some(rank), weight: 1 });
        let edges = |ranks: &[usize]| ranks.iter().map(edge).collect::<Result<_>>();
        let (sources, destinations) = (edges(sources)?, edges(destinations)?);
        self.with_topology(Topology::DistGraph(DistGraph {
            sources,
            destinations,
            weighted: false,
        }))
    }

    /// Like [`graph`](Self::graph), but any rank may name any edge, as its source and destination.
    /// A rank's neighbours are in the order of the ranks that named them.
    ///
    /// ```
    /// # let world = ripstop::init()?;
    /// let spokes = Vec::from_iter((0..world.size()).map(|rank| (0, rank)));
    /// let star = world.graph_from_edges(if world.rank() == 0 { &spokes } else { &[] })?;
    /// assert_eq!(star.sources(), [Some(0)]);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn graph_from_edges(&self, edges: &[(usize, usize)]) -> Result<Self> {
        let edge = |&(source, destination)| (source, Edge { rank: Some(destination), weight: 1 });
        let graph = self.0.deal_edges(&Vec::from_iter(edges.iter().map(edge)))?;
        self.with_topology(Topology::DistGraph(DistGraph { weighted: false, ..graph }))
    }

    /// The same ranks in a graph that all of them pass whole, as each rank's list of neighbours.
    /// Two ranks must list each other equally often.
    ///
    /// ```
    /// # let world = ripstop::init()?;
    /// let mirror = Vec::from_iter((0..world.size()).rev().map(|opposite| [opposite]));
    /// let pairs = world.undirected_graph(&mirror)?;
    /// assert_eq!(pairs.destinations(), [Some(world.size() - 1 - world.rank())]);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn undirected_graph(&self, neighbours: &[impl AsRef<[usize]>]) -> Result<Self> {
        let (nodes, size) = (neighbours.len(), self.size());
        ensure!(nodes == size, Topology, "the graph has {nodes} nodes for {size} ranks");
        self.with_topology(Topology::Graph(Graph::undirected(neighbours)?))
    }

    fn with_topology(&self, topology: Topology) -> Result<Self> {
        Self::joined(self.0.with_topology(topology, false)?)
    }
}

/// This rank's neighbours.
impl Communicator {
    /// The ranks that a neighbourhood collective receives from, one for each block of its output.
    /// `None` lies beyond the edge of a grid.
    pub fn sources(&self) -> Vec<Option<usize>> {
        self.0.topology().map_or(Vec::new(), |topology| topology.sources(self.rank()))
    }

    /// Likewise, the ranks that it sends to.
    pub fn destinations(&self) -> Vec<Option<usize>> {
        self.0.topology().map_or(Vec::new(), |topology| topology.destinations(self.rank()))
    }

    /// Its grid, if it was made by [`cartesian`](Self::cartesian).
    pub fn grid(&self) -> Option<&Grid> {
        if let Topology::Cartesian(grid) = self.0.topology()? { Some(grid) } else { None }
    }
}
