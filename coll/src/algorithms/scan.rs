//! Scan and exscan. With `tree`, each prefix is the canonical tree over the ranks in it.
//!
//! | Algorithm | Idea | Cost |
//! |---|---|---|
//! | `tree` (doubling) | Sibling subtrees swap totals | ceil(log2 p) rounds of n bytes |
//! | `tree` (fold) | On one host, each rank folds the posts of those before it | One stage, of up to (p - 1)n bytes |
//! | `tree` (direct) | Each rank makes all prefixes of one block | 2n(p - 1)/p bytes |
//! | `chain` | Segments pass from rank to rank | p - 1 hops to fill, n bytes |
//! | `leaders` | Leaders scan their hosts' totals, and each host folds | Stages, and ceil(log2 h) rounds |
//!
//! - **Papers:** Sklansky, "Conditional-sum addition logic", 1960; Sanders and Träff, "Parallel
//!   prefix (scan) algorithms for MPI", EuroPVM/MPI 2006.
//! - **Preconditions:** for `leaders`, hosts of consecutive ranks. Operands stay in rank order.

use crate::algorithm::{Algorithm, Order, one_host, require, shared_hosts};
use crate::call::{Call, Operands};
use crate::cost::{Cost, Load, Model, Spread};
use crate::cut::Cut;
use crate::hardware::STAGE_RADIX;
use crate::patterns::blocks::Local;
use crate::patterns::stage::{Size, stage};
use crate::patterns::{host, pairwise};
use crate::script::Script;
use crate::segment::Segment;
use crate::team::{Team, ceil_log2, powers_below};
use crate::{Collective, Operand, Region};

pub(super) const FORMS: &[Algorithm] = &[
    Algorithm {
        form: Some("doubling"),
        order: Order::Canonical,
        segment: |shape, _| shape.whole_segment(2),
        ..Algorithm::new(
            "tree",
            |model| doubling_cost(model, model.everyone()),
            |script, call, segment| {
                doubling(script, call.everyone(), is_inclusive(call), call.operands(segment));
            },
        )
    },
    Algorithm {
        on_slots: Some("slots-tree"),
        form: Some("fold"),
        order: Order::Canonical,
        requires: one_host,
        segment: |shape, _| shape.whole_segment(shape.ranks() - 1),
        ..Algorithm::new("tree", host::scan_cost, |script, call, segment| {
            host::scan(script, call, is_inclusive(call), call.operands(segment));
        })
    },
    Algorithm {
        on_slots: Some("slots-tree"),
        form: Some("direct"),
        order: Order::Canonical,
        whole_host: true,
        segment: |shape, _| shape.transposed_segment(),
        ..Algorithm::new("tree", direct_cost, direct)
    },
    Algorithm {
        on_slots: Some("slots-chain"),
        form: Some("stages"),
        order: Order::Ranks,
        requires: |shape| {
            require(shape.ranks() <= STAGE_RADIX, "needs at most 16 ranks")?;
            one_host(shape)
        },
        segment: |shape, _| shape.post_bytes,
        lanes: |shape| shape.ranks(),
        ..Algorithm::new("chain", |model| model.relay(), chain)
    },
    Algorithm {
        order: Order::Ranks,
        segment: |shape, _| shape.whole_segment(2),
        ..Algorithm::new("chain", chain_cost, chain)
    },
    Algorithm {
        on_slots: Some("slots-leaders"),
        order: Order::Places,
        requires: |shape| {
            shared_hosts(shape)?;
            require(shape.layout.summary().in_rank_order, "needs hosts of consecutive ranks")
        },
        segment: |shape, _| shape.whole_segment(shape.places().unit_ranks() + 3),
        ..Algorithm::new("leaders", leaders_cost, leaders)
    },
];

fn is_inclusive(call: &Call) -> bool {
    matches!(call.collective, Collective::Scan { .. })
}

fn doubling(script: &mut Script, team: Team, inclusive: bool, operands: Operands) {
    let (Operands { mine, result }, me) = (operands, team.me);
    let (theirs, merged) = (script.scratch(mine.len), script.scratch(mine.len));
    let (mut total, mut prefix) = (mine, inclusive.then_some(mine));
    for half in powers_below(2, team.len).filter(|half| me ^ half < team.len) {
        let (partner, upper) = (team.rank(me ^ half), me & half != 0);
        // A subtree's total matters only if some rank comes after it.
        let total_needed = (me | (2 * half - 1)) + 1 < team.len;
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

fn doubling_cost(model: &Model, team: Spread) -> Cost {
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
    let longest = segment.len.div_ceil(ranks).next_multiple_of(call.element_bytes);
    let (local, len) = (Local::personal(call, 1, longest), cut.block(mine, me).len);
    let prefixes = script.scratch(ranks * len);
    let upto = |rank| prefixes.nth(rank, len);

    pairwise::exchange(
        script,
        call,
        local,
        |to| Some(cut.block(mine, to)),
        |from| Some(upto(from)),
    );
    // Level by level, the total of each left subtree joins every prefix of its sibling.
    script.rounds(ceil_log2(ranks) as usize, |round, level| {
        for rank in (0..ranks).filter(|rank| rank >> level & 1 == 1) {
            round.reduce(upto(rank), upto((rank >> level << level) - 1), upto(rank));
        }
    });
    let prefix = |rank: usize| rank.checked_sub(usize::from(!is_inclusive(call))).map(upto);
    let block = |from| prefix(me).map(|_| cut.block(result, from));
    pairwise::exchange(script, call, local, prefix, block);
}

fn direct_cost(model: &Model) -> Cost {
    let team = model.everyone();
    let block = model.bytes / team.len as f64;
    let work =
        model.copy(block) * 2 + model.reduce(model.bytes / 2.0) * ceil_log2(team.len) as usize;
    let workers = if model.shape.crowded { model.host().len } else { 1 };
    pairwise::staged_cost(model, Load::transposed, block) * 2 + work * workers
}

fn chain(script: &mut Script, call: &Call, segment: Segment) {
    let (me, hops) = (call.rank, call.layout.ranks() - 1);
    let (Operands { mine, result }, inclusive) = (call.operands(segment), is_inclusive(call));
    let spare =
        |script: &mut Script, needed| if needed { script.scratch(mine.len) } else { result };
    let running = if me == 0 { mine } else { spare(script, !inclusive) };
    let before = spare(script, !inclusive && call.in_place);
    // Each hop is a stage, which on slots the other ranks have to let pass.
    let named = if call.slots { 0..hops } else { me.saturating_sub(1)..hops.min(me + 1) };
    let size = Size { longest: mine.len, slots: 1, folded: usize::from(inclusive) };
    for hop in named {
        stage(script, call, size, |stage| {
            if hop == me {
                stage.post(me + 1, 0, running);
            } else if hop + 1 == me && inclusive {
                let operands = [Operand::Posted { from: hop, slot: 0 }, Operand::Own(mine)];
                stage.fold(result, operands.into_iter());
            } else if hop + 1 == me {
                stage.read(hop, 0, before);
                if me < hops {
                    stage.round.reduce(running, before, mine);
                }
                stage.round.copy(result, before);
            }
            if hop == 0 && me == 0 && inclusive {
                stage.round.copy(result, mine);
            }
        });
    }
    if hops == 0 && inclusive {
        script.copy(result, mine);
    }
}

fn chain_cost(model: &Model) -> Cost {
    let team = model.everyone();
    let hop = model.exchange(team.shifted(1), 1, model.bytes) + model.reduce(model.bytes);
    hop.after(team.len.saturating_sub(2))
}

fn leaders(script: &mut Script, call: &Call, segment: Segment) {
    let (mut operands, inclusive) = (call.operands(segment), is_inclusive(call));
    let [total, before]: [Region; 2] = [(); 2].map(|()| script.scratch(segment.len));
    let mine = host::reduce(script, call, 0, Operands { result: total, ..operands });
    let leaders = call.layout.leaders(call.rank, 0);
    if let Some(leaders) = leaders {
        doubling(script, leaders, false, Operands { mine, result: before });
    }
    // A later host's leader stands for all the ranks up to itself.
    let follows_others = leaders.is_some_and(|leaders| leaders.me > 0);
    if follows_others {
        script.round(|round| round.reduce(total, before, operands.mine));
        operands.mine = total;
    }
    host::scan(script, call, inclusive, operands);
    if follows_others && !inclusive {
        script.copy(operands.result, before);
    }
}

fn leaders_cost(model: &Model) -> Cost {
    host::reduce_cost(model) + doubling_cost(model, model.hosts(1)) + host::scan_cost(model)
}
