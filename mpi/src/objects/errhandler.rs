//! `MPI_Errhandler`.

use std::cell::Cell;
use std::ffi::c_int;
use std::mem;
use std::rc::Rc;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::abi::*;
use crate::classes;
use crate::error::{Handler, Result, ensure};
use crate::handle::{Handle, predefined_handles};
use crate::process;
use crate::sync::lock;
use crate::table::{Object, Ref, own_table};

predefined_handles!("Errhandler");

pub(crate) struct Errhandler {
    action: Action,
    /// How many times the program has been given the handle and not yet freed it.
    holders: Mutex<usize>,
}

/// `MPI_Comm_errhandler_function` and its kin. Fortran's convention is the same as C's.
pub(crate) type ErrhandlerFunction<T> =
    unsafe extern "C-unwind" fn(*const Cell<Handle<T>>, *const Cell<c_int>, ...);

/// What is done about an error.
#[derive(Clone, Copy)]
enum Action {
    Abort,
    Return,
    /// The program's function, and the [`Object::NOUN`] of what it was made for.
    Call(ErrhandlerFunction<()>, &'static str),
}

/// A kind of object that has an error handler.
pub(crate) trait Handled: Object {
    fn errhandler(&self) -> &ErrhandlerSlot;
}

impl<T: Handled> Ref<T> {
    /// Where its errors go at present.
    pub(crate) fn error_handler(&self) -> Handler {
        self.errhandler().get().bind(self.handle())
    }
}

impl Errhandler {
    fn new(action: Action) -> Self {
        Self { action, holders: Mutex::new(1) }
    }

    pub(crate) fn calling<T: Handled>(function: ErrhandlerFunction<T>) -> Self {
        // SAFETY: all kinds of handle are passed alike.
        let function =
            unsafe { mem::transmute::<ErrhandlerFunction<T>, ErrhandlerFunction<()>>(function) };
        Self::new(Action::Call(function, T::NOUN))
    }

    /// The handler that does what this one does, about errors of `owner`.
    pub(crate) fn bind<T>(&self, owner: Handle<T>) -> Handler {
        let (action, owner) = (self.action, Handle::from_bits(owner.bits()));
        let call = Rc::new(move |code, message: &str| match action {
            Action::Abort => process::abort(code, &format!("{message} ({})", classes::name(code))),
            Action::Return => {}
            // SAFETY: the program vouched for its function.
            Action::Call(function, _) => unsafe { function(&Cell::new(owner), &Cell::new(code)) },
        });
        Handler { call, is_fatal: matches!(action, Action::Abort) }
    }
}

impl Ref<Errhandler> {
    /// The handle, which the program must free once more.
    pub(crate) fn hand_out(&self) -> Handle<Errhandler> {
        let mut holders = lock(&self.holders);
        *holders += 1;
        self.reissue();
        self.handle()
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

    /// The handler, which must suit objects like `T`.
    pub(crate) fn suiting<T: Handled>(self) -> Result<Ref<Errhandler>> {
        let handler = self.get()?;
        if let Action::Call(_, noun) = handler.action {
            ensure!(noun == T::NOUN, MPI_ERR_ERRHANDLER, "the error handler was made for {noun}s");
        }
        Ok(handler)
    }
}

/// The handler that a communicator or session has at present.
pub(crate) struct ErrhandlerSlot {
    handler: Mutex<Ref<Errhandler>>,
    was_set: AtomicBool,
}

impl ErrhandlerSlot {
    pub(crate) fn new(handler: Ref<Errhandler>) -> Self {
        Self { handler: Mutex::new(handler), was_set: AtomicBool::new(false) }
    }

    pub(crate) fn get(&self) -> Ref<Errhandler> {
        lock(&self.handler).clone()
    }

    pub(crate) fn set(&self, handler: Ref<Errhandler>) {
        *lock(&self.handler) = handler;
        self.was_set.store(true, Relaxed);
    }

    /// Whether the program has replaced the handler that the object began with.
    pub(crate) fn was_set(&self) -> bool {
        self.was_set.load(Relaxed)
    }
}

impl Object for Errhandler {
    const NOUN: &str = "error handler";
    const CLASS: c_int = MPI_ERR_ERRHANDLER;
    const NULL: u32 = MPI_ERRHANDLER_NULL.bits();
    const TAG: u32 = 0xd;
    const ALWAYS_SHARED: bool = true;
    own_table!(Errhandler);

    fn predefine() {
        MPI_ERRORS_ARE_FATAL.define(Errhandler::new(Action::Abort));
        MPI_ERRORS_ABORT.define(Errhandler::new(Action::Abort));
        MPI_ERRORS_RETURN.define(Errhandler::new(Action::Return));
    }
}
