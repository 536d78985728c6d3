//! Sums that do not depend on how the data is spread over ranks.

use super::Communicator;
use crate::Result;
use crate::error::ensure;
use crate::raw::ExactSum;

/// The floats that have [exact sums](Communicator::sum_exact): `f32` and `f64`.
pub trait Exact: Accumulate {}

impl Exact for f32 {}
impl Exact for f64 {}

/// Seals [`Exact`].
pub trait Accumulate: Sized {
    const ADD: fn(&mut ExactSum, &[Self]);
    const ADD_PRODUCTS: fn(&mut ExactSum, &[Self], &[Self]);
    const ROUND: fn(&ExactSum) -> Self;
}

impl Accumulate for f32 {
    const ADD: fn(&mut ExactSum, &[Self]) = ExactSum::add_f32s;
    const ADD_PRODUCTS: fn(&mut ExactSum, &[Self], &[Self]) = ExactSum::add_products_f32;
    const ROUND: fn(&ExactSum) -> Self = ExactSum::to_f32;
}

impl Accumulate for f64 {
    const ADD: fn(&mut ExactSum, &[Self]) = ExactSum::add_f64s;
    const ADD_PRODUCTS: fn(&mut ExactSum, &[Self], &[Self]) = ExactSum::add_products_f64;
    const ROUND: fn(&ExactSum) -> Self = ExactSum::to_f64;
}

/// The result is the true one, rounded once to nearest even. It is therefore the same for any
/// number of ranks and any split of the data. Lengths may differ between ranks.
impl Communicator {
    /// The sum of all ranks' `values`.
    ///
    /// ```
    /// # let world = ripstop::init()?;
    /// assert_eq!(world.sum_exact(&[1e300, 1.0, -1e300])?, world.size() as f64);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn sum_exact<T: Exact>(&self, values: &[T]) -> Result<T> {
        self.total(|sum| T::ADD(sum, values))
    }

    /// The sum of all ranks' `x[i] * y[i]`. The products are not rounded either.
    ///
    /// ```
    /// # let world = ripstop::init()?;
    /// let dot = world.dot_exact(&[1e200, 3.0, 1e200], &[1e200, 2.0, -1e200])?;
    /// assert_eq!(dot, 6.0 * world.size() as f64);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn dot_exact<T: Exact>(&self, x: &[T], y: &[T]) -> Result<T> {
        ensure!(x.len() == y.len(), Count, "x has {} items, but y has {}", x.len(), y.len());
        self.total(|sum| T::ADD_PRODUCTS(sum, x, y))
    }

    fn total<T: Exact>(&self, add: impl FnOnce(&mut ExactSum)) -> Result<T> {
        let mut mine = self.0.new_exact_sum();
        add(&mut mine);
        Ok(T::ROUND(&self.0.combine_exact(&mine)?))
    }
}
