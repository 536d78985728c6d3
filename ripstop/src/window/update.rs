//! Atomic changes to a near part. Its own rank, its host's others and its server all come here.

use std::mem::MaybeUninit;
use std::ops::Range;

use ripstop_fabric::Backoff;
use ripstop_fabric::locks::RangeLocks;
use ripstop_ops::{Element, Kernel, Operator};

use crate::buffer::{Buffer, Stream};
use crate::datatype::Datatype;
use crate::operation::At;
use crate::progress::Worker;

/// How much is changed under one hold of the locks. It is whole cache lines, and whole elements of
/// any kind: pairs travel as 6, 12 and 20 bytes.
pub(super) const PIECE_BYTES: usize = 32 * 480;

/// What an accumulation does to each element of its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update {
    /// Nothing.
    Keep,
    /// The operand takes its place.
    Replace,
    /// It is combined with the operand.
    Reduce(Operator),
}

/// An update that is ready to apply.
#[derive(Clone, Copy)]
pub(super) enum Change {
    Keep,
    Replace,
    Reduce(Operator, Element, Kernel),
    /// Of one element. The operand is the new value, and then the one that is expected.
    CompareAndSwap,
}

/// The memory that is changed.
pub(super) struct Site<'a> {
    pub(super) data: Stream,
    /// The offsets in its part between which all of it lies.
    pub(super) hull: Range<usize>,
    pub(super) locks: &'a RangeLocks,
}

impl Change {
    /// The operand's length, for `len` bytes of the target.
    pub(super) fn operand_bytes(self, len: usize) -> usize {
        match self {
            Self::Keep => 0,
            Self::Replace | Self::Reduce(..) => len,
            Self::CompareAndSwap => 2 * len,
        }
    }

    /// Changes these bytes of the site's stream, and puts what they held in `result`. The streams
    /// of `operand` and `result` begin with the first of them.
    ///
    /// # Safety
    /// All streams hold their ranges, which are whole elements and do not overlap.
    #[inline(always)]
    pub(super) unsafe fn apply(
        self,
        worker: &Worker,
        (site, bytes): (&Site, Range<usize>),
        operand: &Stream,
        result: Option<&Stream>,
    ) {
        let mut at = bytes.start;
        while at < bytes.end {
            let (done, len) = (at - bytes.start, PIECE_BYTES.min(bytes.end - at));
            let locked = match site.data {
                Stream::Contiguous(_) => site.hull.start + at..site.hull.start + at + len,
                Stream::Scattered(_) => site.hull.clone(),
            };
            let mut backoff = Backoff::new(worker.process.crowded);
            let _held = site.locks.hold(locked, worker.process.rank(), |holder| {
                backoff.pause();
                !backoff.is_spinning() && worker.has_heard_of_death(holder)
            });
            // SAFETY: this is a piece of each of the caller's ranges.
            unsafe {
                if let Some(result) = result {
                    result.copy_from(done, &site.data, at, len);
                }
                self.change((&site.data, at), (operand, done), len);
            }
            at += len;
        }
    }

    #[inline(always)]
    unsafe fn change(self, (target, at): At, (operand, from): At, len: usize) {
        // SAFETY: the contract of `apply`; a run is `len` bytes of whole elements.
        unsafe {
            match (self, target.run(at, len), operand.run(from, len)) {
                (Self::Keep, ..) => {}
                (Self::Replace, ..) => target.copy_from(at, operand, from, len),
                (Self::Reduce(_, element, kernel), Some(target), Some(operand))
                    if !is_padded(element) =>
                {
                    // The size of such an element is a power of two.
                    let count = len >> kernel.element_bytes().trailing_zeros();
                    kernel.apply(target, target, operand, count);
                }
                (Self::Reduce(_, element, kernel), ..) if is_padded(element) => {
                    reduce_pairs(element, kernel, (target, at), (operand, from), len);
                }
                (Self::Reduce(.., kernel), ..) => {
                    reduce_packed(kernel, (target, at), (operand, from), len);
                }
                (Self::CompareAndSwap, Some(target), Some(values)) => {
                    if libc::memcmp(target.cast(), values.add(len).cast(), len) == 0 {
                        target.copy_from_nonoverlapping(values, len);
                    }
                }
                (Self::CompareAndSwap, ..) => unreachable!("one element has no gaps"),
            }
        }
    }
}

/// Whether it is shorter in a stream than in memory, where kernels work on it.
#[inline]
fn is_padded(element: Element) -> bool {
    use Element::{F64Int, I16Int, I64Int, LongDoubleInt};
    matches!(element, F64Int | I16Int | I64Int | LongDoubleInt)
}

/// Reduces a piece that has gaps on either side.
#[inline(never)]
unsafe fn reduce_packed(kernel: Kernel, (target, at): At, (operand, from): At, len: usize) {
    let mut room = [const { MaybeUninit::<[u128; PIECE_BYTES / 16]>::uninit() }; 2];
    let [left, right] = room.each_mut().map(|it| it.as_mut_ptr().cast::<u8>());
    // SAFETY: the contract of `Change::apply`, and each room holds a piece.
    unsafe {
        target.pack(at, left, len);
        operand.pack(from, right, len);
        kernel.apply(left, left, right, len / kernel.element_bytes());
        target.unpack(at, left, len);
    }
}

#[cold]
unsafe fn reduce_pairs(element: Element, kernel: Kernel, target: At, operand: At, len: usize) {
    let datatype = &Datatype::basic(element, element.name());
    let count = len / datatype.size();
    let mut room = [(); 2].map(|()| vec![0_u8; count * element.bytes()]);
    let [left, right] = room.each_mut().map(|it| it.as_mut_ptr());
    let laid_out = |address| Buffer { address, count, datatype }.stream();
    // SAFETY: the contract of `Change::apply`, and each room holds `count` pairs with their padding.
    unsafe {
        laid_out(left).copy_from(0, target.0, target.1, len);
        laid_out(right).copy_from(0, operand.0, operand.1, len);
        kernel.apply(left, left, right, count);
        target.0.copy_from(target.1, &laid_out(left), 0, len);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_piece_is_whole_elements_and_padding_is_known() {
        for element in Element::ALL {
            let packed = Datatype::basic(element, element.name()).size();
            assert!(PIECE_BYTES.is_multiple_of(packed), "{element}");
            assert_eq!(is_padded(element), packed != element.bytes(), "{element}");
            assert!(element.bytes().is_power_of_two(), "{element}");
        }
    }
}
