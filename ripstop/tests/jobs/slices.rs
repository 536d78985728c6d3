//! Slices as the untyped layer wants them. Tests keep each alive until its call has ended.

use std::sync::{Arc, LazyLock};

use ripstop::Result;
use ripstop::raw::{
    Buffer, Collective, Communicator, Datatype, Element, Operation, Operator, Reduction,
    UserFunction,
};

pub const SUM: &Operation = &Operation::Predefined(Operator::Sum);

pub trait Item: Copy {
    fn datatype() -> &'static Datatype;
}

macro_rules! items {
    ($($type:ty: $element:ident $name:literal),*) => {$(
        impl Item for $type {
            fn datatype() -> &'static Datatype {
                static TYPE: LazyLock<Datatype> =
                    LazyLock::new(|| Datatype::basic(Element::$element, $name));
                &TYPE
            }
        }
    )*};
}
items!(u32: U32 "MPI_UINT32_T", u64: U64 "MPI_UINT64_T", f32: F32 "MPI_FLOAT");

pub fn buffer<T: Item>(values: &[T]) -> Buffer<'static> {
    Buffer {
        address: values.as_ptr().cast_mut().cast(),
        count: values.len(),
        datatype: T::datatype(),
    }
}

pub fn buffer_mut<T: Item>(values: &mut [T]) -> Buffer<'static> {
    Buffer { address: values.as_mut_ptr().cast(), count: values.len(), datatype: T::datatype() }
}

pub fn reduction<'a, T: Item>(
    send: Option<&[T]>,
    receive: &mut [T],
    operation: &'a Operation,
) -> Reduction<'a> {
    Reduction {
        send: send.map(|send| send.as_ptr().cast()),
        receive: receive.as_mut_ptr().cast(),
        count: receive.len(),
        datatype: T::datatype(),
        operation,
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Mode {
    Blocking,
    Nonblocking,
    Persistent,
}

pub const MODES: [Mode; 3] = [Mode::Blocking, Mode::Nonblocking, Mode::Persistent];

pub fn try_call(on: &Communicator, mode: Mode, collective: Collective<'_>) -> Result<()> {
    // SAFETY: the test's slices outlive this function, which waits.
    unsafe {
        match mode {
            Mode::Blocking => on.run(collective),
            Mode::Nonblocking => on.start(collective)?.wait().map(drop),
            Mode::Persistent => {
                let mut request = on.prepare(collective)?;
                request.start()?;
                request.wait().map(drop)
            }
        }
    }
}

pub fn call(on: &Communicator, mode: Mode, collective: Collective<'_>) {
    try_call(on, mode, collective).unwrap();
}

/// The sum of one number from each rank.
pub fn total(on: &Communicator, mine: usize) -> usize {
    let mut value = [mine as u64];
    call(on, Mode::Blocking, Collective::Allreduce(reduction(None, &mut value, SUM)));
    value[0] as usize
}

/// A value that differs with every rank and index.
pub fn pattern(rank: usize, index: usize) -> u32 {
    (index as u32 ^ 0x5bd1).wrapping_mul(0x9e37_79b1).wrapping_mul(2 * rank as u32 + 1)
        ^ rank as u32
}

/// A user's operation on every `stride`th `u32`.
pub fn user(commutative: bool, stride: usize, combine: fn(u32, u32) -> u32) -> Operation {
    struct Function(usize, fn(u32, u32) -> u32);

    impl UserFunction for Function {
        unsafe fn apply(&self, left: *const u8, right: *mut u8, count: usize) {
            for at in (0..count).map(|index| index * self.0) {
                // SAFETY: both hold `count` items of this layout.
                unsafe {
                    let right = right.cast::<u32>().add(at);
                    *right = self.1(*left.cast::<u32>().add(at), *right);
                }
            }
        }
    }
    Operation::User { function: Arc::new(Function(stride, combine)), commutative }
}

/// Composes maps x -> ax + b on 16 bits, which is associative but not commutative.
pub fn compose(first: u32, second: u32) -> u32 {
    let [(a, b), (c, d)] = [first, second].map(|map| ((map >> 16) as u16 | 1, map as u16));
    u32::from(a.wrapping_mul(c)) << 16 | u32::from(b.wrapping_mul(c).wrapping_add(d))
}

/// Like `assert_eq!`, for vectors too long to print.
#[track_caller]
pub fn assert_each(got: &[u32], want: impl Fn(usize) -> u32, what: impl std::fmt::Debug) {
    if let Some(index) = (0..got.len()).find(|&index| got[index] != want(index)) {
        panic!("{what:?}: element {index} of {} is {}, not {}", got.len(), got[index], want(index));
    }
}
