//! Sessions: MPI without `MPI_Init`.

use ripstop::raw::Engine;

use super::prelude::*;

const PROCESS_SETS: [&str; 2] = ["mpi://WORLD", "mpi://SELF"];
const THREAD_LEVEL: &str = "thread_level";
const THREAD_LEVELS: [&str; 4] =
    ["MPI_THREAD_SINGLE", "MPI_THREAD_FUNNELED", "MPI_THREAD_SERIALIZED", "MPI_THREAD_MULTIPLE"];

pub(crate) fn init(
    info: Handle<Info>,
    errhandler: Handle<Errhandler>,
    variable: &Cell<Handle<Session>>,
) -> Result {
    let handler = errhandler.or_fatal().suiting::<Session>()?;
    let open = || {
        let asked = info.hint(THREAD_LEVEL)?.unwrap_or_else(|| "MPI_THREAD_MULTIPLE".into());
        let Some(thread_level) = THREAD_LEVELS.into_iter().find(|&level| level == asked) else {
            return Err(error!(MPI_ERR_INFO_VALUE, "{asked:?} is not the name of a thread level"));
        };
        if process::started_engine().is_none() {
            // Not every rank need open one.
            Engine::job()?.allow_absences();
        }
        // Sessions share one engine, so several of any level may be in use by several threads.
        let is_threaded = thread_level == "MPI_THREAD_MULTIPLE" || process::is_running();
        process::enter(if is_threaded { MPI_THREAD_MULTIPLE } else { MPI_THREAD_SERIALIZED })?;
        let errhandler = ErrhandlerSlot::new(handler.clone());
        Handle::create(Session { errhandler, thread_level, buffer: Attached::new() })
    };
    variable.set(open().map_err(|error| error.via(Some(handler.bind(MPI_SESSION_NULL))))?);
    Ok(())
}

pub(crate) fn finalize(variable: &Cell<Handle<Session>>) -> Result {
    variable.get().get()?;
    process::engine().flush()?;
    Handle::free(variable)?;
    process::leave();
    Ok(())
}

pub(crate) fn info(session: Handle<Session>, info: &Cell<Handle<Info>>) -> Result {
    let pairs =
        [(THREAD_LEVEL, session.get()?.thread_level), ("mpi_memory_alloc_kinds", "mpi,system")];
    info.set(Handle::create(Info::of(&pairs))?);
    Ok(())
}

pub(crate) fn count_sets(session: Handle<Session>, count: &Cell<c_int>) -> Result {
    session.get()?;
    count.set(PROCESS_SETS.len() as c_int);
    Ok(())
}

pub(crate) unsafe fn set_name(
    session: Handle<Session>,
    index: c_int,
    len: &Cell<c_int>,
    text: Array<Cell<u8>>,
) -> Result {
    session.get()?;
    let name = PROCESS_SETS.get(index as usize);
    let name = name.ok_or_else(|| error!(MPI_ERR_ARG, "there is no process set {index}"))?;
    ensure!(len.get() >= 0, MPI_ERR_ARG, "the length is {}, but must not be negative", len.get());
    // SAFETY: the program passes as much room as it says.
    write_string(unsafe { text.take(len.get() as usize) }?, name);
    len.set(name.len() as c_int + 1);
    Ok(())
}

pub(crate) fn set_info(session: Handle<Session>, name: &str, info: &Cell<Handle<Info>>) -> Result {
    session.get()?;
    let size = process_set(name)?.size().to_string();
    info.set(Handle::create(Info::of(&[("mpi_size", &size)]))?);
    Ok(())
}

pub(crate) fn group(session: Handle<Session>, name: &str, group: &Cell<Handle<Group>>) -> Result {
    session.get()?;
    group.set(Handle::create(process_set(name)?)?);
    Ok(())
}

pub(super) fn process_set(name: &str) -> Result<Group> {
    let [world, alone] = PROCESS_SETS;
    match name {
        _ if name.eq_ignore_ascii_case(world) => Ok(process::engine().world().group().clone()),
        _ if name.eq_ignore_ascii_case(alone) => Ok(process::engine().alone().group().clone()),
        _ => Err(error!(MPI_ERR_ARG, "there is no process set {name:?}, only {world} and {alone}")),
    }
}
