//! What is reduced, and by which operation.

use std::fmt;

use crate::table;

/// Declares an enum together with the list of its variants and their names.
macro_rules! named_enum {
    ($(#[$doc:meta])* $enum:ident { $($(#[$about:meta])* $variant:ident = $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum $enum {
            $($(#[$about])* $variant,)*
        }

        impl $enum {
            /// Every variant, at the index that `as usize` gives it.
            pub const ALL: [$enum; [$($name),*].len()] = [$($enum::$variant),*];

            /// A short name for messages.
            pub const fn name(self) -> &'static str {
                match self {
                    $($enum::$variant => $name,)*
                }
            }
        }

        impl fmt::Display for $enum {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.name())
            }
        }
    };
}

named_enum! {
    /// The representation in memory of one element of a reduction.
    Element {
        /// `int8_t`.
        I8 = "i8",
        /// `int16_t`.
        I16 = "i16",
        /// `int32_t`.
        I32 = "i32",
        /// `int64_t`.
        I64 = "i64",
        /// Fortran's `INTEGER*16`.
        I128 = "i128",
        /// `uint8_t`, and plain bytes.
        U8 = "u8",
        /// `uint16_t`.
        U16 = "u16",
        /// `uint32_t`.
        U32 = "u32",
        /// `uint64_t`.
        U64 = "u64",
        /// IEEE binary16.
        F16 = "f16",
        /// bfloat16: the upper half of an `f32`.
        Bf16 = "bf16",
        /// IEEE binary32.
        F32 = "f32",
        /// IEEE binary64.
        F64 = "f64",
        /// IEEE binary128: Fortran's `REAL*16`.
        F128 = "f128",
        /// C's `long double`: x87 extended precision on x86-64, binary128 on Arm.
        LongDouble = "long double",
        /// Two `F16`, the real part first.
        Complex16 = "complex f16",
        /// Two `F32`, the real part first.
        Complex32 = "complex f32",
        /// Two `F64`, the real part first.
        Complex64 = "complex f64",
        /// Two `F128`, the real part first.
        Complex128 = "complex f128",
        /// Two `LongDouble`, the real part first.
        ComplexLongDouble = "complex long double",
        /// One byte, true unless it is zero.
        Bool = "bool",
        /// `struct { float value; int index; }`.
        F32Int = "(f32, i32)",
        /// `struct { double value; int index; }`, padding included.
        F64Int = "(f64, i32)",
        /// `struct { long value; int index; }`, padding included.
        I64Int = "(i64, i32)",
        /// `struct { int value; int index; }`.
        I32Int = "(i32, i32)",
        /// `struct { short value; int index; }`, padding included.
        I16Int = "(i16, i32)",
        /// `struct { long double value; int index; }`, padding included.
        LongDoubleInt = "(long double, i32)",
        /// A value and its index, both `F32`, as Fortran has them.
        F32Pair = "(f32, f32)",
        /// A value and its index, both `F64`, as Fortran has them.
        F64Pair = "(f64, f64)",
    }
}

impl Element {
    /// The distance from one element to the next, padding included: a power of two up to 32.
    #[inline]
    pub const fn bytes(self) -> usize {
        use Element::*;
        match self {
            I8 | U8 | Bool => 1,
            I16 | U16 | F16 | Bf16 => 2,
            I32 | U32 | F32 | Complex16 => 4,
            I64 | U64 | F64 | Complex32 | F32Int | I32Int | I16Int | F32Pair => 8,
            I128 | F128 | LongDouble | Complex64 | F64Int | I64Int | F64Pair => 16,
            Complex128 | ComplexLongDouble | LongDoubleInt => 32,
        }
    }
}

named_enum! {
    /// A built-in reduction. All are commutative, bit for bit.
    Operator {
        /// Addition; integers wrap.
        Sum = "sum",
        /// Multiplication; integers wrap.
        Product = "product",
        /// The lesser. A NaN wins, and -0 is below +0.
        Min = "min",
        /// The greater. A NaN wins, and +0 is above -0.
        Max = "max",
        /// 1 if neither operand is zero, else 0.
        And = "and",
        /// 1 unless both operands are zero, else 0.
        Or = "or",
        /// 1 if exactly one operand is zero, else 0.
        Xor = "xor",
        /// Bitwise and.
        BitAnd = "bitand",
        /// Bitwise or.
        BitOr = "bitor",
        /// Bitwise exclusive or.
        BitXor = "bitxor",
        /// The pair whose value `Min` picks; ties go to the lower index.
        MinLoc = "minloc",
        /// The pair whose value `Max` picks; ties go to the lower index.
        MaxLoc = "maxloc",
    }
}

impl Operator {
    /// Whether MPI defines this operation on `element`, and so whether there is a kernel.
    pub fn applies_to(self, element: Element) -> bool {
        table::is_defined(element, self)
    }
}
