//! Calls and layouts that several tests use.

use std::sync::Arc;

use ripstop_coll::checker::Part;
use ripstop_coll::{
    Blocks, Candidate, Collective, Layout, Link, Place, Root, Tuning, Vector, explain,
};

/// Elements of this size divide no segment or piece.
pub const ELEMENT: usize = 12;

/// A collective, as each rank calls it.
pub type Calls = Vec<Collective>;

/// Whether to run the sweeps whole, as `make test-simulator` does.
pub fn exhaustive() -> bool {
    std::env::var_os("RIPSTOP_TEST_EXHAUSTIVE").is_some()
}

/// The candidate that prints as `name`.
pub fn candidate(name: &str, call: &Collective, layout: &Layout, link: Link) -> Candidate {
    let candidates = explain(call, layout, &Tuning { link, ..Tuning::default() }).candidates;
    candidates.into_iter().find(|candidate| candidate.to_string() == name).unwrap()
}

pub fn vector(count: usize, commutative: bool) -> Vector {
    Vector { count, element_bytes: ELEMENT, commutative }
}

pub fn allreduce(bytes: usize) -> Collective {
    Collective::Allreduce {
        vector: Vector { count: bytes / 4, element_bytes: 4, commutative: true },
    }
}

/// The layout of ranks on these hosts.
pub fn on_hosts(hosts: impl IntoIterator<Item = usize>) -> Layout {
    Layout::new(
        &hosts.into_iter().map(|host| Place { host, ..Place::default() }).collect::<Vec<_>>(),
    )
}

/// Uneven lengths of up to `unit` times 4, some of them 0.
pub fn ragged(unit: usize, index: usize) -> usize {
    unit * ((index * 7 + 3) % 5)
}

pub fn varying(ranks: usize, len: impl Fn(usize) -> usize) -> Blocks {
    Blocks::Varying((0..ranks).map(len).collect())
}

/// Gather and scatter, plain and v, with the arguments that a rank does not use set to nonsense.
pub fn rooted(ranks: usize, root: usize, unit: usize) -> Vec<Calls> {
    let arguments = |is_varying, rank| match (is_varying, rank == root) {
        (false, true) => (unit, Blocks::Uniform(unit)),
        (false, false) => (unit, Blocks::Uniform(12_345)),
        (true, true) => (ragged(unit, rank), varying(ranks, |rank| ragged(unit, rank))),
        (true, false) => (ragged(unit, rank), Blocks::Varying(Arc::new([]))),
    };
    let root = Root::Rank(root);
    let mut all = Vec::new();
    for is_varying in [false, true] {
        let each = || (0..ranks).map(|rank| arguments(is_varying, rank));
        all.push(each().map(|(own, blocks)| Collective::Gather { own, blocks, root }).collect());
        all.push(each().map(|(own, blocks)| Collective::Scatter { own, blocks, root }).collect());
    }
    all
}

/// Whether MPI lets `rank` make this call in place.
pub fn may_be_in_place(collective: &Collective, rank: usize) -> bool {
    match collective {
        Collective::Barrier | Collective::Bcast { .. } | Collective::Neighbours { .. } => false,
        Collective::Reduce { root, .. }
        | Collective::Gather { root, .. }
        | Collective::Scatter { root, .. } => *root == Root::Rank(rank),
        _ => true,
    }
}

/// All ranks' parts, with this candidate.
pub fn parts(
    candidate: &Candidate,
    calls: &[Collective],
    in_place: bool,
    layout: &Layout,
) -> Vec<Part> {
    let part = |(rank, call)| {
        let in_place = in_place && may_be_in_place(call, rank);
        Part::new(call, in_place, &candidate.plan(call, in_place, rank, layout))
    };
    calls.iter().enumerate().map(part).collect()
}
