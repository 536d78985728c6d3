//! Packing data into a buffer of the program's, natively or in `external32`.

use std::slice;

use super::data::Data;
use super::prelude::*;

pub(crate) unsafe fn pack<N: Width>(
    from: *const u8,
    count: i64,
    datatype: Handle<Type>,
    packed: *mut u8,
    capacity: i64,
    position: &Cell<N>,
    comm: Handle<Comm>,
) -> Result {
    comm.get()?;
    let data = Data::new(from, count, datatype)?;
    let bytes = data.buffer().bytes();
    let to = advance(packed, capacity, position, bytes)?;
    // SAFETY: the program vouches for both buffers, and the bytes fit the packed one.
    unsafe { data.datatype.layout.pack(from, 0, to, bytes) };
    Ok(())
}

pub(crate) unsafe fn unpack<N: Width>(
    packed: *const u8,
    capacity: i64,
    position: &Cell<N>,
    to: *mut u8,
    count: i64,
    datatype: Handle<Type>,
    comm: Handle<Comm>,
) -> Result {
    comm.get()?;
    let data = Data::new(to, count, datatype)?;
    let bytes = data.buffer().bytes();
    let from = advance(packed.cast_mut(), capacity, position, bytes)?;
    // SAFETY: the program vouches for both buffers, and the bytes lie within the packed one.
    unsafe { data.datatype.layout.unpack(to, 0, from, bytes) };
    Ok(())
}

pub(crate) fn size<N: Width>(
    count: i64,
    datatype: Handle<Type>,
    comm: Handle<Comm>,
    size: &Cell<N>,
) -> Result {
    comm.get()?;
    store_size(count, datatype.get()?.layout.size(), size)
}

pub(crate) unsafe fn pack_external<N: Width>(
    format: &str,
    from: *const u8,
    count: i64,
    datatype: Handle<Type>,
    packed: *mut u8,
    capacity: i64,
    position: &Cell<N>,
) -> Result {
    check_format(format)?;
    let Data { count, datatype, .. } = Data::new(from, count, datatype)?;
    let bytes = count * datatype.layout.external_size();
    let to = advance(packed, capacity, position, bytes)?;
    if bytes > 0 {
        // SAFETY: the program vouches for both buffers, and the bytes fit the packed one.
        unsafe { datatype.layout.pack_external(from, count, slice::from_raw_parts_mut(to, bytes)) };
    }
    Ok(())
}

pub(crate) unsafe fn unpack_external<N: Width>(
    format: &str,
    packed: *const u8,
    capacity: i64,
    position: &Cell<N>,
    to: *mut u8,
    count: i64,
    datatype: Handle<Type>,
) -> Result {
    check_format(format)?;
    let Data { count, datatype, .. } = Data::new(to, count, datatype)?;
    let bytes = count * datatype.layout.external_size();
    let from = advance(packed.cast_mut(), capacity, position, bytes)?;
    if bytes > 0 {
        // SAFETY: the program vouches for both buffers, and the bytes lie within the packed one.
        unsafe { datatype.layout.unpack_external(to, count, slice::from_raw_parts(from, bytes)) };
    }
    Ok(())
}

pub(crate) fn external_size<N: Width>(
    format: &str,
    count: i64,
    datatype: Handle<Type>,
    size: &Cell<N>,
) -> Result {
    check_format(format)?;
    store_size(count, datatype.get()?.layout.external_size(), size)
}

/// Moves `position` past the next `bytes` of a packed buffer, and gives their address.
fn advance<N: Width>(
    packed: *mut u8,
    capacity: i64,
    position: &Cell<N>,
    bytes: usize,
) -> Result<*mut u8> {
    let capacity = natural(capacity, "the packed buffer's size")?;
    let start = natural(position.get(), "the position")?;
    ensure!(
        start + bytes <= capacity,
        MPI_ERR_TRUNCATE,
        "{bytes} bytes from position {start} do not lie within a packed buffer of {capacity}"
    );
    ensure!(bytes == 0 || !packed.is_null(), MPI_ERR_BUFFER, "the packed buffer is a null pointer");
    position.set(N::or_undefined((start + bytes) as i64));
    Ok(packed.wrapping_add(start))
}

fn store_size<N: Width>(count: i64, item_bytes: usize, size: &Cell<N>) -> Result {
    argument::count(count)?;
    size.set(N::or_undefined(count.checked_mul(item_bytes as i64).unwrap_or(MPI_UNDEFINED.into())));
    Ok(())
}

fn check_format(format: &str) -> Result {
    ensure!(
        format == "external32",
        MPI_ERR_UNSUPPORTED_DATAREP,
        "the data representation is {format:?}, but the only one is \"external32\""
    );
    Ok(())
}
