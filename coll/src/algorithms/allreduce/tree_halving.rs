//! The canonical tree for long vectors: recursive halving within each power-of-two subtree, nearest
//! ranks first, then the same way back. A subtree that lies on one host is combined there.
//!
//! Five ranks gain these [sums](super):
//!
//! ```text
//! rank 0    rank 1    rank 2    rank 3    rank 4
//! ab=01     cde=01    ab=23     cde=23    .
//! a=0123    c=0123    b=0123    de=0123   .
//! a=*       c=*       b=*       de=*      .
//! .         .         .         .         abcde=*
//! b=*       de=*      a=*       c=*       .
//! cde=*     ab=*      cde=*     ab=*      .
//! ```
//!
//! - **Paper:** the binary blocks algorithm of Rabenseifner, "Optimization of collective reduction
//!   operations", ICCS 2004.
//! - **Suits:** long vectors.
//! - **Preconditions:** none.
//! - **Cost:** about 2 log2 p rounds. Each rank sends 2n(p - 1)/p bytes if p is a power of two, and
//!   never more than 2n.

use crate::algorithm::{Algorithm, Order};
use crate::call::Call;
use crate::cost::{Cost, Model};
use crate::patterns::halving::{self, Halving};
use crate::script::Script;
use crate::segment::Segment;

pub(super) const FORMS: &[Algorithm] = &[Algorithm {
    form: Some("halving"),
    order: Order::Canonical,
    segment: |shape, _| shape.cut_segment(shape.ranks(), 1),
    ..Algorithm::new("tree", cost, write)
}];

fn write(script: &mut Script, call: &Call, segment: Segment) {
    let (team, operands) = (call.everyone(), call.operands(segment));
    let blocks = 1 << team.len.ilog2();
    let halving = Halving { team, cut: call.cut(segment.len, blocks), blocks };
    halving.reduce_scatter(script, operands);
    halving.allgather(script, operands.result);
}

fn cost(model: &Model) -> Cost {
    halving::reduce_scatter_cost(model, model.everyone(), model.bytes)
        + halving::allgather_cost(model, model.everyone(), model.bytes)
}
