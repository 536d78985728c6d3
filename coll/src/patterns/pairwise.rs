//! Every member meets every other directly, a window of them in each round.

use crate::call::{Call, Operands};
use crate::cost::{Cost, Load, Model, Spread};
use crate::patterns::blocks::Local;
use crate::patterns::combine::Inbox;
use crate::script::{Round, Script};
use crate::step::{Operand, Region, Step};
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

/// Gives each rank its `outgoing` block, and fills each one's `incoming` block. `None` is skipped.
pub(crate) fn exchange(
    script: &mut Script,
    call: &Call,
    local: Local,
    outgoing: impl Fn(usize) -> Option<Region>,
    incoming: impl Fn(usize) -> Option<Region>,
) {
    let own = incoming(call.rank).zip(outgoing(call.rank));
    local.exchange(script, |round, peer| {
        if peer == call.rank {
            return own.into_iter().for_each(|(into, from)| local.copy(round, into, from));
        }
        outgoing(peer).into_iter().for_each(|block| local.post(round, peer, 0, block));
        incoming(peer).into_iter().for_each(|block| local.read(round, peer, 0, block));
    });
    meet_all(script, call.layout.ranks(), call.rank, |round, Peers { from, to }| {
        if to == call.rank {
            return own.into_iter().for_each(|(into, from)| local.copy_late(round, into, from));
        }
        if let Some(block) = incoming(from).filter(|&block| !local.carries(from, block)) {
            round.receive(from, block);
        }
        if let Some(block) = outgoing(to).filter(|&block| !local.carries(to, block)) {
            round.send(to, block);
        }
    });
}

/// Reduces this rank's block from all ranks along the canonical tree, into `result`. No block is
/// longer than `longest`.
pub(crate) fn reduce_scatter(
    script: &mut Script,
    call: &Call,
    longest: usize,
    mine: impl Fn(usize) -> Region,
    result: Region,
) {
    let (ranks, me, local) = (call.layout.ranks(), call.rank, Local::personal(call, 1, longest));
    let needs_inbox = !call.slots || call.layout.hosts() > 1;
    script.with_scratch(usize::from(needs_inbox) * (ranks - 1) * result.len, |script, scratch| {
        let inbox = Inbox::within(scratch, ranks, me, Operands { mine: mine(me), result });
        meet_all(script, if needs_inbox { ranks } else { 0 }, me, |round, Peers { from, to }| {
            if from != me && !local.reaches(from) {
                round.receive(from, inbox.of(from));
            }
            if to != me && !local.reaches(to) {
                round.send(to, mine(to));
            }
        });
        local.stage(script, |round| {
            if !call.slots {
                return inbox.combine(round);
            }
            let readers = call.layout.host_ranks(me).iter().filter(|&&rank| rank != me);
            readers.for_each(|&rank| local.post(round, rank, 0, mine(rank)));
            for from in 0..ranks {
                round.push(Step::Operand(match local.reaches(from) {
                    true => Operand::Posted { from, slot: local.slot(from, me, 0) },
                    false => Operand::Own(inbox.of(from)),
                }));
            }
            round.push(Step::Fold { into: result });
        });
    });
}

/// The cost of [`exchange`] on slots: a stage with this `load`, and then the messages.
pub(crate) fn staged_cost(model: &Model, load: fn(usize, f64) -> Load, block: f64) -> Cost {
    let (team, local) = (model.everyone(), model.host().len);
    model.flat_stage(load(local, block)) + remote_cost(model, team, block)
}

fn remote_cost(model: &Model, team: Spread, block: f64) -> Cost {
    let (windows, (_, remote)) = (team.len.div_ceil(WINDOW), team.peers());
    model.exchange(team.shifted(team.len), remote.div_ceil(windows), block) * windows
}

/// The cost of every member sending `block` bytes to every other.
pub(crate) fn cost(model: &Model, team: Spread, block: f64) -> Cost {
    let near = model.exchange(team.within(1), team.peers().0, block);
    let far = remote_cost(model, team, block);
    // A core reads its neighbours' blocks while the others travel.
    far.beside(near + far.without_waiting())
}

/// The cost of one member sending `block` bytes to every other on other hosts.
pub(crate) fn root_cost(model: &Model, team: Spread, block: f64) -> Cost {
    let (_, remote) = team.peers();
    let windows = remote.div_ceil(WINDOW).max(1);
    model.fan_out(team.shifted(1).alone(), remote.div_ceil(windows), block) * windows
}
