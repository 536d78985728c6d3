//! Every collective call, and the three ways to make it.

use ripstop_coll::Root;

use super::{Blocks, Buffer, Communicator, Operation, Pending, Recipe, Request};
use crate::collective::{Call, Mode, Persistent, quick};
use crate::engine::TaskId;
use crate::inspect::Subject;
use crate::{Datatype, Result};

/// A collective call with its arguments, which mean what they do in MPI.
///
/// A buffer that is `None` is MPI's "in place". Pass [`Buffer::unused`] for one that this rank
/// does not use. On an intercommunicator, blocks and a [`Root::Rank`] count the remote group.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "the fields are MPI's arguments, described once above")]
pub enum Collective<'a> {
    /// Nobody leaves until everybody has arrived.
    Barrier,
    /// The root's buffer goes to everybody.
    Bcast { buffer: Buffer<'a>, root: Root },
    /// The root gets the reduction of everybody's vector.
    Reduce { data: Reduction<'a>, root: Root },
    /// Everybody gets the reduction of everybody's vector.
    Allreduce(Reduction<'a>),
    /// Rank i gets the reduction over ranks 0 to i.
    Scan(Reduction<'a>),
    /// Rank i gets the reduction over the ranks below i.
    Exscan(Reduction<'a>),
    /// Rank i gets block i of the reduction: `counts[i]` items, or without counts `data.count`.
    ReduceScatter { data: Reduction<'a>, counts: Option<&'a [usize]> },
    /// The root gets everybody's block.
    Gather { send: Option<Buffer<'a>>, receive: Blocks<'a>, root: Root },
    /// Rank i gets the root's block i.
    Scatter { send: Blocks<'a>, receive: Option<Buffer<'a>>, root: Root },
    /// Everybody gets everybody's block.
    Allgather { send: Option<Buffer<'a>>, receive: Blocks<'a> },
    /// Rank i gets everybody's block i.
    Alltoall { send: Option<Blocks<'a>>, receive: Blocks<'a> },
    /// Each destination gets this rank's one block.
    NeighbourAllgather { send: Buffer<'a>, receive: Blocks<'a> },
    /// Destination i gets this rank's block i.
    NeighbourAlltoall { send: Blocks<'a>, receive: Blocks<'a> },
}

/// The arguments that all reductions share.
#[derive(Clone, Copy)]
pub struct Reduction<'a> {
    /// This rank's contribution; `None` if it lies in `receive`.
    pub send: Option<*const u8>,
    /// Where the result goes.
    pub receive: *mut u8,
    /// How many items.
    pub count: usize,
    /// The layout of one item; a basic type if the operation is predefined.
    pub datatype: &'a Datatype,
    /// How items are combined.
    pub operation: &'a Operation,
}

impl Communicator {
    /// Makes a collective call and waits for it.
    ///
    /// # Safety
    /// See [the module](super).
    #[inline(always)]
    pub unsafe fn run(&self, collective: Collective<'_>) -> Result<()> {
        if self.engine().inspects() {
            // SAFETY: the buffers are lent until the wait has ended.
            return unsafe { self.run_inspected(collective) };
        }
        // SAFETY: the buffers are lent until the wait below has ended.
        match unsafe { self.begin(collective, Mode::Blocking) }? {
            None => Ok(()),
            Some(task) => self.engine().wait_for_task(task),
        }
    }

    /// Starts a collective call.
    ///
    /// # Safety
    /// See [the module](super).
    #[inline(always)]
    pub unsafe fn start(&self, collective: Collective<'_>) -> Result<Request> {
        if self.engine().inspects() {
            // SAFETY: the buffers are lent until the request completes.
            return unsafe { self.start_inspected(collective, Mode::Nonblocking) };
        }
        // SAFETY: the buffers are lent until the request completes.
        let task = unsafe { self.begin(collective, Mode::Nonblocking) }?;
        Ok(Request::new(self.engine(), Pending::of_task(task)))
    }

    /// Prepares a collective call to be [started](Request::start) many times. This is itself a
    /// blocking collective; the starts may come in any order.
    ///
    /// # Safety
    /// See [the module](super).
    pub unsafe fn prepare(&self, collective: Collective<'_>) -> Result<Request> {
        let persistent = Persistent::new(self, Call::new(self, collective, Mode::Persistent)?)?;
        let subject = || Subject::collective(self, collective, Mode::Persistent);
        Request::persistent(self.engine(), Recipe::Collective(persistent), subject)
    }

    /// The name of the algorithm that this call would use.
    pub fn algorithm(&self, collective: Collective<'_>) -> Result<&'static str> {
        Ok(Call::new(self, collective, Mode::Blocking)?.algorithm(self))
    }

    #[cold]
    #[inline(never)]
    unsafe fn run_inspected(&self, collective: Collective<'_>) -> Result<()> {
        // SAFETY: the caller lends the buffers.
        unsafe { self.start_inspected(collective, Mode::Blocking) }?.wait().map(drop)
    }

    #[cold]
    #[inline(never)]
    unsafe fn start_inspected(&self, collective: Collective<'_>, mode: Mode) -> Result<Request> {
        let (engine, subject) = (self.engine(), Subject::collective(self, collective, mode)?);
        let request = |task| Request::new(engine, Pending::of_task(task));
        // SAFETY: the caller lends the buffers.
        let pending =
            unsafe { engine.inspect(subject, || self.begin(collective, mode).map(request)) };
        Ok(Request::new(engine, pending?))
    }

    #[inline(always)]
    unsafe fn begin(&self, collective: Collective<'_>, mode: Mode) -> Result<Option<TaskId>> {
        // SAFETY: the caller lends the buffers.
        unsafe {
            match quick::begin(self, collective, mode) {
                Some(task) => Ok(task),
                None => self.begin_any(collective, mode),
            }
        }
    }

    #[inline(never)]
    unsafe fn begin_any(&self, collective: Collective<'_>, mode: Mode) -> Result<Option<TaskId>> {
        // SAFETY: the caller lends the buffers.
        unsafe { Call::new(self, collective, mode)?.begin(self) }
    }
}
