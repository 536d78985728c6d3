//! Direct: every rank posts its vector, and folds all the posts itself. Where that would be more
//! than 16, it folds those of its own group, posts the total, and folds one total from each group.
//!
//! Five ranks on one host gain these [sums](super):
//!
//! ```text
//! rank 0    rank 1    rank 2    rank 3    rank 4
//! abcde=*   abcde=*   abcde=*   abcde=*   abcde=*
//! ```
//!
//! - **Suits:** short vectors on one host, and any on two ranks.
//! - **Preconditions:** one host. The form by places needs a commutative operation, unless every
//!   cache and NUMA node holds consecutive ranks.
//! - **Cost:** a stage for each tier, in which a rank reads up to 15 times n bytes.

use crate::algorithm::{Algorithm, Order, one_host};
use crate::patterns::host;

pub(super) const FORMS: &[Algorithm] = &[
    Algorithm {
        form: Some("subtrees"),
        order: Order::Canonical,
        segment: |shape, _| shape.whole_segment(shape.subtrees().widest() - 1),
        ..DIRECT
    },
    Algorithm {
        form: Some("places"),
        order: Order::Places,
        segment: |shape, _| shape.whole_segment(shape.places().widest() - 1),
        ..DIRECT
    },
];

const DIRECT: Algorithm = Algorithm {
    on_slots: Some("slots-direct"),
    requires: one_host,
    ..Algorithm::new("direct", host::allreduce_cost, |script, call, segment| {
        host::allreduce(script, call, call.operands(segment));
    })
};
