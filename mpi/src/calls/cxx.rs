//! The hooks by which a C++ binding has a program's callbacks called with its own classes.
//!
//! It makes the object with the C function, and then names a proxy, which is passed the callback.

use std::mem;
use std::sync::Arc;

use super::prelude::*;
use crate::callback::WithState;

/// MPICH's binding makes the operation with the program's function.
#[cfg(mpich)]
pub(crate) unsafe fn set_op_proxy(op: Handle<Op>, proxy: *mut c_void) -> Result {
    // SAFETY: the binding vouches for its proxy.
    unsafe { redirect(op, |function| (proxy, function)) }
}

/// Open MPI's makes it with the proxy.
#[cfg(open_mpi)]
pub(crate) unsafe fn set_op_function(op: Handle<Op>, function: *mut c_void) -> Result {
    // SAFETY: the binding vouches for its proxy.
    unsafe { redirect(op, |proxy| (proxy, function)) }
}

/// `pair` is given what `op` was made with, and gives the proxy and the program's function.
unsafe fn redirect(
    op: Handle<Op>,
    pair: impl FnOnce(*mut c_void) -> (*mut c_void, *mut c_void),
) -> Result {
    let unfit = || error!(MPI_ERR_OP, "the operation is not a new one from MPI_Op_create");
    let Op::User { function, proxy: place, .. } = &*op.get()? else { return Err(unfit()) };
    let (proxy, function) = pair(function.key().ok_or_else(unfit)?.address as _);
    // SAFETY: a proxy has this type, though it may read only the low half of the count.
    let proxy = unsafe { mem::transmute::<*mut c_void, Option<UserFunctionWithState>>(proxy) };
    let bound = WithState::new(argument::function(proxy)?, function, None);
    place.set(Arc::new(bound)).map_err(|_| unfit())
}

#[cfg(mpich)]
pub(crate) unsafe fn set_errhandler_proxy(
    handler: Handle<Errhandler>,
    proxy: *mut c_void,
) -> Result {
    // SAFETY: the binding vouches for its proxy.
    let proxy = unsafe { mem::transmute::<*mut c_void, Option<ErrhandlerProxy>>(proxy) };
    handler.get()?.set_proxy(argument::function(proxy)?);
    Ok(())
}

#[cfg(mpich)]
pub(crate) fn set_key_proxies(key: c_int, copy: *mut c_void, delete: *mut c_void) -> Result {
    ensure!(!copy.is_null() && !delete.is_null(), MPI_ERR_ARG, "a proxy is a null pointer");
    let proxies = Language::Cxx { copy: copy.addr(), delete: delete.addr() };
    Handle::<Keyval>::from_bits(key as u32).get()?.language.get_or_init(|| proxies);
    Ok(())
}

/// Names the function behind `MPI::ERRORS_THROW_EXCEPTIONS`.
#[cfg(open_mpi)]
pub(crate) unsafe fn set_thrower(thrower: *mut c_void) -> Result {
    // SAFETY: the binding vouches for its function.
    let thrower = unsafe { mem::transmute::<*mut c_void, Option<Thrower>>(thrower) };
    let thrower = argument::function(thrower)?;
    THROWER.get_or_init(|| thrower);
    Ok(())
}
