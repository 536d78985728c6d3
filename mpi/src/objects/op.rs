//! `MPI_Op`.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::Arc;

use ripstop::raw::{self, Operation, Operator};

use super::datatype::{FunctionKey, Type};
use crate::abi::*;
use crate::argument::Width;
use crate::callback;
use crate::error::{Error, Result, error};
use crate::handle::{Handle, predefined_handles};
use crate::sync::lock;
use crate::table::{Object, Ref, own_table};

predefined_handles!("Op");

pub(crate) enum Op {
    Predefined(Operator, &'static str),
    /// Meaningful only in one-sided communication.
    OneSided(&'static str),
    User {
        function: Arc<dyn Callback>,
        commutative: bool,
    },
}

/// `MPI_User_function`, with a count of either width. Fortran's convention is the same.
pub(crate) type UserFunction<N> = unsafe extern "C-unwind" fn(
    *mut c_void,
    *mut c_void,
    *const Cell<N>,
    *const Cell<Handle<Type>>,
);

/// A [`UserFunction`] of whichever width.
pub(crate) trait Callback: Send + Sync {
    /// Tells it from all other functions.
    fn key(&self) -> FunctionKey;

    /// # Safety
    /// As for [`raw::UserFunction::apply`].
    unsafe fn call(&self, left: *const u8, right: *mut u8, count: usize, datatype: &Ref<Type>);
}

impl<N: Width> Callback for UserFunction<N> {
    fn key(&self) -> FunctionKey {
        FunctionKey { address: *self as usize, count_bytes: size_of::<N>() }
    }

    unsafe fn call(&self, left: *const u8, right: *mut u8, count: usize, datatype: &Ref<Type>) {
        // A function made by MPI_Op_create may be used in a large-count call.
        let batch = if N::narrow(count as i64).is_some() { count.max(1) } else { 1 << 30 };
        for first in (0..count).step_by(batch) {
            let offset = first as isize * datatype.layout.extent();
            let (left, right) = (left.wrapping_offset(offset), right.wrapping_offset(offset));
            let len = Cell::new(N::or_undefined(batch.min(count - first) as i64));
            // SAFETY: both hold `len` items here, and the program vouched for its function.
            callback::run("a reduction's function", || unsafe {
                self(left as _, right.cast(), &len, &Cell::new(datatype.handle()))
            });
        }
    }
}

/// A user's function, with the datatype of the call that it serves.
struct Bound(Arc<dyn Callback>, Ref<Type>);

impl Bound {
    /// The datatype keeps it, so that only the first such call allocates.
    #[inline(never)]
    fn shared(function: &Arc<dyn Callback>, datatype: &Ref<Type>) -> Arc<dyn raw::UserFunction> {
        let bind = || Arc::new(Self(function.clone(), datatype.clone())) as _;
        let mut known = lock(&datatype.cached().functions);
        if datatype.is_freed() {
            // Nothing would release it again.
            return bind();
        }
        known.entry(function.key()).or_insert_with(bind).clone()
    }
}

impl raw::UserFunction for Bound {
    unsafe fn apply(&self, left: *const u8, right: *mut u8, count: usize) {
        // SAFETY: the same contract.
        unsafe { self.0.call(left, right, count, &self.1) };
    }
}

impl Handle<Op> {
    /// What this operation is on `datatype`.
    #[inline(always)]
    pub(crate) fn on(self, datatype: &Ref<Type>) -> Result<Operation> {
        match self.find().as_deref() {
            Some(&Op::Predefined(operator, _)) if datatype.operators.contains(operator) => {
                Ok(Operation::Predefined(operator))
            }
            Some(Op::User { function, commutative }) => Ok(Operation::User {
                function: Bound::shared(function, datatype),
                commutative: *commutative,
            }),
            _ => Err(self.undefined(datatype)),
        }
    }

    #[cold]
    fn undefined(self, datatype: &Type) -> Error {
        let op = match self.get() {
            Ok(op) => match *op {
                Op::Predefined(_, name) | Op::OneSided(name) => name,
                Op::User { .. } => "the operation",
            },
            Err(_) if self.is_null() => "MPI_OP_NULL",
            Err(error) => return error,
        };
        let name = datatype.layout.name();
        let advice = if datatype.layout.is_basic() { "" } else { "; use MPI_Op_create" };
        error!(MPI_ERR_OP, "{op} is not defined for {name}{advice}")
    }
}

impl Object for Op {
    const NOUN: &str = "operation";
    const CLASS: c_int = MPI_ERR_OP;
    const NULL: u32 = MPI_OP_NULL.bits();
    const TAG: u32 = 0xc;
    own_table!(Op);

    fn predefine() {
        macro_rules! define {
            ($($name:ident $operator:ident),+) => {
                $($name.define(Op::Predefined(Operator::$operator, stringify!($name)));)+
            };
        }
        define!(MPI_SUM Sum, MPI_PROD Product, MPI_MIN Min, MPI_MAX Max);
        define!(MPI_LAND And, MPI_LOR Or, MPI_LXOR Xor, MPI_MINLOC MinLoc, MPI_MAXLOC MaxLoc);
        define!(MPI_BAND BitAnd, MPI_BOR BitOr, MPI_BXOR BitXor);
        MPI_REPLACE.define(Op::OneSided("MPI_REPLACE"));
        MPI_NO_OP.define(Op::OneSided("MPI_NO_OP"));
    }
}
