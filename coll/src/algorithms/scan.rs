//! Scan and exscan. With `tree`, each prefix is the canonical tree over the ranks in it.
//!
//! | Algorithm | Idea | Cost |
//! |---|---|---|
//! | `tree` (doubling) | Sibling subtrees swap totals | ceil(log2 p) rounds of n bytes |
//! | `tree` (direct) | Each rank makes all prefixes of one block | 2n(p - 1)/p bytes |
//! | `chain` | Segments pass from rank to rank | p - 1 hops to fill, n bytes |
//!
//! - **Papers:** Sklansky, "Conditional-sum addition logic", 1960; Sanders and Träff, "Parallel
//!   prefix (scan) algorithms for MPI", EuroPVM/MPI 2006.
//! - **Preconditions:** none. Operands stay in rank order.

use crate::Collective;
use crate::algorithm::{Algorithm, Order};
use crate::call::{Call, Operands};
use crate::cost::{Cost, Model};
use crate::cut::Cut;
use crate::patterns::pairwise::{self, Peers};
use crate::script::Script;
use crate::segment::Segment;
use crate::team::{ceil_log2, powers_below};

pub(super) const FORMS: &[Algorithm] = &[
    Algorithm {
        form: Some("doubling"),
        order: Order::Canonical,
        segment: |shape, _| shape.whole_segment(2),
        ..Algorithm::new("tree", doubling_cost, doubling)
    },
    Algorithm {
        form: Some("direct"),
        order: Order::Canonical,
        segment: |shape, _| shape.transposed_segment(),
        ..Algorithm::new("tree", direct_cost, direct)
    },
    Algorithm {
        order: Order::Ranks,
        segment: |shape, _| shape.whole_segment(2),
        ..Algorithm::new("chain", chain_cost, chain)
    },
];

fn is_inclusive(call: &Call) -> bool {
    matches!(call.collective, Collective::Scan { .. })
}

fn doubling(script: &mut Script, call: &Call, segment: Segment) {
    let (ranks, me) = (call.layout.ranks(), call.rank);
    let Operands { mine, result } = call.operands(segment);
    let (theirs, merged) = (script.scratch(segment.len), script.scratch(segment.len));
    let (mut total, mut prefix) = (mine, is_inclusive(call).then_some(mine));
    for half in powers_below(2, ranks).filter(|half| me ^ half < ranks) {
        let partner = me ^ half;
        let upper = partner < me;
        // A subtree's total matters only if some rank comes after it.
        let total_needed = (me | (2 * half - 1)) + 1 < ranks;
        script.round(|round| {
            if upper || total_needed {
                round.receive(partner, theirs);
            }
            if !upper || total_needed {
                round.send(partner, total);
            }
            if total_needed {
                let (left, right) = if upper { (theirs, total) } else { (total, theirs) };
                round.reduce(merged, left, right);
            }
            match prefix {
                Some(prefix) if upper => round.reduce(result, theirs, prefix),
                None if upper => round.copy(result, theirs),
                _ => {}
            }
        });
        total = merged;
        if upper {
            prefix = Some(result);
        }
    }
    if let Some(prefix) = prefix {
        script.copy(result, prefix);
    }
}

fn doubling_cost(model: &Model) -> Cost {
    let team = model.everyone();
    let round = |half| {
        let reductions = if 2 * half < team.len { 2 } else { 1 };
        model.exchange(team.within(2 * half), 1, model.bytes)
            + model.reduce(model.bytes) * reductions
    };
    powers_below(2, team.len).map(round).sum()
}

fn direct(script: &mut Script, call: &Call, segment: Segment) {
    let (ranks, me) = (call.layout.ranks(), call.rank);
    let Operands { mine, result } = call.operands(segment);
    let cut = call.cut(segment.len, ranks);
    let len = cut.block(mine, me).len;
    let slots = script.scratch(ranks * len);
    let slot = |rank| slots.slot(rank, len);

    pairwise::meet_all(script, ranks, me, |round, Peers { from, to }| {
        if to == me {
            return round.copy(slot(me), cut.block(mine, me));
        }
        round.receive(from, slot(from));
        round.send(to, cut.block(mine, to));
    });
    // Level by level, the total of each left subtree joins every prefix of its sibling.
    script.rounds(ceil_log2(ranks) as usize, |round, level| {
        for rank in (0..ranks).filter(|rank| rank >> level & 1 == 1) {
            round.reduce(slot(rank), slot((rank >> level << level) - 1), slot(rank));
        }
    });
    let prefix = |rank: usize| rank.checked_sub(usize::from(!is_inclusive(call))).map(slot);
    pairwise::meet_all(script, ranks, me, |round, Peers { from, to }| {
        if to != me && prefix(me).is_some() {
            round.receive(from, cut.block(result, from));
        }
        match prefix(to) {
            Some(prefix) if to == me => round.copy(cut.block(result, me), prefix),
            Some(prefix) => round.send(to, prefix),
            None => {}
        }
    });
}

fn direct_cost(model: &Model) -> Cost {
    let team = model.everyone();
    let block = model.bytes / team.len as f64;
    pairwise::cost(model, team, block) * 2
        + model.copy(block) * 2
        + model.reduce(model.bytes / 2.0) * ceil_log2(team.len) as usize
}

fn chain(script: &mut Script, call: &Call, segment: Segment) {
    let (me, is_last) = (call.rank, call.rank + 1 == call.layout.ranks());
    let Operands { mine, result } = call.operands(segment);
    let mut running = mine;
    if me > 0 {
        let before = script.scratch(segment.len);
        running = if is_inclusive(call) { result } else { script.scratch(segment.len) };
        script.round(|round| {
            round.receive(me - 1, before);
            round.reduce(running, before, mine);
            if !is_inclusive(call) {
                round.copy(result, before);
            }
        });
    }
    if !is_last {
        script.round(|round| round.send(me + 1, running));
    }
    if is_inclusive(call) {
        script.copy(result, running);
    }
}

fn chain_cost(model: &Model) -> Cost {
    let team = model.everyone();
    let hop = model.exchange(team.shifted(1), 1, model.bytes) + model.reduce(model.bytes);
    hop.after(team.len.saturating_sub(2))
}
