//! `MPI_Errhandler`.

use std::cell::Cell;
use std::ffi::c_int;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use crate::abi::*;
#[cfg(not(standard))]
use crate::callback::WithState;
use crate::classes;
use crate::error::{Handler, Result, ensure};
use crate::handle::{Handle, Holding, Named, predefined_handles};
use crate::process;
use crate::sync::lock;
use crate::table::{Object, Ref, own_table};

predefined_handles!("Errhandler");

pub(crate) struct Errhandler {
    action: Action,
    /// How many times the program has been given the handle and not yet freed it.
    holders: Mutex<usize>,
    proxy: OnceLock<ErrhandlerProxy>,
}

/// `MPI_Comm_errhandler_function` and its kin.
pub(crate) type ErrhandlerFunction<T, W = Word> =
    unsafe extern "C-unwind" fn(*const Cell<Handle<T, W>>, *const Cell<c_int>, ...);

/// `MPIX_Comm_errhandler_function_x` and its kin.
#[cfg(not(standard))]
pub(crate) type ErrhandlerFunctionWithState<T, W = Word> =
    unsafe extern "C-unwind" fn(Handle<T, W>, c_int, *mut std::ffi::c_void);

/// How MPICH 4's C++ binding calls a handler. It takes the kind of object, the handler's
/// arguments, and the handler.
pub(crate) type ErrhandlerProxy =
    unsafe extern "C-unwind" fn(c_int, *const (), *const Cell<c_int>, *const ());

/// What Open MPI's C++ binding throws an error code with.
#[cfg(open_mpi)]
pub(crate) type Thrower = unsafe extern "C-unwind" fn(c_int);
#[cfg(open_mpi)]
pub(crate) static THROWER: OnceLock<Thrower> = OnceLock::new();

#[cfg(open_mpi)]
fn throw(_: u32, code: &Cell<c_int>, _: Option<ErrhandlerProxy>) {
    let code = code.get();
    match THROWER.get() {
        // SAFETY: the binding vouched for its function.
        Some(thrower) => unsafe { thrower(code) },
        None => process::abort(code, &classes::describe(code).unwrap_or_default()),
    }
}

/// What is done about an error.
#[derive(Clone)]
enum Action {
    Abort,
    Return,
    /// With the [`Object::NOUN`] of what it was made for, unless it suits everything.
    Call(Arc<Call>, Option<&'static str>),
}

/// Calls the program's function with the bits of a handle and an error code, which it may change.
type Call = dyn Fn(u32, &Cell<c_int>, Option<ErrhandlerProxy>) + Send + Sync;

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
        Self { action, holders: Mutex::new(1), proxy: OnceLock::new() }
    }

    pub(crate) fn calling<T: Handled, W: Holding>(function: ErrhandlerFunction<T, W>) -> Self {
        let kind = match T::CLASS {
            MPI_ERR_FILE => 1,
            MPI_ERR_WIN => 2,
            _ => 0,
        };
        let call = move |owner, code: &Cell<c_int>, proxy: Option<ErrhandlerProxy>| {
            let owner = &Cell::new(Handle::from_bits(owner).widened());
            // SAFETY: the program vouched for its function, and the binding for its proxy.
            unsafe {
                match proxy {
                    Some(proxy) => proxy(kind, owner.as_ptr().cast(), code, function as _),
                    None => function(owner, code),
                }
            }
        };
        Self::new(Action::Call(Arc::new(call), Some(T::NOUN)))
    }

    #[cfg(not(standard))]
    pub(crate) fn calling_with_state<T: Handled, W: Holding>(
        callback: WithState<ErrhandlerFunctionWithState<T, W>>,
    ) -> Self {
        // SAFETY: the program vouched for its function.
        let call = move |owner, code: &Cell<c_int>, _| unsafe {
            (callback.function)(Handle::from_bits(owner).widened(), code.get(), callback.state())
        };
        Self::new(Action::Call(Arc::new(call), Some(T::NOUN)))
    }

    #[cfg(mpich)]
    pub(crate) fn set_proxy(&self, proxy: ErrhandlerProxy) {
        self.proxy.get_or_init(|| proxy);
    }

    /// The handler that does what this one does, about errors of `owner`.
    pub(crate) fn bind<T>(&self, owner: Handle<T>) -> Handler {
        let (action, owner, proxy) = (self.action.clone(), owner.bits(), self.proxy.get().copied());
        let is_fatal = matches!(action, Action::Abort);
        let call = Rc::new(move |code, message: &str| match &action {
            Action::Abort => process::abort(code, &format!("{message} ({})", classes::name(code))),
            Action::Return => code,
            Action::Call(function, kind) => {
                let chosen = Cell::new(code);
                function(owner, &chosen, proxy);
                // As in MPICH, a file's handler says what the call returns.
                if *kind == Some("file") { chosen.get() } else { code }
            }
        });
        Handler { call, is_fatal }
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
        if let Action::Call(_, Some(noun)) = handler.action {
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
    const NULL: u32 = Self::NULL_BITS;
    const TAG: u32 = 0xd;
    const ALWAYS_SHARED: bool = true;
    own_table!(Errhandler);

    fn predefine() {
        MPI_ERRORS_ARE_FATAL.define(Errhandler::new(Action::Abort));
        MPI_ERRORS_ABORT.define(Errhandler::new(Action::Abort));
        MPI_ERRORS_RETURN.define(Errhandler::new(Action::Return));
        // MPICH's C++ binding throws what the call returns.
        #[cfg(mpich)]
        MPIR_ERRORS_THROW_EXCEPTIONS.define(Errhandler::new(Action::Return));
        #[cfg(open_mpi)]
        OMPI_ERRORS_THROW_EXCEPTIONS.define(Errhandler::new(Action::Call(Arc::new(throw), None)));
    }
}
