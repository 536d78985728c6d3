//! The library's own collectives, by which ranks set things up together.

use std::sync::Arc;

use bytemuck::Pod;
use ripstop_coll::{Collective as Shape, Root};
use ripstop_fabric::Context;

use super::call::Call;
use super::execution::Execution;
use super::host::Resources;
use super::route::Route;
use super::running::Running;
use super::schedule::{Schedule, Site};
use super::start::{begin, begin_call, launch};
use super::state::Collectives;
use crate::Result;
use crate::arguments::Collective;
use crate::buffer::{Blocks, Buffer, Stream};
use crate::communicator::{ContextIds, Directory, Kind, Members, Mode, Signature, Size, Ticket};
use crate::progress::{Need, Origin, Progress};
use crate::request::{Pending, Request};

/// An allgather of one value from every member, of both groups if there are two.
pub(crate) struct Allgather<T> {
    // Before `answers`, so that a drop waits for the call before its buffer goes.
    request: Request,
    answers: Vec<T>,
}

impl<T: Pod + Send> Allgather<T> {
    pub(crate) fn start(on: &Arc<Collectives>, kind: Kind, mode: Mode, mine: T) -> Result<Self> {
        let (call, answers) = allgather(&on.members, kind, mode, mine);
        // SAFETY: `answers` is kept, untouched, until the request has completed.
        let task = unsafe { begin_call(on, call, None, None) }?;
        Ok(Self { request: Request::new(on.worker(), Pending::of_task(task)), answers })
    }

    /// One that stands for another call, under that call's ticket.
    pub(super) fn under(on: &Arc<Collectives>, ticket: Ticket, mine: T) -> Result<Self> {
        let (call, answers) = allgather(&on.members, Kind::Found, Mode::Blocking, mine);
        let mut progress = on.worker().lock();
        let schedule = on.schedule(&call, &progress.held)?;
        // SAFETY: `answers` is kept, untouched, until the request has completed.
        let task = unsafe { launch(on, &mut progress, (&schedule, ticket), &call.data) };
        drop(progress);
        Ok(Self { request: Request::new(on.worker(), Pending::of_task(task)), answers })
    }

    pub(crate) fn wait(mut self) -> Result<Vec<T>> {
        self.request.wait().map(|_| self.answers)
    }

    /// Hands the answers to `finish` when the result is waited for.
    pub(crate) fn then(self, finish: impl FnOnce(&[T]) -> Result<()> + Send + 'static) -> Pending {
        let Self { request, answers } = self;
        request.wrap(move |request, _| request.wait().and_then(|it| finish(&answers).map(|()| it)))
    }
}

/// A blocking allgather among ranks that share no communicator. `key` tells it from others.
pub(crate) fn allgather_by_key<T: Pod>(
    resources: &'static Resources,
    members: &Members,
    key: u64,
    mine: T,
) -> Result<Vec<T>> {
    let worker = resources.registry.worker;
    let (call, answers) = allgather(members, Kind::Found, Mode::Blocking, mine);
    let (me, bootstrap) = (members.flat_rank(), Context::BOOTSTRAP.0);
    let directory = Directory::Alike(ContextIds { messages: bootstrap, collectives: bootstrap });
    let route = Route { everyone: members.everyone.clone(), directory, me, first: 0 };
    let (site, process) = (Site::of_both_groups(members, route), &worker.process);
    let schedule = Arc::new(Schedule::new(
        (&call.shape, true),
        site,
        &members.tuning(process),
        &process.kernels,
    ));
    let (ticket, mut progress) = (call.signature.digest(false).ticket(key), worker.lock());
    // SAFETY: `answers` is kept, untouched, until the task has been collected.
    let call = unsafe { Running::new((schedule, ticket), call.data, worker, &progress.held) };
    let task = progress.spawn(Origin::default(), Execution::new(call));
    drop(progress);
    // It has no communicator for a death to break, and may be waiting for a rank that has given up.
    let ended = |progress: &mut Progress| match progress.tasks.is_finished(task) {
        true => Some(Ok(())),
        false => progress.failures.check_group(&members.everyone).err().map(Err),
    };
    if let Err(error) = worker.wait(|| Need::Task(task), ended).flatten() {
        worker.lock().tasks.fail(task, &error);
    }
    worker.wait_for_task(task).map(|()| answers)
}

#[inline]
pub(crate) fn barrier(on: &Arc<Collectives>) -> Result<()> {
    // SAFETY: it has no buffers.
    unsafe { run(on, Collective::Barrier) }
}

pub(crate) fn bcast<T: Pod>(on: &Arc<Collectives>, values: &mut [T], root: usize) -> Result<()> {
    let buffer = Buffer::of_bytes(values.as_mut_ptr().cast(), size_of_val(values));
    // SAFETY: the slice is borrowed for the whole call, and any bytes are valid in it.
    unsafe { run(on, Collective::Bcast { buffer, root: Root::Rank(root) }) }
}

/// Sends each rank its list, and gives the lists of these lengths that come back.
pub(crate) fn alltoall<T: Pod>(
    on: &Arc<Collectives>,
    lists: &[Vec<T>],
    lengths: &[usize],
) -> Result<Vec<Vec<T>>> {
    let mut received: Vec<_> = lengths.iter().map(|&len| vec![T::zeroed(); len]).collect();
    let buffer = |first: *mut T, len: usize| Buffer::of_bytes(first.cast(), len * size_of::<T>());
    let send = Vec::from_iter(lists.iter().map(|it| buffer(it.as_ptr().cast_mut(), it.len())));
    let receive = Vec::from_iter(received.iter_mut().map(|it| buffer(it.as_mut_ptr(), it.len())));
    let (send, receive) = (Some(Blocks::Varying(&send)), Blocks::Varying(&receive));
    // SAFETY: the buffers are distinct vectors that outlive the call, and any bytes are a `T`.
    unsafe { run(on, Collective::Alltoall { send, receive }) }?;
    Ok(received)
}

unsafe fn run(on: &Arc<Collectives>, collective: Collective<'_>) -> Result<()> {
    // SAFETY: the caller lends the buffers until this returns.
    let task = unsafe { begin(on, collective, Mode::Blocking) }?;
    task.map_or(Ok(()), |task| on.worker().wait_for_task(task))
}

fn allgather<T: Pod>(members: &Members, kind: Kind, mode: Mode, mine: T) -> (Call, Vec<T>) {
    let mut answers = vec![mine; members.everyone.size()];
    let own = size_of::<T>();
    let shape = Shape::Allgather { own, blocks: ripstop_coll::Blocks::Uniform(own) };
    let mut call = Call::empty(Signature::new(kind, mode, Size::Bytes(own)), shape);
    (call.in_place, call.data.output) = (true, Stream::Contiguous(answers.as_mut_ptr().cast()));
    (call, answers)
}
