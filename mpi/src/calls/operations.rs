//! Reduction operations, and applying one on this rank alone.

use ripstop::raw::Buffer;

use super::data::Data;
use super::prelude::*;
#[cfg(not(standard))]
use crate::callback::{Destructor, WithState};

pub(crate) fn create<N: Width>(
    function: Option<UserFunction<N>>,
    commutative: bool,
    op: &Cell<Handle<Op>>,
) -> Result {
    op.set(Handle::create(Op::user(argument::function(function)?, commutative))?);
    Ok(())
}

#[cfg(not(standard))]
pub(crate) fn create_with_state(
    function: Option<UserFunctionWithState>,
    destructor: Option<Destructor>,
    commutative: bool,
    state: *mut c_void,
    op: &Cell<Handle<Op>>,
) -> Result {
    let function = WithState::new(argument::function(function)?, state, destructor);
    op.set(Handle::create(Op::user(function, commutative))?);
    Ok(())
}

pub(crate) fn free(op: &Cell<Handle<Op>>) -> Result {
    Handle::free(op)
}

pub(crate) fn commutative(op: Handle<Op>, flag: &Cell<c_int>) -> Result {
    flag.set(c_int::from(match *op.get()? {
        Op::Predefined(..) => true,
        Op::OneSided(_) => false,
        Op::User { commutative, .. } => commutative,
    }));
    Ok(())
}

#[inline(always)]
pub(crate) unsafe fn reduce_local(
    input: *const u8,
    inout: *mut u8,
    count: i64,
    datatype: Handle<Type>,
    op: Handle<Op>,
) -> Result {
    // Checking the general case takes longer than adding a few numbers.
    let is_plain = |address: *const u8| !address.is_null() && address.addr() != MPI_IN_PLACE;
    if let (Some(datatype), Some(&Op::Predefined(operator, _))) =
        (datatype.predefined(), op.predefined())
        && let Ok(count) = u32::try_from(count)
        && datatype.operators.contains(operator)
        && is_plain(input)
        && is_plain(inout)
    {
        let inout = Buffer { address: inout, count: count as usize, datatype: &datatype.layout };
        // SAFETY: the program vouches for both buffers.
        if unsafe { process::engine().try_reduce_local(input, inout, operator) } {
            return Ok(());
        }
    }
    // SAFETY: likewise.
    unsafe { reduce_local_of_any_kind(input, inout, count, datatype, op) }
}

#[inline(never)]
unsafe fn reduce_local_of_any_kind(
    input: *const u8,
    inout: *mut u8,
    count: i64,
    datatype: Handle<Type>,
    op: Handle<Op>,
) -> Result {
    let inout = Data::unchecked(inout, count, datatype)?;
    let operation = inout.operation(op, datatype)?;
    inout.check(input)?;
    inout.check(inout.address)?;
    // SAFETY: the program vouches for both buffers.
    Ok(unsafe { process::engine().reduce_local(input, inout.buffer(), &operation) }?)
}

pub(crate) unsafe fn op_reduce(
    source: *const u8,
    target: *mut u8,
    count: c_int,
    datatype: Handle<Type>,
    op: Handle<Op>,
) -> Result {
    let result = if count != 0 && (source.is_null() || target.is_null()) {
        Err(error!(MPI_ERR_BUFFER, "a buffer is a null pointer"))
    } else {
        // SAFETY: the program vouches for both buffers.
        unsafe { reduce_local(source, target, count.into(), datatype, op) }
    };
    result.map_err(|error| error.via(MPI_COMM_WORLD.find().as_ref().map(Ref::error_handler)))
}
