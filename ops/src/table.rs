//! Which function serves each element and operator. The pairings are MPI's.
//!
//! Functions count bytes, not elements, so types share one wherever their bits agree.

use half::f16;

use crate::arithmetic::wide::*;
use crate::arithmetic::{
    And, Bf16Bits, BitAnd, BitOr, BitXor, Complex, F16Bits, Max, Min, On, OnBf16, OnF16, Operation,
    Or, Pair, Product, Sum, Xor,
};
use crate::isa::{Portable, Simd};
use crate::kernel::Function;
use crate::{Element, Operator};

pub(crate) fn function<S: Simd>(element: Element, operator: Operator) -> Option<Function> {
    use Element::*;
    match element {
        I8 => integer::<S, i8, u8>(operator),
        I16 => integer::<S, i16, u16>(operator),
        I32 => integer::<S, i32, u32>(operator),
        I64 => integer::<S, i64, u64>(operator),
        I128 => integer::<S, i128, u128>(operator),
        U8 => integer::<S, u8, u8>(operator),
        U16 => integer::<S, u16, u16>(operator),
        U32 => integer::<S, u32, u32>(operator),
        U64 => integer::<S, u64, u64>(operator),
        Bool => logical::<S, u8>(operator),

        F16 => real(
            operator,
            [S::run::<OnF16<Sum>>, S::run::<OnF16<Product>>],
            min_and_max::<S, F16Bits>(),
        ),
        Bf16 => real(
            operator,
            [S::run::<OnBf16<Sum>>, S::run::<OnBf16<Product>>],
            min_and_max::<S, Bf16Bits>(),
        ),
        F32 => real(operator, sum_and_product::<S, f32>(), min_and_max::<S, f32>()),
        F64 => real(operator, sum_and_product::<S, f64>(), min_and_max::<S, f64>()),
        F128 => real(
            operator,
            [ripstop_f128_sum, ripstop_f128_product],
            [ripstop_f128_min, ripstop_f128_max],
        ),
        LongDouble => real(
            operator,
            [ripstop_long_double_sum, ripstop_long_double_product],
            [ripstop_long_double_min, ripstop_long_double_max],
        ),

        Complex16 => complex::<S>(operator, F16, S::run::<On<Product, Complex<f16>>>),
        Complex32 => complex::<S>(operator, F32, S::run::<On<Product, Complex<f32>>>),
        Complex64 => complex::<S>(operator, F64, S::run::<On<Product, Complex<f64>>>),
        Complex128 => complex::<S>(operator, F128, ripstop_f128_complex_product),
        ComplexLongDouble => {
            complex::<S>(operator, LongDouble, ripstop_long_double_complex_product)
        }

        F32Int => pair(operator, min_and_max::<S, Pair<f32, i32>>()),
        F64Int => pair(operator, min_and_max::<S, Pair<f64, i32, 0, 4>>()),
        I64Int => pair(operator, min_and_max::<S, Pair<i64, i32, 0, 4>>()),
        I32Int => pair(operator, min_and_max::<S, Pair<i32, i32>>()),
        I16Int => pair(operator, min_and_max::<S, Pair<i16, i32, 2, 0>>()),
        LongDoubleInt => pair(operator, [ripstop_long_double_minloc, ripstop_long_double_maxloc]),
        F32Pair => pair(operator, min_and_max::<S, Pair<f32, f32>>()),
        F64Pair => pair(operator, min_and_max::<S, Pair<f64, f64>>()),
    }
}

pub(crate) fn is_defined(element: Element, operator: Operator) -> bool {
    function::<Portable>(element, operator).is_some()
}

/// Integers of type `T`, whose unsigned twin is `U`.
fn integer<S: Simd, T: Copy, U: Copy>(operator: Operator) -> Option<Function>
where
    Sum: Operation<U>,
    Product: Operation<U>,
    Min: Operation<T>,
    Max: Operation<T>,
    And: Operation<U>,
    Or: Operation<U>,
    Xor: Operation<U>,
{
    match operator {
        Operator::BitAnd => Some(S::run::<On<BitAnd, u8>>),
        Operator::BitOr => Some(S::run::<On<BitOr, u8>>),
        Operator::BitXor => Some(S::run::<On<BitXor, u8>>),
        _ => real(operator, sum_and_product::<S, U>(), min_and_max::<S, T>())
            .or(logical::<S, U>(operator)),
    }
}

fn logical<S: Simd, T: Copy>(operator: Operator) -> Option<Function>
where
    And: Operation<T>,
    Or: Operation<T>,
    Xor: Operation<T>,
{
    match operator {
        Operator::And => Some(S::run::<On<And, T>>),
        Operator::Or => Some(S::run::<On<Or, T>>),
        Operator::Xor => Some(S::run::<On<Xor, T>>),
        _ => None,
    }
}

fn real(
    operator: Operator,
    [sum, product]: [Function; 2],
    [min, max]: [Function; 2],
) -> Option<Function> {
    match operator {
        Operator::Sum => Some(sum),
        Operator::Product => Some(product),
        Operator::Min => Some(min),
        Operator::Max => Some(max),
        _ => None,
    }
}

fn complex<S: Simd>(operator: Operator, part: Element, product: Function) -> Option<Function> {
    match operator {
        Operator::Sum => function::<S>(part, operator),
        Operator::Product => Some(product),
        _ => None,
    }
}

fn pair(operator: Operator, [min, max]: [Function; 2]) -> Option<Function> {
    match operator {
        Operator::MinLoc => Some(min),
        Operator::MaxLoc => Some(max),
        _ => None,
    }
}

fn sum_and_product<S: Simd, T: Copy>() -> [Function; 2]
where
    Sum: Operation<T>,
    Product: Operation<T>,
{
    [S::run::<On<Sum, T>>, S::run::<On<Product, T>>]
}

fn min_and_max<S: Simd, T: Copy>() -> [Function; 2]
where
    Min: Operation<T>,
    Max: Operation<T>,
{
    [S::run::<On<Min, T>>, S::run::<On<Max, T>>]
}
