//! Writing and reading statuses.

use ripstop::raw;

use super::prelude::*;

/// Sets all but the error field, which only calls that complete several requests write.
#[inline]
pub(super) fn fill(status: Option<&Status>, found: raw::Status) {
    let Some(status) = status else { return };
    let (source, tag) = match found.envelope {
        Some((source, tag)) => (source as c_int, tag as c_int),
        None if found.from_nobody => (MPI_PROC_NULL, MPI_ANY_TAG),
        None => (MPI_ANY_SOURCE, MPI_ANY_TAG),
    };
    status.source.set(source);
    status.tag.set(tag);
    status.set_private(found.bytes, found.cancelled);
}

/// Sets the status that a null or inactive request has.
pub(super) fn empty(status: Option<&Status>) {
    fill(status, raw::Status::default());
    status.inspect(|status| status.error.set(MPI_SUCCESS));
}

/// One of a status's public fields.
#[derive(Clone, Copy)]
pub(crate) enum Field {
    Source,
    Tag,
    Error,
}

impl Field {
    fn of(self, status: &Status) -> &Cell<c_int> {
        match self {
            Self::Source => &status.source,
            Self::Tag => &status.tag,
            Self::Error => &status.error,
        }
    }
}

pub(crate) fn get(status: &Status, value: &Cell<c_int>, field: Field) -> Result {
    value.set(field.of(status).get());
    Ok(())
}

pub(crate) fn set(status: &Status, value: c_int, field: Field) -> Result {
    field.of(status).set(value);
    Ok(())
}

pub(crate) fn is_cancelled(status: &Status, flag: &Cell<c_int>) -> Result {
    flag.set(status.is_cancelled().into());
    Ok(())
}

pub(crate) fn set_cancelled(status: &Status, cancelled: bool) -> Result {
    status.set_private(status.bytes(), cancelled);
    Ok(())
}

pub(crate) fn count<N: Width>(status: &Status, datatype: Handle<Type>, count: &Cell<N>) -> Result {
    let items = match (status.bytes(), datatype.get()?.layout.size()) {
        (0, _) => 0,
        (bytes, size) if bytes.is_multiple_of(size) => (bytes / size) as i64,
        _ => MPI_UNDEFINED.into(),
    };
    count.set(N::or_undefined(items));
    Ok(())
}

pub(crate) fn elements<N: Width>(
    status: &Status,
    datatype: Handle<Type>,
    count: &Cell<N>,
) -> Result {
    let elements = datatype.get()?.layout.elements_in(status.bytes());
    count.set(N::or_undefined(elements.map_or(MPI_UNDEFINED.into(), |elements| elements as i64)));
    Ok(())
}

pub(crate) fn set_elements(status: &Status, datatype: Handle<Type>, count: i64) -> Result {
    let bytes = datatype.get()?.layout.bytes_of(argument::count(count)?);
    let bytes = bytes.filter(|&bytes| isize::try_from(bytes).is_ok());
    status
        .set_bytes(bytes.ok_or_else(|| {
            error!(MPI_ERR_COUNT, "no message of that type has {count} elements")
        })?);
    Ok(())
}
