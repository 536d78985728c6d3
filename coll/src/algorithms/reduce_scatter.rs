//! Reduce-scatter. A segment is a column: the same bytes of every block.
//!
//! | Algorithm | Idea | Preconditions | Cost |
//! |---|---|---|---|
//! | `tree` (binomial) | One block after another climbs to its owner | | p log2 p rounds |
//! | `tree` (direct) | Each rank folds its block from all | | A stage, and a message for each rank elsewhere |
//! | `tree` (halving) | Recursive halving, then to the owners | Packable | log2 p + 1 rounds |
//! | `slices` | A host folds each block once, and one rank sends it to its owner | Commutative, packable | A stage, and h messages |
//! | `circulant` | Halving at any rank count | Commutative, packable | ceil(log2 p) rounds |
//! | `ring` | Each block travels round to its owner | Commutative | p - 1 rounds |
//!
//! Each rank sends about n(p - 1)/p bytes. Columns are packable into one vector if the blocks are
//! all alike, or if there is only one column.
//!
//! **Papers:** those of the allreduce algorithms with the same names.

use crate::algorithm::{Algorithm, Order, Verdict, require, shared_hosts};
use crate::call::{Call, Operands};
use crate::cost::{Cost, Load, Model};
use crate::cut::{Cut, Table};
use crate::patterns::combine::Inbox;
use crate::patterns::halving::{self, Halving};
use crate::patterns::{binomial, circulant, knomial, pairwise, ring, slicing};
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
        on_slots: Some("slots-tree"),
        form: Some("direct"),
        order: Order::Canonical,
        whole_host: true,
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
        on_slots: Some("slots-slices"),
        requires: |shape| {
            let most_carried = shape.ranks().div_ceil(shape.layout.summary().fewest_on_a_host);
            require(shape.layout.hosts() > 1, "same as the direct tree here")?;
            require(most_carried <= 64, "needs at most 64 blocks for each rank to carry")?;
            let fits = !shape.varying || 2 * shape.ranks() * shape.bytes <= SCRATCH_LIMIT / 4;
            require(fits, "needs equal blocks, or short ones")?;
            shared_hosts(shape)
        },
        segment: |shape, _| match shape.varying {
            true => usize::MAX,
            false => shape.cut_segment(shape.ranks(), 3) / shape.ranks(),
        },
        ..Algorithm::new("slices", slices_cost, slices)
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
    knomial::reduce_cost(model, model.everyone(), 2, model.bytes) * model.shape.ranks()
}

fn direct(script: &mut Script, call: &Call, segment: Segment) {
    let fold = |script: &mut Script, result| {
        let mine = |block| column(call, segment, block);
        pairwise::reduce_scatter(script, call, segment.len, mine, result);
    };
    match call.blocks {
        // In place the result covers exactly block 0, which has left by the time it is written.
        Table::Uniform(_) if call.slots => fold(script, destination(call, segment)),
        _ => with_result(script, call, segment, fold),
    }
}

fn direct_cost(model: &Model) -> Cost {
    let (_, remote) = model.everyone().peers();
    pairwise::staged_cost(model, Load::transposed, model.bytes) + model.reduce(model.bytes) * remote
}

fn slices(script: &mut Script, call: &Call, segment: Segment) {
    let (operands, cut) = pack(script, call, segment);
    let slicing = slicing::into_blocks(call, cut, segment.len);
    let folded = slicing.reduce_scatter(script, operands);
    let carriers = call.layout.rail(call.rank, call.rank, call.layout.ranks());
    let carried = slicing.carried(call.host().team.me);
    let (mine, result) = (cut.block(folded, call.rank), cut.block(operands.result, call.rank));
    let own = if carried.contains(&call.rank) { carriers.me } else { carriers.len };
    script.with_scratch(carriers.len * mine.len, |script, scratch| {
        let inbox = Inbox::within(scratch, carriers.len, own, Operands { mine, result });
        script.round(|round| {
            for host in (0..carriers.len).filter(|&host| host != own) {
                round.receive(carriers.rank(host), inbox.of(host));
            }
            for owner in carried.filter(|&owner| owner != call.rank) {
                round.send(owner, cut.block(folded, owner));
            }
            inbox.combine(round);
            round.copy(destination(call, segment), result);
        });
    });
}

fn slices_cost(model: &Model) -> Cost {
    let ((bytes, packing), carriers) = (packing_cost(model), model.hosts(model.host().len));
    let delivery = model.exchange(carriers.shifted(1), carriers.len - 1, model.bytes);
    packing
        + slicing::flat_cost(model, model.shape.ranks(), bytes)
        + delivery.with(model.reduce(model.bytes) * carriers.len)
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
