//! Reduction kernels for every element type, operation and instruction set.
//!
//! A [`Kernel`] computes `out[i] = a[i] op b[i]` over raw memory of any alignment. Its result
//! depends neither on the instruction set, nor on an element's position, nor on which operand is
//! which; `docs/results.md` defines every bit. This crate discovers nothing about the host beyond
//! its instruction set: it is handed a [`Machine`]. [`ExactSum`] adds floats with no rounding
//! until the end.
//!
//! ```
//! use ripstop_ops::{Element, Isa, Kernels, Machine, Operator};
//!
//! let machine = Machine { l1: 32 << 10, l2: 1 << 20, last_level_share: 4 << 20, cpus: vec![] };
//! let kernels = Kernels::new(Isa::best(), machine)?;
//! let sum = kernels.get(Element::F32, Operator::Sum).expect("floats have sums");
//!
//! let (mut totals, terms) = ([1.0_f32, 2.0], [0.5_f32, 0.25]);
//! let out = totals.as_mut_ptr().cast();
//! // SAFETY: both arrays hold two floats, and the output is exactly one of the operands.
//! unsafe { sum.apply(out, out, terms.as_ptr().cast(), 2) };
//! assert_eq!(totals, [1.5, 2.25]);
//! # Ok::<(), ripstop_ops::Error>(())
//! ```

mod arithmetic;
mod element;
mod elementwise;
mod environment;
mod exact;
mod isa;
mod kernel;
mod kernels;
mod stores;
mod table;
mod workers;

pub use element::{Element, Operator};
pub use environment::in_default_environment;
pub use exact::ExactSum;
pub use isa::{Error, Isa};
pub use kernel::Kernel;
pub use kernels::{Kernels, Machine};
pub use stores::Stores;
