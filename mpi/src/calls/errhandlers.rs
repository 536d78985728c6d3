//! Making, setting and calling error handlers.

use super::prelude::*;
use crate::entry::Route;

pub(crate) fn create_for_comm(
    function: Option<MPI_Comm_errhandler_function>,
    variable: &Cell<Handle<Errhandler>>,
) -> Result {
    create(function.map(Action::OnComm), variable)
}

pub(crate) fn create_for_session(
    function: Option<MPI_Session_errhandler_function>,
    variable: &Cell<Handle<Errhandler>>,
) -> Result {
    create(function.map(Action::OnSession), variable)
}

fn create(action: Option<Action>, variable: &Cell<Handle<Errhandler>>) -> Result {
    let action = action.ok_or_else(|| error!(MPI_ERR_ARG, "the function is a null pointer"))?;
    variable.set(Handle::create(Errhandler::new(action))?);
    Ok(())
}

pub(crate) fn free(variable: &Cell<Handle<Errhandler>>) -> Result {
    variable.get().get()?.take_back()?;
    variable.set(MPI_ERRHANDLER_NULL);
    Ok(())
}

pub(crate) fn set_on_comm(comm: Handle<Comm>, handler: Handle<Errhandler>) -> Result {
    comm.get()?.errhandler.set(handler.for_comm()?);
    Ok(())
}

pub(crate) fn set_on_session(session: Handle<Session>, handler: Handle<Errhandler>) -> Result {
    session.get()?.errhandler.set(handler.for_session()?);
    Ok(())
}

pub(crate) fn get_of_comm(comm: Handle<Comm>, variable: &Cell<Handle<Errhandler>>) -> Result {
    variable.set(comm.get()?.errhandler.get().hand_out());
    Ok(())
}

pub(crate) fn get_of_session(
    session: Handle<Session>,
    variable: &Cell<Handle<Errhandler>>,
) -> Result {
    variable.set(session.get()?.errhandler.get().hand_out());
    Ok(())
}

pub(crate) fn call_on_comm(comm: Handle<Comm>, code: c_int) -> Result {
    raise(Route::of_comm(&comm.get()?), code)
}

pub(crate) fn call_on_session(session: Handle<Session>, code: c_int) -> Result {
    raise(Route::of_session(&session.get()?), code)
}

fn raise(route: Route, code: c_int) -> Result {
    let text = super::error_codes::describe(code).unwrap_or_default();
    route.raise(code, &format!("the program raised error {code}: {text}"));
    Ok(())
}
