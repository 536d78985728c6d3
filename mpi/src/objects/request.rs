//! `MPI_Request` and `MPI_Message`.

use std::cell::{Cell, UnsafeCell};
use std::ffi::{c_int, c_void};
use std::sync::Mutex;

use ripstop::raw::{self, Claimed, Completer, Partitions};

use super::comm::Comm;
use super::file::File;
use super::window::Win;
use crate::abi::*;
use crate::callback;
use crate::error::{Error, Result, ensure, error};
use crate::handle::{Handle, Named, predefined_handles};
use crate::sync::{is_threaded, lock};
use crate::table::{Object, Ref, own_table};

predefined_handles!("Request");
predefined_handles!("Message");

pub(crate) struct Request {
    raw: UnsafeCell<raw::Request>,
    /// Keeps a cancellation by one thread apart from the completion by another.
    cancellation: Mutex<()>,
    /// Whose error handler hears of a failure.
    parent: Parent,
    pub(crate) generalized: Option<Box<Generalized>>,
}

/// What a request was made on.
pub(crate) enum Parent {
    None,
    Comm(Ref<Comm>),
    Win(Ref<Win>),
    File(Ref<File>),
    /// That of a partitioned message.
    Partitioned(Box<(Ref<Comm>, Partitions)>),
}

// SAFETY: MPI lets one thread at a time use a request, except to cancel it or to complete a
// generalized one. The first is kept apart by `cancellation`, and the second does not touch `raw`.
unsafe impl Sync for Request {}

impl Request {
    /// Gives `raw` a handle, and stores that in a variable of the caller's.
    #[inline(always)]
    pub(crate) fn issue(
        raw: raw::Request,
        comm: Option<Ref<Comm>>,
        variable: &Cell<Handle<Self>>,
    ) -> Result {
        Self::issue_on(raw, comm.map_or_else(|| Parent::None, Parent::Comm), variable)
    }

    /// Like [`issue`](Self::issue), for any parent.
    #[inline(always)]
    pub(crate) fn issue_on(
        raw: raw::Request,
        parent: Parent,
        variable: &Cell<Handle<Self>>,
    ) -> Result {
        Handle::create(Self::new(raw, parent)).map(|handle| variable.set(handle))
    }

    /// Like [`issue`](Self::issue), for a message. Its handle is found before it starts, so that the
    /// request is never copied: that would wait for the message's stores to reach the other core.
    #[inline(always)]
    pub(crate) fn start(
        comm: Ref<Comm>,
        variable: &Cell<Handle<Self>>,
        start: impl FnOnce(&raw::Communicator) -> ripstop::Result<raw::Request>,
    ) -> Result {
        let vacancy = Handle::reserve()?;
        let raw = start(&comm.raw)?;
        variable.set(Handle::from_bits(vacancy.fill(Self::new(raw, Parent::Comm(comm)))));
        Ok(())
    }

    #[inline(always)]
    fn new(raw: raw::Request, parent: Parent) -> Self {
        Self { raw: raw.into(), cancellation: Mutex::new(()), parent, generalized: None }
    }

    /// Like [`issue`](Self::issue), for a partitioned message.
    pub(crate) fn issue_partitioned(
        (raw, partitions): (raw::Request, Partitions),
        comm: Ref<Comm>,
        variable: &Cell<Handle<Self>>,
    ) -> Result {
        Self::issue_on(raw, Parent::Partitioned(Box::new((comm, partitions))), variable)
    }

    pub(crate) fn is_partitioned(&self) -> bool {
        matches!(self.parent, Parent::Partitioned(_))
    }

    /// Any number of threads may call it, beside the one that uses the request.
    pub(crate) fn with_partitions<R>(
        &self,
        action: impl FnOnce(&Partitions) -> ripstop::Result<R>,
    ) -> Result<R> {
        match &self.parent {
            Parent::Partitioned(parent) => action(&parent.1).map_err(|error| self.routed(error)),
            _ => Err(self.routed(error!(MPI_ERR_REQUEST, "the request is not a partitioned one"))),
        }
    }

    pub(crate) fn generalized(raw: raw::Request, generalized: Generalized) -> Self {
        Self { generalized: Some(Box::new(generalized)), ..Self::new(raw, Parent::None) }
    }

    #[inline]
    pub(crate) fn raw(&self) -> &raw::Request {
        // SAFETY: only `change` writes, and the thread that calls it holds no such reference.
        unsafe { &*self.raw.get() }
    }

    /// Runs a quick `action` that changes the request. Errors go to the request's parent.
    #[inline(always)]
    pub(crate) fn change<R>(
        &self,
        action: impl FnOnce(&mut raw::Request) -> ripstop::Result<R>,
    ) -> Result<R> {
        let _guard = is_threaded().then(|| lock(&self.cancellation));
        // SAFETY: see `Sync` above.
        action(unsafe { &mut *self.raw.get() }).map_err(|error| self.routed(error))
    }

    /// Waits for the operation, and leaves the request inactive.
    #[inline(always)]
    pub(crate) fn wait(&self) -> Result {
        if is_threaded() && !self.raw().is_complete() {
            // Outside the lock, so that another thread can cancel. If this fails, so will the wait
            // below, which also takes the buffers back.
            let _ = self.raw().wait_until_complete();
        }
        self.change(
            #[inline(always)]
            |raw| raw.wait().map(drop),
        )
    }

    pub(crate) fn cancel(&self) -> Result {
        let _guard = lock(&self.cancellation);
        self.raw().cancel().map_err(|error| self.routed(error))
    }

    #[cold]
    pub(crate) fn routed(&self, error: impl Into<Error>) -> Error {
        error.into().via(match &self.parent {
            Parent::None => None,
            Parent::Comm(comm) => Some(comm.error_handler()),
            Parent::File(file) => Some(file.error_handler()),
            Parent::Partitioned(parent) => Some(parent.0.error_handler()),
            Parent::Win(win) => Some(win.error_handler()),
        })
    }
}

impl Object for Request {
    const NOUN: &str = "request";
    const CLASS: c_int = MPI_ERR_REQUEST;
    const NULL: u32 = Self::NULL_BITS;
    const TAG: u32 = 0xf;
    own_table!(Request);
}

pub(crate) type QueryFunction = unsafe extern "C-unwind" fn(*mut c_void, *const Status) -> c_int;
pub(crate) type FreeFunction = unsafe extern "C-unwind" fn(*mut c_void) -> c_int;
pub(crate) type CancelFunction = unsafe extern "C-unwind" fn(*mut c_void, c_int) -> c_int;

/// The program's side of a request made by `MPI_Grequest_start`.
pub(crate) struct Generalized {
    pub(crate) query: Option<QueryFunction>,
    pub(crate) free: Option<FreeFunction>,
    pub(crate) cancel: Option<CancelFunction>,
    pub(crate) state: usize,
    pub(crate) completer: Completer,
    /// Whether `MPI_Request_free` came first, and left the freeing to `MPI_Grequest_complete`.
    pub(crate) abandoned: Mutex<bool>,
}

impl Generalized {
    pub(crate) fn query(&self, status: Option<&Status>) -> Result {
        let ignored = Status::default();
        // SAFETY: the program vouched for its function.
        Self::call("a request's query function", self.query, |query| unsafe {
            query(self.state as _, status.unwrap_or(&ignored))
        })
    }

    pub(crate) fn free(&self) -> Result {
        // SAFETY: the program vouched for its function.
        Self::call("a request's free function", self.free, |free| unsafe { free(self.state as _) })
    }

    pub(crate) fn cancel(&self, complete: bool) -> Result {
        // SAFETY: the program vouched for its function.
        Self::call("a request's cancel function", self.cancel, |cancel| unsafe {
            cancel(self.state as _, complete.into())
        })
    }

    fn call<F>(name: &str, function: Option<F>, call: impl FnOnce(F) -> c_int) -> Result {
        let code = callback::run(name, || function.map_or(MPI_SUCCESS, call));
        ensure!(code == MPI_SUCCESS, code, "{name} returned error {code}");
        Ok(())
    }
}

/// A message that a matched probe has reserved.
pub(crate) struct Message {
    /// `None` once its receive has begun.
    pub(crate) claimed: Mutex<Option<Claimed>>,
    pub(crate) comm: Ref<Comm>,
}

impl Object for Message {
    const NOUN: &str = "message";
    const CLASS: c_int = MPI_ERR_REQUEST;
    const NULL: u32 = Self::NULL_BITS;
    const TAG: u32 = 0x7;
    own_table!(Message);
}
