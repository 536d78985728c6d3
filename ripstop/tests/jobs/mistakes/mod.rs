//! Wrong programs are told what is wrong, and right ones that look like them are left alone.
//!
//! These jobs mostly sleep, so a test runs all of its jobs at once. Where ranks can go on after an
//! error, one job makes many mistakes, each on a communicator of its own.

mod deadlocks;
mod legal;
mod mismatches;

use std::thread;
use std::time::Duration;

use ripstop::raw::{Buffer, Collective, Communicator, Operation, Request, Root, SendMode, Source};
use ripstop::{ErrorKind, Result};

use crate::harness::{BOTH, Job, jobs};
use crate::slices::{Item, Mode, buffer_mut, reduction, try_call};

fn usual_jobs() -> Vec<Job> {
    jobs(&[2, 5], BOTH)
}

/// Gives `part` a new communicator of all ranks, once all have finished what came before.
fn scene<T>(world: &Communicator, name: &str, part: impl FnOnce(&Communicator) -> T) -> T {
    let on = world.duplicate().unwrap();
    on.set_name(name);
    let outcome = part(&on);
    barrier(world).unwrap();
    outcome
}

/// Checks that a call failed with a message that has all these parts.
#[track_caller]
pub fn assert_fails<T>(result: Result<T>, kind: ErrorKind, parts: &[&str]) {
    let error = result.err().unwrap_or_else(|| panic!("it succeeded, instead of: {parts:?}"));
    let message = error.to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}\nlacks one of {parts:?}");
    assert_eq!(error.kind(), kind);
}

/// Whether this is the last rank, which is the one that goes wrong.
fn is_odd_one(on: &Communicator) -> bool {
    on.rank() + 1 == on.size()
}

/// How a message names all ranks but the last.
fn the_others(size: usize) -> String {
    if size == 2 { "rank 0".into() } else { format!("ranks 0-{}", size - 2) }
}

/// Stays outside ripstop for long enough that the other ranks ask about it twice.
fn compute() {
    thread::sleep(Duration::from_millis(2500));
}

fn blocking(on: &Communicator, collective: Collective<'_>) -> Result<()> {
    try_call(on, Mode::Blocking, collective)
}

fn barrier(on: &Communicator) -> Result<()> {
    blocking(on, Collective::Barrier)
}

fn allreduce<T: Item + Default>(on: &Communicator, count: usize, with: &Operation) -> Result<()> {
    blocking(on, Collective::Allreduce(reduction(None, &mut vec![T::default(); count], with)))
}

fn bcast<T: Item + Default>(on: &Communicator, count: usize, root: usize) -> Result<()> {
    let mut values = vec![T::default(); count];
    blocking(on, Collective::Bcast { buffer: buffer_mut(&mut values), root: Root::Rank(root) })
}

fn start_barrier(on: &Communicator) -> Request {
    // SAFETY: it has no buffers.
    unsafe { on.start(Collective::Barrier) }.unwrap()
}

/// Sends an empty message.
fn send(on: &Communicator, to: usize, tag: u32, mode: SendMode) -> Result<()> {
    // SAFETY: the buffer is empty.
    unsafe { on.send(Buffer::unused(), Some(to), tag, mode) }
}

fn start_receive(on: &Communicator, from: Source, tag: u32) -> Request {
    // SAFETY: the buffer is empty.
    unsafe { on.start_receive(Buffer::unused(), from, Some(tag)) }.unwrap()
}

fn receive(on: &Communicator, from: usize, tag: u32) -> Result<()> {
    start_receive(on, Source::Rank(from), tag).wait().map(drop)
}

/// Tests a request until it ends.
fn poll(mut request: Request) -> Result<()> {
    while request.test()?.is_none() {
        thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}
