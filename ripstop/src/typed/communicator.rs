//! A set of ranks, and the ways to make one from another.

use std::fmt;

use crate::error::ensure;
use crate::neighbours::{Axis, DistGraph, Edge, Grid};
use crate::raw::{self, Locality};
use crate::{Group, Result, Topology};

/// A set of ranks, with a space of its own for messages and collectives.
///
/// Clones are the same communicator. Any thread may use it, but all ranks must make its collectives
/// in the same order, so give each thread that makes them a [duplicate](Self::duplicate).
///
/// ```
/// let world = ripstop::init()?;
/// let helper = world.duplicate()?;
/// std::thread::scope(|threads| {
///     let helping = threads.spawn(|| helper.barrier());
///     world.barrier()?;
///     helping.join().unwrap()
/// })?;
/// # Ok::<(), ripstop::Error>(())
/// ```
#[derive(Clone)]
pub struct Communicator(pub(super) raw::Communicator);

impl Communicator {
    /// This rank's number, from 0.
    #[inline]
    pub fn rank(&self) -> usize {
        self.0.rank()
    }

    /// How many ranks there are; in this rank's group, on an intercommunicator.
    #[inline]
    pub fn size(&self) -> usize {
        self.0.size()
    }

    /// Its ranks; see [`create`](Self::create).
    pub fn group(&self) -> &Group {
        self.0.group()
    }

    /// The other group, if this is an intercommunicator; see [`connect`](Self::connect).
    pub fn remote_group(&self) -> Option<&Group> {
        self.0.remote_group()
    }

    /// Its neighbours, if it was made with some.
    pub fn topology(&self) -> Option<&Topology> {
        self.0.topology()
    }

    /// Its grid, if it was made by [`cartesian`](Self::cartesian).
    pub fn grid(&self) -> Option<&Grid> {
        if let Topology::Cartesian(grid) = self.topology()? { Some(grid) } else { None }
    }

    /// Sets what this rank's error messages call it.
    pub fn set_name(&self, name: &str) {
        self.0.set_name(name);
    }

    /// Makes its reductions follow one fixed tree over the ranks, so that their bits depend on
    /// nothing but the rank count; `false` leaves that to `RIPSTOP_REPRODUCIBLE`. All ranks must do
    /// so between the same two collectives. Communicators made from it inherit the choice.
    ///
    /// ```
    /// # let world = ripstop::init()?;
    /// world.set_reproducible(true);
    /// assert!(world.duplicate()?.is_reproducible());
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn set_reproducible(&self, reproducible: bool) {
        self.0.set_reproducible(reproducible);
    }

    /// Whether its reductions follow the [fixed tree](Self::set_reproducible).
    pub fn is_reproducible(&self) -> bool {
        self.0.is_reproducible()
    }

    /// The same communicator, for [untyped calls](raw).
    #[inline]
    pub fn as_raw(&self) -> &raw::Communicator {
        &self.0
    }
}

/// Making communicators. Each of these is a collective.
impl Communicator {
    /// The same ranks and neighbours, with messages and collectives of their own.
    pub fn duplicate(&self) -> Result<Self> {
        self.0.duplicate().map(Self)
    }

    /// The ranks that pass the same `colour`, in order of `key` and then of present rank.
    ///
    /// ```
    /// # let world = ripstop::init()?;
    /// let pair = world.split((world.rank() / 2) as u32, 0)?;
    /// assert_eq!(pair.rank(), world.rank() % 2);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn split(&self, colour: u32, key: i64) -> Result<Self> {
        Self::joined(self.0.split(Some(colour), key)?)
    }

    /// The ranks that share this one's host, NUMA node or cache.
    ///
    /// ```
    /// # let world = ripstop::init()?;
    /// let host = world.split_by(ripstop::Locality::Host)?;
    /// let gpu = host.rank() % 4;
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn split_by(&self, locality: Locality) -> Result<Self> {
        Self::joined(self.0.split_by(Some(locality), 0)?)
    }

    /// The ranks of `group`, in its order. Other ranks get `None`.
    ///
    /// ```
    /// # let world = ripstop::init()?;
    /// let workers = world.create(&world.group().exclude([0])?)?;
    /// assert_eq!(workers.is_some(), world.rank() != 0);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn create(&self, group: &Group) -> Result<Option<Self>> {
        Ok(self.0.create(group)?.map(Self))
    }

    /// Like [`create`](Self::create), but only the ranks of `group` take part. Calls that may run
    /// at the same time need different tags.
    pub fn create_among(&self, group: &Group, tag: u32) -> Result<Option<Self>> {
        Ok(self.0.create_among(group, tag)?.map(Self))
    }

    /// The same ranks on a grid, the last axis varying fastest. A rank's neighbours are the one
    /// below and the one above it on each axis in turn.
    ///
    /// ```
    /// use ripstop::Axis;
    /// use ripstop::neighbours::balanced_sides;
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
        let edge = |&rank: &usize| self.0.peer(rank).map(|_| Edge { rank: Some(rank), weight: 1 });
        let edges = |ranks: &[usize]| ranks.iter().map(edge).collect::<Result<_>>();
        let (sources, destinations) = (edges(sources)?, edges(destinations)?);
        self.with_topology(Topology::DistGraph(DistGraph {
            sources,
            destinations,
            weighted: false,
        }))
    }

    /// An intercommunicator between this group and another that makes the same call. Rank 0 of
    /// each group reaches the other's through `bridge`, in which that one has rank `remote_leader`.
    ///
    /// ```
    /// # let world = ripstop::init()?;
    /// if world.size() > 1 {
    ///     let side = world.rank() % 2;
    ///     let coupled = world.split(side as u32, 0)?.connect(&world, 1 - side, 0)?;
    ///     // Each group gets the reduction over the other.
    ///     let theirs = &mut [0];
    ///     coupled.allreduce(&[1], theirs, ripstop::Sum)?;
    ///     assert_eq!(theirs[0], coupled.remote_group().unwrap().size());
    ///     assert_eq!(coupled.merge(side as u32)?.size(), world.size());
    /// }
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn connect(&self, bridge: &Self, remote_leader: usize, tag: u32) -> Result<Self> {
        self.0.connect(0, Some((&bridge.0, remote_leader)), tag).map(Self)
    }

    /// Both groups of an intercommunicator as one. If only one of them passes a `place` of 0, it
    /// comes first. See [`connect`](Self::connect).
    pub fn merge(&self, place: u32) -> Result<Self> {
        self.0.merge(place != 0).map(Self)
    }

    fn with_topology(&self, topology: Topology) -> Result<Self> {
        Self::joined(self.0.with_topology(topology)?)
    }

    fn joined(part: Option<raw::Communicator>) -> Result<Self> {
        let message = "no rank of the remote group is in this rank's part";
        part.map(Self).ok_or_else(|| crate::Error::new(crate::ErrorKind::Group, message))
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} of {} in {:?}", self.rank(), self.size(), self.0.name())
    }
}
