//! Neighbourhood collectives: a stage for the neighbours on this host, and then one round with
//! every other message, in list order.
//!
//! The kth block that a rank sends to a peer is the kth that the peer receives from it, so both
//! ends know which blocks of a pair have slots.

use crate::algorithm::Algorithm;
use crate::call::Call;
use crate::cost::Cost;
use crate::patterns::blocks::Local;
use crate::script::Script;
use crate::segment::Segment;
use crate::{Collective, Region};

/// On a periodic line of two ranks, both neighbours are the same rank.
const SLOTS_FOR_A_PAIR: usize = 2;

pub(super) const FORMS: &[Algorithm] = &[Algorithm {
    on_slots: Some("slots-direct"),
    ..Algorithm::new("direct", |_| Cost::default(), write)
}];

/// One block of a list.
struct Edge {
    peer: usize,
    block: Region,
    /// Which of the pair's slots it has, if any.
    slot: Option<usize>,
}

fn write(script: &mut Script, call: &Call, _: Segment) {
    let Collective::Neighbours { sends, receives } = &call.collective else {
        unreachable!("only neighbourhood collectives have this algorithm");
    };
    let local = Local::personal(call, SLOTS_FOR_A_PAIR, 0);
    local.stage(script, |round| {
        for Edge { peer, block, slot } in edges(call, local, sends) {
            slot.into_iter().for_each(|index| local.post(round, peer, index, block));
        }
        for Edge { peer, block, slot } in edges(call, local, receives) {
            slot.into_iter().for_each(|index| local.read(round, peer, index, block));
        }
    });
    // A message to this rank itself is a message like any other, and so has its length checked.
    let by_message = |edge: &Edge| edge.slot.is_none() || !local.carries(edge.peer, edge.block);
    script.round(|round| {
        for edge in edges(call, local, receives).filter(by_message) {
            round.receive(edge.peer, edge.block);
        }
        for edge in edges(call, local, sends).filter(by_message) {
            round.send(edge.peer, edge.block);
        }
    });
}

fn edges(
    call: &Call,
    local: Local,
    list: &[(Option<usize>, Region)],
) -> impl Iterator<Item = Edge> {
    let mut earlier = vec![0; call.layout.host_ranks(call.rank).len()];
    list.iter().filter_map(move |&(peer, block)| {
        let peer = peer?;
        let slot = local.reaches(peer).then(|| {
            let count = &mut earlier[call.layout.host_index(peer)];
            std::mem::replace(count, *count + 1)
        });
        Some(Edge { peer, block, slot: slot.filter(|&slot| slot < SLOTS_FOR_A_PAIR) })
    })
}
