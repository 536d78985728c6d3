//! A host's ranks cut a vector into slices, and each reduces some of them for the whole host.
//!
//! Where all groups are alike this goes tier by tier, so that most bytes stay within a cache.
//! Elsewhere it is one stage among all the host's ranks.

use std::ops::Range;

use crate::call::{Call, Operands};
use crate::cost::{Cost, Load, Model};
use crate::cut::{self, Cut};
use crate::host_tree::{Grouping, HostTree, Tier};
use crate::patterns::stage::{Size, slot_for, stage};
use crate::script::Script;
use crate::step::{Operand, Region};
use crate::team::Team;

/// The slices of one segment, and who carries them.
#[derive(Clone, Copy)]
pub(crate) struct Slicing<'a, C> {
    call: &'a Call,
    tree: HostTree<'a>,
    by_tiers: bool,
    slices: usize,
    cut: C,
    /// No slice is longer.
    longest: usize,
}

/// `bytes` in as many slices as the call has rails.
pub(crate) fn into_rails(call: &Call, bytes: usize) -> Slicing<'_, impl Cut> {
    let (cut, longest) = cut::by_lines(bytes, call.element_bytes, call.width);
    let tree = call.host();
    Slicing { call, tree, by_tiers: tree.grouping.is_even(), slices: call.width, cut, longest }
}

/// A slice for each rank of the communicator, carried as [`Layout::rail`](crate::Layout::rail) says.
pub(crate) fn into_blocks<C: Cut>(call: &Call, cut: C, longest: usize) -> Slicing<'_, C> {
    Slicing { call, tree: call.host(), by_tiers: false, slices: call.layout.ranks(), cut, longest }
}

impl<C: Cut> Slicing<'_, C> {
    /// Reduces this rank's [slices](Self::carried) into their place in the result, and returns the
    /// vector in which they then lie.
    pub(crate) fn reduce_scatter(self, script: &mut Script, operands: Operands) -> Region {
        let (team, Operands { mut mine, result }) = (self.tree.team, operands);
        let (mut stride, mut first) = (1, 0);
        for fan in self.fans() {
            let (me, span) = (team.me / stride % fan, team.len / stride / fan);
            let peer = |other| team.rank(team.me - me * stride + other * stride);
            let share = |whole, other: usize| {
                let start = first + other * span;
                self.cut.run(whole, self.slices_at(start..start + span))
            };
            // A single slice has a single reader.
            let slots = if self.slices == 1 { 1 } else { fan - 1 };
            let slot = |poster, reader| slot_for(poster, reader).min(slots - 1);
            let longest = self.longest_of(span).min(mine.len);
            stage(script, self.call, Size { longest, slots, folded: fan - 1 }, |stage| {
                for other in (0..fan).filter(|&other| other != me && share(mine, other).len > 0) {
                    stage.post(peer(other), slot(me, other), share(mine, other));
                }
                let operand = |other| match other == me {
                    true => Operand::Own(share(mine, me)),
                    false => Operand::Posted { from: peer(other), slot: slot(other, me) },
                };
                if share(mine, me).len > 0 {
                    stage.fold(share(result, me), (0..fan).map(operand));
                }
            });
            (mine, stride, first) = (result, stride * fan, first + me * span);
        }
        mine
    }

    /// Runs `finish` on each of this rank's slices at once, with the team that carries it elsewhere.
    pub(crate) fn on_rails(
        self,
        script: &mut Script,
        operands: Operands,
        finish: impl Fn(&mut Script, Team, Operands),
    ) {
        script.together(self.carried(self.tree.team.me), |script, slice| {
            let rail = self.tree.grouping.rail(self.call.rank, slice, self.slices);
            let [mine, result] =
                [operands.mine, operands.result].map(|whole| self.cut.block(whole, slice));
            finish(script, rail, Operands { mine, result });
        });
    }

    /// Copies every member's slices of `data` to the members that `collects`.
    pub(crate) fn gather(
        self,
        script: &mut Script,
        data: Region,
        collects: impl Fn(usize) -> bool,
    ) {
        if self.tree.grouping.unit_ranks() == 1 {
            return;
        }
        let team = self.tree.team;
        let share = |member| self.cut.run(data, self.carried(member));
        let size = Size { longest: self.longest_of(1).min(data.len), slots: 1, folded: 0 };
        stage(script, self.call, size, |stage| {
            let own = share(team.me);
            for member in team.others() {
                if own.len > 0 && collects(team.rank(member)) {
                    stage.post(team.rank(member), 0, own);
                }
                if collects(self.call.rank) && share(member).len > 0 {
                    stage.read(team.rank(member), 0, share(member));
                }
            }
        });
    }

    /// The slices that a member ends up with. The lowest tier makes the coarsest cut, so a
    /// member's position along the vector is its number with the digits reversed.
    pub(crate) fn carried(self, member: usize) -> Range<usize> {
        let reverse = |(position, rest), fan| (position * fan + rest % fan, rest / fan);
        let (position, _) = self.fans().fold((0, member), reverse);
        self.slices_at(position..position + 1)
    }

    fn slices_at(self, positions: Range<usize>) -> Range<usize> {
        let first = |position: usize| (position * self.slices).div_ceil(self.tree.team.len);
        first(positions.start)..first(positions.end)
    }

    /// The most bytes at so many positions in a row.
    fn longest_of(self, positions: usize) -> usize {
        (positions * self.slices).div_ceil(self.tree.team.len) * self.longest
    }

    fn fans(self) -> impl Iterator<Item = usize> {
        let tiers = self.tree.grouping.tiers().filter(move |_| self.by_tiers).map(|tier| tier.fan);
        tiers.chain(Some(self.tree.team.len).filter(|&len| len > 1 && !self.by_tiers))
    }
}

/// How many segments' worth of scratch the folds need without slots.
pub(crate) fn scratch_copies(grouping: Grouping, rails: usize) -> usize {
    let fan = if grouping.is_even() { grouping.widest() } else { grouping.unit_ranks() };
    if grouping.is_even() && rails >= fan { 1 } else { fan.div_ceil(rails) + 1 }
}

pub(crate) fn reduce_scatter_cost(model: &Model, slices: usize) -> Cost {
    let grouping = model.grouping();
    if !grouping.is_even() {
        return flat_cost(model, slices, model.bytes);
    }
    let (mut bytes, mut slices) = (model.bytes, slices);
    let cost = |Tier { fan, level }| {
        let readers = fan.min(slices);
        (bytes, slices) = (bytes / readers as f64, slices.div_ceil(readers));
        model.stage(level, Load::personal(fan, readers, bytes).folded())
    };
    grouping.tiers().map(cost).sum()
}

/// The cost of a reduce-scatter in one stage.
pub(crate) fn flat_cost(model: &Model, slices: usize, bytes: f64) -> Cost {
    let members = model.grouping().unit_ranks();
    let readers = members.min(slices);
    model.flat_stage(Load::personal(members, readers, bytes / readers as f64).folded())
}

/// The cost of a gather to so many `readers`.
pub(crate) fn gather_cost(model: &Model, slices: usize, readers: usize) -> Cost {
    let (members, slice) = (model.grouping().unit_ranks(), model.bytes / slices as f64);
    let reads = slices.min(members - 1);
    let load = match readers > 1 && slices > 1 {
        true => Load::shared(members, slice),
        false => Load::fan_in(members, slice),
    };
    model.flat_stage(Load { reads, all_posts: slices, all_reads: readers * reads, ..load })
}
