//! All-to-all.
//!
//! | Algorithm | Idea | Preconditions | Cost |
//! |---|---|---|---|
//! | `pairwise` | A post or a message each way for every pair | | A stage, and a message for each rank elsewhere |
//! | `bruck` | A block hops by each bit of its distance | Equal, small blocks | log2 p messages of half the blocks |
//! | `swap` | Each pair trades its blocks through scratch | In place | p - 1 rounds or more |
//!
//! `pairwise` and `swap` pass empty blocks too, so that any pair that disagrees finds out. Each has
//! a form without a stage, for hosts of so many ranks that a turn moves too little of each block.
//!
//! **Paper:** Bruck, Ho, Kipnis, Upfal and Weathersby, "Efficient algorithms for all-to-all
//! communications in multiport message-passing systems", IEEE TPDS 8(11), 1997.

use crate::Space;
use crate::algorithm::{Algorithm, known_lengths, poolable};
use crate::call::Call;
use crate::cost::{Cost, Load, Model};
use crate::patterns::blocks::Local;
use crate::patterns::pairwise;
use crate::script::Script;
use crate::segment::{SWAP_BYTES, Segment};
use crate::team::powers_below;

pub(super) const FORMS: &[Algorithm] = &[
    Algorithm {
        on_slots: Some("slots-pairwise"),
        ..Algorithm::new("pairwise", staged_cost, directly)
    },
    Algorithm {
        form: Some("messages"),
        requires: known_lengths,
        ..Algorithm::new("pairwise", messages_cost, directly)
    },
    Algorithm { requires: poolable, ..Algorithm::new("bruck", bruck_cost, bruck) },
];

pub(super) const IN_PLACE: &[Algorithm] = &[
    Algorithm { on_slots: Some("slots-swap"), ..Algorithm::new("swap", staged_cost, swap) },
    Algorithm {
        form: Some("messages"),
        requires: known_lengths,
        ..Algorithm::new("swap", messages_cost, swap)
    },
];

fn directly(script: &mut Script, call: &Call, segment: Segment) {
    let outgoing = |to| Some(call.outgoing.block(Space::Input, to));
    let incoming = |from| Some(call.blocks.block(Space::Output, from));
    pairwise::exchange(script, call, Local::personal(call, 1, segment.len), outgoing, incoming);
}

fn staged_cost(model: &Model) -> Cost {
    pairwise::staged_cost(model, Load::transposed, model.bytes)
}

fn messages_cost(model: &Model) -> Cost {
    pairwise::cost(model, model.everyone(), model.bytes)
}

fn bruck(script: &mut Script, call: &Call, segment: Segment) {
    let (team, len) = (call.everyone(), segment.len);
    let [outgoing, incoming] = [(); 2].map(|()| script.scratch(team.len / 2 * len));
    // A block with this far to go waits where the one that came as far will end up.
    let fresh = |distance| call.outgoing.block(Space::Input, team.ahead(distance));
    let waiting = |distance| call.blocks.block(Space::Output, team.behind(distance));
    script.copy(waiting(0), fresh(0));
    for bit in powers_below(2, team.len) {
        let moving = || (bit..team.len).filter(move |distance| distance & bit != 0).enumerate();
        script.round(|round| {
            for (slot, distance) in moving() {
                let block = if distance % bit == 0 { fresh(distance) } else { waiting(distance) };
                round.copy(outgoing.nth(slot, len), block);
            }
        });
        script.round(|round| {
            let bytes = moving().count() * len;
            round.receive(team.behind(bit), incoming.first(bytes));
            round.send(team.ahead(bit), outgoing.first(bytes));
            for (slot, distance) in moving() {
                round.copy(waiting(distance), incoming.nth(slot, len));
            }
        });
    }
}

fn bruck_cost(model: &Model) -> Cost {
    let team = model.everyone();
    let half = (team.len / 2) as f64 * model.bytes;
    let round = |bit| model.exchange(team.shifted(bit), 1, half) + model.copy(half) * 2;
    powers_below(2, team.len).map(round).sum()
}

fn swap(script: &mut Script, call: &Call, segment: Segment) {
    let block = |peer| call.blocks.block(Space::Output, peer);
    let local = Local::personal(call, 1, segment.len);
    local.exchange(script, |round, peer| {
        if peer != call.rank {
            local.post(round, peer, 0, block(peer));
            local.read(round, peer, 0, block(peer));
        }
    });
    let is_done = |peer| peer == call.rank || local.carries(peer, block(peer));
    if call.layout.hosts() == 1 && (0..call.layout.ranks()).all(is_done) {
        return;
    }
    let (ranks, pieces) = (call.layout.ranks(), &call.outgoing);
    let incoming = script.scratch(call.blocks.start(ranks).min(SWAP_BYTES));
    // Pairs meet in the order of their ranks' sum, so both come to each other at the same point.
    let (first, rounds) = (pieces.start((ranks - call.rank) % ranks), pieces.start(ranks));
    script.rounds(rounds, |round, index| {
        let piece = (first + index) % rounds;
        let peer = pieces.index_at(piece);
        let column = Segment { offset: (piece - pieces.start(peer)) * SWAP_BYTES, len: SWAP_BYTES };
        let data = column.column(block(peer));
        if !is_done(peer) {
            round.receive(peer, incoming.first(data.len));
            round.send(peer, data);
            round.copy(data, incoming);
        }
    });
}
