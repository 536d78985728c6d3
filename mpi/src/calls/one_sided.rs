//! Puts, gets, accumulations and atomic operations. Each has a `request` in its request form.

#![allow(clippy::too_many_arguments, reason = "the standard fixes them")]

use std::ptr;

use ripstop::raw::{Buffer, Element, Target, Update, Window};

use super::data::Data;
use super::prelude::*;

type Wanted<'a> = Option<&'a Cell<Handle<Request>>>;

#[inline(always)]
pub(crate) unsafe fn put(
    origin: *const u8,
    origin_count: i64,
    origin_type: Handle<Type>,
    rank: c_int,
    displacement: isize,
    count: i64,
    datatype: Handle<Type>,
    win: Handle<Win>,
    request: Wanted,
) -> Result {
    let origin = Data::new(origin, origin_count, origin_type)?;
    access(
        win,
        (rank, displacement, count, datatype),
        request,
        #[inline(always)]
        |window, target| {
            // SAFETY: the program lends the buffer until the operation is complete.
            unsafe { window.put(origin.buffer(), target) }
        },
    )
}

#[inline(always)]
pub(crate) unsafe fn get(
    origin: *mut u8,
    origin_count: i64,
    origin_type: Handle<Type>,
    rank: c_int,
    displacement: isize,
    count: i64,
    datatype: Handle<Type>,
    win: Handle<Win>,
    request: Wanted,
) -> Result {
    let origin = Data::new(origin, origin_count, origin_type)?;
    access(
        win,
        (rank, displacement, count, datatype),
        request,
        #[inline(always)]
        |window, target| {
            // SAFETY: the program lends the buffer until the operation is complete.
            unsafe { window.get(origin.buffer(), target) }
        },
    )
}

#[inline(always)]
pub(crate) unsafe fn accumulate(
    origin: *const u8,
    origin_count: i64,
    origin_type: Handle<Type>,
    rank: c_int,
    displacement: isize,
    count: i64,
    datatype: Handle<Type>,
    op: Handle<Op>,
    win: Handle<Win>,
    request: Wanted,
) -> Result {
    let origin = Data::new(origin, origin_count, origin_type)?;
    let update = update(op, &origin)?;
    ensure!(update != Update::Keep, MPI_ERR_OP, "MPI_NO_OP is only for calls that fetch");
    access(
        win,
        (rank, displacement, count, datatype),
        request,
        #[inline(always)]
        |window, target| {
            // SAFETY: the program passes such a buffer.
            unsafe { window.update(update, origin.buffer(), None, target) }
        },
    )
}

pub(crate) unsafe fn get_accumulate(
    origin: *const u8,
    origin_count: i64,
    origin_type: Handle<Type>,
    result: *mut u8,
    result_count: i64,
    result_type: Handle<Type>,
    rank: c_int,
    displacement: isize,
    count: i64,
    datatype: Handle<Type>,
    op: Handle<Op>,
    win: Handle<Win>,
    request: Wanted,
) -> Result {
    let origin = if op == MPI_NO_OP {
        Data::unused()
    } else {
        Data::new(origin, origin_count, origin_type)
    }?;
    let (update, result) = (update(op, &origin)?, Data::new(result, result_count, result_type)?);
    access(win, (rank, displacement, count, datatype), request, |window, target| {
        // SAFETY: the program lends the buffers until the operation is complete.
        unsafe { window.update(update, origin.buffer(), Some(result.buffer()), target) }
    })
}

#[inline(always)]
pub(crate) unsafe fn fetch_and_op(
    origin: *const u8,
    result: *mut u8,
    datatype: Handle<Type>,
    rank: c_int,
    displacement: isize,
    op: Handle<Op>,
    win: Handle<Win>,
) -> Result {
    let result = Data::new(result, 1, datatype)?;
    let (update, layout) = (update(op, &result)?, &result.datatype.layout);
    ensure!(layout.is_basic(), MPI_ERR_TYPE, "the datatype must be a predefined one");
    if update != Update::Keep {
        result.check(origin)?;
    }
    let origin = Buffer { address: origin.cast_mut(), ..result.buffer() };
    access(
        win,
        (rank, displacement, 1, datatype),
        None,
        #[inline(always)]
        |window, target| {
            // SAFETY: the program lends the buffers until the operation is complete.
            unsafe { window.update(update, origin, Some(result.buffer()), target) }
        },
    )
}

pub(crate) unsafe fn compare_and_swap(
    new: *const u8,
    expected: *const u8,
    result: *mut u8,
    datatype: Handle<Type>,
    rank: c_int,
    displacement: isize,
    win: Handle<Win>,
) -> Result {
    use Element::*;
    let data = Data::new(result, 1, datatype)?;
    data.check(new).and(data.check(expected))?;
    let layout = &data.datatype.layout;
    let element = layout.element().filter(|_| layout.is_basic());
    ensure!(
        matches!(element, Some(I8 | I16 | I32 | I64 | I128 | U8 | U16 | U32 | U64 | Bool)),
        MPI_ERR_TYPE,
        "{} is no integer, logical or byte type",
        layout.name()
    );
    access(win, (rank, displacement, 1, datatype), None, |window, target| {
        // SAFETY: the program lends the buffers until the operation is complete.
        unsafe { window.compare_and_swap(new, expected, result, target) }
    })
}

/// Has `start` begin an operation on a target, unless that is `MPI_PROC_NULL`.
#[inline(always)]
fn access(
    win: Handle<Win>,
    (rank, displacement, count, datatype): (c_int, isize, i64, Handle<Type>),
    request: Wanted,
    start: impl FnOnce(&Window, Target<'_>) -> ripstop::Result<()>,
) -> Result {
    let (win, items) = (win.get()?, Data::unchecked(ptr::null(), count, datatype)?);
    let rank = win.target(rank)?;
    if let Some(rank) = rank {
        let Buffer { count, datatype, .. } = items.buffer();
        start(&win.raw, Target { rank, displacement, count, datatype })?;
    }
    let Some(variable) = request else { return Ok(()) };
    Request::issue_on(win.raw.request(rank)?, Parent::Win(win), variable)
}

#[inline(always)]
fn update(op: Handle<Op>, data: &Data) -> Result<Update> {
    let Type { layout, operators, .. } = &*data.datatype;
    match *op.get()? {
        // The engine sees to a derived type, whose elements it knows.
        Op::Predefined(operator, _)
            if operators.contains(operator) || !layout.is_basic() || data.count == 0 =>
        {
            Ok(Update::Reduce(operator))
        }
        Op::Predefined(_, name) => {
            Err(error!(MPI_ERR_OP, "{name} is not defined for {}", layout.name()))
        }
        Op::OneSided(_) => Ok(if op == MPI_REPLACE { Update::Replace } else { Update::Keep }),
        Op::User { .. } => Err(error!(MPI_ERR_OP, "a window takes only the predefined operations")),
    }
}
