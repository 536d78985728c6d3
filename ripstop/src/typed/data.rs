//! The types that can travel, and how the engine sees each.

use std::any::{TypeId, type_name};
use std::fmt;
use std::sync::LazyLock;

use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};
use half::{bf16, f16};
use num_complex::Complex;

use crate::Result;
use crate::datatype::{Constructor, Datatype};
use crate::error::ensure;
use crate::raw::{Buffer, Element};

/// A type that can be sent: every [`Pod`] type, and types like `bool` and `char` whose bytes
/// [can be checked](CheckedBitPattern).
///
/// If another rank sends bytes that are no valid value, they become zeros and the call fails.
///
/// ```
/// #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
/// #[repr(C)]
/// struct Particle {
///     position: [f32; 3],
///     id: u32,
/// }
///
/// # let world = ripstop::init()?;
/// world.bcast(&mut [Particle { position: [0.0; 3], id: 7 }], 0)?;
/// # Ok::<(), ripstop::Error>(())
/// ```
///
/// What points into one process's memory cannot be sent:
///
/// ```compile_fail,E0277
/// # let world = ripstop::init()?;
/// world.bcast(&mut [String::new()], 0)?;
/// # Ok::<(), ripstop::Error>(())
/// ```
pub trait Data: NoUninit + CheckedBitPattern + Zeroable + Send + Sync {}

impl<T: NoUninit + CheckedBitPattern + Zeroable + Send + Sync> Data for T {}

/// A value with an index, for [`MinLoc`](super::MinLoc) and [`MaxLoc`](super::MaxLoc). The value
/// is an `f32`, `f64`, `i32` or `i64`.
///
/// ```
/// use ripstop::{Located, MaxLoc};
///
/// # let world = ripstop::init()?;
/// let worst = world.allreduce_value(Located::new(0.25_f64, world.rank() as i32), MaxLoc)?;
/// assert_eq!((worst.value, worst.index), (0.25, 0));
/// # Ok::<(), ripstop::Error>(())
/// ```
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Located<T: Locatable> {
    /// What is compared.
    pub value: T,
    /// Where it came from. The lower one wins a tie.
    pub index: i32,
    padding: T::Padding,
}

/// The values of [`Located`]. Nothing outside this crate can name it, and so nothing can add one.
pub trait Locatable: Pod {
    /// What C would leave undefined after the index.
    type Padding: Pod + Send + Sync;
}

impl Locatable for f32 {
    type Padding = [u8; 0];
}

impl Locatable for i32 {
    type Padding = [u8; 0];
}

impl Locatable for f64 {
    type Padding = [u8; 4];
}

impl Locatable for i64 {
    type Padding = [u8; 4];
}

// SAFETY: all its fields are `Pod`.
unsafe impl<T: Locatable> Zeroable for Located<T> {}
// SAFETY: likewise; it is `repr(C)`, and `padding` fills the only gap.
unsafe impl<T: Locatable> Pod for Located<T> {}

impl<T: Locatable> Located<T> {
    /// The pair of `value` and `index`.
    pub fn new(value: T, index: i32) -> Self {
        Self { value, index, padding: Zeroable::zeroed() }
    }
}

impl<T: Locatable + PartialEq> PartialEq for Located<T> {
    fn eq(&self, other: &Self) -> bool {
        (self.value, self.index) == (other.value, other.index)
    }
}

impl<T: Locatable + fmt::Debug> fmt::Debug for Located<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} at {}", self.value, self.index)
    }
}

/// The element that `T` is, if the engine knows it. The compiler folds this to a constant.
#[inline(always)]
fn element<T: 'static>() -> Option<Element> {
    macro_rules! look_up {
        ($($type:ty => $element:ident,)*) => {
            $(if TypeId::of::<T>() == TypeId::of::<$type>() {
                const { assert!(size_of::<$type>() == Element::$element.bytes()) };
                return Some(Element::$element);
            })*
        };
    }
    look_up! {
        i8 => I8, i16 => I16, i32 => I32, i64 => I64, i128 => I128, isize => I64,
        u8 => U8, u16 => U16, u32 => U32, u64 => U64, usize => U64,
        f16 => F16, bf16 => Bf16, f32 => F32, f64 => F64, bool => Bool,
        Complex<f16> => Complex16, Complex<f32> => Complex32, Complex<f64> => Complex64,
        Located<f32> => F32Int, Located<f64> => F64Int,
        Located<i32> => I32Int, Located<i64> => I64Int,
    }
    None
}

/// The datatype of `T`, if it is one of the engine's elements.
#[inline(always)]
pub(super) fn basic<T: 'static>() -> Option<&'static Datatype> {
    static ALL: LazyLock<[Datatype; Element::ALL.len()]> =
        LazyLock::new(|| Element::ALL.map(|element| Datatype::basic(element, element.name())));
    element::<T>().map(|element| &ALL[element as usize])
}

/// A datatype for one `T`, whatever it is.
pub(super) fn datatype<T: 'static>() -> Datatype {
    basic::<T>().cloned().unwrap_or_else(|| {
        let item = Buffer::unused().datatype.clone();
        Datatype::new(Constructor::Contiguous { count: size_of::<T>(), item })
            .expect("the size of a Rust type fits an isize")
    })
}

/// `len` items at `address`. Types that the engine does not know travel as bytes.
#[inline(always)]
pub(super) fn buffer<T: 'static>(address: *mut T, len: usize) -> Buffer<'static> {
    match basic::<T>() {
        Some(datatype) => Buffer { address: address.cast(), count: len, datatype },
        None => Buffer::of_bytes(address.cast(), len * size_of::<T>()),
    }
}

/// How many items a message of `bytes` holds.
#[inline]
pub(super) fn items_in<T: 'static>(bytes: usize) -> Result<usize> {
    let size = basic::<T>().map_or(size_of::<T>(), Datatype::size).max(1);
    let name = type_name::<T>();
    ensure!(
        bytes.is_multiple_of(size),
        Mismatch,
        "a message of {bytes} bytes is not a whole number of {name}"
    );
    Ok(bytes / size)
}

/// Makes received bytes into valid values, failing if any were not.
///
/// # Safety
/// `address` is that of `len` items that were valid before a call wrote to them, and are not in use.
#[inline(always)]
pub(super) unsafe fn validate<T: Data>(address: *mut u8, len: usize) -> Result<()> {
    // A type that is its own bit pattern has no invalid values.
    if TypeId::of::<T::Bits>() == TypeId::of::<T>() {
        return Ok(());
    }
    let mut invalid = 0;
    for index in 0..len {
        // SAFETY: the item is in bounds, and `Bits` has its layout and allows any bytes.
        unsafe {
            let item = address.cast::<T>().add(index);
            if !T::is_valid_bit_pattern(&*item.cast::<T::Bits>()) {
                item.write(T::zeroed());
                invalid += 1;
            }
        }
    }
    let name = type_name::<T>();
    ensure!(invalid == 0, Mismatch, "{invalid} of the items received are no valid {name}");
    Ok(())
}
