//! All-to-all.
//!
//! | Algorithm | Idea | Preconditions | Cost |
//! |---|---|---|---|
//! | `pairwise` | A message each way for every pair | | p - 1 messages |
//! | `bruck` | A block hops by each bit of its distance | Equal, small blocks | log2 p messages of half the blocks |
//! | `swap` | Each pair trades its blocks through scratch | In place | p - 1 rounds or more |
//!
//! `pairwise` and `swap` send empty blocks too, so that any pair that disagrees finds out.
//!
//! **Paper:** Bruck, Ho, Kipnis, Upfal and Weathersby, "Efficient algorithms for all-to-all
//! communications in multiport message-passing systems", IEEE TPDS 8(11), 1997.

use crate::Space;
use crate::algorithm::{Algorithm, poolable};
use crate::call::Call;
use crate::cost::{Cost, Model};
use crate::patterns::pairwise::{self, Peers};
use crate::script::Script;
use crate::segment::{SWAP_BYTES, Segment};
use crate::team::powers_below;

pub(super) const FORMS: &[Algorithm] = &[
    Algorithm::new("pairwise", pairwise_cost, directly),
    Algorithm { requires: poolable, ..Algorithm::new("bruck", bruck_cost, bruck) },
];

pub(super) const IN_PLACE: &[Algorithm] = &[Algorithm::new("swap", pairwise_cost, swap)];

fn directly(script: &mut Script, call: &Call, _: Segment) {
    pairwise::meet_all(script, call.layout.ranks(), call.rank, |round, Peers { from, to }| {
        let incoming = call.blocks.block(Space::Output, from);
        let outgoing = call.outgoing.block(Space::Input, to);
        if to == call.rank {
            return round.copy(incoming, outgoing);
        }
        round.receive(from, incoming);
        round.send(to, outgoing);
    });
}

fn pairwise_cost(model: &Model) -> Cost {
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
                round.copy(outgoing.slot(slot, len), block);
            }
        });
        script.round(|round| {
            let bytes = moving().count() * len;
            round.receive(team.behind(bit), incoming.first(bytes));
            round.send(team.ahead(bit), outgoing.first(bytes));
            for (slot, distance) in moving() {
                round.copy(waiting(distance), incoming.slot(slot, len));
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

fn swap(script: &mut Script, call: &Call, _: Segment) {
    let (ranks, pieces) = (call.layout.ranks(), &call.outgoing);
    let incoming = script.scratch(call.blocks.start(ranks).min(SWAP_BYTES));
    // Pairs meet in the order of their ranks' sum, so both come to each other at the same point.
    let (first, rounds) = (pieces.start((ranks - call.rank) % ranks), pieces.start(ranks));
    script.rounds(rounds, |round, index| {
        let piece = (first + index) % rounds;
        let peer = pieces.index_at(piece);
        let column = Segment { offset: (piece - pieces.start(peer)) * SWAP_BYTES, len: SWAP_BYTES };
        let data = column.column(call.blocks.block(Space::Output, peer));
        if peer != call.rank {
            round.receive(peer, incoming.first(data.len));
            round.send(peer, data);
            round.copy(data, incoming);
        }
    });
}
