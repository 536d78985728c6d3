//! PyTorch's reductions as ripstop's.

use std::any::Any;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use ripstop::{Average, BitAnd, BitOr, BitXor, Complex, Max, Min, Noted, Product, Sum, bf16, f16};

use crate::tensor::Dtype;

/// A reduction of one dtype, with a note on which all ranks must agree.
#[pyclass(frozen, module = "ripstop._native")]
pub(crate) struct Operation {
    pub(crate) dtype: Dtype,
    /// A [`Noted`] of the dtype's items.
    noted: Box<dyn Any + Send + Sync>,
}

#[pymethods]
impl Operation {
    /// `name` is that of a member of `ReduceOp`.
    #[new]
    fn new(name: &str, dtype: &Bound<'_, PyAny>, note: &str) -> PyResult<Self> {
        let known = Dtype::of(dtype)?;
        let undefined =
            || PyTypeError::new_err(format!("ReduceOp.{name} is not defined for {dtype}"));
        Ok(Self { dtype: known, noted: choose(name, known, note).ok_or_else(undefined)? })
    }
}

impl Operation {
    /// `T` is the type of its dtype's items.
    pub(crate) fn on<T: 'static>(&self) -> &Noted<T> {
        self.noted.downcast_ref().expect("a call checks its operation's dtype")
    }
}

fn choose(name: &str, dtype: Dtype, note: &str) -> Option<Box<dyn Any + Send + Sync>> {
    macro_rules! among {
        ($item:ty $(, $name:pat => $operation:ident)*) => {
            match name {
                $($name => Some(Box::new(Noted::<$item>::new($operation, note))),)*
                _ => None,
            }
        };
    }
    macro_rules! numbers {
        ($item:ty, $($rest:tt)*) => { among!($item, "SUM" => Sum, "PRODUCT" => Product, $($rest)*) };
    }
    macro_rules! integers {
        ($item:ty) => {
            numbers!($item, "MIN" => Min, "MAX" => Max, "BAND" => BitAnd, "BOR" => BitOr, "BXOR" => BitXor)
        };
    }
    macro_rules! floats {
        ($item:ty) => { numbers!($item, "MIN" => Min, "MAX" => Max, "AVG" => Average) };
    }
    match dtype {
        Dtype::Bool => {
            among!(u8, "SUM" | "MAX" | "BOR" => Max, "PRODUCT" | "MIN" | "BAND" => Min, "BXOR" => BitXor)
        }
        Dtype::Int8 => integers!(i8),
        Dtype::Int16 => integers!(i16),
        Dtype::Int32 => integers!(i32),
        Dtype::Int64 => integers!(i64),
        Dtype::Uint8 => integers!(u8),
        Dtype::Uint16 => integers!(u16),
        Dtype::Uint32 => integers!(u32),
        Dtype::Uint64 => integers!(u64),
        Dtype::Float16 => floats!(f16),
        Dtype::Bfloat16 => floats!(bf16),
        Dtype::Float32 => floats!(f32),
        Dtype::Float64 => floats!(f64),
        Dtype::Complex64 => numbers!(Complex<f32>, "AVG" => Average),
        Dtype::Complex128 => numbers!(Complex<f64>, "AVG" => Average),
        Dtype::Other => None,
    }
}
