//! Circulant: a reduce-scatter that halves the blocks held in each round, at any rank count, and
//! an allgather that undoes it.
//!
//! Five ranks gain these [sums](super):
//!
//! ```text
//! rank 0   rank 1   rank 2   rank 3   rank 4
//! ab=02    bc=13    cd=24    de=03    ae=14
//! a=023    b=134    c=024    d=013    e=124
//! a=*      b=*      c=*      d=*      e=*
//! b=*      c=*      d=*      e=*      a=*
//! c=*      d=*      e=*      a=*      b=*
//! de=*     ae=*     ab=*     bc=*     cd=*
//! ```
//!
//! - **Paper:** Träff, "Optimal, non-pipelined reduce-scatter and allreduce algorithms", 2024.
//! - **Suits:** long vectors on any number of ranks.
//! - **Preconditions:** a commutative operation.
//! - **Cost:** 2 ceil(log2 p) rounds; each rank sends 2n(p - 1)/p bytes.

use crate::algorithm::Algorithm;
use crate::call::Call;
use crate::cost::{Cost, Model};
use crate::patterns::circulant;
use crate::script::Script;
use crate::segment::Segment;

pub(super) const FORMS: &[Algorithm] = &[Algorithm {
    segment: |shape, _| shape.cut_segment(shape.ranks(), 1),
    ..Algorithm::new("circulant", cost, write)
}];

fn write(script: &mut Script, call: &Call, segment: Segment) {
    let (team, operands) = (call.layout.by_place(call.rank), call.operands(segment));
    let cut = call.cut(segment.len, team.len);
    circulant::reduce_scatter(script, team, cut, operands);
    circulant::allgather(script, team, cut, operands.result);
}

fn cost(model: &Model) -> Cost {
    let team = model.by_place();
    circulant::reduce_scatter_cost(model, team, team.len, model.bytes)
        + circulant::allgather_cost(model, team, team.len, model.bytes)
}
