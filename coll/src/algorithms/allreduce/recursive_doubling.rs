//! Recursive doubling: in each round, groups of k ranks swap whole vectors and each adds them up.
//!
//! Five ranks at radix 2 gain these [sums](super):
//!
//! ```text
//! rank 0      rank 1      rank 2      rank 3      rank 4
//! abcde=01    .           .           abcde=34    abcde=34
//! abcde=012   .           abcde=012   .           .
//! abcde=*     .           abcde=*     abcde=*     abcde=*
//! .           abcde=*     .           .           .
//! ```
//!
//! - **Paper:** Ruefenacht, Bull and Booth, "Generalisation of recursive doubling for allreduce",
//!   Parallel Computing 69, 2017.
//! - **Suits:** short vectors.
//! - **Preconditions:** none. Operands stay in rank order.
//! - **Cost:** log_k p rounds of k - 1 messages of n bytes, and two more rounds unless p is a power
//!   of k times a smaller factor.

use crate::algorithm::{Algorithm, Order, Widths};
use crate::call::Call;
use crate::cost::{Cost, Model};
use crate::patterns::doubling;
use crate::script::Script;
use crate::segment::Segment;

pub(super) const FORMS: &[Algorithm] = &[Algorithm {
    order: Order::Ranks,
    widths: Widths::RADICES,
    segment: |shape, radix| shape.whole_segment(radix - 1),
    ..Algorithm::new("recursive-doubling", cost, write)
}];

fn write(script: &mut Script, call: &Call, segment: Segment) {
    doubling::allreduce(script, call.everyone(), call.width, call.operands(segment));
}

fn cost(model: &Model) -> Cost {
    doubling::cost(model, model.everyone(), model.width, model.bytes)
}
