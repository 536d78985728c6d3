//! Gather, and scatter, which is the same run backwards.
//!
//! | Algorithm | Idea | Preconditions | Cost |
//! |---|---|---|---|
//! | `linear` | A message between each rank and the root | | p - 1 messages |
//! | `binomial` | Subtrees pool their blocks | Equal blocks that fit in scratch | log2 p rounds |
//!
//! `linear` sends empty blocks too, so that the root sees any length that it did not expect.
//!
//! **Paper:** Chan, Heimlich, Purkayastha and van de Geijn, "Collective communication: theory,
//! practice, and experience", 2007.

use std::ops::Range;

use crate::algorithm::{Algorithm, poolable};
use crate::call::Call;
use crate::cost::{Cost, Model};
use crate::patterns::{binomial, pairwise};
use crate::script::Script;
use crate::segment::Segment;
use crate::{Region, Space};

pub(super) const GATHER: &[Algorithm] = &[
    Algorithm::new("linear", linear_cost, linear_gather),
    Algorithm { requires: poolable, ..Algorithm::new("binomial", binomial_cost, binomial_gather) },
];

pub(super) const SCATTER: &[Algorithm] = &[
    Algorithm::new("linear", linear_cost, linear_scatter),
    Algorithm { requires: poolable, ..Algorithm::new("binomial", binomial_cost, binomial_scatter) },
];

/// Where this rank's own block lies: in `space`, or in place among the root's.
fn own(call: &Call, space: Space, roots_space: Space) -> Region {
    match call.in_place && call.rank == call.root() {
        true => call.blocks.block(roots_space, call.rank),
        false => call.own(space),
    }
}

fn linear_gather(script: &mut Script, call: &Call, _: Segment) {
    let (root, own) = (call.root(), own(call, Space::Input, Space::Output));
    if call.rank != root {
        return script.round(|round| round.send(root, own));
    }
    pairwise::visit_all(script, call.layout.ranks(), |round, rank| {
        let block = call.blocks.block(Space::Output, rank);
        if rank == root { round.copy(block, own) } else { round.receive(rank, block) }
    });
}

fn linear_scatter(script: &mut Script, call: &Call, _: Segment) {
    let (root, own) = (call.root(), own(call, Space::Output, Space::Input));
    if call.rank != root {
        return script.round(|round| round.receive(root, own));
    }
    pairwise::visit_all(script, call.layout.ranks(), |round, rank| {
        let block = call.blocks.block(Space::Input, rank);
        if rank == root { round.copy(own, block) } else { round.send(rank, block) }
    });
}

fn linear_cost(model: &Model) -> Cost {
    pairwise::root_cost(model, model.everyone(), model.bytes)
}

fn binomial_gather(script: &mut Script, call: &Call, _: Segment) {
    let own = own(call, Space::Input, Space::Output);
    let pool = pool(script, call, own, Space::Output);
    binomial::gather(script, call.everyone(), call.root(), own, pool);
}

fn binomial_scatter(script: &mut Script, call: &Call, _: Segment) {
    let own = own(call, Space::Output, Space::Input);
    let pool = pool(script, call, own, Space::Input);
    binomial::scatter(script, call.everyone(), call.root(), own, pool);
}

/// Where this rank keeps the blocks of its subtree.
fn pool(
    script: &mut Script,
    call: &Call,
    own: Region,
    roots_space: Space,
) -> impl Fn(Range<usize>) -> Region + use<> {
    let subtree = binomial::subtree(call.everyone(), call.root());
    let (pool, block) = if call.rank == call.root() {
        (call.blocks.run(roots_space, subtree.clone()), call.blocks.start(1))
    } else if subtree.len() == 1 {
        (own, own.len)
    } else {
        (script.scratch(subtree.len() * own.len), own.len)
    };
    move |ranks| {
        pool.part((ranks.start - subtree.start) * block..(ranks.end - subtree.start) * block)
    }
}

fn binomial_cost(model: &Model) -> Cost {
    binomial::cost(model, model.everyone(), model.bytes)
}
