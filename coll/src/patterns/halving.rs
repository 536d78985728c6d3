//! Reduce-scatter along the canonical tree, by recursive halving, and the ways back.
//!
//! The binary digits of p split the members into cubes of falling size, each a subtree: 13 is
//! 8 + 4 + 1. In a cube, neighbours swap halves of what they hold, nearest first. Then each cube
//! hands its pieces to the next larger one, so that the largest ends up with the whole result.
//! Every subtree is thus combined by its own members.

use std::ops::Range;

use crate::Region;
use crate::call::Operands;
use crate::cost::{Cost, Model, Route, Spread};
use crate::cut::Cut;
use crate::script::Script;
use crate::team::Team;

/// A team, and the vector that it halves.
#[derive(Clone, Copy)]
pub(crate) struct Halving<'a, C> {
    pub(crate) team: Team<'a>,
    pub(crate) cut: C,
    /// The number of blocks in the cut.
    pub(crate) blocks: usize,
}

/// `1 << depth` members from `base` on.
#[derive(Clone, Copy)]
struct Cube {
    base: usize,
    depth: u32,
}

impl Cube {
    fn of(member: usize, len: usize) -> Cube {
        let depth = (member ^ len).ilog2();
        Cube { base: member >> depth << depth, depth }
    }

    fn size(self) -> usize {
        1 << self.depth
    }

    fn smaller(self, len: usize) -> Option<Cube> {
        let next = self.base + self.size();
        (next < len).then(|| Cube::of(next, len))
    }

    fn larger(self, len: usize) -> Option<Cube> {
        self.base.checked_sub(1).map(|last| Cube::of(last, len))
    }

    /// The member whose piece holds the piece of `member`, which is in a larger cube.
    fn counterpart(self, member: usize) -> usize {
        self.base + member % self.size()
    }

    /// The members whose pieces make up the piece of `member`, which is in the cube `smaller`.
    fn counterparts(self, member: usize, smaller: Cube) -> impl Iterator<Item = usize> {
        (self.base + member - smaller.base..self.base + self.size()).step_by(smaller.size())
    }
}

impl<C: Cut> Halving<'_, C> {
    /// Leaves [`Self::final_blocks`] reduced, in their place in the result.
    pub(crate) fn reduce_scatter(self, script: &mut Script, operands: Operands) {
        let (team, me) = (self.team, self.team.me);
        let Operands { mut mine, result } = operands;
        if team.len == 1 {
            return script.copy(result, mine);
        }
        let cube = Cube::of(me, team.len);
        let most = if cube.depth == 0 { 0 } else { self.piece(result, me, 1).len };
        script.with_scratch(most, |script, incoming| {
            script.rounds(cube.depth as usize, |round, level| {
                let (partner, depth) = (me ^ (1 << level), level as u32 + 1);
                let source = if level == 0 { mine } else { result };
                let kept = self.piece(source, me, depth);
                let theirs = incoming.first(kept.len);
                round.receive(team.rank(partner), theirs);
                round.send(team.rank(partner), self.piece(source, partner, depth));
                let (left, right) = if me < partner { (kept, theirs) } else { (theirs, kept) };
                round.reduce(self.piece(result, me, depth), left, right);
            });
            if let Some(smaller) = cube.smaller(team.len) {
                script.round(|round| {
                    let kept = self.piece(result, me, cube.depth);
                    round.receive(team.rank(smaller.counterpart(me)), incoming.first(kept.len));
                    round.reduce(kept, kept, incoming.first(kept.len));
                });
            }
        });
        if cube.depth > 0 {
            mine = result;
        }
        if let Some(larger) = cube.larger(team.len) {
            script.round(|round| {
                for member in larger.counterparts(me, cube) {
                    round.send(team.rank(member), self.piece(mine, member, larger.depth));
                }
            });
        }
    }

    /// After the reduce-scatter, gives every member all of `data`.
    pub(crate) fn allgather(self, script: &mut Script, data: Region) {
        let (team, me) = (self.team, self.team.me);
        let cube = Cube::of(me, team.len);
        if let Some(larger) = cube.larger(team.len) {
            script.round(|round| {
                for member in larger.counterparts(me, cube) {
                    round.receive(team.rank(member), self.piece(data, member, larger.depth));
                }
            });
        }
        if let Some(smaller) = cube.smaller(team.len) {
            let piece = self.piece(data, me, cube.depth);
            script.round(|round| round.send(team.rank(smaller.counterpart(me)), piece));
        }
        script.rounds(cube.depth as usize, |round, index| {
            let depth = cube.depth - index as u32;
            let partner = me ^ (1 << (depth - 1));
            round.receive(team.rank(partner), self.piece(data, partner, depth));
            round.send(team.rank(partner), self.piece(data, me, depth));
        });
    }

    /// After the reduce-scatter, gives member `root` all of `data`.
    pub(crate) fn gather(self, script: &mut Script, root: usize, data: Region) {
        let (team, me) = (self.team, self.team.me);
        let largest = Cube::of(0, team.len);
        let collector = largest.counterpart(root);
        for depth in (1..=largest.depth).rev().take_while(|depth| (me ^ collector) >> depth == 0) {
            let bit = 1 << (depth - 1);
            let partner = me ^ bit;
            script.round(|round| match (me ^ collector) & bit {
                0 => round.receive(team.rank(partner), self.piece(data, partner, depth)),
                _ => round.send(team.rank(partner), self.piece(data, me, depth)),
            });
        }
        if me == collector && me != root {
            script.round(|round| round.send(team.rank(root), data));
        } else if me == root && me != collector {
            script.round(|round| round.receive(team.rank(collector), data));
        }
    }

    /// The blocks that the reduce-scatter leaves with this member.
    pub(crate) fn final_blocks(self) -> Range<usize> {
        let largest = Cube::of(0, self.team.len);
        if self.team.me < largest.size() { self.held(self.team.me, largest.depth) } else { 0..0 }
    }

    /// The member that the reduce-scatter leaves a block with.
    pub(crate) fn holder(self, block: usize) -> usize {
        let depth = self.team.len.ilog2();
        reverse_bits((((block + 1) << depth) - 1) / self.blocks, depth)
    }

    /// The blocks that a member holds after `depth` halvings.
    fn held(self, member: usize, depth: u32) -> Range<usize> {
        let index = reverse_bits(member, depth);
        (self.blocks * index) >> depth..(self.blocks * (index + 1)) >> depth
    }

    fn piece(self, whole: Region, member: usize, depth: u32) -> Region {
        self.cut.run(whole, self.held(member, depth))
    }
}

/// The lowest `count` bits, in reverse order.
fn reverse_bits(value: usize, count: u32) -> usize {
    value.reverse_bits().unbounded_shr(usize::BITS - count)
}

pub(crate) fn reduce_scatter_cost(model: &Model, team: Spread, bytes: f64) -> Cost {
    let own = |cube| halvings_cost(model, team, cube, bytes, |_, bytes| model.reduce(bytes));
    from_smallest_cube(team, own, |smaller, before, larger| {
        let (route, piece) = (team.shifted(smaller.size()), bytes / larger.size() as f64);
        let handover = model.fan_out(route, larger.size() / smaller.size(), piece);
        // Pieces that need no go-ahead travel while the larger cube is still at work.
        let arrived = match model.is_eager(piece) {
            true => (before + handover).beside(own(larger)),
            false => before.beside(own(larger)) + handover,
        };
        arrived + model.reduce(piece)
    })
}

pub(crate) fn allgather_cost(model: &Model, team: Spread, bytes: f64) -> Cost {
    let own =
        |cube| halvings_cost(model, team, cube, bytes, |route, bytes| model.landing(route, bytes));
    from_smallest_cube(team, own, |smaller, after, larger| {
        let (route, piece) = (team.shifted(smaller.size()), bytes / larger.size() as f64);
        let handover = model.fan_in(route, larger.size() / smaller.size(), piece);
        let held_up =
            if model.is_eager(piece) { model.second_message(route, 0.0) } else { handover };
        (handover + after).beside(held_up + own(larger))
    })
}

/// Folds the cubes' costs: `join` gets a cube, the cost up to it, and the next larger cube.
fn from_smallest_cube(
    team: Spread,
    own: impl Fn(Cube) -> Cost,
    join: impl Fn(Cube, Cost, Cube) -> Cost,
) -> Cost {
    let mut cube = Cube::of(team.len - 1, team.len);
    let mut cost = own(cube);
    while let Some(larger) = cube.larger(team.len) {
        (cost, cube) = (join(cube, cost, larger), larger);
    }
    cost
}

fn halvings_cost(
    model: &Model,
    team: Spread,
    cube: Cube,
    bytes: f64,
    work: impl Fn(Route, f64) -> Cost,
) -> Cost {
    let round = |depth: u32| {
        let (route, piece) = (team.within(1 << depth), bytes / (1u64 << depth) as f64);
        model.exchange(route, 1, piece).with(work(route, piece))
    };
    (1..=cube.depth).map(round).sum()
}
