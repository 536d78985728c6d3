//! Datatypes that exist already: their lives, measures and names.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use ripstop::raw::{Combiner, Constructor, Datatype, FortranKind, Integer};

use super::prelude::*;
use super::type_constructors::{DISTRIBUTIONS, ORDERS};

pub(crate) fn commit(datatype: &Cell<Handle<Type>>) -> Result {
    datatype.get().get()?.committed.store(true, Relaxed);
    Ok(())
}

pub(crate) fn free(variable: &Cell<Handle<Type>>) -> Result {
    let datatype = variable.get().get()?;
    ensure!(!datatype.layout.is_basic(), MPI_ERR_TYPE, "a predefined datatype cannot be freed");
    datatype.attributes.clear(datatype.handle())?;
    Handle::free(variable)
}

pub(crate) fn duplicate(old: Handle<Type>, new: &Cell<Handle<Type>>) -> Result {
    let original = old.get()?;
    let copy = Type::derived(Datatype::new(Constructor::Dup { item: original.layout.clone() })?);
    copy.committed.store(original.committed.load(Relaxed), Relaxed);
    let copy = Cell::new(Handle::create(copy)?);
    if let Err(error) = original.attributes.copy_to(old, &copy.get().get()?.attributes) {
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

pub(crate) fn envelope<N: Width>(
    datatype: Handle<Type>,
    integers: &Cell<N>,
    addresses: &Cell<N>,
    large_counts: Option<&Cell<N>>,
    datatypes: &Cell<N>,
    combiner: &Cell<c_int>,
) -> Result {
    let contents = datatype.get()?.layout.contents();
    check_width(large_counts.is_some(), &contents.large_counts)?;
    let number = |len: usize| N::or_undefined(len as i64);
    integers.set(number(contents.integers.len()));
    addresses.set(number(contents.addresses.len()));
    large_counts.inspect(|counts| counts.set(number(contents.large_counts.len())));
    datatypes.set(number(contents.datatypes.len()));
    combiner.set(match contents.combiner {
        Combiner::Named => MPI_COMBINER_NAMED,
        Combiner::Dup => MPI_COMBINER_DUP,
        Combiner::Contiguous => MPI_COMBINER_CONTIGUOUS,
        Combiner::Vector => MPI_COMBINER_VECTOR,
        Combiner::Hvector => MPI_COMBINER_HVECTOR,
        Combiner::Indexed => MPI_COMBINER_INDEXED,
        Combiner::Hindexed => MPI_COMBINER_HINDEXED,
        Combiner::IndexedBlock => MPI_COMBINER_INDEXED_BLOCK,
        Combiner::HindexedBlock => MPI_COMBINER_HINDEXED_BLOCK,
        Combiner::Struct => MPI_COMBINER_STRUCT,
        Combiner::Subarray => MPI_COMBINER_SUBARRAY,
        Combiner::Darray => MPI_COMBINER_DARRAY,
        Combiner::F90Integer => MPI_COMBINER_F90_INTEGER,
        Combiner::F90Real => MPI_COMBINER_F90_REAL,
        Combiner::F90Complex => MPI_COMBINER_F90_COMPLEX,
        Combiner::Resized => MPI_COMBINER_RESIZED,
    });
    Ok(())
}

pub(crate) fn contents(
    datatype: Handle<Type>,
    integers: &[Cell<c_int>],
    addresses: &[Cell<isize>],
    large_counts: Option<&[Cell<i64>]>,
    datatypes: &[Cell<Handle<Type>>],
) -> Result {
    let contents = datatype.get()?.layout.contents();
    ensure!(contents.combiner != Combiner::Named, MPI_ERR_TYPE, "a named datatype has no contents");
    check_width(large_counts.is_some(), &contents.large_counts)?;
    let large_counts = large_counts.unwrap_or_default();
    for (room, needed, what) in [
        (integers.len(), contents.integers.len(), "integers"),
        (addresses.len(), contents.addresses.len(), "addresses"),
        (large_counts.len(), contents.large_counts.len(), "large counts"),
        (datatypes.len(), contents.datatypes.len(), "datatypes"),
    ] {
        ensure!(
            room >= needed,
            MPI_ERR_ARG,
            "the datatype has {needed} {what}, but there is room for {room}"
        );
    }
    let handles = contents.datatypes.into_iter().map(handle_of).collect::<Result<Vec<_>>>()?;
    write_array(datatypes, handles);
    write_array(integers, contents.integers.into_iter().map(in_c));
    write_array(addresses, contents.addresses);
    write_array(large_counts, contents.large_counts.into_iter().map(|count| count as i64));
    Ok(())
}

fn check_width(is_large_form: bool, large_counts: &[isize]) -> Result {
    ensure!(
        is_large_form || large_counts.is_empty(),
        MPI_ERR_TYPE,
        "the datatype was made by a large-count call, so this call's _c form must decode it"
    );
    Ok(())
}

fn in_c(integer: Integer) -> c_int {
    fn constant<T: PartialEq>(table: &[(c_int, T)], value: T) -> c_int {
        table.iter().find(|row| row.1 == value).expect("the table has every value").0
    }
    match integer {
        Integer::Number(number) => number as c_int,
        Integer::Order(order) => constant(ORDERS, order),
        Integer::Distribution(distribution) => constant(DISTRIBUTIONS, distribution),
        Integer::DefaultBlock => MPI_DISTRIBUTE_DFLT_DARG,
        Integer::Undefined => MPI_UNDEFINED,
    }
}

/// The types that were chosen by precision and range. Like named ones, each has one lasting handle.
static FORTRAN_KINDS: Mutex<Vec<(FortranKind, Ref<Type>)>> = Mutex::new(Vec::new());

/// A predefined type's own handle; for a derived type, a new one that the program must free.
fn handle_of(layout: Datatype) -> Result<Handle<Type>> {
    if !layout.is_basic() {
        let datatype = Type::derived(layout);
        datatype.committed.store(true, Relaxed);
        return Handle::create(datatype);
    }
    let kinds = lock(&FORTRAN_KINDS);
    let mut basic = Type::named().chain(kinds.iter().map(|(_, datatype)| datatype.clone()));
    Ok(basic.find(|it| it.layout.is_same(&layout)).expect("basic types are predefined").handle())
}

pub(crate) fn fortran_integer(range: c_int, new: &Cell<Handle<Type>>) -> Result {
    fortran(FortranKind::Integer { range: range.max(0) as usize }, new)
}

pub(crate) fn fortran_real(precision: c_int, range: c_int, new: &Cell<Handle<Type>>) -> Result {
    fortran(FortranKind::Real { precision: digits(precision), range: digits(range) }, new)
}

pub(crate) fn fortran_complex(precision: c_int, range: c_int, new: &Cell<Handle<Type>>) -> Result {
    fortran(FortranKind::Complex { precision: digits(precision), range: digits(range) }, new)
}

fn digits(wanted: c_int) -> Option<usize> {
    (wanted != MPI_UNDEFINED).then_some(wanted.max(0) as usize)
}

fn fortran(kind: FortranKind, new: &Cell<Handle<Type>>) -> Result {
    let mut kinds = lock(&FORTRAN_KINDS);
    if let Some((_, known)) = kinds.iter().find(|(known, _)| *known == kind) {
        new.set(known.handle());
        return Ok(());
    }
    let unnamed = Type {
        name: Mutex::default(),
        ..Type::predefined(Datatype::fortran(kind)?, Operators::ALL)
    };
    new.set(Handle::create(unnamed)?);
    kinds.push((kind, new.get().get()?));
    Ok(())
}

pub(crate) fn match_size(class: c_int, size: c_int, found: &Cell<Handle<Type>>) -> Result {
    let candidates: &[Handle<Type>] = match class {
        MPI_TYPECLASS_INTEGER => {
            &[MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8, MPI_INTEGER16]
        }
        MPI_TYPECLASS_REAL => &[MPI_REAL2, MPI_REAL4, MPI_REAL8, MPI_REAL16],
        MPI_TYPECLASS_COMPLEX => &[MPI_COMPLEX4, MPI_COMPLEX8, MPI_COMPLEX16, MPI_COMPLEX32],
        #[cfg(not(mpich))]
        MPIX_TYPECLASS_LOGICAL => {
            &[MPI_LOGICAL1, MPI_LOGICAL2, MPI_LOGICAL4, MPI_LOGICAL8, MPI_LOGICAL16]
        }
        _ => return Err(error!(MPI_ERR_ARG, "{class} is not one of the MPI_TYPECLASS_ constants")),
    };
    let fits =
        |handle: &&Handle<Type>| handle.find().is_some_and(|it| it.layout.size() == size as usize);
    let missing = || error!(MPI_ERR_ARG, "no type of that class has {size} bytes");
    found.set(*candidates.iter().find(fits).ok_or_else(missing)?);
    Ok(())
}

pub(crate) fn pair(value: Handle<Type>, index: Handle<Type>, pair: &Cell<Handle<Type>>) -> Result {
    const PAIRS: [[Handle<Type>; 3]; 9] = [
        [MPI_FLOAT, MPI_INT, MPI_FLOAT_INT],
        [MPI_DOUBLE, MPI_INT, MPI_DOUBLE_INT],
        [MPI_LONG_DOUBLE, MPI_INT, MPI_LONG_DOUBLE_INT],
        [MPI_SHORT, MPI_INT, MPI_SHORT_INT],
        [MPI_INT, MPI_INT, MPI_2INT],
        [MPI_LONG, MPI_INT, MPI_LONG_INT],
        [MPI_INTEGER, MPI_INTEGER, MPI_2INTEGER],
        [MPI_REAL, MPI_REAL, MPI_2REAL],
        [MPI_DOUBLE_PRECISION, MPI_DOUBLE_PRECISION, MPI_2DOUBLE_PRECISION],
    ];
    value.get()?;
    index.get()?;
    pair.set(
        PAIRS.iter().find(|row| row[..2] == [value, index]).map_or(MPI_DATATYPE_NULL, |row| row[2]),
    );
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
