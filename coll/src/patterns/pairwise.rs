//! Every member meets every other directly, a window of them in each round.

use crate::Region;
use crate::call::Operands;
use crate::cost::{Cost, Model, Spread};
use crate::patterns::combine::Inbox;
use crate::script::{Round, Script};
use crate::team::Team;

/// The peers in one round. It bounds the transfers in flight and the steps in memory.
const WINDOW: usize = 32;

/// Calls `meet` with each member to receive from and to send to, starting with this one as both.
///
/// All members step through the same distances, so no two send to one member at the same time.
pub(crate) fn meet_all(
    script: &mut Script,
    len: usize,
    me: usize,
    mut meet: impl FnMut(&mut Round, Peers),
) {
    let team = Team::consecutive(len, me);
    visit_all(script, len, |round, hops| {
        meet(round, Peers { from: team.behind(hops), to: team.ahead(hops) });
    });
}

/// The two ends of one step of [`meet_all`].
pub(crate) struct Peers {
    pub(crate) from: usize,
    pub(crate) to: usize,
}

/// Calls `visit` for each of `0..len` in order, as a root does.
pub(crate) fn visit_all(script: &mut Script, len: usize, mut visit: impl FnMut(&mut Round, usize)) {
    script.rounds(len.div_ceil(WINDOW), |round, window| {
        (window * WINDOW..len.min((window + 1) * WINDOW)).for_each(|member| visit(round, member));
    });
}

/// Reduces this rank's block from all `ranks` along the canonical tree, into `result`.
pub(crate) fn reduce_scatter(
    script: &mut Script,
    ranks: usize,
    me: usize,
    mine: impl Fn(usize) -> Region,
    result: Region,
) {
    Inbox::with(script, ranks, me, Operands { mine: mine(me), result }, |script, inbox| {
        meet_all(script, ranks, me, |round, Peers { from, to }| {
            if to != me {
                round.receive(from, inbox.of(from));
                round.send(to, mine(to));
            }
        });
        script.round(|round| inbox.combine(round));
    });
}

/// Sends `own` to all `ranks`, and fills each one's block.
pub(crate) fn allgather(
    script: &mut Script,
    ranks: usize,
    me: usize,
    own: Region,
    block: impl Fn(usize) -> Region,
) {
    meet_all(script, ranks, me, |round, Peers { from, to }| {
        if to == me {
            return round.copy(block(me), own);
        }
        round.receive(from, block(from));
        round.send(to, own);
    });
}

/// The cost of every member sending `block` bytes to every other.
pub(crate) fn cost(model: &Model, team: Spread, block: f64) -> Cost {
    let (local, remote) = team.peers();
    let windows = team.len.div_ceil(WINDOW);
    let near = model.exchange(team.within(1), local, block);
    let far = model.exchange(team.shifted(team.len), remote.div_ceil(windows), block) * windows;
    // A core reads its neighbours' blocks while the others travel.
    far.beside(near + far.without_waiting())
}

/// The cost of one member sending `block` bytes to every other.
pub(crate) fn root_cost(model: &Model, team: Spread, block: f64) -> Cost {
    let (local, remote) = team.peers();
    let windows = remote.div_ceil(WINDOW).max(1);
    model.fan_out(team.within(1), local, block)
        + model.fan_out(team.shifted(1).alone(), remote.div_ceil(windows), block) * windows
}
