//! Carrying on after ranks have died.

use super::groups::issue;
use super::prelude::*;

pub(crate) fn revoke(comm: Handle<Comm>) -> Result {
    Ok(comm.get()?.raw.revoke()?)
}

pub(crate) fn is_revoked(comm: Handle<Comm>, flag: &Cell<c_int>) -> Result {
    flag.set(comm.get()?.raw.is_revoked()?.into());
    Ok(())
}

pub(crate) fn shrink(comm: Handle<Comm>, new: &Cell<Handle<Comm>>) -> Result {
    let comm = comm.get()?;
    new.set(comm.child(Some(comm.raw.shrink()?))?);
    Ok(())
}

pub(crate) fn agree(comm: Handle<Comm>, flag: &Cell<c_int>) -> Result {
    let mut flags = flag.get().cast_unsigned();
    let result = comm.get()?.raw.agree(&mut flags);
    flag.set(flags.cast_signed());
    Ok(result?)
}

#[cfg(open_mpi)]
pub(crate) unsafe fn start_agreement(
    comm: Handle<Comm>,
    flag: &Cell<c_int>,
    request: &Cell<Handle<Request>>,
) -> Result {
    let (comm, address) = (comm.get()?, flag.as_ptr().expose_provenance());
    // SAFETY: the program lends its variable until the request completes.
    let store = move |flags| unsafe { *std::ptr::with_exposed_provenance_mut(address) = flags };
    Request::issue(
        comm.raw.start_agreement(flag.get().cast_unsigned(), store)?,
        Some(comm),
        request,
    )
}

pub(crate) fn failed(comm: Handle<Comm>, group: &Cell<Handle<Group>>) -> Result {
    issue(comm.get()?.raw.failed()?, group)
}

pub(crate) fn acknowledge(comm: Handle<Comm>, count: c_int, total: &Cell<c_int>) -> Result {
    ensure!(count >= 0, MPI_ERR_ARG, "the number of failures to acknowledge is {count}");
    total.set(comm.get()?.raw.acknowledge_failed(count as usize).size() as c_int);
    Ok(())
}

pub(crate) fn acknowledge_all(comm: Handle<Comm>) -> Result {
    let comm = comm.get()?;
    comm.raw.acknowledge_failed(comm.raw.failed()?.size());
    Ok(())
}

pub(crate) fn acknowledged(comm: Handle<Comm>, group: &Cell<Handle<Group>>) -> Result {
    issue(comm.get()?.raw.acknowledge_failed(0), group)
}
