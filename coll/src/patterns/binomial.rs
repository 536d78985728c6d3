//! The canonical tree with any root: each subtree is held by the root if it is in it, and otherwise
//! by its first member. A subtree's members are consecutive, and so are their blocks.

use std::ops::Range;

use crate::Region;
use crate::call::Operands;
use crate::cost::{Cost, Model, Spread};
use crate::patterns::combine::Inbox;
use crate::script::Script;
use crate::team::{Team, ceil_log2};

/// Two sibling subtrees, one of which this member holds.
struct Merge {
    mine: Range<usize>,
    theirs: Range<usize>,
    /// The rank that holds `theirs`.
    peer: usize,
    /// Whether this member holds their union.
    keeps: bool,
}

/// The merges that this member takes part in, from the leaves up.
fn merges(team: Team, root: usize) -> impl DoubleEndedIterator<Item = Merge> {
    let holder = move |tree: &Range<usize>| if tree.contains(&root) { root } else { tree.start };
    let subtree = move |member: usize, level: u32| {
        let start = member >> level << level;
        start..team.len.min(start + (1 << level))
    };
    (0..ceil_log2(team.len)).filter_map(move |level| {
        let (mine, theirs) = (subtree(team.me, level), subtree(team.me ^ (1 << level), level));
        (holder(&mine) == team.me && !theirs.is_empty()).then(|| Merge {
            peer: team.rank(holder(&theirs)),
            keeps: holder(&subtree(team.me, level + 1)) == team.me,
            mine,
            theirs,
        })
    })
}

/// The members of the largest subtree that this one holds.
pub(crate) fn subtree(team: Team, root: usize) -> Range<usize> {
    merges(team, root).find(|merge| !merge.keeps).map_or(0..team.len, |merge| merge.mine)
}

/// Reduces along the canonical tree, and returns where this member's last partial result lies.
pub(crate) fn reduce(
    script: &mut Script,
    team: Team,
    root: usize,
    mut operands: Operands,
) -> Region {
    for merge in merges(team, root) {
        if !merge.keeps {
            script.round(|round| round.send(merge.peer, operands.mine));
            break;
        }
        let side = usize::from(merge.mine.start > merge.theirs.start);
        Inbox::with(script, 2, side, operands, |script, inbox| {
            script.round(|round| {
                round.receive(merge.peer, inbox.of(1 - side));
                inbox.combine(round);
            });
        });
        operands.mine = operands.result;
    }
    operands.mine
}

/// Collects the blocks at the root. `place` says where a run of them lies at this member.
pub(crate) fn gather(
    script: &mut Script,
    team: Team,
    root: usize,
    place: impl Fn(Range<usize>) -> Region,
) {
    script.round(|round| {
        for merge in merges(team, root).filter(|merge| merge.keeps) {
            round.receive(merge.peer, place(merge.theirs));
        }
    });
    if let Some(merge) = merges(team, root).find(|merge| !merge.keeps) {
        script.round(|round| round.send(merge.peer, place(merge.mine)));
    }
}

/// The reverse of [`gather`].
pub(crate) fn scatter(
    script: &mut Script,
    team: Team,
    root: usize,
    place: impl Fn(Range<usize>) -> Region,
) {
    if let Some(merge) = merges(team, root).find(|merge| !merge.keeps) {
        script.round(|round| round.receive(merge.peer, place(merge.mine)));
    }
    script.round(|round| {
        for merge in merges(team, root).rev().filter(|merge| merge.keeps) {
            round.send(merge.peer, place(merge.theirs));
        }
    });
}

/// The cost of a gather or scatter.
pub(crate) fn cost(model: &Model, team: Spread, block: f64) -> Cost {
    let round = |level: u32| {
        let blocks = (team.len - (1 << level)).min(1 << level);
        model.fan_out(team.within(2 << level).alone(), 1, blocks as f64 * block)
    };
    (0..ceil_log2(team.len)).map(round).sum()
}
