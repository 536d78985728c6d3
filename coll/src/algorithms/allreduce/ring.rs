//! Ring: each block gathers contributions on its way round to its owner, and travels round again
//! finished. The ring enters each host, NUMA node and cache once, whatever the placement.
//!
//! Five ranks gain these [sums](super):
//!
//! ```text
//! rank 0   rank 1   rank 2   rank 3   rank 4
//! d=04     e=01     a=12     b=23     c=34
//! c=034    d=014    e=012    a=123    b=234
//! b=0234   c=0134   d=0124   e=0123   a=1234
//! a=*      b=*      c=*      d=*      e=*
//! e=*      a=*      b=*      c=*      d=*
//! d=*      e=*      a=*      b=*      c=*
//! c=*      d=*      e=*      a=*      b=*
//! b=*      c=*      d=*      e=*      a=*
//! ```
//!
//! - **Paper:** Patarasuk and Yuan, "Bandwidth optimal all-reduce algorithms for clusters of
//!   workstations", JPDC 69(2), 2009.
//! - **Suits:** the longest vectors.
//! - **Preconditions:** a commutative operation.
//! - **Cost:** 2(p - 1) rounds; each rank, and each host, sends 2n(p - 1)/p bytes.

use crate::algorithm::Algorithm;
use crate::call::{Call, Operands};
use crate::cost::{Cost, Model};
use crate::cut::Cut;
use crate::patterns::ring;
use crate::script::Script;
use crate::segment::Segment;

pub(super) const FORMS: &[Algorithm] = &[Algorithm {
    segment: |shape, _| shape.streamed_segment(shape.ranks()),
    ..Algorithm::new("ring", cost, write)
}];

fn write(script: &mut Script, call: &Call, segment: Segment) {
    let team = call.layout.by_place(call.rank);
    let Operands { mine, result } = call.operands(segment);
    let cut = call.cut(segment.len, team.len);
    let longest = segment.len.div_ceil(team.len).next_multiple_of(call.element_bytes);
    let partial = |block| cut.block(result, block);
    ring::reduce_scatter(script, team, longest, |block| cut.block(mine, block), partial);
    ring::allgather(script, team, partial);
}

fn cost(model: &Model) -> Cost {
    let team = model.by_place();
    let block = model.bytes / team.len as f64;
    ring::reduce_scatter_cost(model, team, block) + ring::allgather_cost(model, team, block)
}
