//! The engine's own allgathers, by which ranks set things up together.

use bytemuck::Pod;
use ripstop_coll::{Blocks, Collective as Shape};
use ripstop_fabric::Context;

use super::signature::Size;
use super::{Call, Execution, KeptPlan, Kind, Mode, Route, Signature};
use crate::Result;
use crate::communicator::{Communicator, Directory, Inboxes, Members};
use crate::engine::{Engine, State, Work};
use crate::raw::{Pending, Request, Stream};
use crate::watch::Need;

/// An allgather of one value from every member, of both groups if there are two.
pub(crate) struct Roll<T> {
    // Before `answers`, so that dropping a roll waits for it before its buffer goes.
    request: Request,
    answers: Vec<T>,
}

impl<T: Pod + Send> Roll<T> {
    pub(crate) fn call(on: &Communicator, kind: Kind, mode: Mode, mine: T) -> Result<Self> {
        let (call, answers) = allgather(on.members(), kind, mode, mine);
        // SAFETY: `answers` is kept, untouched, until the request has completed.
        let task = unsafe { call.begin(on) }?;
        Ok(Self { request: Request::new(on.engine(), Pending::of_task(task)), answers })
    }

    /// A roll that stands for another call, under that call's ticket.
    pub(super) fn under(on: &Communicator, ticket: super::Ticket, mine: T) -> Result<Self> {
        let (call, answers) = allgather(on.members(), Kind::Found, Mode::Blocking, mine);
        let channel = on.engine().lock().seats[on.seat()].channel;
        // SAFETY: `answers` is kept, untouched, until the request has completed.
        let task = unsafe { call.resume(on, ticket, channel) }?;
        Ok(Self { request: Request::new(on.engine(), Pending::of_task(task)), answers })
    }

    pub(crate) fn wait(mut self) -> Result<Vec<T>> {
        self.request.wait().map(|_| self.answers)
    }

    /// A request that hands the answers to `finish` when it is waited for.
    pub(crate) fn then(self, finish: impl FnOnce(&[T]) + Send + 'static) -> Request {
        let Self { request, answers } = self;
        request.then(move || finish(&answers))
    }
}

/// A blocking roll among ranks that share no communicator. `key` tells it from others.
pub(crate) fn allgather_by_key<T: Pod>(
    engine: &Engine,
    members: &Members,
    key: u64,
    mine: T,
) -> Result<Vec<T>> {
    let (call, answers) = allgather(members, Kind::Found, Mode::Blocking, mine);
    let (me, bootstrap) = (members.flat_rank(), Context::BOOTSTRAP.0);
    let plan = ripstop_coll::plan(&call.shape, true, me, &members.flat_layout, engine.tuning());
    let route = Route {
        everyone: members.everyone.clone(),
        directory: Directory::Alike(Inboxes { messages: bootstrap, collectives: bootstrap }),
        me,
        first: 0,
        ticket: call.signature.ticket(key, false),
    };
    let mut state = engine.lock();
    // SAFETY: `answers` is kept, untouched, until the task has been collected.
    let execution =
        unsafe { Execution::new(call, KeptPlan::once(plan), route, &mut state.workspaces) };
    let task = state.tasks.add(None, Work::Plan(Some(execution)));
    drop(state);
    // It has no seat for a death to break, and may be waiting for a rank that has given up.
    let ended = |state: &mut State| match state.tasks.is_finished(task) {
        true => Some(Ok(())),
        false => state.recovery.check_alive(&members.everyone).err().map(Err),
    };
    if let Err(error) = engine.wait(|| Need::Task(task), ended).flatten() {
        engine.lock().fail_task(task, &error);
    }
    engine.wait_for_task(task).map(|()| answers)
}

fn allgather<T: Pod>(members: &Members, kind: Kind, mode: Mode, mine: T) -> (Call, Vec<T>) {
    let mut answers = vec![mine; members.everyone.size()];
    let own = size_of::<T>();
    let shape = Shape::Allgather { own, blocks: Blocks::Uniform(own) };
    let call = Call::empty(Signature::new(kind, mode, Size::Bytes(own)), shape);
    let output = Stream::Contiguous(answers.as_mut_ptr().cast());
    (Call { in_place: true, output, ..call }, answers)
}
