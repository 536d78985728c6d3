//! `MPI_Errhandler`.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::Mutex;

use super::lock;
use crate::abi::*;
use crate::classes;
use crate::entry::Owner;
use crate::error::{Result, ensure};
use crate::handle::{Handle, Object, Ref, own_table};
use crate::process;

pub(crate) struct Errhandler {
    pub(crate) action: Action,
    /// How many times the program has been given the handle and not yet freed it.
    holders: Mutex<usize>,
}

/// What is done about an error. Fortran's convention for the functions is the same as C's.
#[derive(Clone, Copy)]
pub(crate) enum Action {
    Abort,
    Return,
    OnComm(MPI_Comm_errhandler_function),
    OnSession(MPI_Session_errhandler_function),
}

impl Errhandler {
    pub(crate) fn new(action: Action) -> Self {
        Self { action, holders: Mutex::new(1) }
    }

    pub(crate) fn call(&self, owner: Owner, code: c_int, message: &str) {
        let comm = if let Owner::Comm(comm) = owner { comm } else { MPI_COMM_NULL };
        let session = if let Owner::Session(session) = owner { session } else { MPI_SESSION_NULL };
        match self.action {
            Action::Abort => {
                let class = classes::name(code);
                process::abort(code, &format!("{message} ({class})"));
            }
            Action::Return => {}
            // SAFETY: the program vouched for its function.
            Action::OnComm(function) => unsafe { function(&Cell::new(comm), &Cell::new(code)) },
            // SAFETY: likewise.
            Action::OnSession(function) => unsafe {
                function(&Cell::new(session), &Cell::new(code));
            },
        }
    }
}

impl Ref<Errhandler> {
    /// The handle, which the program must free once more.
    pub(crate) fn hand_out(&self) -> Handle<Errhandler> {
        let mut holders = lock(&self.holders);
        *holders += 1;
        self.reissue()
    }

    /// Undoes [`hand_out`](Self::hand_out), or the handler's creation.
    pub(crate) fn take_back(&self) -> Result {
        let mut holders = lock(&self.holders);
        if !self.is_predefined() {
            ensure!(*holders > 0, MPI_ERR_ERRHANDLER, "the error handler has been freed already");
            *holders -= 1;
            if *holders == 0 {
                self.free()?;
            }
        }
        Ok(())
    }
}

impl Handle<Errhandler> {
    /// For a new object's handler, where the null handle asks for the default.
    pub(crate) fn or_fatal(self) -> Self {
        if self.is_null() { MPI_ERRORS_ARE_FATAL } else { self }
    }

    /// The handler, which must suit communicators.
    pub(crate) fn for_comm(self) -> Result<Ref<Errhandler>> {
        let handler = self.get()?;
        let suits = !matches!(handler.action, Action::OnSession(_));
        ensure!(suits, MPI_ERR_ERRHANDLER, "the error handler was made for sessions");
        Ok(handler)
    }

    /// The handler, which must suit sessions.
    pub(crate) fn for_session(self) -> Result<Ref<Errhandler>> {
        let handler = self.get()?;
        let suits = !matches!(handler.action, Action::OnComm(_));
        ensure!(suits, MPI_ERR_ERRHANDLER, "the error handler was made for communicators");
        Ok(handler)
    }
}

/// The handler that a communicator or session has at present.
pub(crate) struct ErrhandlerSlot(Mutex<Ref<Errhandler>>);

impl ErrhandlerSlot {
    pub(crate) fn new(handler: Ref<Errhandler>) -> Self {
        Self(Mutex::new(handler))
    }

    pub(crate) fn get(&self) -> Ref<Errhandler> {
        lock(&self.0).clone()
    }

    pub(crate) fn set(&self, handler: Ref<Errhandler>) {
        *lock(&self.0) = handler;
    }
}

impl Object for Errhandler {
    const NOUN: &str = "error handler";
    const CLASS: c_int = MPI_ERR_ERRHANDLER;
    const NULL: Handle<Self> = MPI_ERRHANDLER_NULL;
    const TAG: u32 = 0xd;
    const ALWAYS_SHARED: bool = true;
    own_table!(Errhandler);

    fn predefine() {
        MPI_ERRORS_ARE_FATAL.define(Errhandler::new(Action::Abort));
        MPI_ERRORS_ABORT.define(Errhandler::new(Action::Abort));
        MPI_ERRORS_RETURN.define(Errhandler::new(Action::Return));
    }
}
