//! Each collective's calls, in all their kinds.

use ripstop_coll::{Blocks, Collective, Root};

use crate::support::{Calls, ELEMENT, ragged, rooted, varying, vector};

/// Makes a collective's calls from the number of ranks and a count of elements.
pub type Family = fn(usize, usize) -> Vec<Calls>;

pub const FAMILIES: [Family; 8] =
    [allreduces, reduces, scans, reduce_scatters, bcasts, gathers, allgathers, alltoalls];

pub fn allreduces(ranks: usize, count: usize) -> Vec<Calls> {
    vec![vec![Collective::Allreduce { vector: vector(count, true) }; ranks]]
}

pub fn reduces(ranks: usize, count: usize) -> Vec<Calls> {
    let call = |root| Collective::Reduce { vector: vector(count, true), root: Root::Rank(root) };
    roots(ranks).map(|root| vec![call(root); ranks]).collect()
}

pub fn scans(ranks: usize, count: usize) -> Vec<Calls> {
    let vector = vector(count, true);
    vec![vec![Collective::Scan { vector }; ranks], vec![Collective::Exscan { vector }; ranks]]
}

pub fn reduce_scatters(ranks: usize, count: usize) -> Vec<Calls> {
    let call =
        |blocks| Collective::ReduceScatter { blocks, element_bytes: ELEMENT, commutative: true };
    both_kinds(ranks, count * ELEMENT).map(|blocks| vec![call(blocks); ranks]).into()
}

pub fn bcasts(ranks: usize, count: usize) -> Vec<Calls> {
    let call = |root| Collective::Bcast { bytes: count, root: Root::Rank(root) };
    roots(ranks).map(|root| vec![call(root); ranks]).collect()
}

pub fn gathers(ranks: usize, count: usize) -> Vec<Calls> {
    roots(ranks).flat_map(|root| rooted(ranks, root, count)).collect()
}

pub fn allgathers(ranks: usize, count: usize) -> Vec<Calls> {
    let [uniform, uneven] = both_kinds(ranks, count);
    let call = |rank| Collective::Allgather { own: ragged(count, rank), blocks: uneven.clone() };
    vec![
        vec![Collective::Allgather { own: count, blocks: uniform }; ranks],
        (0..ranks).map(call).collect(),
    ]
}

pub fn alltoalls(ranks: usize, count: usize) -> Vec<Calls> {
    let uniform =
        Collective::Alltoall { send: Blocks::Uniform(count), receive: Blocks::Uniform(count) };
    let uneven = |rank| Collective::Alltoall {
        send: varying(ranks, |to| ragged(count, 2 * rank + to)),
        receive: varying(ranks, |from| ragged(count, 2 * from + rank)),
    };
    vec![vec![uniform; ranks], (0..ranks).map(uneven).collect()]
}

pub fn barriers(ranks: usize, _: usize) -> Vec<Calls> {
    vec![vec![Collective::Barrier; ranks]]
}

fn both_kinds(ranks: usize, unit: usize) -> [Blocks; 2] {
    [Blocks::Uniform(unit), varying(ranks, |rank| ragged(unit, rank))]
}

/// Every root of a small group; otherwise one that moves with the group's size.
fn roots(ranks: usize) -> impl Iterator<Item = usize> {
    (0..ranks).filter(move |&root| ranks <= 9 || root == [0, ranks / 3, ranks - 1][ranks % 3])
}
