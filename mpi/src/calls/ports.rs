//! Ports, their names, and connecting through them.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use ripstop::ErrorKind;
use ripstop::raw::Engine;

use super::prelude::*;

type Variable = Cell<Handle<Comm>>;

pub(crate) fn open(info: Handle<Info>, name: &[Cell<u8>]) -> Result {
    info.check_optional()?;
    write_string(name, &process::engine().open_port().map_err(as_class(MPI_ERR_PORT))?);
    Ok(())
}

pub(crate) fn close(name: &str) -> Result {
    process::engine().close_port(name.trim()).map_err(as_class(MPI_ERR_PORT))
}

/// # Safety
/// At the root, `name` is null or a terminated string.
pub(crate) unsafe fn accept(
    name: *const u8,
    info: Handle<Info>,
    root: c_int,
    comm: Handle<Comm>,
    new: &Variable,
) -> Result {
    let (comm, root) = rooted(comm, root)?;
    // SAFETY: as the caller says.
    let port =
        at_root(&comm, root, || info.check_optional().and_then(|()| unsafe { port_name(name) }));
    new.set(comm.child(Some(comm.raw.accept(root, port).map_err(as_class(MPI_ERR_PORT))?))?);
    Ok(())
}

/// # Safety
/// As for [`accept`].
pub(crate) unsafe fn connect(
    name: *const u8,
    info: Handle<Info>,
    root: c_int,
    comm: Handle<Comm>,
    new: &Variable,
) -> Result {
    let (comm, root) = rooted(comm, root)?;
    // SAFETY: as the caller says.
    let port = at_root(&comm, root, || Ok((unsafe { port_name(name) }?, timeout(info)?)));
    new.set(comm.child(Some(comm.raw.call_port(root, port).map_err(as_class(MPI_ERR_PORT))?))?);
    Ok(())
}

/// # Safety
/// Nothing closes `socket` during the call.
pub(crate) unsafe fn join(socket: c_int, new: &Variable) -> Result {
    ensure!(socket >= 0, MPI_ERR_ARG, "{socket} is not a file descriptor");
    // SAFETY: as the caller says. One that is not open only makes the first use of it fail.
    let raw = process::engine().join(unsafe { BorrowedFd::borrow_raw(socket) })?;
    let handler = MPI_COMM_SELF.find().map(|alone| alone.errhandler.get());
    new.set(Handle::create(Comm::new(
        raw,
        handler.map_or_else(|| MPI_ERRORS_ARE_FATAL.get(), Ok)?,
    ))?);
    Ok(())
}

pub(crate) fn publish(service: &str, info: Handle<Info>, port: &str) -> Result {
    info.check_optional()?;
    let limit = MPI_MAX_PORT_NAME as usize - 1;
    ensure!(port.len() <= limit, MPI_ERR_PORT, "a port's name has at most {limit} bytes");
    Engine::job()?.publish(service, port).map_err(|cause| error!(MPI_ERR_SERVICE, "{cause}"))
}

pub(crate) fn unpublish(service: &str, info: Handle<Info>, port: &str) -> Result {
    info.check_optional()?;
    Engine::job()?.unpublish(service, port).map_err(|cause| error!(MPI_ERR_SERVICE, "{cause}"))
}

pub(crate) fn look_up(service: &str, info: Handle<Info>, name: &[Cell<u8>]) -> Result {
    info.check_optional()?;
    let port = Engine::job()?.look_up(service).map_err(|cause| error!(MPI_ERR_NAME, "{cause}"))?;
    ensure!(port.len() < name.len(), MPI_ERR_PORT, "the port's name is over MPI_MAX_PORT_NAME");
    write_string(name, &port);
    Ok(())
}

/// A communicator of one group, and the root of a call on it.
pub(super) fn rooted(comm: Handle<Comm>, root: c_int) -> Result<(Ref<Comm>, usize)> {
    let comm = comm.intra()?;
    let root = comm.peer(root).map_err(|error| error!(MPI_ERR_ROOT, "{}", error.message()))?;
    Ok((comm, root))
}

/// What the root reads from its arguments, or the words that all ranks are to fail with.
pub(super) fn at_root<T: Default>(
    comm: &Comm,
    root: usize,
    read: impl FnOnce() -> Result<T>,
) -> Result<T, String> {
    let value = if comm.raw.rank() == root { read() } else { Ok(T::default()) };
    value.map_err(|error| error.message().into())
}

/// Gives `class` to a failure to start or reach the other side.
pub(super) fn as_class(class: c_int) -> impl Fn(ripstop::Error) -> Error {
    move |cause| {
        if cause.kind() == ErrorKind::Job { error!(class, "{cause}") } else { cause.into() }
    }
}

/// Names often come from a file, with the end of their line.
unsafe fn port_name(name: *const u8) -> Result<String> {
    // SAFETY: the callers' promise is the same.
    Ok(unsafe { argument::string(name, "port_name") }?.trim().into())
}

fn timeout(info: Handle<Info>) -> Result<Option<Duration>> {
    let parse = |text: String| {
        let time = text.trim().parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
        time.ok_or_else(|| error!(MPI_ERR_INFO_VALUE, "timeout is {text:?}; give it in seconds"))
    };
    info.hint("timeout")?.map(parse).transpose()
}
