//! Running each collective on short and long data, and comparing every element of its result.

use std::ops::Range;

use ripstop::{Call, Communicator, Min, Result, Sum};
use serde::Serialize;

use super::hosts::Host;
use super::links::Link;

/// The least and the most that a rank holds in a long call.
const LONG_BYTES: (usize, usize) = (64 << 10, 4 << 20);
/// Within those, a host's ranks hold what the slowest link carries in this many seconds.
const LONG_SECONDS: f64 = 0.1;
/// Calls in which a rank talks to every other are made in groups of at most this many.
const GROUP: usize = 128;
const UNTOUCHED: u64 = u64::MAX;

#[derive(Serialize)]
pub(super) struct Outcome {
    pub(super) name: &'static str,
    /// The lowest rank that got a wrong result.
    pub(super) wrong_at: Option<usize>,
}

/// Says whether this rank's result was right.
type Trial = fn(&Case<'_>) -> Result<bool>;

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// On one vector.
    Whole,
    /// On a block for each rank.
    Blocks,
    /// The same in groups.
    Pairwise,
    /// On blocks of differing lengths, in groups.
    Counts,
}

const TRIALS: [(&str, Form, Trial); 18] = [
    ("barrier", Form::Whole, |case| case.on.barrier().map(|()| true)),
    ("bcast", Form::Whole, bcast),
    ("reduce", Form::Whole, reduce),
    ("allreduce", Form::Whole, allreduce),
    ("scan", Form::Whole, scan),
    ("exscan", Form::Whole, exscan),
    ("reduce-scatter-block", Form::Blocks, reduce_scatter),
    ("reduce-scatter", Form::Counts, reduce_scatter),
    ("gather", Form::Blocks, gather),
    ("gatherv", Form::Counts, gather),
    ("scatter", Form::Blocks, scatter),
    ("scatterv", Form::Counts, scatter),
    ("allgather", Form::Blocks, allgather),
    ("allgatherv", Form::Counts, allgather),
    ("alltoall", Form::Pairwise, alltoall),
    ("alltoallv", Form::Counts, alltoall),
    ("neighbour-allgather", Form::Whole, |case| neighbours(case, false)),
    ("neighbour-alltoall", Form::Whole, |case| neighbours(case, true)),
];

/// What a rank holds in a long call, so that a slow link does not use up the check's time.
pub(super) fn long_bytes(hosts: &[Host], links: &[Link]) -> usize {
    let slowest = links.iter().map(|link| link.gb_per_s * 1e9).fold(f64::INFINITY, f64::min);
    let ranks = hosts.iter().map(|host| host.ranks.len()).max().unwrap_or(1);
    let bytes = (slowest * LONG_SECONDS / ranks as f64) as usize;
    1 << bytes.clamp(LONG_BYTES.0, LONG_BYTES.1).ilog2()
}

pub(super) fn check(world: &Communicator, long_bytes: usize) -> Result<Vec<Outcome>> {
    let elements = long_bytes / size_of::<u64>();
    // Each group takes ranks from all over the job.
    let group = world.split((world.rank() % world.size().div_ceil(GROUP)) as _, 0)?;
    let outcome = |&(name, form, trial): &(_, Form, Trial)| {
        let on = if matches!(form, Form::Whole | Form::Blocks) { world } else { &group };
        let long = if form == Form::Whole { elements } else { elements.div_ceil(on.size()) };
        let mut is_right = true;
        for count in [1, long] {
            let varies = form == Form::Counts;
            let counts = (0..on.size()).map(|rank| count + usize::from(varies) * (rank % 3));
            is_right &= trial(&Case { on, count, counts: counts.collect(), varies })?;
        }
        let lowest =
            world.allreduce_value(if is_right { u64::MAX } else { world.rank() as u64 }, Min)?;
        Ok(Outcome { name, wrong_at: (lowest != u64::MAX).then_some(lowest as usize) })
    };
    TRIALS.iter().map(outcome).collect()
}

struct Case<'a> {
    on: &'a Communicator,
    count: usize,
    /// The length of each rank's block.
    counts: Vec<usize>,
    varies: bool,
}

impl Case<'_> {
    fn root(&self) -> usize {
        self.on.size() / 2
    }

    fn is_root(&self) -> bool {
        self.on.rank() == self.root()
    }

    fn block(&self, rank: usize) -> Range<usize> {
        let start = self.counts[..rank].iter().sum();
        start..start + self.counts[rank]
    }

    fn total(&self) -> usize {
        self.counts.iter().sum()
    }

    fn mine(&self, len: usize) -> Vec<u64> {
        data(self.on.rank(), 0..len).collect()
    }

    /// Every rank's first elements, one block after another.
    fn gathered(&self) -> impl Iterator<Item = u64> {
        self.counts.iter().enumerate().flat_map(|(rank, &count)| data(rank, 0..count))
    }

    fn run<'a>(
        &'a self,
        mut call: Call<'_, 'a, u64>,
        sent: Option<&'a [usize]>,
        received: Option<&'a [usize]>,
    ) -> Result<()> {
        if let Some(counts) = sent.filter(|_| self.varies) {
            call = call.send_counts(counts);
        }
        if let Some(counts) = received.filter(|_| self.varies) {
            call = call.receive_counts(counts);
        }
        self.on.run(call).map(drop)
    }
}

/// These elements of a rank's input. They differ from rank to rank and from place to place.
fn data(rank: usize, places: Range<usize>) -> impl Iterator<Item = u64> {
    places.map(move |place| (rank as u64 + 1) * (place as u64 + 1) + ((place as u64) << 40))
}

/// Their sums over the first `ranks`.
fn sums(ranks: usize, places: Range<usize>) -> impl Iterator<Item = u64> {
    let ranks = ranks as u64;
    places.map(move |place| {
        let place = place as u64;
        (ranks * (ranks + 1) / 2 * (place + 1)).wrapping_add((place << 40).wrapping_mul(ranks))
    })
}

fn bcast(case: &Case<'_>) -> Result<bool> {
    let mut buffer = case.mine(case.count);
    case.on.bcast(&mut buffer, case.root())?;
    Ok(buffer.into_iter().eq(data(case.root(), 0..case.count)))
}

fn reduce(case: &Case<'_>) -> Result<bool> {
    let mut output = vec![UNTOUCHED; case.count];
    case.on.reduce(&case.mine(case.count), &mut output, Sum, case.root())?;
    Ok(!case.is_root() || output.into_iter().eq(sums(case.on.size(), 0..case.count)))
}

fn allreduce(case: &Case<'_>) -> Result<bool> {
    let mut output = vec![UNTOUCHED; case.count];
    case.on.allreduce(&case.mine(case.count), &mut output, Sum)?;
    Ok(output.into_iter().eq(sums(case.on.size(), 0..case.count)))
}

fn scan(case: &Case<'_>) -> Result<bool> {
    let mut output = vec![UNTOUCHED; case.count];
    case.on.run(Call::scan(&case.mine(case.count), &mut output, Sum))?;
    Ok(output.into_iter().eq(sums(case.on.rank() + 1, 0..case.count)))
}

fn exscan(case: &Case<'_>) -> Result<bool> {
    let mut output = vec![UNTOUCHED; case.count];
    case.on.run(Call::exscan(&case.mine(case.count), &mut output, Sum))?;
    Ok(case.on.rank() == 0 || output.into_iter().eq(sums(case.on.rank(), 0..case.count)))
}

fn reduce_scatter(case: &Case<'_>) -> Result<bool> {
    let (input, block) = (case.mine(case.total()), case.block(case.on.rank()));
    let mut output = vec![UNTOUCHED; block.len()];
    case.run(Call::reduce_scatter(&input, &mut output, Sum), Some(&case.counts), None)?;
    Ok(output.into_iter().eq(sums(case.on.size(), block)))
}

fn gather(case: &Case<'_>) -> Result<bool> {
    let (input, mut output) =
        (case.mine(case.counts[case.on.rank()]), vec![UNTOUCHED; case.total()]);
    case.run(Call::gather(&input, &mut output, case.root()), None, Some(&case.counts))?;
    Ok(!case.is_root() || output.into_iter().eq(case.gathered()))
}

fn scatter(case: &Case<'_>) -> Result<bool> {
    let (input, block) = (case.mine(case.total()), case.block(case.on.rank()));
    let mut output = vec![UNTOUCHED; block.len()];
    case.run(Call::scatter(&input, &mut output, case.root()), Some(&case.counts), None)?;
    Ok(output.into_iter().eq(data(case.root(), block)))
}

fn allgather(case: &Case<'_>) -> Result<bool> {
    let (input, mut output) =
        (case.mine(case.counts[case.on.rank()]), vec![UNTOUCHED; case.total()]);
    case.run(Call::allgather(&input, &mut output), None, Some(&case.counts))?;
    Ok(output.into_iter().eq(case.gathered()))
}

fn alltoall(case: &Case<'_>) -> Result<bool> {
    let (input, block, size) =
        (case.mine(case.total()), case.block(case.on.rank()), case.on.size());
    let (received, mut output) = (vec![block.len(); size], vec![UNTOUCHED; block.len() * size]);
    case.run(Call::alltoall(&input, &mut output), Some(&case.counts), Some(&received))?;
    Ok(output.into_iter().eq((0..size).flat_map(|rank| data(rank, block.clone()))))
}

/// Each rank sends to the next and to the one half-way round: the same to both, or a block each.
fn neighbours(case: &Case<'_>, sends_blocks: bool) -> Result<bool> {
    let (rank, size, count) = (case.on.rank(), case.on.size(), case.count);
    let steps = [1, size / 2];
    let sources = steps.map(|step| (rank + size - step) % size);
    let graph = case.on.graph(&sources, &steps.map(|step| (rank + step) % size))?;
    let mut output = vec![UNTOUCHED; 2 * count];
    match sends_blocks {
        true => graph.run(Call::neighbour_alltoall(&case.mine(2 * count), &mut output))?,
        false => graph.run(Call::neighbour_allgather(&case.mine(count), &mut output))?,
    };
    let second = if sends_blocks { count..2 * count } else { 0..count };
    Ok(output.into_iter().eq(data(sources[0], 0..count).chain(data(sources[1], second))))
}
