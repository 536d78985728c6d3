//! Cuts a graph into parts of given sizes, by halving it again and again.
//!
//! One half is grown from a seed, always by the node that adds least to the cut. Pairs of nodes then
//! change sides as in Fiduccia and Mattheyses's method. It takes about `e log n log p` steps for `e`
//! edges, `n` nodes and `p` parts.

use std::cmp::Reverse;
use std::collections::BTreeSet;

/// How often the halves are gone over.
const PASSES: usize = 4;
/// A pass ends after so many swaps that have not beaten its best.
const PATIENCE: usize = 32;

/// An undirected graph: each node's neighbours, with the weight of the edge to each.
pub(super) struct Links(Vec<Vec<(usize, i64)>>);

impl Links {
    pub(super) fn new(nodes: usize, edges: impl Iterator<Item = (usize, usize, usize)>) -> Self {
        let mut links = vec![Vec::new(); nodes];
        for (a, b, weight) in edges.filter(|(a, b, _)| a != b) {
            // No sum of such weights overflows.
            let weight = weight.min(i32::MAX as usize) as i64;
            links[a].push((b, weight));
            links[b].push((a, weight));
        }
        Self(links)
    }

    /// The weight of the edges between nodes of different parts.
    pub(super) fn cut<P: PartialEq>(&self, parts: &[P]) -> i64 {
        let crossing = self.0.iter().zip(parts).flat_map(|(links, part)| {
            links.iter().filter(move |(other, _)| parts[*other] != *part)
        });
        crossing.map(|(_, weight)| weight).sum::<i64>() / 2
    }

    /// The graph among these nodes, which are in ascending order, numbered by their places there.
    fn among(&self, nodes: &[usize]) -> Self {
        let kept = |&(other, weight)| Some((nodes.binary_search(&other).ok()?, weight));
        Self(nodes.iter().map(|&node| self.0[node].iter().filter_map(kept).collect()).collect())
    }
}

/// The part of each node. `sizes` add up to their number, and none is 0.
pub(super) fn deal(links: &Links, sizes: &[usize]) -> Vec<usize> {
    let mut parts = vec![0; links.0.len()];
    if sizes.len() > 1 {
        let (lower, upper) = sizes.split_at(sizes.len() / 2);
        let is_lower = halve(links, lower.iter().sum());
        for (side, sizes, first) in [(true, lower, 0), (false, upper, lower.len())] {
            let nodes = Vec::from_iter((0..parts.len()).filter(|&node| is_lower[node] == side));
            let within = deal(&links.among(&nodes), sizes);
            nodes.iter().zip(within).for_each(|(&node, part)| parts[node] = first + part);
        }
    }
    parts
}

/// Whether each node is in the half that has `size` of them.
fn halve(links: &Links, size: usize) -> Vec<bool> {
    let nodes = links.0.len();
    let grow = |seed| {
        let mut halves = Halves::new(links, vec![false; nodes]);
        halves.shift(seed);
        (1..size).for_each(|_| _ = halves.shift_best(false));
        improve(links, halves.sides)
    };
    let tries = [0, nodes / 2, nodes - 1].map(grow);
    tries.into_iter().min_by_key(|sides| links.cut(sides)).expect("there are three")
}

fn improve(links: &Links, mut sides: Vec<bool>) -> Vec<bool> {
    for _ in 0..PASSES {
        let mut halves = Halves::new(links, sides.clone());
        let (mut swaps, mut gain, mut best) = (Vec::new(), 0, (0, 0));
        while swaps.len() < best.1 + PATIENCE
            && let Some((one, first_gain)) = halves.shift_best(true)
            && let Some((other, second_gain)) = halves.shift_best(false)
        {
            swaps.push([one, other]);
            gain += first_gain + second_gain;
            if gain > best.0 {
                best = (gain, swaps.len());
            }
        }
        if best.1 == 0 {
            break;
        }
        swaps[..best.1].iter().flatten().for_each(|&node| sides[node] ^= true);
    }
    sides
}

/// Two sides, which each node may change once.
struct Halves<'a> {
    links: &'a Links,
    sides: Vec<bool>,
    /// By how much each node's move would lighten the cut.
    gains: Vec<i64>,
    /// Those of each side that have not moved, the best first.
    unmoved: [BTreeSet<(Reverse<i64>, usize)>; 2],
}

impl<'a> Halves<'a> {
    fn new(links: &'a Links, sides: Vec<bool>) -> Self {
        let (mut gains, mut unmoved) = (Vec::new(), [BTreeSet::new(), BTreeSet::new()]);
        for (node, (links, &side)) in links.0.iter().zip(&sides).enumerate() {
            let gain = |&(other, weight): &(usize, i64)| {
                if sides[other] == side { -weight } else { weight }
            };
            gains.push(links.iter().map(gain).sum());
            unmoved[usize::from(side)].insert((Reverse(gains[node]), node));
        }
        Self { links, sides, gains, unmoved }
    }

    /// Moves the best node of a side, and gives it with its gain.
    fn shift_best(&mut self, side: bool) -> Option<(usize, i64)> {
        let &(Reverse(gain), node) = self.unmoved[usize::from(side)].first()?;
        self.shift(node);
        Some((node, gain))
    }

    fn shift(&mut self, node: usize) {
        self.unmoved[usize::from(self.sides[node])].remove(&(Reverse(self.gains[node]), node));
        self.sides[node] ^= true;
        for &(other, weight) in &self.links.0[node] {
            let (side, gain) = (self.sides[other], &mut self.gains[other]);
            let unmoved = &mut self.unmoved[usize::from(side)];
            if unmoved.remove(&(Reverse(*gain), other)) {
                *gain += if side == self.sides[node] { -2 * weight } else { 2 * weight };
                unmoved.insert((Reverse(*gain), other));
            }
        }
    }
}
