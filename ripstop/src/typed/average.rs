//! Averages: a sum, and then a division on each rank that has a result.

use std::slice;
use std::sync::LazyLock;

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use num_complex::Complex;

use super::operation::{Bind, Bound, Divide};
use super::{Operation, Sum};
use crate::datatype::Datatype;

/// The [`Sum`] of floats, divided by the number of ranks that have added to it.
///
/// It has the bits of that sum and of one division. The sum is of the items' own type, so with
/// `f16` it can overflow where the average would not.
///
/// ```
/// # let world = ripstop::init()?;
/// let mut gradients = [world.rank() as f32; 4];
/// world.allreduce_in_place(&mut gradients, ripstop::Average)?;
/// assert_eq!(gradients[0], (world.size() - 1) as f32 / 2.0);
/// # Ok::<(), ripstop::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Average;

/// What is left to do once the sums have arrived.
#[derive(Clone, Copy)]
pub(super) struct Division {
    pub(super) divide: Divide,
    pub(super) sums: *mut u8,
    pub(super) len: usize,
    pub(super) ranks: usize,
}

impl Division {
    /// # Safety
    /// Its call has succeeded, and nothing else uses the output.
    #[inline]
    pub(super) unsafe fn apply(self) {
        // SAFETY: the call has checked that its output holds so many items.
        unsafe { (self.divide)(self.sums, self.len, self.ranks) }
    }
}

macro_rules! averages {
    ($($type:ty => $divide:expr,)*) => {$(
        impl Operation<'_, $type> for Average {}

        impl<'a> Bind<'a, $type> for Average {
            #[inline]
            fn bind(self) -> Bound<'a> {
                // The note makes it a mismatch if another rank asks only for the sum.
                static ITEMS: LazyLock<Datatype> =
                    LazyLock::new(|| Bind::<$type>::bind(Sum).datatype.noted("to be averaged"));
                unsafe fn divide(sums: *mut u8, len: usize, ranks: usize) {
                    // SAFETY: it is bound with this type, and its caller lends so many items.
                    let sums = unsafe { slice::from_raw_parts_mut(sums.cast::<$type>(), len) };
                    $divide(bytemuck::cast_slice_mut(sums), ranks);
                }
                Bound { datatype: &ITEMS, divide: Some(divide), ..Bind::<$type>::bind(Sum) }
            }
        }
    )*};
}

averages! {
    f16 => divide_halves::<f16>,
    bf16 => divide_halves::<bf16>,
    f32 => divide_singles,
    f64 => divide_doubles,
    Complex<f16> => divide_halves::<f16>,
    Complex<f32> => divide_singles,
    Complex<f64> => divide_doubles,
}

fn divide_doubles(sums: &mut [f64], ranks: usize) {
    sums.iter_mut().for_each(|sum| *sum /= ranks as f64);
}

fn divide_singles(sums: &mut [f32], ranks: usize) {
    // The reciprocal of a power of two is exact, and multiplying is quicker.
    if ranks.is_power_of_two() {
        let share = (ranks as f32).recip();
        sums.iter_mut().for_each(|sum| *sum *= share);
    } else {
        sums.iter_mut().for_each(|sum| *sum /= ranks as f32);
    }
}

fn divide_halves<T>(sums: &mut [T], ranks: usize)
where
    [T]: HalfFloatSliceExt,
{
    let mut room = [0.0; 1024];
    for sums in sums.chunks_mut(room.len()) {
        let singles = &mut room[..sums.len()];
        sums.convert_to_f32_slice(singles);
        divide_singles(singles, ranks);
        sums.convert_from_f32_slice(singles);
    }
}
