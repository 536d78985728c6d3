//! What MPI says that each collective gives a rank. It shares nothing with the algorithms.

use std::ops::Range;

use super::world::World;
use crate::{Blocks, Collective, Region, Root, Space};

/// A rank's buffers before and after a collective.
pub(super) struct Meaning {
    /// Where its contribution lies.
    pub(super) given: Region,
    pub(super) wanted: Vec<Want>,
    /// How much of `Output` may be written.
    pub(super) writable: usize,
    pub(super) element_bytes: usize,
    pub(super) commutative: bool,
}

/// `region` holds the reduction of the contributions of `ranks`, from their byte `origin` on.
pub(super) struct Want {
    pub(super) region: Region,
    pub(super) ranks: Range<usize>,
    pub(super) origin: usize,
}

pub(super) fn of(world: &World, rank: usize) -> Meaning {
    let part = world.parts[rank];
    let (group, sources) = (world.group(rank), world.sources(rank));
    let me = rank - group.start;
    let start = |len| Region::new(if part.in_place { Space::Output } else { Space::Input }, 0..len);
    let nothing = start(0);
    let result = |len, ranks, origin| vec![Want { region: output(0..len), ranks, origin }];
    let from_each = |blocks: &Blocks, origin: &dyn Fn(usize) -> usize| {
        let want = |(index, source)| Want {
            region: output(block(blocks, index)),
            ranks: source..source + 1,
            origin: origin(source),
        };
        sources.clone().enumerate().map(want).collect()
    };
    let own_block =
        |own, blocks| if part.in_place { output(block(blocks, me)) } else { start(own) };

    // On an intercommunicator the root's group contributes nothing, and gets nothing from the root.
    let root = match part.collective.root() {
        Some(Root::Rank(root)) => Some(sources.start + root),
        _ => None,
    };
    let is_root = root == Some(rank) || part.collective.root() == Some(Root::Here);

    let (given, wanted) = match (&part.collective, root) {
        (Collective::Bcast { bytes, .. }, _) if is_root => (output(0..*bytes), vec![]),
        (Collective::Bcast { bytes, .. }, Some(root)) => {
            (nothing, result(*bytes, root..root + 1, 0))
        }
        (Collective::Reduce { vector, .. }, _) => {
            let bytes = vector.count * vector.element_bytes;
            let wanted = if is_root { result(bytes, sources.clone(), 0) } else { vec![] };
            (root.map_or(nothing, |_| start(bytes)), wanted)
        }
        (
            Collective::Allreduce { vector }
            | Collective::Scan { vector }
            | Collective::Exscan { vector },
            _,
        ) => {
            let bytes = vector.count * vector.element_bytes;
            let ranks = match part.collective {
                Collective::Scan { .. } => 0..rank + 1,
                Collective::Exscan { .. } => 0..rank,
                _ => sources.clone(),
            };
            (start(bytes), if ranks.is_empty() { vec![] } else { result(bytes, ranks, 0) })
        }
        (Collective::ReduceScatter { blocks, .. }, _) => {
            let mine = block(blocks, me);
            (start(total(blocks, group.len())), result(mine.len(), sources.clone(), mine.start))
        }
        (Collective::Gather { own, blocks, .. }, _) if is_root => {
            (root.map_or(nothing, |_| own_block(*own, blocks)), from_each(blocks, &|_| 0))
        }
        (Collective::Gather { own, .. }, Some(_)) => (start(*own), vec![]),
        (Collective::Scatter { own, blocks, .. }, _) if is_root => {
            let keeps = root.is_some() && !part.in_place;
            let wanted = keeps.then(|| result(*own, rank..rank + 1, block(blocks, me).start));
            (Region::new(Space::Input, 0..total(blocks, sources.len())), wanted.unwrap_or_default())
        }
        (Collective::Scatter { own, .. }, Some(root)) => {
            (nothing, result(*own, root..root + 1, block(sent_by(world, root), me).start))
        }
        (Collective::Allgather { own, blocks }, _) => {
            (own_block(*own, blocks), from_each(blocks, &|_| 0))
        }
        (Collective::Alltoall { receive, .. }, _) => (
            start(total(sent_by(world, rank), sources.len())),
            from_each(receive, &|source| block(sent_by(world, source), me).start),
        ),
        (Collective::Neighbours { sends, receives }, _) => {
            let end = sends.iter().map(|(_, data)| data.end()).max();
            (start(end.unwrap_or(0)), from_neighbours(world, rank, receives))
        }
        _ => (nothing, vec![]),
    };

    let (element_bytes, commutative) = operation(&part.collective);
    let mut writable = wanted.iter().map(|want: &Want| want.region.end()).max().unwrap_or(0);
    if part.in_place && matches!(part.collective, Collective::ReduceScatter { .. }) {
        writable = given.len;
    }
    Meaning { given, wanted, writable, element_bytes, commutative }
}

/// The k-th receive from a peer gets that peer's k-th send to this rank.
fn from_neighbours(world: &World, rank: usize, receives: &[(Option<usize>, Region)]) -> Vec<Want> {
    let want = |(index, &(peer, region)): (usize, &(Option<usize>, Region))| {
        let source = peer?;
        let Collective::Neighbours { sends, .. } = &world.parts[source].collective else {
            return None;
        };
        let earlier = receives[..index].iter().filter(|(other, _)| *other == peer).count();
        let (_, data) = sends.iter().filter(|(to, _)| *to == Some(rank)).nth(earlier)?;
        Some(Want { region, ranks: source..source + 1, origin: data.offset })
    };
    receives.iter().enumerate().filter_map(want).collect()
}

/// The blocks that a rank hands out.
fn sent_by<'a>(world: &World<'a>, rank: usize) -> &'a Blocks {
    let part = world.parts[rank];
    match &part.collective {
        Collective::Alltoall { receive, .. } if part.in_place => receive,
        Collective::Alltoall { send: blocks, .. } | Collective::Scatter { blocks, .. } => blocks,
        _ => &Blocks::Uniform(0),
    }
}

fn operation(collective: &Collective) -> (usize, bool) {
    match *collective {
        Collective::Reduce { vector, .. }
        | Collective::Allreduce { vector }
        | Collective::Scan { vector }
        | Collective::Exscan { vector } => (vector.element_bytes, vector.commutative),
        Collective::ReduceScatter { element_bytes, commutative, .. } => {
            (element_bytes, commutative)
        }
        _ => (1, false),
    }
}

fn output(bytes: Range<usize>) -> Region {
    Region::new(Space::Output, bytes)
}

fn block(blocks: &Blocks, index: usize) -> Range<usize> {
    total(blocks, index)..total(blocks, index + 1)
}

fn total(blocks: &Blocks, count: usize) -> usize {
    match blocks {
        Blocks::Uniform(len) => count * len,
        Blocks::Varying(lens) => lens[..count].iter().sum(),
    }
}
