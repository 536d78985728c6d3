//! Reduce to one rank.
//!
//! | Algorithm | Idea | Preconditions | Cost |
//! |---|---|---|---|
//! | `tree` (binomial) | Whole vectors climb the canonical tree | | log2 p rounds of n bytes |
//! | `tree` (halving) | Recursive halving, then a gather | | 2 log2 p rounds, 2n bytes |
//! | `leaders` | Up by cache, NUMA node and host | Commutative | log_k h network rounds |
//! | `halving` | As the tree's, but nearest places first | Commutative | 2 log2 p rounds, 2n bytes |
//!
//! **Paper:** Rabenseifner, "Optimization of collective reduction operations", ICCS 2004.

use crate::Space;
use crate::algorithm::{Algorithm, Order, Widths, require};
use crate::call::{Call, Operands};
use crate::cost::{Cost, Model, Spread};
use crate::layout::Level;
use crate::patterns::halving::{self, Halving};
use crate::patterns::{binomial, knomial, levels};
use crate::script::Script;
use crate::segment::Segment;
use crate::team::Team;

pub(super) const FORMS: &[Algorithm] = &[
    Algorithm {
        form: Some("binomial"),
        order: Order::Canonical,
        segment: |shape, _| shape.whole_segment(2),
        ..Algorithm::new("tree", |model| knomial::reduce_cost(model, model.everyone(), 2), tree)
    },
    Algorithm {
        form: Some("halving"),
        order: Order::Canonical,
        segment: |shape, _| shape.cut_segment(shape.ranks(), 2),
        ..Algorithm::new(
            "tree",
            |model| halving_cost(model, model.everyone()),
            |script, call, segment| halve(script, call, segment, call.everyone(), call.root()),
        )
    },
    Algorithm {
        widths: Widths::HOST_RADICES,
        segment: |shape, radix| shape.whole_segment(radix),
        ..Algorithm::new("leaders", leaders_cost, leaders)
    },
    Algorithm {
        requires: |shape| require(!shape.layout.summary().in_rank_order, "same as the tree here"),
        segment: |shape, _| shape.cut_segment(shape.ranks(), 2),
        ..Algorithm::new(
            "halving",
            |model| halving_cost(model, model.by_place()),
            |script, call, segment| {
                let root = call.layout.by_place(call.root()).me;
                halve(script, call, segment, call.layout.by_place(call.rank), root);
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
    let operands = operands(script, call, segment);
    let reduced = binomial::reduce(script, call.everyone(), call.root(), operands);
    if call.rank == call.root() {
        script.copy(operands.result, reduced);
    }
}

fn halve(script: &mut Script, call: &Call, segment: Segment, team: Team, root: usize) {
    let operands = operands(script, call, segment);
    let blocks = 1 << team.len.ilog2();
    let halving = Halving { team, cut: call.cut(segment.len, blocks), blocks };
    halving.reduce_scatter(script, operands);
    halving.gather(script, root, operands.result);
}

fn halving_cost(model: &Model, team: Spread) -> Cost {
    halving::reduce_scatter_cost(model, team, model.bytes)
        + halving::allgather_cost(model, team, model.bytes)
}

fn leaders(script: &mut Script, call: &Call, segment: Segment) {
    let ladder = call.layout.ladder(call.rank, call.root());
    let mut operands = operands(script, call, segment);
    operands.mine = levels::reduce(script, &ladder, operands);
    if let Some(leaders) = levels::leaders(&ladder) {
        operands.mine = knomial::reduce(script, leaders, call.width, operands);
    }
    if call.rank == call.root() {
        script.copy(operands.result, operands.mine);
    }
}

fn leaders_cost(model: &Model) -> Cost {
    let hosts = model.level(Level::Network, 1);
    levels::reduce_cost(model) + knomial::reduce_cost(model, hosts, model.width)
}
