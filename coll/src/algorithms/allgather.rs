//! Allgather, with blocks of any lengths. Each rank receives every other block once, straight into
//! its place.
//!
//! | Algorithm | Idea | Preconditions | Cost |
//! |---|---|---|---|
//! | `direct` | Each rank posts or sends its block to all | | p - 1 messages |
//! | `circulant` | The blocks held double in each round | | ceil(log2 p) rounds |
//! | `ring` | Blocks travel a ring that enters each host once | | p - 1 rounds |
//! | `leaders` | Circulant among hosts | Hosts of consecutive ranks | log2 h network rounds |
//!
//! **Paper:** Bruck, Ho, Kipnis, Upfal and Weathersby, "Efficient algorithms for all-to-all
//! communications in multiport message-passing systems", IEEE TPDS 8(11), 1997.

use crate::algorithm::{Algorithm, require, shared_hosts};
use crate::call::Call;
use crate::cost::{Cost, Load, Model};
use crate::patterns::blocks::Local;
use crate::patterns::stage::{Size, stage};
use crate::patterns::{circulant, host, pairwise, ring};
use crate::script::Script;
use crate::segment::Segment;
use crate::shape::Shape;
use crate::{Region, Space};

pub(super) const FORMS: &[Algorithm] = &[
    Algorithm {
        on_slots: Some("slots-direct"),
        ..Algorithm::new(
            "direct",
            |model| pairwise::staged_cost(model, Load::shared, model.bytes),
            direct,
        )
    },
    Algorithm::new("circulant", circulant_cost, circulate),
    Algorithm::new(
        "ring",
        |model| ring::allgather_cost(model, model.by_place(), model.bytes),
        ring,
    ),
    Algorithm {
        on_slots: Some("slots-leaders"),
        requires: |shape| {
            shared_hosts(shape)?;
            require(shape.layout.summary().in_rank_order, "needs hosts of consecutive ranks")
        },
        ..Algorithm::new("leaders", leaders_cost, leaders)
    },
];

fn own(call: &Call) -> Region {
    if call.in_place { block(call, call.rank) } else { call.own(Space::Input) }
}

fn block(call: &Call, rank: usize) -> Region {
    call.blocks.block(Space::Output, rank)
}

fn everything(call: &Call) -> Region {
    call.blocks.run(Space::Output, 0..call.layout.ranks())
}

fn direct(script: &mut Script, call: &Call, segment: Segment) {
    let local = Local::shared(call, segment.len);
    pairwise::exchange(script, call, local, |_| Some(own(call)), |rank| Some(block(call, rank)));
}

fn circulate(script: &mut Script, call: &Call, _: Segment) {
    script.copy(block(call, call.rank), own(call));
    circulant::allgather(script, call.everyone(), |rank| call.blocks.start(rank), everything(call));
}

fn circulant_cost(model: &Model) -> Cost {
    let (team, Shape { bytes, total, .. }) = (model.everyone(), model.shape);
    // A few long blocks cost as much as that many equal ones would.
    let blocks = total.checked_div(*bytes).unwrap_or(team.len);
    circulant::allgather_cost(model, team, blocks, *total as f64)
}

fn ring(script: &mut Script, call: &Call, _: Segment) {
    let team = call.layout.by_place(call.rank);
    script.copy(block(call, call.rank), own(call));
    ring::allgather(script, team, |member| block(call, team.rank(member)));
}

fn leaders(script: &mut Script, call: &Call, segment: Segment) {
    let team = call.host().team;
    stage(script, call, Size { longest: segment.len, slots: 1, folded: 0 }, |stage| {
        if team.me > 0 {
            return stage.post(team.rank(0), 0, own(call));
        }
        let others = team.others().map(|member| team.rank(member));
        others.for_each(|rank| stage.read(rank, 0, block(call, rank)));
        stage.round.copy(block(call, call.rank), own(call));
    });
    if let Some(leaders) = call.layout.leaders(call.rank, 0) {
        let cut = |host| call.blocks.start(call.layout.host_start(host));
        circulant::allgather(script, leaders, cut, everything(call));
    }
    host::bcast(script, call, 0, everything(call));
}

fn leaders_cost(model: &Model) -> Cost {
    let (hosts, total) = (model.hosts(1), model.shape.total as f64);
    model.flat_stage(Load::fan_in(model.host().len, model.bytes))
        + circulant::allgather_cost(model, hosts, hosts.len, total)
        + host::bcast_cost(model, total)
}
