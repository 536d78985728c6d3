//! Reduction operations, and what one becomes once its datatype is known.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use ripstop_coll::Vector;
use ripstop_fabric::slots;
use ripstop_ops::{Kernel, Kernels, Operator};

use crate::buffer::{Buffer, Stream};
use crate::datatype::Datatype;
use crate::{Error, ErrorKind, Result};

/// How two contributions are combined.
#[derive(Clone)]
pub enum Operation {
    /// One of ripstop's own kernels.
    Predefined(Operator),
    /// The caller's function, which must be associative.
    User {
        /// Lives until the last call that uses it has ended.
        function: Arc<dyn UserFunction>,
        /// If not, contributions are combined in rank order.
        commutative: bool,
    },
}

/// A caller's reduction. It runs with no lock held, on any thread that is inside ripstop.
pub trait UserFunction: Send + Sync {
    /// Computes `right[i] = left[i] op right[i]`.
    ///
    /// # Safety
    /// Each points to `count` items laid out as the call's datatype says, and they do not overlap.
    unsafe fn apply(&self, left: *const u8, right: *mut u8, count: usize);
}

/// An operation bound to a datatype.
#[derive(Clone)]
pub(crate) enum Reducer {
    Kernel(Kernel),
    User(UserReducer),
}

impl Reducer {
    /// The reducer for `count` items, and the vector of elements that it sees in them.
    pub(crate) fn bind(
        kernels: &Kernels,
        operation: &Operation,
        datatype: &Datatype,
        count: usize,
    ) -> Result<(Self, Vector)> {
        match operation {
            Operation::Predefined(operator) => {
                let kernel = kernel(kernels, *operator, datatype);
                let kernel = kernel.ok_or_else(|| undefined(*operator, datatype))?;
                let vector =
                    Vector { count, element_bytes: kernel.element_bytes(), commutative: true };
                Ok((Self::Kernel(kernel), vector))
            }
            Operation::User { function, commutative } => {
                let user = UserReducer::new(function.clone(), datatype.clone());
                // Items of no size leave nothing to reduce.
                let count = if datatype.size() == 0 { 0 } else { count };
                let element_bytes = datatype.size().max(1);
                Ok((Self::User(user), Vector { count, element_bytes, commutative: *commutative }))
            }
        }
    }

    /// The stream that this reducer works on, given where `count` items lie.
    #[inline]
    pub(crate) fn stream(&self, address: *const u8, count: usize) -> Stream {
        let address = address.cast_mut();
        match self {
            Self::Kernel(_) => Stream::Contiguous(address),
            Self::User(user) => Buffer { address, count, datatype: &user.datatype }.stream(),
        }
    }
}

/// The kernel for a basic type. A padded pair is reduced as it lies in memory, padding and all.
#[inline]
pub(crate) fn kernel(kernels: &Kernels, operator: Operator, datatype: &Datatype) -> Option<Kernel> {
    kernels.get(datatype.element().filter(|_| datatype.is_basic())?, operator)
}

#[cold]
fn undefined(operator: Operator, datatype: &Datatype) -> Error {
    let (operator, datatype) = (operator_name(operator), datatype.name());
    Error::new(ErrorKind::Operation, format_args!("{operator} is not defined for {datatype}"))
}

pub(crate) fn operator_name(operator: Operator) -> &'static str {
    match operator {
        Operator::Sum => "MPI_SUM",
        Operator::Product => "MPI_PROD",
        Operator::Min => "MPI_MIN",
        Operator::Max => "MPI_MAX",
        Operator::And => "MPI_LAND",
        Operator::Or => "MPI_LOR",
        Operator::Xor => "MPI_LXOR",
        Operator::BitAnd => "MPI_BAND",
        Operator::BitOr => "MPI_BOR",
        Operator::BitXor => "MPI_BXOR",
        Operator::MinLoc => "MPI_MINLOC",
        Operator::MaxLoc => "MPI_MAXLOC",
    }
}

/// A user's function, adapted to packed streams.
#[derive(Clone)]
pub(crate) struct UserReducer {
    function: Arc<dyn UserFunction>,
    datatype: Datatype,
}

/// A place in a stream.
pub(crate) type At<'a> = (&'a Stream, usize);

/// The laid-out copies that a user's function works on are kept to about this many bytes.
const STAGED_BYTES: usize = 64 << 10;

impl UserReducer {
    pub(crate) fn new(function: Arc<dyn UserFunction>, datatype: Datatype) -> Self {
        Self { function, datatype }
    }

    /// The packed size of an item, which is not 0 if there is anything to reduce.
    pub(crate) fn item_bytes(&self) -> usize {
        self.datatype.size()
    }

    /// Computes `into = left op right` over `len` packed bytes.
    ///
    /// # Safety
    /// All three ranges are within their streams; `into` is an operand or overlaps neither.
    pub(crate) unsafe fn reduce(&self, into: At, left: At, right: At, len: usize) -> Result<()> {
        let (size, count) = (self.datatype.size(), len / self.datatype.size().max(1));
        let runs = [into, left, right].map(|(stream, at)| stream.run(at, len));
        if let [Some(into), Some(left), Some(right)] = runs
            // SAFETY: as the caller says.
            && let Some(result) = unsafe { self.reduce_runs(into, left, right, len) }
        {
            return result;
        }

        let batch = (STAGED_BYTES / self.datatype.extent().unsigned_abs().max(size)).max(1);
        let staged = [(); 2].map(|()| Staged::new(&self.datatype, batch.min(count)));
        for first in (0..count).step_by(batch) {
            let items = batch.min(count - first);
            let (at, len) = (first * size, items * size);
            // SAFETY: a whole number of items from within each range, and each copy holds `batch`.
            unsafe {
                staged[0].stream.copy_from(0, left.0, left.1 + at, len);
                staged[1].stream.copy_from(0, right.0, right.1 + at, len);
                self.call(staged[0].address, staged[1].address, items)?;
                into.0.copy_from(into.1 + at, &staged[1].stream, 0, len);
            }
        }
        Ok(())
    }

    /// [`reduce`](Self::reduce) on runs of memory. `None`, with nothing done, unless the function
    /// can work on them where they lie.
    ///
    /// # Safety
    /// As for `reduce`.
    #[inline]
    pub(crate) unsafe fn reduce_runs(
        &self,
        into: *mut u8,
        left: *const u8,
        right: *const u8,
        len: usize,
    ) -> Option<Result<()>> {
        let (size, is_dense) =
            (self.datatype.size(), self.datatype.contiguous_offset(2) == Some(0));
        // SAFETY: packed items are laid-out items here, and `into` does not overlap `left`.
        (is_dense && into.cast_const() != left && !is_misaligned(left, size, len)).then(|| unsafe {
            if right != into {
                slots::copy(into, right, len);
            }
            self.call(left, into, len / size.max(1))
        })
    }

    /// Computes `right = left op right`.
    ///
    /// # Safety
    /// As for [`UserFunction::apply`].
    pub(crate) unsafe fn call(&self, left: *const u8, right: *mut u8, count: usize) -> Result<()> {
        // The thread that runs this may be waiting for something else, so a panic must not reach it.
        // SAFETY: the caller passes `count` laid-out items in each.
        catch_unwind(AssertUnwindSafe(|| unsafe { self.function.apply(left, right, count) }))
            .map_err(|_| Error::new(ErrorKind::Operation, "the reduction's function panicked"))
    }
}

/// Whether short items may be vectors that need more alignment than a slot's 16 bytes.
fn is_misaligned(items: *const u8, item_bytes: usize, len: usize) -> bool {
    len < 128 && item_bytes.is_multiple_of(32) && !items.addr().is_multiple_of(item_bytes.min(64))
}

/// Room for some items in their datatype's own layout.
struct Staged {
    address: *mut u8,
    stream: Stream,
    _memory: Vec<u128>,
}

impl Staged {
    fn new(datatype: &Datatype, count: usize) -> Self {
        const ALIGN: isize = 64;
        // Functions assign whole structs, so the extent counts as well as the data.
        let low = datatype.true_lower_bound().min(datatype.lower_bound());
        let high = (datatype.true_lower_bound() + datatype.true_extent())
            .max(datatype.lower_bound() + datatype.extent());
        let reach = count.saturating_sub(1) as isize * datatype.extent();
        let (low, high) = (low + reach.min(0), high + reach.max(0));

        let mut memory = vec![0u128; ((high - low + ALIGN) as usize).div_ceil(size_of::<u128>())];
        let address = memory.as_mut_ptr().cast::<u8>().wrapping_offset(-low);
        let address = address.wrapping_add(address.align_offset(ALIGN as usize));
        Self { address, stream: Buffer { address, count, datatype }.stream(), _memory: memory }
    }
}
