//! The canonical tree on few ranks: each rank gets one block from every other, evaluates the whole
//! tree on it, and sends the result to all.
//!
//! Five ranks gain these [sums](super):
//!
//! ```text
//! rank 0   rank 1   rank 2   rank 3   rank 4
//! a=*      b=*      c=*      d=*      e=*
//! bcde=*   acde=*   abde=*   abce=*   abcd=*
//! ```
//!
//! - **Paper:** the pairwise reduce-scatter of Thakur, Rabenseifner and Gropp, "Optimization of
//!   collective communication operations in MPICH", IJHPCA 19(1), 2005.
//! - **Suits:** long vectors on few ranks.
//! - **Preconditions:** none.
//! - **Cost:** 2 ceil(p / 32) rounds and 2(p - 1) messages; each rank sends 2n(p - 1)/p bytes.

use crate::algorithm::{Algorithm, Order};
use crate::call::{Call, Operands};
use crate::cost::{Cost, Model};
use crate::cut::Cut;
use crate::patterns::blocks::Local;
use crate::patterns::pairwise;
use crate::script::Script;
use crate::segment::Segment;

pub(super) const FORMS: &[Algorithm] = &[Algorithm {
    form: Some("direct"),
    order: Order::Canonical,
    segment: |shape, _| shape.transposed_segment(),
    ..Algorithm::new("tree", cost, write)
}];

fn write(script: &mut Script, call: &Call, segment: Segment) {
    let Operands { mine, result } = call.operands(segment);
    let cut = call.cut(segment.len, call.layout.ranks());
    let finished = cut.block(result, call.rank);
    pairwise::reduce_scatter(script, call, segment.len, |block| cut.block(mine, block), finished);
    let (local, place) = (Local::shared(call, segment.len), |block| Some(cut.block(result, block)));
    pairwise::exchange(script, call, local, |_| Some(finished), place);
}

fn cost(model: &Model) -> Cost {
    let team = model.everyone();
    let block = model.bytes / team.len as f64;
    let transposition = pairwise::cost(model, team, block);
    let landing = model.landing(team.shifted(team.len), block) * team.peers().1;
    transposition.with(model.reduce(block) * (team.len - 1)) + transposition.with(landing)
}
