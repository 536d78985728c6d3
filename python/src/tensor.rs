//! Tensors as slices.

use std::ops::Range;
use std::{ptr, slice};

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use ripstop::Data;

/// Evaluates `$body` with `$item` as the Rust type of a [`Dtype`]. Where there is none, the
/// items are bytes, which can be moved but not reduced.
macro_rules! with_item {
    ($dtype:expr, $item:ident => $body:expr) => {
        $crate::tensor::with_item!(@match $dtype, $item, $body,
            Int8: i8, Int16: i16, Int32: i32, Int64: i64,
            Uint8 | Bool | Other: u8, Uint16: u16, Uint32: u32, Uint64: u64,
            Float16: ripstop::f16, Bfloat16: ripstop::bf16, Float32: f32, Float64: f64,
            Complex64: ripstop::Complex<f32>, Complex128: ripstop::Complex<f64>)
    };
    (@match $dtype:expr, $item:ident, $body:expr, $($($name:ident)|+: $type:ty),+) => {
        match $dtype {
            $($($crate::tensor::Dtype::$name)|+ => {
                type $item = $type;
                $body
            })+
        }
    };
}
pub(crate) use with_item;

/// The type of a tensor's items.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dtype {
    /// It travels as bytes, since a new tensor's may have any value.
    Bool,
    Int8,
    Int16,
    Int32,
    Int64,
    Uint8,
    Uint16,
    Uint32,
    Uint64,
    Float16,
    Bfloat16,
    Float32,
    Float64,
    Complex64,
    Complex128,
    Other,
}

impl Dtype {
    /// That of a `torch.dtype`.
    pub(crate) fn of(dtype: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(match dtype.str()?.to_str()?.trim_start_matches("torch.") {
            "bool" => Self::Bool,
            "int8" => Self::Int8,
            "int16" => Self::Int16,
            "int32" => Self::Int32,
            "int64" => Self::Int64,
            "uint8" => Self::Uint8,
            "uint16" => Self::Uint16,
            "uint32" => Self::Uint32,
            "uint64" => Self::Uint64,
            "float16" => Self::Float16,
            "bfloat16" => Self::Bfloat16,
            "float32" => Self::Float32,
            "float64" => Self::Float64,
            "complex64" => Self::Complex64,
            "complex128" => Self::Complex128,
            _ => Self::Other,
        })
    }
}

/// The memory of a contiguous CPU tensor, which it keeps alive.
pub(crate) struct Tensor {
    pub(crate) dtype: Dtype,
    /// Addresses.
    pub(crate) bytes: Range<usize>,
    owner: Py<PyAny>,
}

impl Tensor {
    /// The Python layer has seen to its device and strides.
    pub(crate) fn new(tensor: &Bound<'_, PyAny>) -> PyResult<Self> {
        let py = tensor.py();
        let dtype = Dtype::of(&tensor.getattr(intern!(py, "dtype"))?)?;
        let start: usize = tensor.call_method0(intern!(py, "data_ptr"))?.extract()?;
        let len: usize = tensor.getattr(intern!(py, "nbytes"))?.extract()?;
        if len > 0 && start == 0 {
            let class = tensor.get_type().name()?;
            return Err(PyTypeError::new_err(format!("this {class} has no memory of its own")));
        }
        if len > 0 && !start.is_multiple_of(with_item!(dtype, T => align_of::<T>())) {
            return Err(PyValueError::new_err("the tensor's memory is not aligned for its dtype"));
        }
        Ok(Self { dtype, bytes: start..start + len, owner: tensor.clone().unbind() })
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.bytes.start.max(other.bytes.start) < self.bytes.end.min(other.bytes.end)
    }

    /// A copy, in memory of its own.
    pub(crate) fn copy(&self, py: Python<'_>) -> PyResult<Self> {
        Self::new(&self.owner.bind(py).call_method0(intern!(py, "clone"))?)
    }

    /// # Safety
    /// `T` is the type of its items, and nothing else uses them while the slice lives.
    pub(crate) unsafe fn items<T: Data>(&mut self) -> &mut [T] {
        if self.bytes.is_empty() {
            return &mut [];
        }
        let first = ptr::with_exposed_provenance_mut(self.bytes.start);
        // SAFETY: the owner holds so many bytes, which are aligned, and any are valid numbers.
        unsafe { slice::from_raw_parts_mut(first, self.bytes.len() / size_of::<T>()) }
    }
}
