//! The calls that synchronise access to a window.

use ripstop::raw::Sharing;

use super::prelude::*;

/// Each call ignores the assertions that are not for it, as other libraries do.
const ASSERTIONS: c_int =
    MPI_MODE_NOCHECK | MPI_MODE_NOPRECEDE | MPI_MODE_NOPUT | MPI_MODE_NOSTORE | MPI_MODE_NOSUCCEED;

/// Whether `wanted` is among the assertions.
#[inline]
fn asserts(assertions: c_int, wanted: c_int) -> Result<bool> {
    let is_known = assertions & !ASSERTIONS == 0;
    ensure!(is_known, MPI_ERR_ASSERT, "{assertions} is no combination of MPI_MODE_ assertions");
    Ok(assertions & wanted != 0)
}

#[inline]
pub(crate) fn fence(assertions: c_int, win: Handle<Win>) -> Result {
    Ok(win.get()?.raw.fence(asserts(assertions, MPI_MODE_NOSUCCEED)?)?)
}

pub(crate) fn post(origins: Handle<Group>, assertions: c_int, win: Handle<Win>) -> Result {
    asserts(assertions, 0)?;
    Ok(win.get()?.raw.post(&*origins.get()?)?)
}

pub(crate) fn start(targets: Handle<Group>, assertions: c_int, win: Handle<Win>) -> Result {
    asserts(assertions, 0)?;
    Ok(win.get()?.raw.start(&*targets.get()?)?)
}

pub(crate) fn complete(win: Handle<Win>) -> Result {
    Ok(win.get()?.raw.complete()?)
}

pub(crate) fn wait(win: Handle<Win>) -> Result {
    Ok(win.get()?.raw.wait()?)
}

pub(crate) fn test(win: Handle<Win>, flag: &Cell<c_int>) -> Result {
    flag.set(win.get()?.raw.test()?.into());
    Ok(())
}

pub(crate) fn lock(kind: c_int, rank: c_int, assertions: c_int, win: Handle<Win>) -> Result {
    let win = win.get()?;
    let sharing = match kind {
        MPI_LOCK_SHARED => Sharing::Shared,
        MPI_LOCK_EXCLUSIVE => Sharing::Exclusive,
        _ => {
            return Err(error!(
                MPI_ERR_LOCKTYPE,
                "{kind} is neither MPI_LOCK_SHARED nor MPI_LOCK_EXCLUSIVE"
            ));
        }
    };
    let sharing = (!asserts(assertions, MPI_MODE_NOCHECK)?).then_some(sharing);
    Ok(win.target(rank)?.map_or(Ok(()), |rank| win.raw.lock(rank, sharing))?)
}

pub(crate) fn unlock(rank: c_int, win: Handle<Win>) -> Result {
    let win = win.get()?;
    Ok(win.target(rank)?.map_or(Ok(()), |rank| win.raw.unlock(rank))?)
}

pub(crate) fn lock_all(assertions: c_int, win: Handle<Win>) -> Result {
    Ok(win.get()?.raw.lock_all(!asserts(assertions, MPI_MODE_NOCHECK)?)?)
}

pub(crate) fn unlock_all(win: Handle<Win>) -> Result {
    Ok(win.get()?.raw.unlock_all()?)
}

#[inline(always)]
pub(crate) fn flush(rank: c_int, win: Handle<Win>) -> Result {
    let win = win.get()?;
    let Some(rank) = win.target(rank)? else { return Ok(()) };
    Ok(win.raw.flush(Some(rank))?)
}

#[inline(always)]
pub(crate) fn flush_local(rank: c_int, win: Handle<Win>) -> Result {
    let win = win.get()?;
    let Some(rank) = win.target(rank)? else { return Ok(()) };
    Ok(win.raw.flush_local(Some(rank))?)
}

pub(crate) fn flush_all(win: Handle<Win>) -> Result {
    Ok(win.get()?.raw.flush(None)?)
}

pub(crate) fn flush_local_all(win: Handle<Win>) -> Result {
    Ok(win.get()?.raw.flush_local(None)?)
}

pub(crate) fn sync(win: Handle<Win>) -> Result {
    Ok(win.get()?.raw.sync()?)
}
