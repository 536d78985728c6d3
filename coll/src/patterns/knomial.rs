//! Trees rooted at member 0, in which a parent has up to `radix - 1` children in each round.

use crate::Region;
use crate::call::Operands;
use crate::cost::{Cost, Model, Spread};
use crate::patterns::combine::Inbox;
use crate::script::Script;
use crate::team::{Team, powers_below};

/// Reduces in the team's order, and returns where this member's last partial result lies.
pub(crate) fn reduce(
    script: &mut Script,
    team: Team,
    radix: usize,
    mut operands: Operands,
) -> Region {
    for stride in powers_below(radix, team.len) {
        let past_parent = team.me % (stride * radix);
        if past_parent != 0 {
            script.round(|round| round.send(team.rank(team.me - past_parent), operands.mine));
            break;
        }
        let family = (team.len - team.me).div_ceil(stride).min(radix);
        if family > 1 {
            Inbox::with(script, family, 0, operands, |script, inbox| {
                script.round(|round| {
                    for child in 1..family {
                        round.receive(team.rank(team.me + child * stride), inbox.of(child));
                    }
                    inbox.combine(round);
                });
            });
            operands.mine = operands.result;
        }
    }
    operands.mine
}

pub(crate) fn bcast(script: &mut Script, team: Team, radix: usize, data: Region) {
    let mut span = 1;
    while span < team.len && team.me.is_multiple_of(span * radix) {
        span *= radix;
    }
    if team.me != 0 {
        let parent = team.me - team.me % (span * radix);
        script.round(|round| round.receive(team.rank(parent), data));
    }
    // The largest subtrees have the longest way to go, so they are served first.
    while span > 1 {
        let stride = span / radix;
        let children = team.me + stride..team.len.min(team.me + span);
        if !children.is_empty() {
            script.round(|round| {
                children.step_by(stride).for_each(|child| round.send(team.rank(child), data));
            });
        }
        span = stride;
    }
}

pub(crate) fn bcast_cost(model: &Model, team: Spread, radix: usize, bytes: f64) -> Cost {
    let round = |(span, children)| {
        let route = team.within(span).alone();
        model.fan_out(route, children, bytes).with(model.landing(route, bytes))
    };
    rounds(team.len, radix).map(round).sum()
}

pub(crate) fn reduce_cost(model: &Model, team: Spread, radix: usize, bytes: f64) -> Cost {
    let round = |(span, children)| {
        let arrival = model.fan_in(team.within(span).alone(), children, bytes);
        arrival.with(model.reduce(bytes) * children)
    };
    rounds(team.len, radix).map(round).sum()
}

/// For each of the root's rounds, the members that it spans and the number of children.
fn rounds(len: usize, radix: usize) -> impl Iterator<Item = (usize, usize)> {
    powers_below(radix, len).map(move |stride| {
        let family = len.div_ceil(stride).min(radix);
        (stride * family, family - 1)
    })
}
