//! `MPI_Op`.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::{Arc, OnceLock};

use ripstop::raw::{self, Operation, Operator};

use super::datatype::{FunctionKey, Type};
use crate::abi::*;
use crate::argument::Width;
use crate::callback::{self, WithState};
use crate::error::{Error, Result, error};
use crate::handle::{Handle, Named, predefined_handles};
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
        /// What a C++ binding has put in the function's place.
        proxy: OnceLock<Arc<dyn Callback>>,
    },
}

impl Op {
    pub(crate) fn user(function: impl Callback + 'static, commutative: bool) -> Self {
        Self::User { function: Arc::new(function), commutative, proxy: OnceLock::new() }
    }
}

/// `MPI_User_function`, with a count of either width.
pub(crate) type UserFunction<N> = unsafe extern "C-unwind" fn(
    *mut c_void,
    *mut c_void,
    *const Cell<N>,
    *const Cell<Handle<Type>>,
);

/// `MPIX_User_function_x`.
pub(crate) type UserFunctionWithState =
    unsafe extern "C-unwind" fn(*mut c_void, *mut c_void, i64, Handle<Type>, *mut c_void);

/// A program's function for reductions, of whichever kind.
pub(crate) trait Callback: Send + Sync {
    /// Tells it from all other functions, if it may be kept after its operation is freed.
    fn key(&self) -> Option<FunctionKey>;

    /// # Safety
    /// As for [`raw::UserFunction::apply`].
    unsafe fn call(&self, left: *const u8, right: *mut u8, count: usize, datatype: &Ref<Type>);
}

impl<N: Width> Callback for UserFunction<N> {
    fn key(&self) -> Option<FunctionKey> {
        Some(FunctionKey { address: *self as usize, count_bytes: size_of::<N>(), state: None })
    }

    unsafe fn call(&self, left: *const u8, right: *mut u8, count: usize, datatype: &Ref<Type>) {
        // A function made by MPI_Op_create may be used in a large-count call.
        let batch = if N::narrow(count as i64).is_some() { count.max(1) } else { LONGEST_BATCH };
        in_batches(left, right, count, batch, datatype, |left, right, len| {
            let len = Cell::new(N::or_undefined(len));
            // SAFETY: both hold `len` items here, and the program vouched for its function.
            unsafe { self(left, right, &len, &Cell::new(datatype.handle())) }
        });
    }
}

impl Callback for WithState<UserFunctionWithState> {
    fn key(&self) -> Option<FunctionKey> {
        let (address, state) = (self.function as usize, Some(self.state().addr()));
        (!self.owns_state()).then_some(FunctionKey { address, count_bytes: 8, state })
    }

    unsafe fn call(&self, left: *const u8, right: *mut u8, count: usize, datatype: &Ref<Type>) {
        // The bindings that use these functions narrow the count to an int.
        in_batches(left, right, count, LONGEST_BATCH, datatype, |left, right, len| {
            // SAFETY: both hold `len` items here, and the program vouched for its function.
            unsafe { (self.function)(left, right, len, datatype.handle(), self.state()) }
        });
    }
}

const LONGEST_BATCH: usize = 1 << 30;

/// Hands `function` the operands, up to `batch` items at a time.
#[inline]
fn in_batches(
    left: *const u8,
    right: *mut u8,
    count: usize,
    batch: usize,
    datatype: &Type,
    function: impl Fn(*mut c_void, *mut c_void, i64),
) {
    for first in (0..count).step_by(batch) {
        let offset = first as isize * datatype.layout.extent();
        let (left, right) = (left.wrapping_offset(offset), right.wrapping_offset(offset));
        let len = batch.min(count - first) as i64;
        callback::run("a reduction's function", || function(left as _, right.cast(), len));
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
        // Nothing would release it from a type that has been freed.
        match function.key().filter(|_| !datatype.is_freed()) {
            Some(key) => known.entry(key).or_insert_with(bind).clone(),
            None => bind(),
        }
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
            Some(Op::User { function, commutative, proxy }) => Ok(Operation::User {
                function: Bound::shared(proxy.get().unwrap_or(function), datatype),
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
    const NULL: u32 = Self::NULL_BITS;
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
