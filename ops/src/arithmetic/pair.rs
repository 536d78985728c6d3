//! Minloc and maxloc: min and max on a value that carries its index.

use std::mem::MaybeUninit;

use bytemuck::{Pod, bytes_of};

use super::{Max, Min, Operation};

/// A C struct with its padding spelled out, so that a result holds zeros there and not whatever
/// was on the stack.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Pair<V, I, const GAP: usize = 0, const TAIL: usize = 0> {
    value: V,
    gap: [MaybeUninit<u8>; GAP],
    index: I,
    tail: [MaybeUninit<u8>; TAIL],
}

impl<V: Pod, I: Copy, const GAP: usize, const TAIL: usize> Pair<V, I, GAP, TAIL>
where
    Min: Operation<I>,
{
    #[inline(always)]
    fn choose<O: Operation<V>>(a: Self, b: Self) -> Self {
        let value = O::apply(a.value, b.value);
        // An operand combined with itself is itself, but with a NaN made canonical.
        let wins = |pair: Self| bytes_of(&O::apply(pair.value, pair.value)) == bytes_of(&value);
        let index = match (wins(a), wins(b)) {
            (true, false) => Min::apply(a.index, a.index),
            (false, true) => Min::apply(b.index, b.index),
            _ => Min::apply(a.index, b.index),
        };
        Pair { value, gap: [MaybeUninit::new(0); GAP], index, tail: [MaybeUninit::new(0); TAIL] }
    }
}

macro_rules! define {
    ($($operation:ty),*) => {$(
        impl<V: Pod, I: Copy, const GAP: usize, const TAIL: usize> Operation<Pair<V, I, GAP, TAIL>>
            for $operation
        where
            Self: Operation<V>,
            Min: Operation<I>,
        {
            const VECTORISES: bool = false;

            #[inline(always)]
            fn apply(a: Pair<V, I, GAP, TAIL>, b: Pair<V, I, GAP, TAIL>) -> Pair<V, I, GAP, TAIL> {
                Pair::choose::<Self>(a, b)
            }
        }
    )*};
}

define!(Min, Max);
