//! Up from a host's ranks to its leader, by cache and then NUMA node, and down again.

use crate::Region;
use crate::call::Operands;
use crate::cost::{Cost, Model};
use crate::layout::Level;
use crate::patterns::knomial;
use crate::script::Script;
use crate::team::Team;

/// A rank's teams at each level, as [`crate::Layout::ladder`] gives them.
pub(crate) type Ladder<'a> = [Option<Team<'a>>; 4];

/// The team of hosts' leaders, if this rank is one.
pub(crate) fn leaders<'a>(ladder: &Ladder<'a>) -> Option<Team<'a>> {
    ladder[Level::Network as usize]
}

/// Reduces to the host's leader, and returns where this rank's last partial result lies.
pub(crate) fn reduce(script: &mut Script, ladder: &Ladder, mut operands: Operands) -> Region {
    for team in in_host(ladder) {
        operands.mine = knomial::reduce(script, team, radix(operands.mine.len), operands);
    }
    operands.mine
}

/// Broadcasts from the host's leader.
pub(crate) fn bcast(script: &mut Script, ladder: &Ladder, data: Region) {
    for team in in_host(ladder).rev() {
        knomial::bcast(script, team, radix(data.len), data);
    }
}

pub(crate) fn reduce_cost(model: &Model) -> Cost {
    let radix = radix(model.bytes as usize);
    let cost = |level| knomial::reduce_cost(model, model.level(level, 1), radix);
    Level::IN_HOST.into_iter().map(cost).sum()
}

pub(crate) fn bcast_cost(model: &Model, bytes: f64) -> Cost {
    let cost =
        |level| knomial::bcast_cost(model, model.level(level, 1), radix(bytes as usize), bytes);
    Level::IN_HOST.into_iter().map(cost).sum()
}

/// The radix of a tree in shared memory: wide while a payload takes less time than its flag.
pub(crate) fn radix(bytes: usize) -> usize {
    if bytes <= 256 { 4 } else { 2 }
}

fn in_host<'a>(ladder: &Ladder<'a>) -> impl DoubleEndedIterator<Item = Team<'a>> {
    Level::IN_HOST.into_iter().filter_map(|level| ladder[level as usize])
}
