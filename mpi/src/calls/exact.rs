//! Sums and dot products of distributed arrays, rounded once.

use ripstop::raw::Element;

use super::data::Data;
use super::prelude::*;

pub(crate) unsafe fn sum(
    values: *const u8,
    count: i64,
    datatype: Handle<Type>,
    result: *mut u8,
    comm: Handle<Comm>,
) -> Result {
    // SAFETY: the program vouches for the buffers.
    unsafe { accumulate(values, None, count, datatype, result, comm) }
}

pub(crate) unsafe fn dot(
    x: *const u8,
    y: *const u8,
    count: i64,
    datatype: Handle<Type>,
    result: *mut u8,
    comm: Handle<Comm>,
) -> Result {
    // SAFETY: the program vouches for the buffers.
    unsafe { accumulate(x, Some(y), count, datatype, result, comm) }
}

unsafe fn accumulate(
    x: *const u8,
    y: Option<*const u8>,
    count: i64,
    datatype: Handle<Type>,
    result: *mut u8,
    comm: Handle<Comm>,
) -> Result {
    let (comm, result) = (comm.intra()?, Data::new(result, 1, datatype)?);
    let layout = &result.datatype.layout;
    let element = layout.element().filter(|_| layout.is_basic());
    ensure!(
        matches!(element, Some(Element::F32 | Element::F64)),
        MPI_ERR_TYPE,
        "exact sums are of floats and doubles, not of {}",
        layout.name()
    );
    let is_double = element == Some(Element::F64);

    let mut sum = comm.raw.new_exact_sum();
    // SAFETY: the program passes `count` numbers of that type in each array, and room for one.
    unsafe {
        match y {
            None if is_double => sum.add_f64s(numbers(x, count)?),
            None => sum.add_f32s(numbers(x, count)?),
            Some(y) if is_double => sum.add_products_f64(numbers(x, count)?, numbers(y, count)?),
            Some(y) => sum.add_products_f32(numbers(x, count)?, numbers(y, count)?),
        }
        match comm.raw.combine_exact(&sum)? {
            total if is_double => result.address.cast::<f64>().write_unaligned(total.to_f64()),
            total => result.address.cast::<f32>().write_unaligned(total.to_f32()),
        }
    }
    Ok(())
}

unsafe fn numbers<'a, T>(first: *const u8, count: i64) -> Result<&'a [T]> {
    let first = first.cast::<T>();
    let is_usable = count <= 0 || (!first.is_null() && first.is_aligned());
    ensure!(is_usable, MPI_ERR_BUFFER, "{first:p} is not the address of an array of such numbers");
    // SAFETY: the program vouches for `count` of them.
    unsafe { argument::slice(first, "the array", count, "the count") }
}
