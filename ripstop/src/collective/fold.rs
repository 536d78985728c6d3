//! Reduces any number of operands along the canonical tree, in one pass over each.

use std::{array, ptr};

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
    /// In a post, which other ranks may be reading too if it `is_shared`.
    Posted {
        address: *const u8,
        is_shared: bool,
    },
}

impl Source {
    #[inline]
    fn is_shared(self) -> bool {
        matches!(self, Self::Posted { is_shared: true, .. })
    }
}

/// [`fold`] for two operands, which mostly needs no partial results.
///
/// # Safety
/// As for [`fold`].
#[inline(always)]
pub(super) unsafe fn fold_two<const PLAIN: bool>(
    view: &View<PLAIN>,
    (into, stores): (Region, Stores),
    [left, right]: [Source; 2],
    partials: &mut Lines,
) -> Result<()> {
    let run = |source| match source {
        Source::Own(region) => view.run(region).map(<*mut u8>::cast_const),
        Source::Posted { address, .. } => Some(address),
    };
    let is_shared = left.is_shared();
    // SAFETY: as the caller says.
    unsafe {
        let done = match (view.reducer, view.run(into), run(left), run(right)) {
            (Some(&Reducer::Kernel(kernel)), Some(result), Some(left), Some(right)) => {
                kernel.apply_with(stores, result, left, right, elements(kernel, into.len));
                Some(Ok(()))
            }
            // A plain view is never used with a user's function.
            (Some(Reducer::User(user)), Some(result), Some(left), Some(right))
                if !PLAIN && !is_shared && into.len <= USER_CHUNK_BYTES =>
            {
                user.reduce_runs(result, left, right, into.len)
            }
            _ => None,
        };
        match done {
            Some(result) => result,
            None => fold(view.general(), (into, stores), 2, &move |it| [left, right][it], partials),
        }
    }
}

/// Sets `into` to the reduction of `count` operands, at least two. `partials` is room for partial results.
///
/// # Safety
/// Every operand is as long as `into`, which holds whole elements, and is it or does not overlap it.
#[inline(never)]
pub(super) unsafe fn fold(
    view: View,
    (into, stores): (Region, Stores),
    count: usize,
    operand: &dyn Fn(usize) -> Source,
    partials: &mut Lines,
) -> Result<()> {
    // SAFETY: as the caller says.
    unsafe {
        match view.reducer.expect("only reductions fold data") {
            _ if into.len == 0 => Ok(()),
            Reducer::User(user) => by_user(user, &view, into, count, operand, partials),
            &Reducer::Kernel(kernel) => {
                let result = (address(&view, Source::Own(into)).cast_mut(), into.len, stores);
                by_kernel(kernel, result, count, &|it| address(&view, operand(it)), partials)
            }
        }
    }
}

#[inline(always)]
fn address<const PLAIN: bool>(view: &View<PLAIN>, source: Source) -> *const u8 {
    match source {
        Source::Own(region) => view.run(region).expect("kernels are bound only to plain memory"),
        Source::Posted { address, .. } => address,
    }
}

/// # Safety
/// As for [`fold`].
unsafe fn by_kernel(
    kernel: Kernel,
    (into, len, stores): (*mut u8, usize, Stores),
    count: usize,
    operand: &impl Fn(usize) -> *const u8,
    partials: &mut Lines,
) -> Result<()> {
    let stride = CHUNK_BYTES.min(len).next_multiple_of(Lines::ALIGNMENT);
    let room = partials.reserve(most_partials(count) * stride)?;
    // Most folds have no more operands than this, and each is wanted again for every chunk.
    let mut first = [ptr::null(); 16];
    first.iter_mut().take(count).enumerate().for_each(|(index, it)| *it = operand(index));
    let operand = |index: usize| first.get(index).copied().unwrap_or_else(|| operand(index));
    let partial = |index: usize| room.wrapping_add(index * stride);
    for at in (0..len).step_by(CHUNK_BYTES) {
        let elements = elements(kernel, CHUNK_BYTES.min(len - at));
        let address = |value| match value {
            Value::Operand(index) => operand(index).wrapping_add(at),
            Value::Partial(index) => partial(index).cast_const(),
        };
        // SAFETY: each holds this chunk, and a partial result is an operand or overlaps neither.
        let (left, right) = halves(count, |index, left, right| unsafe {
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
unsafe fn by_user(
    user: &UserReducer,
    view: &View,
    into: Region,
    count: usize,
    operand: &dyn Fn(usize) -> Source,
    partials: &mut Lines,
) -> Result<()> {
    let place = |source, at| match source {
        Source::Own(region) => (view.stream(region.space), region.offset + at),
        Source::Posted { address, .. } => (Stream::Contiguous(address.cast_mut()), at),
    };
    // The function overwrites its right operand, so the result cannot take the place of its left.
    let overwrites_left = count == 2 && matches!(operand(0), Source::Own(it) if it == into);
    let output = view.stream(into.space);
    let chunk = (USER_CHUNK_BYTES / user.item_bytes()).max(1) * user.item_bytes();
    let (stride, last) =
        (chunk.min(into.len).next_multiple_of(Lines::ALIGNMENT), most_partials(count));
    let room = partials.reserve((last + 2) * stride)?;
    for at in (0..into.len).step_by(chunk) {
        let len = chunk.min(into.len - at);
        let place = |value| match value {
            Value::Partial(index) => (Stream::Contiguous(room.wrapping_add(index * stride)), 0),
            Value::Operand(index) => place(operand(index), at),
        };
        let reduce = |into: (&Stream, usize), left, right| {
            let is_shared = matches!(left, Value::Operand(index) if operand(index).is_shared());
            let (mut left, right) = (place(left), place(right));
            // C does not make the left operand constant, and some functions use it as scratch.
            if is_shared {
                let copy = place(Value::Partial(last + 1));
                // SAFETY: both hold this chunk, and no other partial result lies there.
                unsafe { copy.0.copy_from(0, &left.0, left.1, len) };
                left = copy;
            }
            // SAFETY: each holds this chunk, and `into` is an operand or overlaps neither.
            unsafe { user.reduce(into, (&left.0, left.1), (&right.0, right.1), len) }
        };
        let mut keep =
            |index, left, right| reduce((&place(Value::Partial(index)).0, 0), left, right);
        let (left, right) = halves(count, &mut keep)?;
        if overwrites_left {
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

/// Enough for a fold of every rank that a job can have.
const DEEPEST: usize = 26;

/// How many partial results a fold uses.
fn most_partials(operands: usize) -> usize {
    operands.ilog2() as usize + 2
}

/// The values of the two subtrees under the root of the canonical tree over `count` operands.
///
/// Finished subtrees wait on a stack, and merge as the digits of a counter carry. `combine` writes
/// the partial result that it is given, which may be its right operand but never its left.
#[inline]
fn halves(
    count: usize,
    mut combine: impl FnMut(usize, Value, Value) -> Result<()>,
) -> Result<(Value, Value)> {
    // Each level of the stack has a partial result, and holds either that or an operand.
    let mut levels: [(u8, Option<u32>); DEEPEST] = array::from_fn(|level| (level as u8, None));
    let value = |(partial, operand): (u8, Option<u32>)| {
        operand.map_or(Value::Partial(partial.into()), |index| Value::Operand(index as usize))
    };
    let mut top = 0;
    for operand in 0..count {
        levels[top].1 = Some(operand as u32);
        let merges = if operand + 1 == count { top - 1 } else { operand.trailing_ones() as usize };
        for _ in 0..merges {
            let (left, right) = (levels[top - 1], levels[top]);
            combine(right.0.into(), value(left), value(right))?;
            (levels[top - 1], levels[top]) = ((right.0, None), left);
            top -= 1;
        }
        top += 1;
    }
    Ok((value(levels[0]), value(levels[1])))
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
            let (left, right) = halves(count, |index, left, right| {
                assert!(!matches!(left, Value::Partial(other) if other == index));
                partials[index] = join(&partials, left, right);
                Ok(())
            })
            .unwrap();
            assert_eq!(join(&partials, left, right), canonical(0, count));
        }
    }
}
