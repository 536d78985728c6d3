//! Gather, and scatter, which is the same run backwards.
//!
//! | Algorithm | Idea | Preconditions | Cost |
//! |---|---|---|---|
//! | `linear` | A post or a message between each rank and the root | | A stage, and a message for each rank elsewhere |
//! | `binomial` | Subtrees pool their blocks, through slots within a host | Equal blocks that fit in scratch | A stage, and log2 h rounds |
//!
//! `linear` passes empty blocks too, so that the root sees any length that it did not expect.
//!
//! **Paper:** Chan, Heimlich, Purkayastha and van de Geijn, "Collective communication: theory,
//! practice, and experience", 2007.

use std::ops::Range;

use crate::algorithm::{Algorithm, Order, known_lengths, poolable, require};
use crate::call::Call;
use crate::cost::{Cost, Load, Model};
use crate::patterns::blocks::Local;
use crate::patterns::stage::{Size, slot_for, stage};
use crate::patterns::{binomial, pairwise};
use crate::script::{Round, Script};
use crate::segment::Segment;
use crate::team::Team;
use crate::{Region, Space};

pub(super) const GATHER: &[Algorithm] = &[
    Algorithm {
        on_slots: Some("slots-linear"),
        ..Algorithm::new("linear", |model| staged_cost(model, Load::fan_in), linear_gather)
    },
    binomial(|model| binomial_cost(model, Load::fan_in), binomial_gather),
];

pub(super) const SCATTER: &[Algorithm] = &[
    Algorithm {
        on_slots: Some("slots-linear"),
        ..Algorithm::new("linear", |model| staged_cost(model, Load::scatter), linear_scatter)
    },
    Algorithm {
        form: Some("messages"),
        requires: known_lengths,
        ..Algorithm::new("linear", messages_cost, linear_scatter)
    },
    binomial(|model| binomial_cost(model, Load::scatter), binomial_scatter),
];

const fn binomial(cost: fn(&Model) -> Cost, write: fn(&mut Script, &Call, Segment)) -> Algorithm {
    Algorithm {
        on_slots: Some("slots-binomial"),
        // Subtrees hold consecutive ranks, and so consecutive blocks.
        order: Order::Canonical,
        requires: |shape| {
            require(shape.layout.hosts() > 1, "same as linear here")?;
            poolable(shape)
        },
        ..Algorithm::new("binomial", cost, write)
    }
}

/// Where this rank's own block lies: in `space`, or in place among the root's.
fn own(call: &Call, space: Space, roots_space: Space) -> Region {
    match call.in_place && call.rank == call.root() {
        true => call.blocks.block(roots_space, call.rank),
        false => call.own(space),
    }
}

fn linear_gather(script: &mut Script, call: &Call, segment: Segment) {
    let own = own(call, Space::Input, Space::Output);
    linear(script, call, Local::shared(call, segment.len), own, Space::Output);
}

fn linear_scatter(script: &mut Script, call: &Call, segment: Segment) {
    let own = own(call, Space::Output, Space::Input);
    linear(script, call, Local::personal(call, 1, segment.len), own, Space::Input);
}

/// Moves each rank's `own` block to or from the root's blocks in `roots_space`.
fn linear(script: &mut Script, call: &Call, local: Local, own: Region, roots_space: Space) {
    let (root, is_root) = (call.root(), call.rank == call.root());
    let receives = is_root == (roots_space == Space::Output);
    let block = |peer| if is_root { call.blocks.block(roots_space, peer) } else { own };
    let own_copy = || if receives { (block(root), own) } else { (own, block(root)) };
    if call.shares_host_with(root) {
        local.exchange(script, |round, peer| match (peer == call.rank, peer == root) {
            (true, true) => local.copy(round, own_copy().0, own_copy().1),
            (false, to_root) if (to_root || is_root) && receives => {
                local.read(round, peer, 0, block(peer));
            }
            (false, to_root) if to_root || is_root => local.post(round, peer, 0, block(peer)),
            _ => {}
        });
    }
    let by_message = |round: &mut Round, peer: usize| match block(peer) {
        _ if peer == call.rank => {
            let (into, from) = own_copy();
            local.copy_late(round, into, from);
        }
        block if local.carries(peer, block) => {}
        block if receives => round.receive(peer, block),
        block => round.send(peer, block),
    };
    match is_root {
        true => pairwise::visit_all(script, call.layout.ranks(), by_message),
        false => script.round(|round| by_message(round, root)),
    }
}

fn staged_cost(model: &Model, load: fn(usize, f64) -> Load) -> Cost {
    model.flat_stage(load(model.host().len, model.bytes))
        + pairwise::root_cost(model, model.everyone(), model.bytes)
}

fn messages_cost(model: &Model) -> Cost {
    let team = model.everyone();
    model.fan_out(team.within(1), team.peers().0, model.bytes)
        + pairwise::root_cost(model, team, model.bytes)
}

fn binomial_gather(script: &mut Script, call: &Call, _: Segment) {
    let own = own(call, Space::Input, Space::Output);
    let (pool, unit) = (Pool::new(script, call, own, Space::Output), call.host().team);
    let head = unit.rank(call.host().leader(call.root()));
    stage(script, call, Size { longest: own.len, slots: 1, folded: 0 }, |stage| {
        if call.rank != head {
            return stage.post(head, 0, own);
        }
        let others = unit.others().map(|member| unit.rank(member));
        others.for_each(|rank| stage.read(rank, 0, pool.of_rank(rank)));
        stage.round.copy(pool.of_rank(head), own);
    });
    if let Some(heads) = pool.heads {
        binomial::gather(script, heads, call.root() / pool.unit, |units| pool.of_units(units));
    }
}

fn binomial_scatter(script: &mut Script, call: &Call, _: Segment) {
    let own = own(call, Space::Output, Space::Input);
    let (pool, unit) = (Pool::new(script, call, own, Space::Input), call.host().team);
    let head = call.host().leader(call.root());
    if let Some(heads) = pool.heads {
        binomial::scatter(script, heads, call.root() / pool.unit, |units| pool.of_units(units));
    }
    stage(script, call, Size { longest: own.len, slots: pool.unit - 1, folded: 0 }, |stage| {
        if unit.me != head {
            return stage.read(unit.rank(head), slot_for(head, unit.me), own);
        }
        for (member, rank) in unit.others().map(|member| (member, unit.rank(member))) {
            stage.post(rank, slot_for(head, member), pool.of_rank(rank));
        }
        stage.round.copy(own, pool.of_rank(call.rank));
    });
}

/// Where the head of a unit keeps the blocks of the ranks below it.
struct Pool<'a> {
    /// `None` unless this rank is one of them.
    heads: Option<Team<'a>>,
    /// The ranks in a unit.
    unit: usize,
    ranks: Range<usize>,
    blocks: Region,
    block_bytes: usize,
}

impl Pool<'_> {
    fn new(script: &mut Script, call: &Call, own: Region, roots_space: Space) -> Self {
        let (root, all, unit) =
            (call.root(), call.layout.ranks(), call.host().grouping.unit_ranks());
        let heads = Team::heads(all, unit, call.rank, root);
        let ranks = heads.map_or(call.rank..call.rank + 1, |heads| {
            let units = binomial::subtree(heads, root / unit);
            units.start * unit..all.min(units.end * unit)
        });
        let blocks = match ranks.len() {
            _ if call.rank == root => call.blocks.run(roots_space, ranks.clone()),
            1 => own,
            count => script.scratch(count * own.len),
        };
        Pool { heads, unit, ranks, blocks, block_bytes: own.len }
    }

    fn of_rank(&self, rank: usize) -> Region {
        self.blocks.nth(rank - self.ranks.start, self.block_bytes)
    }

    fn of_units(&self, units: Range<usize>) -> Region {
        let start = |unit: usize| self.ranks.end.min(unit * self.unit) - self.ranks.start;
        self.blocks.part(start(units.start) * self.block_bytes..start(units.end) * self.block_bytes)
    }
}

fn binomial_cost(model: &Model, load: fn(usize, f64) -> Load) -> Cost {
    let unit = model.grouping().unit_ranks();
    model.flat_stage(load(unit, model.bytes))
        + binomial::cost(model, model.units(1), unit as f64 * model.bytes)
}
