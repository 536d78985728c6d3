//! The canonical tree for short vectors: recursive doubling that never moves a bracket.
//!
//! Subtrees that lie on one host reduce to their first rank, through slots. Those ranks then swap
//! whole vectors among k sibling subtrees at a time. Where the last sibling is short of ranks, as
//! many ranks of the others as it has do the swap, and pass the result on.
//!
//! Five ranks at radix 2 gain these [sums](super):
//!
//! ```text
//! rank 0       rank 1       rank 2       rank 3       rank 4
//! abcde=01     abcde=01     abcde=23     abcde=23     .
//! abcde=0123   abcde=0123   abcde=0123   abcde=0123   .
//! abcde=*      .            .            .            abcde=*
//! .            .            abcde=*      .            .
//! .            abcde=*      .            abcde=*      .
//! ```
//!
//! - **Paper:** none for this form; a fixed tree for reproducible sums is the idea of ReproRed
//!   (doi:10.1093/bioinformatics/btag044).
//! - **Suits:** short vectors, and up to 1 MiB on two ranks over tcp.
//! - **Preconditions:** none.
//! - **Cost:** ceil(log_k p) rounds of k - 1 messages of n bytes if p is a power of two, and at
//!   most twice as many rounds otherwise.

use crate::algorithm::{Algorithm, Order, Widths};
use crate::call::{Call, Operands};
use crate::cost::{Cost, Model};
use crate::patterns::{combine, host, knomial};
use crate::script::Script;
use crate::segment::Segment;
use crate::team::{Team, powers_below};

pub(super) const FORMS: &[Algorithm] = &[Algorithm {
    on_slots: Some("slots-tree"),
    form: Some("doubling"),
    order: Order::Canonical,
    widths: Widths {
        values: &[2, 4, 8, 16, 32],
        limit: |shape| shape.subtrees().units().next_power_of_two(),
        ..Widths::RADICES
    },
    segment: |shape, radix| shape.whole_segment(radix.max(shape.subtrees().widest()) - 1),
    ..Algorithm::new("tree", cost, write)
}];

fn write(script: &mut Script, call: &Call, segment: Segment) {
    let (operands, size) = (call.operands(segment), call.host().grouping.unit_ranks());
    let mine = host::reduce(script, call, 0, operands);
    if let Some(heads) = Team::heads(call.layout.ranks(), size, call.rank, 0) {
        allreduce(script, heads, call.width, Operands { mine, ..operands });
    }
    host::bcast(script, call, 0, operands.result);
}

/// `team` is strided from rank 0.
fn allreduce(script: &mut Script, team: Team, radix: usize, mut operands: Operands) {
    for stride in powers_below(radix, team.len) {
        let start = team.me - team.me % (stride * radix);
        let (siblings, last_len) = siblings(team.len - start, stride, radix);
        if siblings == 1 {
            continue;
        }
        let (sibling, offset) = ((team.me - start) / stride, team.me % stride);
        if offset < last_len {
            let rank = |sibling| team.rank(start + sibling * stride + offset);
            combine::exchange(script, siblings, sibling, rank, operands);
        }
        if sibling + 1 < siblings && last_len < stride {
            // Each rank that swapped serves every `last_len`th rank after it.
            let base = team.me - offset;
            let ranks = team.rank(base + offset % last_len)..team.rank(base + stride);
            let served = Team::strided(ranks, team.rank(last_len), team.rank(team.me));
            knomial::bcast(script, served, radix, operands.result);
        }
        operands.mine = operands.result;
    }
    script.copy(operands.result, operands.mine);
}

/// How many subtrees of `stride` members merge when `remaining` are left, and the last one's size.
fn siblings(remaining: usize, stride: usize, radix: usize) -> (usize, usize) {
    let members = remaining.min(stride * radix);
    (members.div_ceil(stride), (members - 1) % stride + 1)
}

fn cost(model: &Model) -> Cost {
    let (bytes, radix, heads) = (model.bytes, model.width, model.units(1));
    // The last group of a round may be short, and then runs beside the full ones.
    let (mut full, mut last) = (Cost::default(), Cost::default());
    for stride in powers_below(radix, heads.len) {
        let swap = |count: usize| {
            model
                .exchange(heads.within(stride * count), count - 1, bytes)
                .with(model.reduce(bytes) * (count - 1))
        };
        let (count, last_len) = siblings((heads.len - 1) % (stride * radix) + 1, stride, radix);
        if count > 1 {
            let served = heads.first(stride.div_ceil(last_len));
            last =
                last.beside(full) + swap(count) + knomial::bcast_cost(model, served, radix, bytes);
        }
        full = full + swap(radix);
    }
    host::reduce_cost(model) + last + host::bcast_cost(model, bytes)
}
