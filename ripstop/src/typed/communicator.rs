//! A set of ranks, and the ways to make one from another.

use std::fmt;

use crate::raw::{self, Locality};
use crate::{Error, ErrorKind, Group, Result};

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

    /// For the crates that are built on [`raw`].
    #[doc(hidden)]
    pub fn as_raw(&self) -> &raw::Communicator {
        &self.0
    }

    /// Its ranks; see [`create`](Self::create).
    pub fn group(&self) -> &Group {
        self.0.group()
    }

    /// The other group, if this is an intercommunicator; see [`connect`](Self::connect).
    pub fn remote_group(&self) -> Option<&Group> {
        self.0.remote_group()
    }

    /// What this rank's error messages call it; empty until it is named.
    pub fn name(&self) -> String {
        self.0.name()
    }

    /// Names it, on this rank.
    pub fn set_name(&self, name: &str) {
        self.0.set_name(name);
    }

    /// Makes its reductions follow one fixed tree over the ranks, so that their bits depend on
    /// nothing but the rank count; `false` leaves that to `RIPSTOP_REPRODUCIBLE`. All ranks must do
    /// so between the same two collectives. Communicators made from it inherit the choice, except
    /// by [`connect`](Self::connect).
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
}

/// Making communicators. Each of these is a collective.
impl Communicator {
    /// The same ranks and neighbours, with messages and collectives of their own.
    pub fn duplicate(&self) -> Result<Self> {
        self.0.duplicate().map(Self)
    }

    /// Starts a [`duplicate`](Self::duplicate), and returns without waiting for the other ranks.
    ///
    /// ```
    /// # let world = ripstop::init()?;
    /// let coming = world.start_duplicate()?;
    /// world.barrier()?;
    /// assert_eq!(coming.wait()?.size(), world.size());
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn start_duplicate(&self) -> Result<Duplication> {
        let (duplicate, request) = self.0.start_duplicate()?;
        Ok(Duplication { request, duplicate })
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

    pub(super) fn joined(part: Option<raw::Communicator>) -> Result<Self> {
        let message = "no rank of the remote group is in this rank's part";
        part.map(Self).ok_or_else(|| Error::new(ErrorKind::Group, message))
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} of {} in {:?}", self.rank(), self.size(), self.name())
    }
}

/// A communicator that is [being made](Communicator::start_duplicate). Dropping it waits too.
#[must_use = "the duplicate comes from `wait`"]
pub struct Duplication {
    request: raw::Request,
    duplicate: raw::Communicator,
}

impl Duplication {
    /// Waits for the other ranks, and gives the duplicate.
    pub fn wait(mut self) -> Result<Communicator> {
        self.request.wait()?;
        Ok(Communicator(self.duplicate.clone()))
    }

    /// Moves all pending calls on, and says whether [`wait`](Self::wait) would return at once.
    pub fn is_done(&self) -> Result<bool> {
        self.duplicate.engine().progress().map(|()| self.request.is_complete())
    }
}

impl Drop for Duplication {
    fn drop(&mut self) {
        // Only a wait lets the pages that the members have offered be used again.
        let _ = self.request.wait();
    }
}
