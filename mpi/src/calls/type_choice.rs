//! Choosing a predefined datatype by its precision, size or parts.

use std::sync::Mutex;

use ripstop::raw::{Datatype, FortranKind};

use super::prelude::*;

/// The types that were chosen by precision and range. Like named ones, each has one lasting handle.
static FORTRAN_KINDS: Mutex<Vec<(FortranKind, Ref<Type>)>> = Mutex::new(Vec::new());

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
        #[cfg(standard)]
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

/// The predefined type that has this layout.
pub(super) fn basic(layout: &Datatype) -> Option<Ref<Type>> {
    let kinds = lock(&FORTRAN_KINDS);
    let mut all = Type::named().chain(kinds.iter().map(|(_, datatype)| datatype.clone()));
    all.find(|it| it.layout.is_same(layout))
}
