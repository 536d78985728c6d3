//! Reading and writing files. A row says which way, from where, and whether all ranks take part.

use std::mem::discriminant;

use ripstop::raw::{self, Buffer};
use ripstop_io::raw::{Access, Direction, Position};

use super::data::Data;
use super::files::for_all;
use super::prelude::*;
use super::statuses;

pub(crate) fn alone(direction: Direction, position: Position) -> Access {
    Access { direction, position, is_collective: false }
}

pub(crate) fn together(direction: Direction, position: Position) -> Access {
    Access { direction, position, is_collective: true }
}

pub(crate) unsafe fn run(
    access: Access,
    file: Handle<File>,
    address: *const u8,
    count: i64,
    datatype: Handle<Type>,
    status: Option<&Status>,
) -> Result {
    let file = file.get()?;
    // SAFETY: the program lends the buffer for the call.
    let moved = with_buffer(address, count, datatype, |it| unsafe { file.raw.access(access, it) });
    report(status, *moved.as_ref().unwrap_or(&0));
    moved.map(drop)
}

pub(crate) unsafe fn start(
    access: Access,
    file: Handle<File>,
    address: *const u8,
    count: i64,
    datatype: Handle<Type>,
    variable: &Cell<Handle<Request>>,
) -> Result {
    let file = file.get()?;
    // SAFETY: the program lends the buffer until the request completes.
    let raw = with_buffer(address, count, datatype, |it| unsafe { file.raw.start(access, it) })?;
    Request::issue_on(raw, Parent::File(file), variable)
}

/// The first half of a split collective does all the work, as the standard allows.
pub(crate) unsafe fn begin(
    access: Access,
    file: Handle<File>,
    address: *const u8,
    count: i64,
    datatype: Handle<Type>,
) -> Result {
    let file = file.get()?;
    let is_free = lock(&file.split).is_none();
    ensure!(is_free, MPI_ERR_IO, "the file's last split collective has not been ended");
    // SAFETY: the program lends the buffer for longer than the call.
    let moved = with_buffer(address, count, datatype, |it| unsafe { file.raw.access(access, it) })?;
    *lock(&file.split) = Some((access, moved));
    Ok(())
}

pub(crate) fn end(
    access: Access,
    file: Handle<File>,
    _buffer: *const u8,
    status: Option<&Status>,
) -> Result {
    let kind = |access: &Access| (access.direction, discriminant(&access.position));
    let begun = lock(&file.get()?.split).take_if(|(begun, _)| kind(begun) == kind(&access));
    let (_, moved) =
        begun.ok_or_else(|| error!(MPI_ERR_IO, "no such split collective has been begun"))?;
    report(status, moved);
    Ok(())
}

fn with_buffer<T>(
    address: *const u8,
    count: i64,
    datatype: Handle<Type>,
    call: impl FnOnce(ripstop::Result<Buffer<'_>>) -> ripstop::Result<T>,
) -> Result<T> {
    let data = for_all(Data::new(address, count, datatype));
    Ok(call(data.as_ref().map(Data::buffer).map_err(Clone::clone))?)
}

fn report(status: Option<&Status>, bytes: usize) {
    statuses::fill(status, raw::Status { bytes, ..raw::Status::default() });
}
