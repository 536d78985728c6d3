//! Making, setting and calling error handlers.

use super::error_codes;
use super::prelude::*;
#[cfg(not(standard))]
use crate::callback::{Destructor, WithState};
use crate::handle::Holding;

type Variable = Cell<Handle<Errhandler>>;

pub(crate) fn create<T: Handled, W: Holding>(
    function: Option<ErrhandlerFunction<T, W>>,
    variable: &Variable,
) -> Result {
    variable.set(Handle::create(Errhandler::calling(argument::function(function)?))?);
    Ok(())
}

#[cfg(not(standard))]
pub(crate) fn create_with_state<T: Handled, W: Holding>(
    function: Option<ErrhandlerFunctionWithState<T, W>>,
    destructor: Option<Destructor>,
    state: *mut c_void,
    variable: &Variable,
) -> Result {
    let function = WithState::new(argument::function(function)?, state, destructor);
    variable.set(Handle::create(Errhandler::calling_with_state(function))?);
    Ok(())
}

pub(crate) fn free(variable: &Variable) -> Result {
    variable.get().get()?.take_back()?;
    variable.set(MPI_ERRHANDLER_NULL);
    Ok(())
}

pub(crate) fn set<T: Handled>(owner: Handle<T>, handler: Handle<Errhandler>) -> Result {
    owner.get()?.errhandler().set(handler.suiting::<T>()?);
    Ok(())
}

pub(crate) fn get<T: Handled>(owner: Handle<T>, variable: &Variable) -> Result {
    variable.set(owner.get()?.errhandler().get().hand_out());
    Ok(())
}

pub(crate) fn call<T: Handled>(owner: Handle<T>, code: c_int) -> Result {
    let text = error_codes::describe(code).unwrap_or_default();
    let error = error!(code, "the program raised error {code}: {text}");
    Err(error.requested().via(Some(owner.get()?.error_handler())))
}
