//! Every kind of call.

use std::marker::PhantomData;
use std::ptr;

use super::{Call, Collective, Kind, Root, Side};
use crate::raw::SendMode;
use crate::typed::message::source;
use crate::typed::{Data, Filter, Layout, Operation};

impl Call<'_, '_, u8> {
    /// Nobody finishes until everybody has started.
    ///
    /// ```
    /// # use ripstop::Call;
    /// # let world = ripstop::init()?;
    /// world.run(Call::barrier())?;
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    #[inline]
    pub fn barrier() -> Self {
        Self::apart(Collective::Barrier, &[], &mut [])
    }
}

impl<'data, 'a, T: Data> Call<'data, 'a, T> {
    /// Everybody gets the root's `data`.
    ///
    /// ```
    /// # use ripstop::Call;
    /// # let world = ripstop::init()?;
    /// let mut seed = [if world.rank() == 0 { 42 } else { 0 }];
    /// world.run(Call::bcast(&mut seed, 0))?;
    /// assert_eq!(seed, [42]);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    #[inline]
    pub fn bcast(data: &'data mut [T], root: impl Into<Root>) -> Self {
        Self::in_place(Collective::Bcast(root.into()), data)
    }

    /// The root's `output[i]` becomes the reduction of everybody's `input[i]`.
    ///
    /// ```
    /// # use ripstop::{Call, Max};
    /// # let world = ripstop::init()?;
    /// let mut highest = [0];
    /// world.run(Call::reduce(&[world.rank()], &mut highest, Max, 0))?;
    /// assert!(world.rank() != 0 || highest == [world.size() - 1]);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    #[inline]
    pub fn reduce(
        input: &'data [T],
        output: &'data mut [T],
        operation: impl Operation<'a, T>,
        root: impl Into<Root>,
    ) -> Self {
        Self::apart(Collective::Reduce(operation.bind(), root.into()), input, output)
    }

    /// A [`reduce`](Self::reduce) whose result replaces the root's `data`.
    #[inline]
    pub fn reduce_in_place(
        data: &'data mut [T],
        operation: impl Operation<'a, T>,
        root: impl Into<Root>,
    ) -> Self {
        Self::in_place(Collective::Reduce(operation.bind(), root.into()), data)
    }

    /// Everybody's `output[i]` becomes the reduction of everybody's `input[i]`.
    ///
    /// ```
    /// # use ripstop::{Call, Sum};
    /// # let world = ripstop::init()?;
    /// let mut totals = [0; 2];
    /// world.run(Call::allreduce(&[1, 2], &mut totals, Sum))?;
    /// assert_eq!(totals, [world.size(), 2 * world.size()]);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    #[inline]
    pub fn allreduce(
        input: &'data [T],
        output: &'data mut [T],
        operation: impl Operation<'a, T>,
    ) -> Self {
        Self::apart(Collective::Allreduce(operation.bind()), input, output)
    }

    /// An [`allreduce`](Self::allreduce) whose result replaces `data`.
    #[inline]
    pub fn allreduce_in_place(data: &'data mut [T], operation: impl Operation<'a, T>) -> Self {
        Self::in_place(Collective::Allreduce(operation.bind()), data)
    }

    /// Each rank gets the reduction over itself and the ranks below it.
    ///
    /// ```
    /// # use ripstop::{Call, Sum};
    /// # let world = ripstop::init()?;
    /// let mut end = [0];
    /// world.run(Call::scan(&[10], &mut end, Sum))?;
    /// assert_eq!(end, [10 * (world.rank() + 1)]);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    #[inline]
    pub fn scan(
        input: &'data [T],
        output: &'data mut [T],
        operation: impl Operation<'a, T>,
    ) -> Self {
        Self::apart(Collective::Scan(operation.bind()), input, output)
    }

    /// A [`scan`](Self::scan) whose result replaces `data`.
    #[inline]
    pub fn scan_in_place(data: &'data mut [T], operation: impl Operation<'a, T>) -> Self {
        Self::in_place(Collective::Scan(operation.bind()), data)
    }

    /// Each rank gets the reduction over the ranks below it. Rank 0's `output` is left as it is.
    ///
    /// ```
    /// # use ripstop::{Call, Sum};
    /// # let world = ripstop::init()?;
    /// let mut start = [0];
    /// world.run(Call::exscan(&[10], &mut start, Sum))?;
    /// assert_eq!(start, [10 * world.rank()]);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    #[inline]
    pub fn exscan(
        input: &'data [T],
        output: &'data mut [T],
        operation: impl Operation<'a, T>,
    ) -> Self {
        Self::apart(Collective::Exscan(operation.bind()), input, output)
    }

    /// An [`exscan`](Self::exscan) whose result replaces `data`.
    #[inline]
    pub fn exscan_in_place(data: &'data mut [T], operation: impl Operation<'a, T>) -> Self {
        Self::in_place(Collective::Exscan(operation.bind()), data)
    }

    /// Rank r gets block r of the reduction of everybody's `input`.
    ///
    /// ```
    /// # use ripstop::{Call, Sum};
    /// # let world = ripstop::init()?;
    /// let mut shard = [0; 4];
    /// world.run(Call::reduce_scatter(&vec![1; 4 * world.size()], &mut shard, Sum))?;
    /// assert_eq!(shard, [world.size(); 4]);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    #[inline]
    pub fn reduce_scatter(
        input: &'data [T],
        output: &'data mut [T],
        operation: impl Operation<'a, T>,
    ) -> Self {
        Self::apart(Collective::ReduceScatter(operation.bind()), input, output)
    }

    /// A [`reduce_scatter`](Self::reduce_scatter) that leaves this rank's block at the start of
    /// `data`, and unspecified values after it.
    #[inline]
    pub fn reduce_scatter_in_place(data: &'data mut [T], operation: impl Operation<'a, T>) -> Self {
        Self::in_place(Collective::ReduceScatter(operation.bind()), data)
    }

    /// Block r of the root's `output` becomes rank r's `input`.
    ///
    /// ```
    /// # use ripstop::Call;
    /// # let world = ripstop::init()?;
    /// let mut ranks = vec![0; if world.rank() == 0 { world.size() } else { 0 }];
    /// world.run(Call::gather(&[world.rank()], &mut ranks, 0))?;
    /// assert!(ranks.iter().copied().eq(0..ranks.len()));
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    #[inline]
    pub fn gather(input: &'data [T], output: &'data mut [T], root: impl Into<Root>) -> Self {
        Self::apart(Collective::Gather(root.into()), input, output)
    }

    /// A [`gather`](Self::gather) in which the root's `data` has room for all blocks and holds its
    /// own already. Elsewhere, `data` is the rank's block.
    #[inline]
    pub fn gather_in_place(data: &'data mut [T], root: impl Into<Root>) -> Self {
        Self::in_place(Collective::Gather(root.into()), data)
    }

    /// Rank r's `output` becomes block r of the root's `input`.
    ///
    /// ```
    /// # use ripstop::Call;
    /// # let world = ripstop::init()?;
    /// let mut job = [0];
    /// world.run(Call::scatter(&Vec::from_iter(0..world.size()), &mut job, 0))?;
    /// assert_eq!(job, [world.rank()]);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    #[inline]
    pub fn scatter(input: &'data [T], output: &'data mut [T], root: impl Into<Root>) -> Self {
        Self::apart(Collective::Scatter(root.into()), input, output)
    }

    /// A [`scatter`](Self::scatter) in which the root's `data` holds all blocks, and its own stays
    /// there. Elsewhere, `data` receives the rank's block.
    #[inline]
    pub fn scatter_in_place(data: &'data mut [T], root: impl Into<Root>) -> Self {
        Self::in_place(Collective::Scatter(root.into()), data)
    }

    /// Block r of everybody's `output` becomes rank r's `input`.
    ///
    /// ```
    /// # use ripstop::Call;
    /// # let world = ripstop::init()?;
    /// let mut ranks = vec![0; world.size()];
    /// world.run(Call::allgather(&[world.rank()], &mut ranks))?;
    /// assert_eq!(ranks, Vec::from_iter(0..world.size()));
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    #[inline]
    pub fn allgather(input: &'data [T], output: &'data mut [T]) -> Self {
        Self::apart(Collective::Allgather, input, output)
    }

    /// An [`allgather`](Self::allgather) in which `data` holds this rank's block already.
    #[inline]
    pub fn allgather_in_place(data: &'data mut [T]) -> Self {
        Self::in_place(Collective::Allgather, data)
    }

    /// Block s of rank r's `output` becomes block r of rank s's `input`.
    ///
    /// ```
    /// # use ripstop::Call;
    /// # let world = ripstop::init()?;
    /// let mut greetings = vec![0; world.size()];
    /// world.run(Call::alltoall(&vec![world.rank(); world.size()], &mut greetings))?;
    /// assert_eq!(greetings, Vec::from_iter(0..world.size()));
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    #[inline]
    pub fn alltoall(input: &'data [T], output: &'data mut [T]) -> Self {
        Self::apart(Collective::Alltoall, input, output)
    }

    /// An [`alltoall`](Self::alltoall) in which each block received replaces the one sent. Uneven
    /// blocks are described once, with [`receive_counts`](Self::receive_counts).
    #[inline]
    pub fn alltoall_in_place(data: &'data mut [T]) -> Self {
        Self::in_place(Collective::Alltoall, data)
    }

    /// Sends `input` to every neighbour, and receives a block from each, in the order of
    /// [`sources`](crate::Communicator::sources). Blocks for neighbours beyond the edge of a
    /// grid are left as they are.
    ///
    /// ```
    /// # use ripstop::{Axis, Call};
    /// # let world = ripstop::init()?;
    /// let ring = world.cartesian(&[Axis { side: world.size(), periodic: true }])?;
    /// let mut beside = [0; 2];
    /// ring.run(Call::neighbour_allgather(&[ring.rank()], &mut beside))?;
    /// assert_eq!(beside[1], (ring.rank() + 1) % ring.size());
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    #[inline]
    pub fn neighbour_allgather(input: &'data [T], output: &'data mut [T]) -> Self {
        Self::apart(Collective::NeighbourAllgather, input, output)
    }

    /// Like [`neighbour_allgather`](Self::neighbour_allgather), with a block of `input` for each of
    /// the [`destinations`](crate::Communicator::destinations).
    ///
    /// ```
    /// # use ripstop::{Axis, Call};
    /// # let world = ripstop::init()?;
    /// let ring = world.cartesian(&[Axis { side: world.size(), periodic: true }])?;
    /// let mut heard = ['?'; 2];
    /// ring.run(Call::neighbour_alltoall(&['v', '^'], &mut heard))?;
    /// assert_eq!(heard, ['^', 'v']);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    #[inline]
    pub fn neighbour_alltoall(input: &'data [T], output: &'data mut [T]) -> Self {
        Self::apart(Collective::NeighbourAlltoall, input, output)
    }

    /// A halo exchange: a [`neighbour_alltoall`](Self::neighbour_alltoall) from some parts of `data`
    /// into others.
    ///
    /// ```
    /// # use ripstop::{Axis, Call, Layout};
    /// # let world = ripstop::init()?;
    /// let ring = world.cartesian(&[Axis { side: world.size(), periodic: true }])?;
    /// let cell = |at| Layout::strided(at..at + 1, 0, 1);
    /// let edges = Layout::blocks([cell(1)?, cell(3)?]);
    /// let ghosts = Layout::blocks([cell(0)?, cell(4)?]);
    /// let mut line = [0, 1, 2, 3, 0];
    /// ring.run(Call::neighbour_alltoall_in_place(&mut line, &edges, &ghosts))?;
    /// assert_eq!(line, [3, 1, 2, 3, 1]);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    #[inline]
    pub fn neighbour_alltoall_in_place(
        data: &'data mut [T],
        sent: &'a Layout<T>,
        received: &'a Layout<T>,
    ) -> Self {
        Self::in_place(Collective::NeighbourAlltoall, data)
            .send_layout(sent)
            .receive_layout(received)
    }

    /// A message to one rank. It finishes when `data` may be changed again.
    ///
    /// ```
    /// # use ripstop::Call;
    /// # let world = ripstop::init()?;
    /// let mut copy = [0; 3];
    /// ripstop::scope(|scope| {
    ///     world.start(scope, Call::send(&[1, 2, 3], world.rank(), 0))?;
    ///     world.start(scope, Call::receive(&mut copy, world.rank(), 0))?;
    ///     Ok(())
    /// })?;
    /// assert_eq!(copy, [1, 2, 3]);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    #[inline]
    pub fn send(data: &'data [T], to: usize, tag: u32) -> Self {
        Self::of(Kind::Send { to, tag, mode: SendMode::Standard }, data, &mut [])
    }

    /// A [`send`](Self::send) that finishes only once a receive has matched it.
    #[inline]
    pub fn send_synchronous(data: &'data [T], to: usize, tag: u32) -> Self {
        Self::of(Kind::Send { to, tag, mode: SendMode::Synchronous }, data, &mut [])
    }

    /// A [`send`](Self::send) that finishes at once, having copied `data`.
    #[inline]
    pub fn send_buffered(data: &'data [T], to: usize, tag: u32) -> Self {
        Self::of(Kind::Send { to, tag, mode: SendMode::Buffered }, data, &mut [])
    }

    /// Receives what a [`send`](Self::send) sent, which may be shorter than `data`.
    #[inline]
    pub fn receive(data: &'data mut [T], from: impl Filter<usize>, tag: impl Filter<u32>) -> Self {
        Self::of(Kind::Receive { from: source(from), tag: tag.only() }, &[], data)
    }

    #[inline(always)]
    fn apart(kind: Collective<'a>, input: &'data [T], output: &'data mut [T]) -> Self {
        Self::of(Kind::Collective(kind), input, output)
    }

    #[inline(always)]
    fn in_place(kind: Collective<'a>, data: &'data mut [T]) -> Self {
        let call = Self::apart(kind, &[], data);
        Self { input: Side::new(call.output(), "input"), in_place: true, ..call }
    }

    #[inline(always)]
    fn of(kind: Kind<'a>, input: &'data [T], output: &'data mut [T]) -> Self {
        let input = Side::new(ptr::from_ref(input).cast_mut(), "input");
        let output = Side::new(output, "output");
        Self { kind, input, output, in_place: false, buffers: PhantomData }
    }
}
