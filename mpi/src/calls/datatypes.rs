//! Datatypes that exist already: their lives, measures and names.

use std::sync::atomic::Ordering::Relaxed;

use ripstop::raw::{Constructor, Datatype};

use super::prelude::*;

#[inline]
pub(crate) fn commit(datatype: &Cell<Handle<Type>>) -> Result {
    datatype.get().get()?.committed.store(true, Relaxed);
    Ok(())
}

#[inline]
pub(crate) fn free(variable: &Cell<Handle<Type>>) -> Result {
    let datatype = variable.get().get()?;
    ensure!(!datatype.layout.is_basic(), MPI_ERR_TYPE, "a predefined datatype cannot be freed");
    if let Some(cached) = datatype.cached.get() {
        cached.attributes.clear(datatype.handle())?;
    }
    datatype.free()?;
    if let Some(cached) = datatype.cached.get() {
        lock(&cached.functions).clear();
    }
    variable.set(Handle::NULL);
    Ok(())
}

pub(crate) fn duplicate(old: Handle<Type>, new: &Cell<Handle<Type>>) -> Result {
    let original = old.get()?;
    let copy = Type::derived(Datatype::new(Constructor::Dup { item: original.layout.clone() })?);
    copy.committed.store(original.committed.load(Relaxed), Relaxed);
    let copy = Cell::new(Handle::create(copy)?);
    if let Some(cached) = original.cached.get()
        && let Err(error) = cached.attributes.copy_to(old, copy.get().get()?.attributes())
    {
        free(&copy)?;
        return Err(error);
    }
    new.set(copy.get());
    Ok(())
}

pub(crate) fn size<N: Width>(datatype: Handle<Type>, size: &Cell<N>) -> Result {
    size.set(N::or_undefined(datatype.get()?.layout.size() as i64));
    Ok(())
}

pub(crate) fn bounds<N: Width>(
    datatype: Handle<Type>,
    lower: &Cell<N>,
    extent: &Cell<N>,
) -> Result {
    let layout = &datatype.get()?.layout;
    lower.set(N::or_undefined(layout.lower_bound() as i64));
    extent.set(N::or_undefined(layout.extent() as i64));
    Ok(())
}

pub(crate) fn true_bounds<N: Width>(
    datatype: Handle<Type>,
    lower: &Cell<N>,
    extent: &Cell<N>,
) -> Result {
    let layout = &datatype.get()?.layout;
    lower.set(N::or_undefined(layout.true_lower_bound() as i64));
    extent.set(N::or_undefined(layout.true_extent() as i64));
    Ok(())
}

/// The queries of MPI-1, which later versions removed.
pub(crate) mod removed {
    use super::*;

    pub(crate) fn extent(datatype: Handle<Type>, extent: &Cell<isize>) -> Result {
        bounds(datatype, &Cell::new(0), extent)
    }

    pub(crate) fn lower_bound(datatype: Handle<Type>, lower: &Cell<isize>) -> Result {
        bounds(datatype, lower, &Cell::new(0))
    }

    pub(crate) fn upper_bound(datatype: Handle<Type>, upper: &Cell<isize>) -> Result {
        let layout = &datatype.get()?.layout;
        upper.set(layout.lower_bound() + layout.extent());
        Ok(())
    }
}

pub(crate) fn name(datatype: Handle<Type>, name: &[Cell<u8>], length: &Cell<c_int>) -> Result {
    length.set(match datatype.get_optional()? {
        Some(datatype) => write_string(name, &lock(&datatype.name)),
        None => write_string(name, "MPI_DATATYPE_NULL"),
    });
    Ok(())
}

pub(crate) fn set_name(datatype: Handle<Type>, name: &str) -> Result {
    *lock(&datatype.get()?.name) = name.trim_end_matches(' ').into();
    Ok(())
}

pub(crate) fn address(location: *const u8, address: &Cell<isize>) -> Result {
    address.set(location.expose_provenance() as isize);
    Ok(())
}

pub(crate) fn add_to_address(base: isize, displacement: isize) -> isize {
    base.wrapping_add(displacement)
}

pub(crate) fn subtract_addresses(first: isize, second: isize) -> isize {
    first.wrapping_sub(second)
}
