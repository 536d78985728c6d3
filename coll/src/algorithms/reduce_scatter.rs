//! Reduce-scatter. A segment is a column: the same bytes of every block.
//!
//! | Algorithm | Idea | Preconditions | Cost |
//! |---|---|---|---|
//! | `tree` (binomial) | One block after another climbs to its owner | | p log2 p rounds |
//! | `tree` (direct) | Each rank gets its block from all | | p - 1 messages |
//! | `tree` (halving) | Recursive halving, then to the owners | Packable | log2 p + 1 rounds |
//! | `circulant` | Halving at any rank count | Commutative, packable | ceil(log2 p) rounds |
//! | `ring` | Each block travels round to its owner | Commutative | p - 1 rounds |
//!
//! Each rank sends about n(p - 1)/p bytes. Columns are packable into one vector if the blocks are
//! all alike, or if there is only one column.
//!
//! **Papers:** those of the allreduce algorithms with the same names.

use crate::algorithm::{Algorithm, Order, Verdict, require};
use crate::call::{Call, Operands};
use crate::cost::{Cost, Model};
use crate::cut::{Cut, Table};
use crate::patterns::halving::{self, Halving};
use crate::patterns::{binomial, circulant, knomial, pairwise, ring};
use crate::script::Script;
use crate::segment::{SCRATCH_LIMIT, Segment};
use crate::shape::Shape;
use crate::team::ceil_log2;
use crate::{Region, Space};

pub(super) const FORMS: &[Algorithm] = &[
    Algorithm {
        form: Some("binomial"),
        order: Order::Canonical,
        segment: |shape, _| shape.whole_segment(3),
        lanes,
        ..Algorithm::new("tree", block_by_block_cost, block_by_block)
    },
    Algorithm {
        form: Some("direct"),
        order: Order::Canonical,
        segment: |shape, _| shape.transposed_segment() / shape.ranks(),
        lanes,
        ..Algorithm::new("tree", direct_cost, direct)
    },
    Algorithm {
        form: Some("halving"),
        order: Order::Canonical,
        requires: packable,
        segment: packed_column,
        ..Algorithm::new("tree", halving_cost, halve)
    },
    Algorithm {
        requires: packable,
        segment: packed_column,
        ..Algorithm::new("circulant", circulant_cost, circulate)
    },
    Algorithm {
        segment: |shape, _| shape.whole_segment(2),
        lanes,
        ..Algorithm::new("ring", ring_cost, ring)
    },
];

/// In place, a column's result overwrites the same column of block 0. If blocks vary it may reach
/// earlier columns of later blocks too, which must be finished by then.
fn lanes(shape: &Shape) -> usize {
    if shape.varying { 1 } else { shape.lanes() }
}

fn packable(shape: &Shape) -> Verdict {
    let fits = !shape.varying || 4 * shape.total <= SCRATCH_LIMIT;
    require(fits, "needs equal blocks, or at most 2 MiB in all")
}

fn packed_column(shape: &Shape, _: usize) -> usize {
    if shape.varying { usize::MAX } else { shape.cut_segment(shape.ranks(), 2) / shape.ranks() }
}

/// This rank's contribution to a block.
fn column(call: &Call, segment: Segment, block: usize) -> Region {
    segment.column(call.blocks.block(call.source(), block))
}

/// Where this rank's result goes.
fn destination(call: &Call, segment: Segment) -> Region {
    segment.column(Region { offset: 0, ..call.blocks.block(Space::Output, call.rank) })
}

/// Lends `phase` a place for this rank's result that no contribution overlaps.
fn with_result(
    script: &mut Script,
    call: &Call,
    segment: Segment,
    phase: impl FnOnce(&mut Script, Region),
) {
    let destination = destination(call, segment);
    let result = if call.in_place { script.scratch(destination.len) } else { destination };
    phase(script, result);
    script.copy(destination, result);
}

fn block_by_block(script: &mut Script, call: &Call, segment: Segment) {
    let team = call.everyone();
    with_result(script, call, segment, |script, result| {
        let partial = script.scratch(segment.len);
        let rounds = ceil_log2(team.len).max(1) as usize;
        script.phases(team.len, rounds, segment.len, |script, owner| {
            let mine = column(call, segment, owner);
            let result = if owner == team.me { result } else { partial.first(mine.len) };
            let reduced = binomial::reduce(script, team, owner, Operands { mine, result });
            if owner == team.me {
                script.copy(result, reduced);
            }
        });
    });
}

fn block_by_block_cost(model: &Model) -> Cost {
    knomial::reduce_cost(model, model.everyone(), 2) * model.shape.ranks()
}

fn direct(script: &mut Script, call: &Call, segment: Segment) {
    with_result(script, call, segment, |script, result| {
        let mine = |block| column(call, segment, block);
        pairwise::reduce_scatter(script, call.layout.ranks(), call.rank, mine, result);
    });
}

fn direct_cost(model: &Model) -> Cost {
    let team = model.everyone();
    pairwise::cost(model, team, model.bytes) + model.reduce(model.bytes) * (team.len - 1)
}

fn ring(script: &mut Script, call: &Call, segment: Segment) {
    let team = call.layout.by_place(call.rank);
    let (running, destination) = (script.scratch(segment.len), destination(call, segment));
    let mine = |member| column(call, segment, team.rank(member));
    let partial = |member| match member == team.me && !call.in_place {
        true => destination,
        false => running.first(mine(member).len),
    };
    ring::reduce_scatter(script, team, segment.len, mine, partial);
    script.copy(destination, partial(team.me));
}

fn ring_cost(model: &Model) -> Cost {
    ring::reduce_scatter_cost(model, model.by_place(), model.bytes)
}

/// The column as one vector, with a result in scratch, and its cut into blocks.
fn pack<'a>(
    script: &mut Script,
    call: &'a Call,
    segment: Segment,
) -> (Operands, impl Cut + use<'a>) {
    let ranks = call.layout.ranks();
    let cut = move |block| match call.blocks {
        Table::Uniform(_) => block * segment.len,
        Table::Starts(_) => call.blocks.start(block),
    };
    let whole = call.blocks.run(call.source(), 0..ranks);
    let result = script.scratch(cut(ranks));
    if result.len == whole.len {
        return (Operands { mine: whole, result }, cut);
    }
    script.round(|round| {
        for block in 0..ranks {
            round.copy(cut.block(result, block), column(call, segment, block));
        }
    });
    (Operands { mine: result, result }, cut)
}

/// The length of the packed column, and what packing it and copying out the result costs.
fn packing_cost(model: &Model) -> (f64, Cost) {
    let Shape { bytes: longest, total, .. } = *model.shape;
    if model.bytes == longest as f64 {
        return (total as f64, model.copy(model.bytes));
    }
    let packed = model.bytes * model.shape.ranks() as f64;
    (packed, model.copy(packed + model.bytes))
}

fn circulate(script: &mut Script, call: &Call, segment: Segment) {
    let (operands, cut) = pack(script, call, segment);
    circulant::reduce_scatter(script, call.everyone(), cut, operands);
    script.copy(destination(call, segment), cut.block(operands.result, call.rank));
}

fn circulant_cost(model: &Model) -> Cost {
    let ((bytes, packing), team) = (packing_cost(model), model.everyone());
    packing + circulant::reduce_scatter_cost(model, team, team.len, bytes)
}

fn halve(script: &mut Script, call: &Call, segment: Segment) {
    let (operands, cut) = pack(script, call, segment);
    let (team, destination) = (call.everyone(), destination(call, segment));
    let halving = Halving { team, cut, blocks: team.len };
    halving.reduce_scatter(script, operands);
    script.round(|round| {
        if halving.holder(team.me) != team.me {
            round.receive(halving.holder(team.me), destination);
        }
        for owner in halving.final_blocks() {
            match cut.block(operands.result, owner) {
                block if owner == team.me => round.copy(destination, block),
                block => round.send(owner, block),
            }
        }
    });
}

fn halving_cost(model: &Model) -> Cost {
    let ((bytes, packing), team) = (packing_cost(model), model.everyone());
    let delivery = model.exchange(team.shifted(team.len), usize::from(team.len > 2), model.bytes);
    packing + halving::reduce_scatter_cost(model, team, bytes) + delivery
}
