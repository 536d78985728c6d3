//! Collectives between the two groups of an intercommunicator.
//!
//! Neither group knows the other's layout well enough to agree on a choice, so each collective has
//! one algorithm. Vectors climb the canonical tree to a group's rank 0, cross once, and come down to
//! each host's leader, which posts them (`bridge`). Blocks go straight to their destination (`direct`).

use crate::algorithm::{Algorithm, Order};
use crate::call::{Call, Operands};
use crate::cost::Cost;
use crate::patterns::{binomial, host, knomial, pairwise};
use crate::script::{Round, Script};
use crate::segment::Segment;
use crate::{Collective, Region, Root, Space};

/// # Panics
/// For the collectives that MPI defines only within one group.
pub(super) fn algorithms(collective: &Collective) -> &'static [&'static [Algorithm]] {
    match collective {
        Collective::Barrier => const { &[&[bridge(barrier)]] },
        Collective::Bcast { .. } => const { &[&[bridge(bcast)]] },
        Collective::Reduce { .. } => const { &[&[bridge(reduce)]] },
        Collective::Allreduce { .. } => const { &[&[bridge(allreduce)]] },
        Collective::ReduceScatter { .. } => const { &[&[bridge(reduce_scatter)]] },
        Collective::Gather { .. } => const { &[&[direct(gather)]] },
        Collective::Scatter { .. } => const { &[&[direct(scatter)]] },
        Collective::Allgather { .. } => const { &[&[direct(allgather)]] },
        Collective::Alltoall { .. } => const { &[&[direct(alltoall)]] },
        Collective::Scan { .. } | Collective::Exscan { .. } | Collective::Neighbours { .. } => {
            panic!("scans and neighbourhood collectives are not defined on an intercommunicator")
        }
    }
}

const fn bridge(write: fn(&mut Script, &Call, Segment)) -> Algorithm {
    Algorithm {
        on_slots: Some("slots-bridge"),
        order: Order::Canonical,
        segment: |shape, _| shape.whole_segment(2),
        ..Algorithm::new("bridge", |_| Cost::default(), write)
    }
}

const fn direct(write: fn(&mut Script, &Call, Segment)) -> Algorithm {
    Algorithm::new("direct", |_| Cost::default(), write)
}

/// The peer that is `rank` of the remote group.
fn remote(call: &Call, rank: usize) -> usize {
    call.layout.ranks() + rank
}

fn remote_ranks(call: &Call) -> usize {
    call.layout.remote_ranks().unwrap_or(0)
}

/// Reduces this group's vectors to its rank 0, which then runs `cross` on the result.
fn climb(script: &mut Script, call: &Call, mine: Region, cross: impl FnOnce(&mut Round, Region)) {
    let result = script.scratch(mine.len);
    let reduced = binomial::reduce(script, call.everyone(), 0, Operands { mine, result });
    if call.rank == 0 {
        script.round(|round| cross(round, reduced));
    }
}

/// Broadcasts from this group's rank 0.
fn descend(script: &mut Script, call: &Call, data: Region) {
    if let Some(leaders) = call.layout.leaders(call.rank, 0) {
        knomial::bcast(script, leaders, 2, data);
    }
    host::bcast(script, call, 0, data);
}

fn trade(script: &mut Script, call: &Call, Operands { mine, result }: Operands) {
    climb(script, call, mine, |round, reduced| {
        round.receive(remote(call, 0), result);
        round.send(remote(call, 0), reduced);
    });
    descend(script, call, result);
}

fn barrier(script: &mut Script, call: &Call, _: Segment) {
    trade(script, call, Operands::SIGNAL);
}

fn allreduce(script: &mut Script, call: &Call, segment: Segment) {
    trade(script, call, call.operands(segment));
}

fn bcast(script: &mut Script, call: &Call, segment: Segment) {
    let data = segment.of(Space::Output);
    match call.collective.root() {
        Some(Root::Here) => script.round(|round| round.send(remote(call, 0), data)),
        Some(Root::Rank(root)) => {
            if call.rank == 0 {
                script.round(|round| round.receive(remote(call, root), data));
            }
            descend(script, call, data);
        }
        _ => {}
    }
}

fn reduce(script: &mut Script, call: &Call, segment: Segment) {
    let Operands { mine, result } = call.operands(segment);
    match call.collective.root() {
        Some(Root::Here) => script.round(|round| round.receive(remote(call, 0), result)),
        Some(Root::Rank(root)) => {
            climb(script, call, mine, |round, reduced| round.send(remote(call, root), reduced));
        }
        _ => {}
    }
}

/// A segment is a run of the whole vector, since the two groups cut it differently.
fn reduce_scatter(script: &mut Script, call: &Call, segment: Segment) {
    if segment.len == 0 {
        return barrier(script, call, segment);
    }
    let (start, end) = (segment.offset, segment.offset + segment.len);
    // The bytes of the vector that are both in the segment and in a rank's block.
    let share = |rank| call.blocks.start(rank).max(start)..call.blocks.start(rank + 1).min(end);
    let destination = || {
        let (bytes, block_start) = (share(call.rank), call.blocks.start(call.rank));
        Region::new(Space::Output, bytes.start - block_start..bytes.end - block_start)
    };
    let result = script.scratch(segment.len);
    let mine = segment.of(Space::Input);
    let reduced = binomial::reduce(script, call.everyone(), 0, Operands { mine, result });
    if call.rank != 0 {
        if !share(call.rank).is_empty() {
            script.round(|round| round.receive(0, destination()));
        }
        return;
    }
    let theirs = script.scratch(segment.len);
    script.round(|round| {
        round.receive(remote(call, 0), theirs);
        round.send(remote(call, 0), reduced);
    });
    let (first, last) = (call.blocks.index_at(start), call.blocks.index_at(end - 1));
    pairwise::visit_all(script, last + 1 - first, |round, index| {
        let (rank, bytes) = (first + index, share(first + index));
        match theirs.part(bytes.start - start..bytes.end - start) {
            part if part.len == 0 => {}
            part if rank == 0 => round.copy(destination(), part),
            part => round.send(rank, part),
        }
    });
}

fn gather(script: &mut Script, call: &Call, _: Segment) {
    match call.collective.root() {
        Some(Root::Here) => pairwise::visit_all(script, remote_ranks(call), |round, rank| {
            round.receive(remote(call, rank), call.blocks.block(Space::Output, rank));
        }),
        Some(Root::Rank(root)) => {
            script.round(|round| round.send(remote(call, root), call.own(Space::Input)));
        }
        _ => {}
    }
}

fn scatter(script: &mut Script, call: &Call, _: Segment) {
    match call.collective.root() {
        Some(Root::Here) => pairwise::visit_all(script, remote_ranks(call), |round, rank| {
            round.send(remote(call, rank), call.blocks.block(Space::Input, rank));
        }),
        Some(Root::Rank(root)) => {
            script.round(|round| round.receive(remote(call, root), call.own(Space::Output)));
        }
        _ => {}
    }
}

fn allgather(script: &mut Script, call: &Call, _: Segment) {
    meet_remote_group(script, call, |_| call.own(Space::Input));
}

fn alltoall(script: &mut Script, call: &Call, _: Segment) {
    meet_remote_group(script, call, |rank| call.outgoing.block(Space::Input, rank));
}

fn meet_remote_group(script: &mut Script, call: &Call, outgoing: impl Fn(usize) -> Region) {
    let larger_group = call.layout.ranks().max(remote_ranks(call));
    pairwise::meet_all(script, larger_group, call.rank, |round, pairwise::Peers { from, to }| {
        if from < remote_ranks(call) {
            round.receive(remote(call, from), call.blocks.block(Space::Output, from));
        }
        if to < remote_ranks(call) {
            round.send(remote(call, to), outgoing(to));
        }
    });
}
