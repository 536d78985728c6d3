//! Whole vectors among the ranks of a host, in stages that follow its [tree](crate::host_tree).
//!
//! Every fold takes the members in their order, so a tree of subtrees gives the canonical result.

use std::ops::Range;

use crate::call::{Call, Operands};
use crate::cost::{Cost, Load, Model};
use crate::host_tree::Tier;
use crate::patterns::stage::{Size, stage};
use crate::script::Script;
use crate::step::{Operand, Region};

/// Reduces to the unit's [leader](crate::host_tree::HostTree::leader), and returns where this
/// rank's last partial result lies.
pub(crate) fn reduce(script: &mut Script, call: &Call, root: usize, operands: Operands) -> Region {
    let (tree, Operands { mut mine, result }) = (call.host(), operands);
    let (team, leader) = (tree.team, tree.leader(root));
    let holder = |group: Range<usize>| if group.contains(&leader) { leader } else { group.start };
    for (tier, fan) in tree.grouping.tiers().map(|tier| tier.fan).enumerate() {
        let (below, above) = (tree.group(tier, team.me), tree.group(tier + 1, team.me));
        let (holds, parent) = (holder(below.clone()) == team.me, holder(above.clone()));
        let folds = parent == team.me && below != above;
        let size = Size { longest: mine.len, slots: 1, folded: if folds { fan - 1 } else { 0 } };
        stage(script, call, size, |stage| {
            if folds {
                let members = tree.siblings(tier).map(holder);
                stage.fold(result, members.map(|member| operand(call, team.rank(member), mine)));
            } else if holds && parent != team.me {
                stage.post(team.rank(parent), 0, mine);
            }
        });
        if folds {
            mine = result;
        }
    }
    mine
}

pub(crate) fn reduce_cost(model: &Model) -> Cost {
    let cost = |tier: Tier| model.stage(tier.level, Load::fan_in(tier.fan, model.bytes).folded());
    model.grouping().tiers().map(cost).sum()
}

/// Copies `data` from the unit's leader. One post serves all: caches share what is only read.
pub(crate) fn bcast(script: &mut Script, call: &Call, root: usize, data: Region) {
    let tree = call.host();
    if tree.grouping.unit_ranks() == 1 {
        return;
    }
    let (team, leader) = (tree.team, tree.leader(root));
    stage(script, call, Size { longest: data.len, slots: 1, folded: 0 }, |stage| {
        if team.me == leader {
            team.others().for_each(|member| stage.post(team.rank(member), 0, data));
        } else {
            stage.read(team.rank(leader), 0, data);
        }
    });
}

pub(crate) fn bcast_cost(model: &Model, bytes: f64) -> Cost {
    model.flat_stage(Load::fan_out(model.grouping().unit_ranks(), bytes))
}

/// Gives every member the reduction. In each tier a rank folds one post from each sibling group,
/// all of whose ranks hold that group's total.
pub(crate) fn allreduce(script: &mut Script, call: &Call, operands: Operands) {
    let (tree, Operands { mut mine, result }) = (call.host(), operands);
    let team = tree.team;
    for (tier, fan) in tree.grouping.tiers().map(|tier| tier.fan).enumerate() {
        let own = tree.group(tier, team.me);
        let offset = team.me - own.start;
        // A group's last rank also serves those beyond its offset in longer groups.
        let end = if team.me + 1 == own.end { team.len } else { offset + 1 };
        stage(script, call, Size { longest: mine.len, slots: 1, folded: fan - 1 }, |stage| {
            for group in tree.siblings(tier).filter(|group| *group != own) {
                let readers = group.take(end).skip(offset);
                readers.for_each(|reader| stage.post(team.rank(reader), 0, mine));
            }
            let members =
                tree.siblings(tier).map(|group| (group.start + offset).min(group.end - 1));
            stage.fold(result, members.map(|member| operand(call, team.rank(member), mine)));
        });
        mine = result;
    }
    script.copy(result, mine);
}

pub(crate) fn allreduce_cost(model: &Model) -> Cost {
    let cost = |tier: Tier| model.stage(tier.level, Load::shared(tier.fan, model.bytes).folded());
    model.grouping().tiers().map(cost).sum()
}

/// Gives each member the reduction over those before it, and over itself too if `inclusive`.
pub(crate) fn scan(script: &mut Script, call: &Call, inclusive: bool, operands: Operands) {
    let (team, Operands { mine, result }) = (call.host().team, operands);
    stage(script, call, Size { longest: mine.len, slots: 1, folded: team.me }, |stage| {
        (team.me + 1..team.len).for_each(|member| stage.post(team.rank(member), 0, mine));
        let members = 0..team.me + usize::from(inclusive);
        if !members.is_empty() {
            stage.fold(result, members.map(|member| operand(call, team.rank(member), mine)));
        }
    });
}

pub(crate) fn scan_cost(model: &Model) -> Cost {
    let members = model.grouping().unit_ranks();
    let all_reads = members * (members - 1) / 2;
    model.flat_stage(Load { all_reads, ..Load::fan_in(members, model.bytes).folded() })
}

fn operand(call: &Call, rank: usize, mine: Region) -> Operand {
    if rank == call.rank { Operand::Own(mine) } else { Operand::Posted { from: rank, slot: 0 } }
}
