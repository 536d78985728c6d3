//! Blocks travel from each member to the next: the least bytes, in a round for each member.

use crate::Region;
use crate::cost::{Cost, Model, Route, Spread};
use crate::script::Script;
use crate::team::Team;

/// Leaves the reduction of each member's block in its `partial(me)`.
///
/// `mine` and `partial` place a block's contribution and its running result. No block is longer
/// than `longest`.
pub(crate) fn reduce_scatter(
    script: &mut Script,
    team: Team,
    longest: usize,
    mine: impl Fn(usize) -> Region,
    partial: impl Fn(usize) -> Region,
) {
    if team.len == 1 {
        return script.copy(partial(0), mine(0));
    }
    script.with_scratch(longest, |script, incoming| {
        script.rounds(team.len - 1, |round, hop| {
            let (leaving, arriving) = (team.behind(hop + 1), team.behind(hop + 2));
            let incoming = incoming.first(mine(arriving).len);
            let outgoing = if hop == 0 { mine(leaving) } else { partial(leaving) };
            round.receive(team.rank(team.behind(1)), incoming);
            round.send(team.rank(team.ahead(1)), outgoing);
            round.reduce(partial(arriving), incoming, mine(arriving));
        });
    });
}

/// Gives every member every block, starting from its own.
pub(crate) fn allgather(script: &mut Script, team: Team, block: impl Fn(usize) -> Region) {
    script.rounds(team.len - 1, |round, hop| {
        round.receive(team.rank(team.behind(1)), block(team.behind(hop + 1)));
        round.send(team.rank(team.ahead(1)), block(team.behind(hop)));
    });
}

pub(crate) fn allgather_cost(model: &Model, team: Spread, block: f64) -> Cost {
    hop_cost(model, team, block, |route| model.landing(route, block)) * (team.len - 1)
}

pub(crate) fn reduce_scatter_cost(model: &Model, team: Spread, block: f64) -> Cost {
    hop_cost(model, team, block, |_| model.reduce(block)) * (team.len - 1)
}

fn hop_cost(model: &Model, team: Spread, block: f64, work: impl Fn(Route) -> Cost) -> Cost {
    let hop = |route| model.exchange(route, 1, block).with(work(route));
    let within_host = hop(team.within(1)) * usize::from(team.run() > 1);
    if model.is_eager(block) {
        hop(team.shifted(1)).once_in(team.run(), within_host)
    } else {
        hop(team.shifted(1)).beside(within_host)
    }
}
