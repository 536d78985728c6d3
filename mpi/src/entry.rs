//! What every exported function does around its work.

use std::any::Any;
use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use crate::abi::*;
use crate::classes;
use crate::error::{Error, Handler, Result, error};
use crate::handle::Handle;
use crate::objects::*;
use crate::process;
use crate::sync::lock;

/// Makes the call named `name`, which needs MPI to be running, and gives its error code.
#[inline]
pub(crate) fn inlined(name: &'static str, owner: Owner, call: impl FnOnce() -> Result) -> c_int {
    if !process::is_running() {
        refuse_while_stopped(name);
    }
    contain(name, owner, call)
}

/// Like [`inlined`], as one piece of code for the many calls whose speed does not matter.
#[inline(never)]
pub(crate) fn shared(name: &'static str, owner: Owner, call: &dyn Fn() -> Result) -> c_int {
    inlined(name, owner, call)
}

/// Like [`shared`], for a call that is allowed when MPI is not running.
#[inline(never)]
pub(crate) fn anytime(name: &'static str, owner: Owner, call: &dyn Fn() -> Result) -> c_int {
    contain(name, owner, call)
}

/// Makes a call that gives handles, and has `clear` make them null if it fails.
#[inline]
pub(crate) fn or_clear(call: impl FnOnce() -> Result, clear: impl FnOnce()) -> Result {
    call().inspect_err(|_| clear())
}

/// Fails a call that has no implementation.
#[cold]
pub(crate) fn refuse(name: &'static str, owner: Owner) -> c_int {
    static NAMED: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let text =
        format!("ripstop does not offer {name}; its manual, docs/mpi.md, lists what it does");
    // Few programs look at what a call returns. Tools do, and go on without their interface.
    let handler = owner.handler();
    if handler.as_ref().is_some_and(|it| !it.is_fatal) && lock(&NAMED).insert(name) {
        process::warn(&text);
    }
    report(name, owner, error!(MPI_ERR_UNSUPPORTED_OPERATION, "{text}").via(handler))
}

#[inline]
fn contain(name: &'static str, owner: Owner, call: impl FnOnce() -> Result) -> c_int {
    match catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(())) => MPI_SUCCESS,
        Ok(Err(error)) => report(name, owner, error),
        Err(panic) => report(name, owner, describe(panic)),
    }
}

#[cold]
fn describe(panic: Box<dyn Any + Send>) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no details");
    error!(MPI_ERR_INTERN, "a bug in ripstop: {text}")
}

#[cold]
fn refuse_while_stopped(name: &str) -> ! {
    let when = if process::is_finalized() { "after MPI_Finalize" } else { "before MPI_Init" };
    process::abort(1, &clash_of_abis().unwrap_or(format!("{name} was called {when}")))
}

/// The call is over and holds no lock, so the handler may throw or jump out of it.
#[cold]
#[inline(never)]
fn report(name: &str, owner: Owner, mut error: Error) -> c_int {
    // The tools interface has codes of its own, and one for every bad argument.
    if matches!(owner, Owner::Tool) && !classes::name(error.code()).starts_with("MPI_T_") {
        error = error!(MPI_T_ERR_INVALID, "{}", error.message());
    }
    let message = format!("{name}: {}", error.message());
    if !error.is_requested() {
        classes::remember(error.code(), &message);
    }
    let handler = error.handler().or_else(|| owner.handler());
    let code = handler.map_or(error.code(), |handler| (handler.call)(error.code(), &message));
    if error.is_requested() { MPI_SUCCESS } else { code }
}

/// Whose error handler hears of a call's errors.
#[derive(Clone, Copy)]
pub(crate) enum Owner {
    Comm(Handle<Comm>),
    Session(Handle<Session>),
    Win(Handle<Win>),
    /// The file's or, if that is null or invalid, `MPI_FILE_NULL`'s.
    File(Handle<File>),
    /// `MPI_COMM_SELF`'s or, until the program sets that, `MPI_COMM_WORLD`'s as before MPI 4. It
    /// also stands in for a communicator or session that is invalid.
    Process,
    /// None: the tools interface only returns its errors.
    Tool,
}

impl Owner {
    /// The owner in a variable of the caller's, before the call changes that.
    pub(crate) fn at<H: Copy>(handle: Option<&Cell<H>>) -> Self
    where
        Self: From<H>,
    {
        handle.map_or(Self::Process, |handle| handle.get().into())
    }

    /// Where its errors go at present.
    fn handler(self) -> Option<Handler> {
        let own = match self {
            Self::Comm(comm) => comm.find().map(|comm| comm.error_handler()),
            Self::Session(session) => session.find().map(|session| session.error_handler()),
            Self::Win(win) => win.find().map(|win| win.error_handler()),
            Self::File(file) => Some(file.error_handler()),
            Self::Process => None,
            Self::Tool => return None,
        };
        let of_process = || {
            let alone = MPI_COMM_SELF.find().filter(|comm| comm.errhandler.was_set());
            Some(alone.or_else(|| MPI_COMM_WORLD.find())?.error_handler())
        };
        own.or_else(of_process).or_else(|| Some(MPI_ERRORS_ARE_FATAL.find()?.bind(MPI_COMM_NULL)))
    }
}

impl From<Handle<Comm>> for Owner {
    #[inline]
    fn from(comm: Handle<Comm>) -> Self {
        Self::Comm(comm)
    }
}

impl From<Handle<Session>> for Owner {
    fn from(session: Handle<Session>) -> Self {
        Self::Session(session)
    }
}

impl From<Handle<Win>> for Owner {
    #[inline]
    fn from(win: Handle<Win>) -> Self {
        Self::Win(win)
    }
}

impl From<Handle<File, FileWord>> for Owner {
    fn from(file: Handle<File, FileWord>) -> Self {
        Self::File(file.narrowed())
    }
}
