//! Operations that carry a caller's words about their items.

use std::fmt;
use std::marker::PhantomData;

use super::Operation;
use super::operation::Divide;
use super::operation::{Bind, Bound};
use crate::datatype::Datatype;
use crate::raw;

/// An operation with a note on what its items mean, such as their shape or unit.
///
/// Ranks whose notes differ get a [mismatch](crate::ErrorKind::Mismatch) that quotes them. The
/// check adds nothing to a call, so make each once and use it often.
///
/// ```
/// # let world = ripstop::init()?;
/// let sum = ripstop::Noted::new(ripstop::Sum, "of shape [2, 3]");
/// world.allreduce_in_place(&mut [1.0_f32; 6], &sum)?;
/// # Ok::<(), ripstop::Error>(())
/// ```
pub struct Noted<T> {
    operation: raw::Operation,
    datatype: Datatype,
    divide: Option<Divide>,
    items: PhantomData<fn(T, T) -> T>,
}

impl<T> Noted<T> {
    /// Messages put `note` after the items' type. An empty one is the same as none.
    pub fn new<'a>(operation: impl Operation<'a, T>, note: &str) -> Self {
        let Bound { operation, datatype, divide } = operation.bind();
        let datatype = if note.is_empty() { datatype.clone() } else { datatype.noted(note) };
        Self { operation: operation.clone(), datatype, divide, items: PhantomData }
    }
}

impl<'a, T> Operation<'a, T> for &'a Noted<T> {}

impl<'a, T> Bind<'a, T> for &'a Noted<T> {
    #[inline]
    fn bind(self) -> Bound<'a> {
        Bound { operation: &self.operation, datatype: &self.datatype, divide: self.divide }
    }
}

impl<T> fmt::Debug for Noted<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Noted").field(&self.datatype.name()).finish()
    }
}
