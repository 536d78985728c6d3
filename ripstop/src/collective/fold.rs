//! Reduces any number of operands along the canonical tree, in one pass over each.

use std::ops::Range;

use ripstop_coll::Region;
use ripstop_ops::{Kernel, Stores};

use super::data::View;
use super::workspace::Lines;
use crate::Result;
use crate::buffer::Stream;
use crate::operation::{Reducer, UserReducer};

/// Operands are folded this many bytes at a time, so that partial results stay in L1.
const CHUNK_BYTES: usize = 4096;

/// A user's function costs more to call, and is given more at a time.
const USER_CHUNK_BYTES: usize = 16 << 10;

/// Where an operand lies.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Own(Region),
    Posted(*const u8),
}

/// Sets `into` to the reduction of `count` operands. `partials` is room for partial results.
///
/// # Safety
/// Every operand is as long as `into`, which holds whole elements, and is it or does not overlap it.
#[inline(always)]
pub(super) unsafe fn fold(
    view: &View,
    (into, stores): (Region, Stores),
    count: usize,
    operand: impl Fn(usize) -> Source,
    partials: &mut Lines,
) -> Result<()> {
    let address = |region| view.run(region).expect("kernels are bound only to plain memory");
    let operand_address = |index| match operand(index) {
        Source::Own(region) => address(region).cast_const(),
        Source::Posted(address) => address,
    };
    // SAFETY: as the caller says.
    unsafe {
        match (view.reducer, count) {
            _ if into.len == 0 => {}
            (Some(&Reducer::Kernel(kernel)), 2) => {
                let (left, right) = (operand_address(0), operand_address(1));
                kernel.apply_with(stores, address(into), left, right, elements(kernel, into.len));
            }
            (_, 1) => match operand(0) {
                Source::Own(from) => view.copy(into, from, stores),
                Source::Posted(from) => view.store(into, from, stores),
            },
            (Some(&Reducer::Kernel(kernel)), _) => {
                let result = (address(into), into.len, stores);
                by_kernel(kernel, result, count, &operand_address, partials)?;
            }
            (Some(Reducer::User(user)), _) => by_user(user, view, into, count, &operand, partials)?,
            (None, _) => unreachable!("only reductions fold data"),
        }
    }
    Ok(())
}

/// # Safety
/// As for [`fold`].
#[inline(never)]
unsafe fn by_kernel(
    kernel: Kernel,
    (into, len, stores): (*mut u8, usize, Stores),
    count: usize,
    operand: &impl Fn(usize) -> *const u8,
    partials: &mut Lines,
) -> Result<()> {
    let room = partials.reserve(most_partials(count) * CHUNK_BYTES)?;
    let partial = |index: usize| room.wrapping_add(index * CHUNK_BYTES);
    for at in (0..len).step_by(CHUNK_BYTES) {
        let elements = elements(kernel, CHUNK_BYTES.min(len - at));
        let address = |value| match value {
            Value::Operand(index) => operand(index).wrapping_add(at),
            Value::Partial(index) => partial(index).cast_const(),
        };
        // SAFETY: each holds this chunk, and a partial result is an operand or overlaps neither.
        let (left, right) = halves(0..count, 0, &mut |index, left, right| unsafe {
            kernel.apply(partial(index), address(left), address(right), elements);
            Ok(())
        })?;
        // SAFETY: likewise, as the caller says of `into`.
        unsafe { kernel.apply_with(stores, into.add(at), address(left), address(right), elements) };
    }
    Ok(())
}

/// # Safety
/// As for [`fold`].
#[inline(never)]
unsafe fn by_user(
    user: &UserReducer,
    view: &View,
    into: Region,
    count: usize,
    operand: &impl Fn(usize) -> Source,
    partials: &mut Lines,
) -> Result<()> {
    let chunk = (USER_CHUNK_BYTES / user.item_bytes()).max(1) * user.item_bytes();
    let (stride, last) =
        (chunk.min(into.len).next_multiple_of(Lines::ALIGNMENT), most_partials(count));
    let room = partials.reserve((last + 1) * stride)?;
    let (output, result) = (view.stream(into.space), view.run(into));
    // The function overwrites its right operand, so the result cannot take the place of its left.
    let overwrites_left = count == 2 && matches!(operand(0), Source::Own(it) if it == into);
    for at in (0..into.len).step_by(chunk) {
        let len = chunk.min(into.len - at);
        let place = |value| match value {
            Value::Partial(index) => (Stream::Contiguous(room.wrapping_add(index * stride)), 0),
            Value::Operand(index) => match operand(index) {
                Source::Own(region) => (view.stream(region.space), region.offset + at),
                Source::Posted(address) => (Stream::Contiguous(address.cast_mut()), at),
            },
        };
        let reduce = |into: (&Stream, usize), left, right| {
            let (left, right) = (place(left), place(right));
            // SAFETY: each holds this chunk, and `into` is an operand or overlaps neither.
            unsafe { user.reduce(into, (&left.0, left.1), (&right.0, right.1), len) }
        };
        let mut keep =
            |index, left, right| reduce((&place(Value::Partial(index)).0, 0), left, right);
        let (left, right) = halves(0..count, 0, &mut keep)?;
        if overwrites_left && result.is_some() {
            keep(last, left, right)?;
            // SAFETY: the partial result holds this chunk, and lies outside every region.
            unsafe { output.unpack(into.offset + at, room.add(last * stride), len) };
        } else {
            reduce((&output, into.offset + at), left, right)?;
        }
    }
    Ok(())
}

#[inline]
fn elements(kernel: Kernel, bytes: usize) -> usize {
    // Their size is a power of two, which spares a division.
    bytes >> kernel.element_bytes().trailing_zeros()
}

/// The value of a subtree.
#[derive(Clone, Copy)]
enum Value {
    Operand(usize),
    Partial(usize),
}

/// How many partial results are alive at once.
fn most_partials(operands: usize) -> usize {
    (operands - 1).ilog2() as usize + usize::from(operands > 3)
}

/// The values of the two subtrees over `leaves`. `busy` has a bit for each partial result that is
/// alive. `combine` writes the one that it is given, which may be its right operand but not its left.
fn halves(
    leaves: Range<usize>,
    busy: u32,
    combine: &mut impl FnMut(usize, Value, Value) -> Result<()>,
) -> Result<(Value, Value)> {
    let bit = |value| if let Value::Partial(index) = value { 1 << index } else { 0 };
    let mut value = |leaves: Range<usize>, busy: u32| -> Result<Value> {
        if leaves.len() == 1 {
            return Ok(Value::Operand(leaves.start));
        }
        let (left, right) = halves(leaves, busy, combine)?;
        let index = match right {
            Value::Partial(index) => index,
            Value::Operand(_) => (busy | bit(left)).trailing_ones() as usize,
        };
        combine(index, left, right).map(|()| Value::Partial(index))
    };
    let middle = leaves.start + leaves.len().next_power_of_two() / 2;
    let left = value(leaves.start..middle, busy)?;
    Ok((left, value(middle..leaves.end, busy | bit(left))?))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tree as the manual defines it.
    fn canonical(low: usize, high: usize) -> String {
        match (0..).map(|power| 1 << power).take_while(|&width| width < high - low).last() {
            None => low.to_string(),
            Some(width) => {
                format!("({} {})", canonical(low, low + width), canonical(low + width, high))
            }
        }
    }

    #[test]
    fn a_fold_is_the_canonical_tree_and_stays_within_its_partial_results() {
        for count in (2..=70).chain([127, 128, 129, 192, 255, 256, 257, 1536]) {
            let mut partials = vec![String::new(); most_partials(count)];
            let join = |partials: &[String], left, right| {
                let [left, right] = [left, right].map(|value| match value {
                    Value::Operand(index) => index.to_string(),
                    Value::Partial(index) => partials[index].clone(),
                });
                format!("({left} {right})")
            };
            let (left, right) = halves(0..count, 0, &mut |index, left, right| {
                assert!(!matches!(left, Value::Partial(other) if other == index));
                partials[index] = join(&partials, left, right);
                Ok(())
            })
            .unwrap();
            assert_eq!(join(&partials, left, right), canonical(0, count));
        }
    }
}
