//! `MPI_Datatype`.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use ripstop::raw::{Datatype, Element, Operator, UserFunction};

use super::attributes::{Attributes, Holder};
use crate::abi::*;
use crate::error::{Result, ensure};
use crate::handle::{Handle, Named, predefined_handles};
use crate::table::{Object, Ref, own_table};

predefined_handles!("Datatype");

pub(crate) struct Type {
    pub(crate) layout: Datatype,
    pub(crate) operators: Operators,
    pub(crate) committed: AtomicBool,
    pub(crate) name: Mutex<String>,
    /// Made when first needed, so that most types are made and freed with no lock.
    pub(crate) cached: OnceLock<Box<Cached>>,
}

/// What a type holds on to until its handle is freed.
#[derive(Default)]
pub(crate) struct Cached {
    pub(crate) attributes: Attributes,
    /// The program's functions that have reduced it. Each refers to the type, and keeps it alive.
    pub(crate) functions: Mutex<BTreeMap<FunctionKey, Arc<dyn UserFunction>>>,
}

/// Which of the program's reduction functions one is.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FunctionKey {
    pub(crate) address: usize,
    pub(crate) count_bytes: usize,
    pub(crate) state: Option<usize>,
}

/// Which predefined operations MPI allows on a type, of those that its element has a kernel for.
#[derive(Clone, Copy)]
pub(crate) struct Operators(u16);

impl Operators {
    pub(crate) const ALL: Self = Self(!0);
    pub(crate) const NONE: Self = Self(0);
    const BITWISE: Self = Self::of([Operator::BitAnd, Operator::BitOr, Operator::BitXor]);
    const LOGICAL: Self = Self::of([Operator::And, Operator::Or, Operator::Xor]);

    const fn of([a, b, c]: [Operator; 3]) -> Self {
        Self(1 << a as u8 | 1 << b as u8 | 1 << c as u8)
    }

    #[inline]
    pub(crate) fn contains(self, operator: Operator) -> bool {
        self.0 >> operator as u8 & 1 == 1
    }
}

impl Type {
    /// A derived type, not yet committed.
    #[inline]
    pub(crate) fn derived(layout: Datatype) -> Self {
        Self {
            layout,
            operators: Operators::NONE,
            committed: AtomicBool::new(false),
            name: Mutex::default(),
            cached: OnceLock::new(),
        }
    }

    /// A type that is ready for use, and is named as its layout is.
    pub(crate) fn predefined(layout: Datatype, operators: Operators) -> Self {
        let name = Mutex::new(layout.name().to_owned());
        Self { operators, committed: AtomicBool::new(true), name, ..Self::derived(layout) }
    }

    pub(crate) fn cached(&self) -> &Cached {
        self.cached.get_or_init(Box::default)
    }

    /// All predefined types.
    pub(crate) fn named() -> impl Iterator<Item = Ref<Self>> {
        let handles = PREDEFINED.iter().map(|row| row.0);
        #[cfg(not(standard))]
        let handles = handles.chain([MPI_LB, MPI_UB]);
        handles.filter_map(Handle::find)
    }
}

impl Handle<Type> {
    /// The type, which must be ready for communication.
    #[inline(always)]
    pub(crate) fn committed(self) -> Result<Ref<Type>> {
        let datatype = self.get()?;
        ensure!(
            datatype.is_predefined() || datatype.committed.load(Relaxed),
            MPI_ERR_TYPE,
            "the datatype has not been through MPI_Type_commit"
        );
        Ok(datatype)
    }
}

impl Holder for Type {
    fn attributes(&self) -> &Attributes {
        &self.cached().attributes
    }
}

impl Object for Type {
    const NOUN: &str = "datatype";
    const CLASS: c_int = MPI_ERR_TYPE;
    const NULL: u32 = Self::NULL_BITS;
    const TAG: u32 = 0xb;
    const LINGERS: bool = true;
    own_table!(Type);

    fn predefine() {
        for &(handle, name, element, operators) in PREDEFINED {
            let layout = match handle {
                // Programs such as ADIOS2 take MPI_CHAR for bytes, as C does.
                _ if [MPI_BYTE, MPI_PACKED, MPI_CHAR].contains(&handle) => {
                    Datatype::wildcard(element, name)
                }
                _ => Datatype::basic(element, name),
            };
            handle.define(Type::predefined(layout, operators));
        }
        #[cfg(not(standard))]
        {
            MPI_LB
                .define(Type::predefined(Datatype::lower_bound_marker("MPI_LB"), Operators::NONE));
            MPI_UB
                .define(Type::predefined(Datatype::upper_bound_marker("MPI_UB"), Operators::NONE));
        }
    }
}

macro_rules! predefined {
    ($($operators:ident $element:expr => $($(#[$only:meta])? $name:ident)+;)+) => {
        &[$($($(#[$only])? ($name, stringify!($name), $element, Operators::$operators),)+)+]
    };
}

/// Fortran's sizes are gfortran's defaults. The standard allows no arithmetic on `MPI_CHAR`, but
/// other libraries do and benchmarks rely on it.
const PREDEFINED: &[(Handle<Type>, &str, Element, Operators)] = {
    use Element::*;
    predefined! {
        ALL if c_char::MIN == 0 { U8 } else { I8 } => MPI_CHAR;
        ALL I8 => MPI_SIGNED_CHAR MPI_INT8_T MPI_INTEGER1;
        ALL I16 => MPI_SHORT MPI_INT16_T MPI_INTEGER2;
        ALL I32 => MPI_INT MPI_INT32_T MPI_INTEGER MPI_INTEGER4;
        ALL I64 => MPI_LONG MPI_LONG_LONG_INT MPI_INT64_T MPI_INTEGER8 MPI_AINT MPI_COUNT MPI_OFFSET;
        ALL I128 => MPI_INTEGER16;
        ALL U8 => MPI_UNSIGNED_CHAR MPI_UINT8_T;
        ALL U16 => MPI_UNSIGNED_SHORT MPI_UINT16_T;
        ALL U32 => MPI_UNSIGNED MPI_UINT32_T;
        ALL U64 => MPI_UNSIGNED_LONG MPI_UNSIGNED_LONG_LONG MPI_UINT64_T;
        ALL F16 => MPIX_C_FLOAT16 MPI_REAL2;
        ALL Bf16 => MPIX_BFLOAT16;
        ALL F32 => MPI_FLOAT MPI_REAL MPI_REAL4;
        ALL F64 => MPI_DOUBLE MPI_DOUBLE_PRECISION MPI_REAL8;
        ALL F128 => MPI_REAL16;
        ALL LongDouble => MPI_LONG_DOUBLE;
        ALL Complex16 => MPI_COMPLEX4;
        ALL Complex32 => MPI_C_COMPLEX MPI_CXX_FLOAT_COMPLEX MPI_COMPLEX MPI_COMPLEX8;
        ALL Complex64 => MPI_C_DOUBLE_COMPLEX MPI_CXX_DOUBLE_COMPLEX MPI_DOUBLE_COMPLEX MPI_COMPLEX16;
        ALL Complex128 => MPI_COMPLEX32;
        ALL ComplexLongDouble => MPI_C_LONG_DOUBLE_COMPLEX MPI_CXX_LONG_DOUBLE_COMPLEX;
        ALL F32Int => MPI_FLOAT_INT;
        ALL F64Int => MPI_DOUBLE_INT;
        ALL I64Int => MPI_LONG_INT;
        ALL I32Int => MPI_2INT MPI_2INTEGER;
        ALL I16Int => MPI_SHORT_INT;
        ALL LongDoubleInt => MPI_LONG_DOUBLE_INT;
        ALL F32Pair => MPI_2REAL;
        ALL F64Pair => MPI_2DOUBLE_PRECISION;
        LOGICAL Bool => MPI_C_BOOL MPI_CXX_BOOL MPI_LOGICAL1;
        LOGICAL I16 => MPI_LOGICAL2;
        LOGICAL I32 => MPI_LOGICAL MPI_LOGICAL4;
        LOGICAL I64 => MPI_LOGICAL8;
        LOGICAL I128 => MPI_LOGICAL16;
        BITWISE U8 => MPI_BYTE;
        NONE U8 => MPI_PACKED;
        NONE if c_char::MIN == 0 { U8 } else { I8 } => MPI_CHARACTER;
        NONE I32 => MPI_WCHAR;
        ALL Complex16 => #[cfg(open_mpi)] MPIX_C_SHORT_FLOAT_COMPLEX;
        ALL Complex16 => #[cfg(open_mpi)] MPIX_CXX_SHORT_FLOAT_COMPLEX;
        ALL Complex32 => #[cfg(open_mpi)] OMPI_OLD_C_COMPLEX;
        ALL ComplexLongDouble => #[cfg(open_mpi)] OMPI_LONG_DOUBLE_COMPLEX;
        // Pairs of complex numbers have no order, so only their sizes matter.
        NONE Complex64 => #[cfg(open_mpi)] MPI_2COMPLEX;
        NONE Complex128 => #[cfg(open_mpi)] MPI_2DOUBLE_COMPLEX;
    }
};
