//! Reduces any number of operands along the canonical tree, in one pass over each.

use std::ops::Range;

use ripstop_ops::{Kernel, Stores};

/// Operands are folded this many bytes at a time, so that partial results stay in L1.
const CHUNK_BYTES: usize = 4096;

/// One partial result for each level of the deepest tree.
const LEVELS: usize = super::RANKS.end().ilog2() as usize + 1;

/// Room for partial results.
pub(crate) struct Temporaries(Box<[Chunk]>);

#[derive(Clone)]
#[repr(align(64))]
struct Chunk([u8; CHUNK_BYTES]);

impl Default for Temporaries {
    fn default() -> Self {
        Self(vec![Chunk([0; CHUNK_BYTES]); LEVELS].into())
    }
}

/// Sets `len` bytes at `into` to the reduction of `count` operands.
///
/// # Safety
/// Every operand holds `len` bytes of whole elements, and is `into` or does not overlap it.
#[inline(always)]
pub(super) unsafe fn fold(
    kernel: Kernel,
    stores: Stores,
    into: *mut u8,
    len: usize,
    count: usize,
    operand: impl Fn(usize) -> *const u8,
    temporaries: &mut Temporaries,
) {
    // SAFETY: as the caller says.
    unsafe {
        match count {
            2 => kernel.apply_with(stores, into, operand(0), operand(1), elements(kernel, len)),
            _ => fold_many(kernel, stores, into, len, count, operand, temporaries),
        }
    }
}

#[inline(never)]
unsafe fn fold_many(
    kernel: Kernel,
    stores: Stores,
    into: *mut u8,
    len: usize,
    count: usize,
    operand: impl Fn(usize) -> *const u8,
    temporaries: &mut Temporaries,
) {
    // SAFETY: as for `fold`. Only the last step writes to `into`, and partial results that are
    // alive together are at different levels.
    unsafe {
        if count == 1 {
            return into.copy_from(operand(0), len);
        }
        for at in (0..len).step_by(CHUNK_BYTES) {
            let elements = elements(kernel, CHUNK_BYTES.min(len - at));
            let mut combine = |level: usize, left, right| {
                let partial = temporaries.0[level].0.as_mut_ptr();
                kernel.apply(partial, left, right, elements);
                partial.cast_const()
            };
            let (left, right) = halves(0..count, 0, &|index| operand(index).add(at), &mut combine);
            kernel.apply_with(stores, into.add(at), left, right, elements);
        }
    }
}

#[inline(always)]
fn elements(kernel: Kernel, bytes: usize) -> usize {
    // Their size is a power of two, which spares a division.
    bytes >> kernel.element_bytes().trailing_zeros()
}

/// The values of the two subtrees under `leaves`. `combine` keeps its result at the level given.
fn halves<T>(
    leaves: Range<usize>,
    level: usize,
    leaf: &impl Fn(usize) -> T,
    combine: &mut impl FnMut(usize, T, T) -> T,
) -> (T, T) {
    let middle = leaves.start + (1 << (leaves.len() - 1).ilog2());
    let mut value = |leaves: Range<usize>, level| {
        if leaves.len() == 1 {
            return leaf(leaves.start);
        }
        let (left, right) = halves(leaves, level, leaf, combine);
        combine(level, left, right)
    };
    (value(leaves.start..middle, level), value(middle..leaves.end, level + 1))
}

#[cfg(test)]
mod tests {
    use super::super::{Host, Team};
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

    /// A fold on symbols, which like the real one keeps partial results only at their levels.
    fn symbolic(operands: &[&str]) -> String {
        #[derive(Clone, Copy)]
        enum Held {
            Operand(usize),
            Level(usize),
        }
        if let [only] = operands {
            return (*only).into();
        }
        let mut levels = vec![String::new(); LEVELS];
        let join = |levels: &[String], left, right| {
            let [left, right] = [left, right].map(|held| match held {
                Held::Operand(index) => operands[index],
                Held::Level(level) => &levels[level],
            });
            format!("({left} {right})")
        };
        let (left, right) =
            halves(0..operands.len(), 0, &Held::Operand, &mut |level, left, right| {
                levels[level] = join(&levels, left, right);
                Held::Level(level)
            });
        join(&levels, left, right)
    }

    #[test]
    fn every_rank_evaluates_the_canonical_tree_in_one_stage_or_several() {
        for size in (2..=70).chain([127, 128, 129, 192, 255, 256, 257, 300]) {
            let team =
                |rank| Team::new(rank, size, Host { piece_bytes: 0, crowded: false }).unwrap();
            let mut values: Vec<_> = (0..size).map(|rank| rank.to_string()).collect();
            let flat = symbolic(&values.iter().map(String::as_str).collect::<Vec<_>>());
            assert_eq!(flat, canonical(0, size));

            for stage in 0..team(0).stages {
                let next = |rank| {
                    let sources = team(rank).stage(stage);
                    let read = (0..sources.count).map(|index| &*values[sources.rank(index)]);
                    symbolic(&read.collect::<Vec<_>>())
                };
                values = (0..size).map(next).collect();
            }
            assert!(values.iter().all(|value| *value == flat), "{size} ranks");
        }
    }

    #[test]
    fn the_largest_communicator_has_enough_levels() {
        let size = *super::super::RANKS.end();
        let names: Vec<_> = (0..size).map(|rank| rank.to_string()).collect();
        assert_eq!(
            symbolic(&names.iter().map(String::as_str).collect::<Vec<_>>()),
            canonical(0, size)
        );
    }
}
