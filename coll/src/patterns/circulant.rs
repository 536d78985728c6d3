//! Reduce-scatter and allgather on a circulant graph: the least bytes in the fewest rounds.
//!
//! A member counts blocks from its own. In each round of the reduce-scatter it gives the upper
//! half of those that it still holds to the member that owns the first of them, so the distances
//! are p halved again and again, rounding up. The allgather is the same run backwards.

use std::ops::Range;

use crate::Region;
use crate::call::Operands;
use crate::cost::{Cost, Model, Route, Spread};
use crate::cut::Cut;
use crate::script::Script;
use crate::team::{Team, ceil_log2};

/// Leaves each member's block reduced, in its place in the result. Operands change order.
pub(crate) fn reduce_scatter(script: &mut Script, team: Team, cut: impl Cut, operands: Operands) {
    let Operands { mine, result } = operands;
    if team.len == 1 {
        return script.copy(result, mine);
    }
    let most = runs(team, cut, 0..team.len / 2).map(|run| run.len()).sum();
    script.with_scratch(most, |script, incoming| {
        script.rounds(ceil_log2(team.len) as usize, |round, index| {
            let (held, kept) = (held_after(team.len, index), held_after(team.len, index + 1));
            let source = if index == 0 { mine } else { result };
            let arrivals = || {
                runs(team, cut, 0..held - kept).scan(0, |filled, run| {
                    *filled += run.len();
                    Some((incoming.part(*filled - run.len()..*filled), run))
                })
            };
            for (slot, _) in arrivals() {
                round.receive(team.rank(team.behind(kept)), slot);
            }
            for run in runs(team, cut, kept..held) {
                round.send(team.rank(team.ahead(kept)), source.part(run));
            }
            for (slot, run) in arrivals() {
                round.reduce(result.part(run.clone()), slot, source.part(run));
            }
            // With an odd count, one block gets no contribution in this round.
            for run in runs(team, cut, held - kept..kept) {
                round.copy(result.part(run.clone()), source.part(run));
            }
        });
    });
}

/// Gives every member every block of `data`, starting from its own.
pub(crate) fn allgather(script: &mut Script, team: Team, cut: impl Cut, data: Region) {
    let rounds = ceil_log2(team.len) as usize;
    script.rounds(rounds, |round, index| {
        let held = held_after(team.len, rounds - index);
        let wanted = held_after(team.len, rounds - index - 1);
        for run in runs(team, cut, held..wanted) {
            round.receive(team.rank(team.ahead(held)), data.part(run));
        }
        for run in runs(team, cut, 0..wanted - held) {
            round.send(team.rank(team.behind(held)), data.part(run));
        }
    });
}

/// `bytes` are spread evenly over `blocks` of the members' blocks, and the rest are empty.
pub(crate) fn allgather_cost(model: &Model, team: Spread, blocks: usize, bytes: f64) -> Cost {
    cost(model, team, blocks, bytes, |route, bytes| model.landing(route, bytes))
}

pub(crate) fn reduce_scatter_cost(model: &Model, team: Spread, blocks: usize, bytes: f64) -> Cost {
    cost(model, team, blocks, bytes, |_, bytes| model.reduce(bytes))
}

fn cost(
    model: &Model,
    team: Spread,
    blocks: usize,
    bytes: f64,
    work: impl Fn(Route, f64) -> Cost,
) -> Cost {
    let round = |index| {
        let (held, kept) = (held_after(team.len, index), held_after(team.len, index + 1));
        let moved = ((held - kept) * blocks).div_ceil(team.len) as f64 * bytes / blocks as f64;
        let route = team.shifted(kept);
        let wraps = model.second_message(route, moved) * usize::from(held - kept > 1);
        let within_host = model.exchange(team.within(1), usize::from(kept < team.run()), moved);
        model.exchange(route, 1, moved).with(wraps).beside(within_host).with(work(route, moved))
    };
    (0..ceil_log2(team.len) as usize).map(round).sum()
}

/// How many blocks a member holds after so many rounds of the reduce-scatter.
fn held_after(len: usize, rounds: usize) -> usize {
    ((len - 1) >> rounds) + 1
}

/// The bytes of some blocks, counted from this member's: two runs if they pass the vector's end.
fn runs(team: Team, cut: impl Cut, blocks: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let first = team.ahead(blocks.start);
    let end = first + blocks.len();
    [first..end.min(team.len), 0..end.saturating_sub(team.len)]
        .into_iter()
        .filter(|run| !run.is_empty())
        .map(move |run| cut(run.start)..cut(run.end))
}
