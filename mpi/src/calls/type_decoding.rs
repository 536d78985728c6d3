//! How a datatype was made.

use std::sync::atomic::Ordering::Relaxed;

use ripstop::raw::{Combiner, Datatype, Integer};

use super::prelude::*;
use super::type_choice;
use super::type_constructors::{DISTRIBUTIONS, ORDERS};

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

/// A predefined type's own handle; for a derived type, a new one that the program must free.
pub(super) fn handle_of(layout: Datatype) -> Result<Handle<Type>> {
    if !layout.is_basic() {
        let datatype = Type::derived(layout);
        datatype.committed.store(true, Relaxed);
        return Handle::create(datatype);
    }
    Ok(type_choice::basic(&layout).expect("basic types are predefined").handle())
}
