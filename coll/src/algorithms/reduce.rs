//! Reduce to one rank.
//!
//! | Algorithm | Idea | Preconditions | Cost |
//! |---|---|---|---|
//! | `tree` (binomial) | Whole vectors climb the canonical tree, through slots within a host | | Stages, then log2 h rounds of n bytes |
//! | `tree` (halving) | Recursive halving, then a gather | | 2 log2 p rounds, 2n bytes |
//! | `leaders` | Up by cache, NUMA node and host | Commutative | log_k h network rounds |
//! | `slices` | Each rank of a host reduces a slice, and carries it to the root's host | Commutative, or equal subtrees | Stages of 2n bytes, then log2 h or 2 log2 h rounds |
//! | `halving` | As the tree's, but nearest places first | Commutative | 2 log2 p rounds, 2n bytes |
//!
//! **Paper:** Rabenseifner, "Optimization of collective reduction operations", ICCS 2004.

use crate::Space;
use crate::algorithm::{Algorithm, Order, Widths, equal_subtrees, require, shared_hosts};
use crate::call::{Call, Operands};
use crate::cost::{Cost, Model, Spread};
use crate::patterns::halving::{self, Halving};
use crate::patterns::{binomial, host, knomial, slicing};
use crate::script::Script;
use crate::segment::Segment;
use crate::team::Team;

pub(super) const FORMS: &[Algorithm] = &[
    Algorithm {
        on_slots: Some("slots-tree"),
        form: Some("binomial"),
        order: Order::Canonical,
        segment: |shape, _| shape.whole_segment(shape.subtrees().widest().max(2)),
        ..Algorithm::new("tree", tree_cost, tree)
    },
    Algorithm {
        form: Some("halving"),
        order: Order::Canonical,
        segment: |shape, _| shape.cut_segment(shape.ranks(), 2),
        ..Algorithm::new(
            "tree",
            |model| halving_cost(model, model.everyone(), model.bytes),
            |script, call, segment| {
                let operands = operands(script, call, segment);
                halve(script, call, call.everyone(), call.root(), operands);
            },
        )
    },
    Algorithm {
        on_slots: Some("slots-leaders"),
        widths: Widths::HOST_RADICES,
        segment: |shape, radix| shape.whole_segment(radix.max(shape.places().widest())),
        ..Algorithm::new("leaders", leaders_cost, leaders)
    },
    Algorithm {
        on_slots: Some("slots-slices"),
        form: Some("subtrees"),
        order: Order::Canonical,
        widths: Widths::SUBTREE_RAILS,
        requires: equal_subtrees,
        segment: |shape, rails| {
            let copies = slicing::scratch_copies(shape.subtrees(), rails);
            shape.sliced_segment(rails, shape.subtrees().units(), copies + 1)
        },
        lanes: |shape| shape.sliced_lanes(),
        ..Algorithm::new("slices", slices_cost, slices)
    },
    Algorithm {
        on_slots: Some("slots-slices"),
        form: Some("places"),
        widths: Widths::RAILS,
        requires: shared_hosts,
        segment: |shape, rails| {
            let copies = slicing::scratch_copies(shape.places(), rails);
            shape.sliced_segment(rails, shape.layout.hosts(), copies + 1)
        },
        lanes: |shape| shape.sliced_lanes(),
        ..Algorithm::new("slices", slices_cost, slices)
    },
    Algorithm {
        requires: |shape| require(!shape.layout.summary().in_rank_order, "same as the tree here"),
        segment: |shape, _| shape.cut_segment(shape.ranks(), 2),
        ..Algorithm::new(
            "halving",
            |model| halving_cost(model, model.by_place(), model.bytes),
            |script, call, segment| {
                let root = call.layout.by_place(call.root()).me;
                let operands = operands(script, call, segment);
                halve(script, call, call.layout.by_place(call.rank), root, operands);
            },
        )
    },
];

/// Only the root has an `Output` to keep partial results in.
fn operands(script: &mut Script, call: &Call, segment: Segment) -> Operands {
    if call.rank == call.root() {
        return call.operands(segment);
    }
    Operands { mine: segment.of(Space::Input), result: script.scratch(segment.len) }
}

fn tree(script: &mut Script, call: &Call, segment: Segment) {
    let (root, size) = (call.root(), call.host().grouping.unit_ranks());
    let operands = operands(script, call, segment);
    let mine = host::reduce(script, call, root, operands);
    if let Some(heads) = Team::heads(call.layout.ranks(), size, call.rank, root) {
        climb(script, heads, root / size, Operands { mine, ..operands });
    }
}

fn tree_cost(model: &Model) -> Cost {
    host::reduce_cost(model) + knomial::reduce_cost(model, model.units(1), 2, model.bytes)
}

fn climb(script: &mut Script, team: Team, root: usize, operands: Operands) {
    let reduced = binomial::reduce(script, team, root, operands);
    if team.me == root {
        script.copy(operands.result, reduced);
    }
}

fn halve(script: &mut Script, call: &Call, team: Team, root: usize, operands: Operands) {
    let blocks = 1 << team.len.ilog2();
    let halving = Halving { team, cut: call.cut(operands.mine.len, blocks), blocks };
    halving.reduce_scatter(script, operands);
    halving.gather(script, root, operands.result);
}

fn halving_cost(model: &Model, team: Spread, bytes: f64) -> Cost {
    halving::reduce_scatter_cost(model, team, bytes) + halving::allgather_cost(model, team, bytes)
}

fn leaders(script: &mut Script, call: &Call, segment: Segment) {
    let mut operands = operands(script, call, segment);
    operands.mine = host::reduce(script, call, call.root(), operands);
    if let Some(leaders) = call.layout.leaders(call.rank, call.root()) {
        operands.mine = knomial::reduce(script, leaders, call.width, operands);
    }
    if call.rank == call.root() {
        script.copy(operands.result, operands.mine);
    }
}

fn leaders_cost(model: &Model) -> Cost {
    host::reduce_cost(model) + knomial::reduce_cost(model, model.hosts(1), model.width, model.bytes)
}

/// Up to this many members, a rail's slice climbs whole: halving would save no bytes at the root.
const SHORT_RAIL: usize = 2;

fn slices(script: &mut Script, call: &Call, segment: Segment) {
    let (root, slicing) = (call.root(), slicing::into_rails(call, segment.len));
    let (roots_unit, operands) =
        (call.host().grouping.unit_of(root), operands(script, call, segment));
    let mine = slicing.reduce_scatter(script, operands);
    slicing.on_rails(script, Operands { mine, ..operands }, |script, rail, slice| {
        match rail.len <= SHORT_RAIL {
            true => climb(script, rail, roots_unit, slice),
            false => halve(script, call, rail, roots_unit, slice),
        }
    });
    if call.shares_host_with(root) {
        slicing.gather(script, operands.result, |rank| rank == root);
    }
}

fn slices_cost(model: &Model) -> Cost {
    let (rail, slice) = (model.units(model.width), model.bytes / model.width as f64);
    let on_rails = match rail.len {
        1 => Cost::default(),
        ..=SHORT_RAIL => model.fan_in(rail.within(2), 1, slice).with(model.reduce(slice)),
        _ => halving_cost(model, rail, slice),
    };
    slicing::reduce_scatter_cost(model, model.width)
        + on_rails
        + slicing::gather_cost(model, model.width, 1)
}
