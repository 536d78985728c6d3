//! Reductions, and the types that each applies to.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::Pod;
use half::{bf16, f16};
use num_complex::Complex;

use super::{Communicator, Data, Located, data};
use crate::Result;
use crate::datatype::Datatype;
use crate::error::ensure;
use crate::raw::{self, Buffer, Operator, UserFunction};

/// A way to combine two `T`s: a built-in one such as [`Sum`], or a reference to a
/// [`UserOperation`]. One that makes no sense for the type does not compile:
///
/// ```compile_fail,E0277
/// # let world = ripstop::init()?;
/// world.allreduce_in_place(&mut [1.5_f32], ripstop::BitXor)?;
/// # Ok::<(), ripstop::Error>(())
/// ```
///
/// Nor do buffers of different types:
///
/// ```compile_fail,E0308
/// # let world = ripstop::init()?;
/// world.allreduce(&[1.5_f32], &mut [0.0_f64], ripstop::Sum)?;
/// # Ok::<(), ripstop::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot reduce items of type `{T}`",
    note = "for a type or an operation of your own, pass a `&ripstop::UserOperation`"
)]
pub trait Operation<'a, T>: Bind<'a, T> {}

/// Seals [`Operation`]: the engine trusts that the datatype is that of `T`.
pub trait Bind<'a, T> {
    fn bind(self) -> Bound<'a>;
}

/// An operation and its items, as the engine takes them.
#[derive(Clone, Copy)]
pub struct Bound<'a> {
    pub(super) operation: &'a raw::Operation,
    pub(super) datatype: &'a Datatype,
    /// For an average, what turns the sum into it.
    pub(super) divide: Option<Divide>,
}

/// Takes the address of some items, how many there are, and the divisor.
pub(super) type Divide = unsafe fn(*mut u8, usize, usize);

impl Communicator {
    /// Sets each `inout[i]` to `input[i]` combined with it, in that order and with the bits that a
    /// collective would give. No other rank takes part.
    ///
    /// ```
    /// # let world = ripstop::init()?;
    /// let mut totals = [10, 20];
    /// world.reduce_local(&[1, 2], &mut totals, ripstop::Sum)?;
    /// assert_eq!(totals, [11, 22]);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn reduce_local<'a, T: Data>(
        &self,
        input: &[T],
        inout: &mut [T],
        operation: impl Operation<'a, T>,
    ) -> Result<()> {
        let (count, len) = (input.len(), inout.len());
        ensure!(count == len, Count, "the input has {count} items, but the output has {len}");
        let Bound { operation, datatype, divide } = operation.bind();
        let inout = Buffer { address: inout.as_mut_ptr().cast(), count, datatype };
        // SAFETY: both slices hold `count` items of the datatype, and valid ones give valid ones.
        unsafe {
            self.0.engine().reduce_local(input.as_ptr().cast(), inout, operation)?;
            divide.into_iter().for_each(|divide| divide(inout.address, count, 2));
        }
        Ok(())
    }
}

/// Declares operations that apply to the same types.
macro_rules! built_in {
    ($types:tt $($(#[$doc:meta])* $name:ident)+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl<'a, T: 'static> Bind<'a, T> for $name {
            #[inline(always)]
            fn bind(self) -> Bound<'a> {
                const OPERATION: &raw::Operation = &raw::Operation::Predefined(Operator::$name);
                let datatype = data::basic::<T>().expect("built-in operations take elements only");
                Bound { operation: OPERATION, datatype, divide: None }
            }
        }

        built_in!(@apply $name $types);
    )+};
    (@apply $name:ident [$($type:ty),*]) => {$(impl Operation<'_, $type> for $name {})*};
}

built_in! {
    [i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, usize, f16, bf16, f32, f64,
        Complex<f16>, Complex<f32>, Complex<f64>]
    /// Adds numbers. Integers wrap.
    Sum
    /// Multiplies numbers. Integers wrap.
    Product
}

built_in! {
    [i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, usize, f16, bf16, f32, f64]
    /// The least integer or float. A NaN wins, and -0 is below +0.
    Min
    /// The greatest integer or float. A NaN wins, and +0 is above -0.
    Max
}

built_in! {
    [bool]
    /// Whether all are true.
    And
    /// Whether any is true.
    Or
    /// Whether an odd number are true.
    Xor
}

built_in! {
    [i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, usize]
    /// The bits that are set in all the integers.
    BitAnd
    /// The bits that are set in any of the integers.
    BitOr
    /// The bits that are set in an odd number of the integers.
    BitXor
}

built_in! {
    [Located<f32>, Located<f64>, Located<i32>, Located<i64>]
    /// The least [`Located`] value, with its index.
    MinLoc
    /// The greatest [`Located`] value, with its index.
    MaxLoc
}

/// A closure as a reduction, on any [`Pod`] type. It must be associative.
///
/// It may run on any thread that is inside ripstop. If it panics, the call fails.
pub struct UserOperation<T> {
    operation: raw::Operation,
    datatype: Datatype,
    items: PhantomData<fn(T, T) -> T>,
}

impl<T: Pod> UserOperation<T> {
    /// An operation whose operands may be swapped, which allows the fastest algorithms.
    ///
    /// ```
    /// # let world = ripstop::init()?;
    /// let hull = ripstop::UserOperation::commutative(|a: [f64; 2], b: [f64; 2]| {
    ///     [a[0].min(b[0]), a[1].max(b[1])]
    /// });
    /// let here = world.rank() as f64;
    /// assert_eq!(world.allreduce_value([here, here + 1.0], &hull)?, [0.0, world.size() as f64]);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn commutative(combine: impl Fn(T, T) -> T + Send + Sync + 'static) -> Self {
        Self::new(raw::Operation::User { function: Closure::shared(combine), commutative: true })
    }

    /// An operation whose first operand always comes from the lower ranks.
    ///
    /// ```
    /// # let world = ripstop::init()?;
    /// let first = ripstop::UserOperation::ordered(|lower: usize, _higher| lower);
    /// assert_eq!(world.allreduce_value(world.rank() + 10, &first)?, 10);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn ordered(combine: impl Fn(T, T) -> T + Send + Sync + 'static) -> Self {
        Self::new(raw::Operation::User { function: Closure::shared(combine), commutative: false })
    }

    fn new(operation: raw::Operation) -> Self {
        Self { operation, datatype: data::datatype::<T>(), items: PhantomData }
    }
}

impl<'a, T> Operation<'a, T> for &'a UserOperation<T> {}

impl<'a, T> Bind<'a, T> for &'a UserOperation<T> {
    #[inline]
    fn bind(self) -> Bound<'a> {
        Bound { operation: &self.operation, datatype: &self.datatype, divide: None }
    }
}

impl<T> fmt::Debug for UserOperation<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UserOperation").finish_non_exhaustive()
    }
}

struct Closure<T, F>(F, PhantomData<fn(T)>);

impl<T: Pod, F: Fn(T, T) -> T + Send + Sync + 'static> Closure<T, F> {
    fn shared(combine: F) -> Arc<dyn UserFunction> {
        Arc::new(Self(combine, PhantomData))
    }
}

impl<T: Pod, F: Fn(T, T) -> T + Send + Sync> UserFunction for Closure<T, F> {
    unsafe fn apply(&self, left: *const u8, right: *mut u8, count: usize) {
        for index in 0..count {
            // SAFETY: each holds `count` items, though the engine's scratch may not be aligned
            // for them, and any bytes are a valid `T`.
            unsafe {
                let (left, right) = (left.cast::<T>().add(index), right.cast::<T>().add(index));
                right.write_unaligned((self.0)(left.read_unaligned(), right.read_unaligned()));
            }
        }
    }
}
