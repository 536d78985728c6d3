//! The world model: `MPI_Init`, `MPI_Finalize` and what lies between.

use std::sync::OnceLock;
use std::thread::{self, ThreadId};

use super::prelude::*;

static WORLD: OnceLock<World> = OnceLock::new();

/// What `MPI_Init` settled.
struct World {
    thread_level: c_int,
    main_thread: ThreadId,
}

pub(crate) fn init() -> Result {
    start(MPI_THREAD_SINGLE)
}

pub(crate) fn init_thread(required: c_int, provided: &Cell<c_int>) -> Result {
    start(level_for(required)).map(|()| provided.set(level_for(required)))
}

/// The lowest thread level that is at least `required`.
pub(super) fn level_for(required: c_int) -> c_int {
    let levels = [MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, MPI_THREAD_SERIALIZED];
    levels.into_iter().find(|&level| level >= required).unwrap_or(MPI_THREAD_MULTIPLE)
}

fn start(thread_level: c_int) -> Result {
    ensure!(
        !process::is_finalized(),
        MPI_ERR_OTHER,
        "MPI cannot be initialised again after MPI_Finalize"
    );
    ensure!(WORLD.get().is_none(), MPI_ERR_OTHER, "MPI has been initialised already");
    let engine = process::enter(thread_level)?;
    let fatal = MPI_ERRORS_ARE_FATAL.get()?;
    MPI_COMM_WORLD.define(Comm::new(engine.world().clone(), fatal.clone()));
    MPI_COMM_SELF.define(Comm::new(engine.alone().clone(), fatal));
    MPI_INFO_ENV.get()?.set("maxprocs", &engine.world().size().to_string());
    WORLD.get_or_init(|| World { thread_level, main_thread: thread::current().id() });
    super::spawning::meet_parent()
}

pub(crate) fn finalize() -> Result {
    ensure!(
        WORLD.get().is_some() && !process::is_finalized(),
        MPI_ERR_OTHER,
        "MPI_Init is not in force"
    );
    // Libraries hang their own clean-up on these, and it may call MPI.
    for comm in [MPI_COMM_SELF, MPI_COMM_WORLD] {
        comm.get()?.attributes.clear(comm)?;
    }
    if let Some(parent) = super::spawning::parent() {
        super::communicators::free(&Cell::new(parent))?;
    }
    process::engine().warn_of_leaks(|| {
        vec![
            Comm::table().count(),
            Group::table().count(),
            Info::table().count(),
            Op::table().count(),
            Request::table().count(),
            Type::table().count(),
            Win::table().count(),
        ]
    });
    process::engine().finish()?;
    MPI_COMM_WORLD.retire();
    MPI_COMM_SELF.retire();
    process::set_finalized();
    process::leave();
    Ok(())
}

pub(crate) fn is_initialized(flag: &Cell<c_int>) -> Result {
    flag.set(WORLD.get().is_some().into());
    Ok(())
}

pub(crate) fn is_finalized(flag: &Cell<c_int>) -> Result {
    flag.set(process::is_finalized().into());
    Ok(())
}

pub(crate) fn thread_level(level: &Cell<c_int>) -> Result {
    level.set(WORLD.get().map_or(MPI_THREAD_MULTIPLE, |world| world.thread_level));
    Ok(())
}

pub(crate) fn is_main_thread(flag: &Cell<c_int>) -> Result {
    let world = WORLD.get().ok_or_else(|| error!(MPI_ERR_OTHER, "it needs MPI_Init"))?;
    flag.set((world.main_thread == thread::current().id()).into());
    Ok(())
}
