//! Making, inspecting and freeing communicators.

#![allow(clippy::too_many_arguments, reason = "the standard fixes them")]

use ripstop::group::Similarity;
use ripstop::raw::Communicator;

use super::messages::bad_tag;
use super::mode::Mode::{self, Blocking, Immediate};
use super::prelude::*;

type Variable = Cell<Handle<Comm>>;

/// The hint that makes a communicator's reductions follow one fixed tree.
const REPRODUCIBLE: &str = "ripstop_reproducible";

#[inline]
pub(crate) fn rank(comm: Handle<Comm>, rank: &Cell<c_int>) -> Result {
    rank.set(comm.get()?.raw.rank() as c_int);
    Ok(())
}

#[inline]
pub(crate) fn size(comm: Handle<Comm>, size: &Cell<c_int>) -> Result {
    size.set(comm.get()?.raw.size() as c_int);
    Ok(())
}

pub(crate) fn is_inter(comm: Handle<Comm>, flag: &Cell<c_int>) -> Result {
    flag.set(comm.get()?.raw.is_inter().into());
    Ok(())
}

pub(crate) fn group(comm: Handle<Comm>, group: &Cell<Handle<Group>>) -> Result {
    group.set(Handle::create(comm.get()?.raw.group().clone())?);
    Ok(())
}

pub(crate) fn remote_group(comm: Handle<Comm>, group: &Cell<Handle<Group>>) -> Result {
    group.set(Handle::create(remote(comm)?)?);
    Ok(())
}

pub(crate) fn remote_size(comm: Handle<Comm>, size: &Cell<c_int>) -> Result {
    size.set(remote(comm)?.size() as c_int);
    Ok(())
}

fn remote(comm: Handle<Comm>) -> Result<Group> {
    let group = comm.get()?.raw.remote_group().cloned();
    group.ok_or_else(|| error!(MPI_ERR_COMM, "only an intercommunicator has a remote group"))
}

pub(crate) fn compare(first: Handle<Comm>, second: Handle<Comm>, result: &Cell<c_int>) -> Result {
    let (first, second) = (&first.get()?.raw, &second.get()?.raw);
    let local = first.group().compare(second.group());
    let remote = match (first.remote_group(), second.remote_group()) {
        (Some(first), Some(second)) => first.compare(second),
        (None, None) => Similarity::Identical,
        _ => Similarity::Different,
    };
    result.set(match (local, remote) {
        _ if first.is(second) => MPI_IDENT,
        (Similarity::Identical, Similarity::Identical) => MPI_CONGRUENT,
        (Similarity::Different, _) | (_, Similarity::Different) => MPI_UNEQUAL,
        _ => MPI_SIMILAR,
    });
    Ok(())
}

pub(crate) fn parent(parent: &Variable) -> Result {
    parent.set(super::spawning::parent().unwrap_or(MPI_COMM_NULL));
    Ok(())
}

pub(crate) fn set_name(comm: Handle<Comm>, name: &str) -> Result {
    comm.get()?.raw.set_name(argument::object_name(name));
    Ok(())
}

pub(crate) fn name(comm: Handle<Comm>, name: &[Cell<u8>], len: &Cell<c_int>) -> Result {
    let text = comm.get_optional()?.map_or("MPI_COMM_NULL".into(), |comm| comm.raw.name());
    len.set(write_string(name, &text));
    Ok(())
}

pub(super) const RESOURCE_TYPE: &str = "mpi_hw_resource_type";

/// The hints that ripstop acts on.
pub(super) struct Hints {
    reproducible: Option<bool>,
}

impl Hints {
    pub(super) fn read(info: Handle<Info>) -> Result<Self> {
        let parse = |value: String| match value.trim().to_lowercase().as_str() {
            "true" | "on" | "1" => Ok(true),
            "false" | "off" | "0" => Ok(false),
            _ => Err(error!(MPI_ERR_INFO_VALUE, "{REPRODUCIBLE} is {value:?}; use true or false")),
        };
        Ok(Self { reproducible: info.hint(REPRODUCIBLE)?.map(parse).transpose()? })
    }

    pub(super) fn apply(&self, raw: &Communicator) {
        if let Some(reproducible) = self.reproducible {
            raw.set_reproducible(reproducible);
        }
    }
}

pub(crate) fn set_info(comm: Handle<Comm>, info: Handle<Info>) -> Result {
    let comm = comm.get()?;
    Hints::read(info)?.apply(&comm.raw);
    Ok(())
}

pub(crate) fn info(comm: Handle<Comm>, info: &Cell<Handle<Info>>) -> Result {
    let comm = comm.get()?;
    let hints = Info::of(&[(REPRODUCIBLE, &comm.raw.is_reproducible().to_string())]);
    if let Some(resource) = comm.resource.get() {
        hints.set(RESOURCE_TYPE, resource);
    }
    info.set(Handle::create(hints)?);
    Ok(())
}

pub(crate) fn duplicate(
    comm: Handle<Comm>,
    new: &Variable,
    info: Handle<Info>,
    mode: Mode,
) -> Result {
    let (parent, hints) = (comm.get()?, Hints::read(info)?);
    let (raw, pending) = match mode {
        Immediate(variable) => {
            let (raw, request) = parent.raw.start_duplicate()?;
            (raw, Some((request, variable)))
        }
        _ => (parent.raw.duplicate()?, None),
    };
    hints.apply(&raw);
    new.set(parent.child(Some(raw))?);
    if let Err(error) = parent.attributes.copy_to(comm, &new.get().get()?.attributes) {
        return free(new).and(Err(error));
    }
    pending.map_or(Ok(()), |(request, variable)| Request::issue(request, Some(parent), variable))
}

pub(crate) fn split(comm: Handle<Comm>, colour: c_int, key: c_int, new: &Variable) -> Result {
    let comm = comm.get()?;
    let is_valid = colour >= 0 || colour == MPI_UNDEFINED;
    ensure!(is_valid, MPI_ERR_ARG, "the color is {colour}; use MPI_UNDEFINED or 0 and above");
    new.set(comm.child(comm.raw.split(colour.try_into().ok(), key.into())?)?);
    Ok(())
}

pub(crate) fn create(comm: Handle<Comm>, group: Handle<Group>, new: &Variable) -> Result {
    let comm = comm.get()?;
    new.set(comm.child(comm.raw.create(&*group.get()?)?)?);
    Ok(())
}

pub(crate) fn create_among(
    comm: Handle<Comm>,
    group: Handle<Group>,
    tag: c_int,
    new: &Variable,
) -> Result {
    let (comm, tag) = (comm.get()?, u32::try_from(tag).map_err(|_| bad_tag(tag))?);
    new.set(comm.child(comm.raw.create_among(&*group.get()?, tag)?)?);
    Ok(())
}

pub(crate) fn from_group(
    group: Handle<Group>,
    label: &str,
    info: Handle<Info>,
    errhandler: Handle<Errhandler>,
    new: &Variable,
) -> Result {
    without_parent(info, errhandler, new, &|| {
        let group = group.get()?;
        let make = || Communicator::from_groups(process::engine(), &group, None, label);
        Ok((group.size() > 0).then(make).transpose()?)
    })
}

pub(crate) fn from_groups(
    local: Handle<Group>,
    remote: Handle<Group>,
    label: &str,
    info: Handle<Info>,
    errhandler: Handle<Errhandler>,
    new: &Variable,
) -> Result {
    without_parent(info, errhandler, new, &|| {
        let (local, remote) = (local.get()?, remote.get()?);
        let make = || Communicator::from_groups(process::engine(), &local, Some(&remote), label);
        Ok((local.size() > 0 && remote.size() > 0).then(make).transpose()?)
    })
}

/// Errors go to the handler that the new communicator would have had.
fn without_parent(
    info: Handle<Info>,
    errhandler: Handle<Errhandler>,
    new: &Variable,
    make: &dyn Fn() -> Result<Option<Communicator>>,
) -> Result {
    let handler = errhandler.or_fatal().suiting::<Comm>()?;
    let made = Hints::read(info).and_then(|hints| {
        let Some(raw) = make()? else { return Ok(MPI_COMM_NULL) };
        hints.apply(&raw);
        Handle::create(Comm::new(raw, handler.clone()))
    });
    new.set(made.map_err(|error| error.via(Some(handler.bind(MPI_COMM_NULL))))?);
    Ok(())
}

pub(crate) fn connect(
    comm: Handle<Comm>,
    leader: c_int,
    bridge: Handle<Comm>,
    remote_leader: c_int,
    tag: c_int,
    new: &Variable,
) -> Result {
    let comm = comm.intra()?;
    let (leader, tag) = (comm.peer(leader)?, u32::try_from(tag).map_err(|_| bad_tag(tag))?);
    let joined = if comm.raw.rank() == leader {
        let bridge = bridge.get()?;
        comm.raw.connect(leader, Some((&bridge.raw, bridge.peer(remote_leader)?)), tag)
    } else {
        comm.raw.connect(leader, None, tag)
    };
    new.set(comm.child(Some(joined?))?);
    Ok(())
}

pub(crate) fn merge(comm: Handle<Comm>, high: bool, new: &Variable) -> Result {
    let comm = comm.get()?;
    new.set(comm.child(Some(comm.raw.merge(high)?))?);
    Ok(())
}

pub(crate) fn free(variable: &Variable) -> Result {
    let comm = variable.get().get()?;
    if !comm.is_predefined() {
        comm.attributes.clear(comm.handle())?;
    }
    super::spawning::forget(variable.get());
    Handle::free(variable)
}

pub(crate) fn disconnect(variable: &Variable) -> Result {
    let comm = variable.get().get()?;
    if !comm.is_predefined() {
        super::collectives::barrier(comm.handle(), Blocking)?;
    }
    free(variable)
}
