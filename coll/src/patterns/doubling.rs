//! Allreduce by recursive doubling, generalised to any radix.

use crate::call::Operands;
use crate::cost::{Cost, Model, Spread};
use crate::patterns::combine::{self, Inbox};
use crate::script::Script;
use crate::team::{Team, powers_below};

/// Keeps the team's order. Needs `radix - 1` vectors of scratch.
pub(crate) fn allreduce(script: &mut Script, team: Team, radix: usize, mut operands: Operands) {
    // The first members pair up, and one of each pair sits out, so that the rest form a grid.
    let core = core_size(team.len, radix);
    let pairs = team.len - core;
    let partner = (team.me < 2 * pairs).then(|| team.rank(team.me ^ 1));
    if let Some(partner) = partner {
        if team.me % 2 == 1 {
            script.round(|round| round.send(partner, operands.mine));
            script.round(|round| round.receive(partner, operands.result));
            return;
        }
        Inbox::with(script, 2, 0, operands, |script, inbox| {
            script.round(|round| {
                round.receive(partner, inbox.of(1));
                inbox.combine(round);
            });
        });
        operands.mine = operands.result;
    }

    let me = if partner.is_some() { team.me / 2 } else { team.me - pairs };
    for stride in powers_below(radix, core) {
        let count = radix.min(core / stride);
        let digit = me / stride % count;
        let peer = |other: usize| me - digit * stride + other * stride;
        let rank = |other| team.rank(peer(other) + peer(other).min(pairs));
        combine::exchange(script, count, digit, rank, operands);
        operands.mine = operands.result;
    }

    match partner {
        Some(partner) => script.round(|round| round.send(partner, operands.result)),
        None => script.copy(operands.result, operands.mine),
    }
}

pub(crate) fn cost(model: &Model, team: Spread, radix: usize, bytes: f64) -> Cost {
    let core = core_size(team.len, radix);
    let folded = core < team.len;
    let grid = powers_below(radix, core).map(|stride| {
        let count = radix.min(core / stride);
        // Folding shifts the groups, so that they no longer line up with the hosts.
        let route = if folded { team.shifted(stride * count) } else { team.within(stride * count) };
        model.exchange(route, count - 1, bytes).with(model.reduce(bytes) * (count - 1))
    });
    let grid: Cost = grid.sum();
    let trip = model.fan_in(team.within(2), 1, bytes);
    let (way_in, way_out) = (trip.with(model.reduce(bytes)), trip);
    match team.len - core {
        0 => grid,
        // A lone pair joins late, and so finds the others' vectors waiting in every round.
        1 if model.is_eager(bytes) => {
            (way_in + grid).beside(way_in + grid.without_waiting() + way_out)
        }
        _ => way_in + grid + way_out,
    }
}

/// The most members, above half of `len`, that are a power of `radix` times one smaller factor.
fn core_size(len: usize, radix: usize) -> usize {
    len - len % radix.pow(len.ilog(radix))
}
