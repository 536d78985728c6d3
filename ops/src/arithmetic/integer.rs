//! Integers. Signed ones borrow the unsigned kernels wherever the bits agree.

use super::{And, BitAnd, BitOr, BitXor, Max, Min, Operation, Or, Product, Sum, Xor};

macro_rules! define {
    ($operation:ty: $($integer:ty),* => |$a:ident, $b:ident| $result:expr) => {$(
        impl Operation<$integer> for $operation {
            const VECTORISES: bool = <$integer>::BITS <= 64;

            #[inline(always)]
            fn apply($a: $integer, $b: $integer) -> $integer {
                $result
            }
        }
    )*};
}

define!(Sum: u8, u16, u32, u64, u128 => |a, b| a.wrapping_add(b));
define!(Product: u8, u16, u32, u64, u128 => |a, b| a.wrapping_mul(b));
define!(Min: u8, u16, u32, u64, i8, i16, i32, i64, i128 => |a, b| a.min(b));
define!(Max: u8, u16, u32, u64, i8, i16, i32, i64, i128 => |a, b| a.max(b));
define!(And: u8, u16, u32, u64, u128 => |a, b| ((a != 0) & (b != 0)).into());
define!(Or: u8, u16, u32, u64, u128 => |a, b| ((a | b) != 0).into());
define!(Xor: u8, u16, u32, u64, u128 => |a, b| ((a != 0) ^ (b != 0)).into());
define!(BitAnd: u8 => |a, b| a & b);
define!(BitOr: u8 => |a, b| a | b);
define!(BitXor: u8 => |a, b| a ^ b);
