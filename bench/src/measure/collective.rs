//! Collectives: each call is timed by itself, after a barrier. Rank 0 is the root.

use std::ops::Range;

use ripstop::{And, Axis, Call, Communicator, Data, Layout, Operation, Sum};

use super::memory::Aligned;
use super::noise::noise;
use crate::catalogue::Collective::{self, *};
use crate::catalogue::Form;
use crate::error::Result;
use crate::options::Options;
use crate::record::Row;

/// Measures one size, in bytes. It is a collective, and rank 0's row is the one to report.
pub(crate) type Measure<'a> = Box<dyn Fn(usize) -> Result<Row> + 'a>;

/// An element that holds the numbers up to 255 exactly.
pub(super) trait Number: Data + From<u8> + PartialEq + Default {}

impl<T: Data + From<u8> + PartialEq + Default> Number for T {}

pub(super) fn set_up<'a, T: Number>(
    world: &'a Communicator,
    options: &'a Options,
    (collective, form): (Collective, Form),
    largest: usize,
) -> Result<Measure<'a>>
where
    Sum: for<'any> Operation<'any, T>,
{
    let (on, blocks) = match collective {
        NeighbourAllgather | NeighbourAlltoall => {
            (world.cartesian(&[Axis { side: world.size(), periodic: true }])?, 2)
        }
        Gather | Scatter | Allgather | Alltoall | ReduceScatter => (world.clone(), world.size()),
        Barrier | Bcast | Reduce | Allreduce | Scan | Exscan => (world.clone(), 1),
    };
    options.check_memory(largest, if collective.reduces() { 1 } else { blocks })?;
    Ok(Box::new(move |bytes| {
        let shape =
            Shape::new(collective, form, (on.rank(), on.size()), blocks, bytes / size_of::<T>());
        let block = |at| Layout::strided(at * shape.len..(at + 1) * shape.len, 0, 1);
        let layout = Layout::blocks((0..blocks).map(block).collect::<ripstop::Result<Vec<_>>>()?);
        Case::<T> { on: &on, shape, layout }.measure(options, bytes)
    }))
}

/// One size of one collective.
struct Case<'a, T> {
    on: &'a Communicator,
    shape: Shape,
    layout: Layout<T>,
}

impl<T: Number> Case<'_, T>
where
    Sum: for<'any> Operation<'any, T>,
{
    fn measure(&self, options: &Options, bytes: usize) -> Result<Row> {
        let (on, rounds) = (self.on, options.rounds(bytes));
        let (input_len, output_len) = self.shape.buffers();
        let mut input = Aligned::new(input_len, |at| self.shape.input(on.rank(), at, 0).into());
        let mut output = Aligned::new(output_len, |_| T::from(1));
        let (input, output) = (input.get(), output.get());

        let before = options.check.then(|| self.check(input, output, 1)).transpose()?;
        let times = match self.shape.collective {
            // It is so quick that choosing the call at run time would show.
            Allreduce => rounds.time(|| on.barrier(), || on.allreduce(input, output, Sum)),
            _ => rounds.time(|| on.barrier(), || self.run(input, output)),
        }?;
        let after = options.check.then(|| self.check(input, output, 2)).transpose()?;

        let algorithm = match self.shape.collective {
            Barrier => on.algorithm(Call::barrier()),
            _ => on.algorithm(self.call(input, output)),
        };
        let algorithm = Some(algorithm?.into());
        Ok(Row { algorithm, correct: before.min(after), ..rounds.summary(on, bytes, times)? })
    }

    #[inline(never)]
    fn run(&self, input: &[T], output: &mut [T]) -> ripstop::Result<()> {
        if self.shape.collective == Barrier {
            return self.on.barrier();
        }
        self.on.run(self.call(input, output)).map(drop)
    }

    fn call<'data>(&self, input: &'data [T], output: &'data mut [T]) -> Call<'data, '_, T> {
        let Shape { collective, form, ref counts, .. } = self.shape;
        let call = match collective {
            Barrier => unreachable!("a barrier has no buffers"),
            Bcast => Call::bcast(output, 0),
            Reduce => Call::reduce(input, output, Sum, 0),
            Allreduce => Call::allreduce(input, output, Sum),
            Scan => Call::scan(input, output, Sum),
            Exscan => Call::exscan(input, output, Sum),
            ReduceScatter => Call::reduce_scatter(input, output, Sum),
            Gather => Call::gather(input, output, 0),
            Scatter => Call::scatter(input, output, 0),
            Allgather => Call::allgather(input, output),
            Alltoall => Call::alltoall(input, output),
            NeighbourAllgather => Call::neighbour_allgather(input, output),
            NeighbourAlltoall => Call::neighbour_alltoall(input, output),
        };
        match (form, collective) {
            (Form::Even, _) => call,
            (Form::Counts, Scatter | ReduceScatter) => call.send_counts(counts),
            (Form::Counts, Gather | Allgather | NeighbourAllgather) => call.receive_counts(counts),
            (Form::Counts, _) => call.send_counts(counts).receive_counts(counts),
            (Form::Layouts, _) => call.send_layout(&self.layout).receive_layout(&self.layout),
        }
    }

    /// Makes the call on new data, and says whether every rank got what it should.
    fn check(&self, input: &mut [T], output: &mut [T], round: u64) -> Result<bool> {
        let shape = &self.shape;
        for (at, item) in input.iter_mut().enumerate() {
            *item = shape.input(shape.rank, at, round).into();
        }
        // Only a broadcast's root starts with the answer.
        let spoil = if shape.collective == Bcast && shape.rank == 0 { 0 } else { u8::MAX };
        for (at, item) in output.iter_mut().enumerate() {
            *item = (shape.output(at, round) ^ spoil).into();
        }
        self.run(input, output)?;
        let defined = shape.collective != Exscan || shape.rank > 0;
        let right = |(at, &item): (usize, &T)| item == shape.output(at, round).into();
        Ok(self.on.allreduce_value(!defined || output.iter().enumerate().all(right), And)?)
    }
}

/// What one rank passes to a collective, and what it must get.
struct Shape {
    collective: Collective,
    form: Form,
    rank: usize,
    ranks: usize,
    /// The items of the size being measured.
    len: usize,
    /// The items of each block.
    counts: Vec<usize>,
}

impl Shape {
    fn new(
        collective: Collective,
        form: Form,
        (rank, ranks): (usize, usize),
        blocks: usize,
        len: usize,
    ) -> Self {
        // A reduce-scatter's size is that of the whole vector, as in OSU's.
        let count = |block| match (collective, form) {
            (ReduceScatter, Form::Even) => len.div_ceil(blocks),
            (ReduceScatter, _) => len / blocks + usize::from(block < len % blocks),
            _ => len,
        };
        Self { collective, form, rank, ranks, len, counts: (0..blocks).map(count).collect() }
    }

    /// The lengths of the input and the output.
    fn buffers(&self) -> (usize, usize) {
        let (one, all) = (self.len, self.counts.iter().sum());
        let at_root = if self.rank == 0 { all } else { 0 };
        match self.collective {
            Barrier | Bcast => (0, one),
            Reduce | Gather => (one, at_root),
            Scatter => (at_root, one),
            ReduceScatter => (all, self.counts[self.rank]),
            Allreduce | Scan | Exscan | Allgather | NeighbourAllgather => (one, all),
            Alltoall | NeighbourAlltoall => (all, all),
        }
    }

    fn input(&self, rank: usize, at: usize, round: u64) -> u8 {
        let byte = (noise(rank, at, round) >> 56) as u8;
        // At most 16 terms of at most 15, so that every element type sums them exactly.
        match self.collective.reduces() {
            false => byte,
            true if (rank + at) % self.ranks < 16 => 1 + byte % 15,
            true => 0,
        }
    }

    fn output(&self, at: usize, round: u64) -> u8 {
        let (ranks, at) = self.origin(at);
        ranks.map(|rank| self.input(rank, at, round)).sum()
    }

    /// An item of the output is the sum of these ranks' inputs at this index.
    fn origin(&self, at: usize) -> (Range<usize>, usize) {
        let Self { rank, ranks, len, .. } = *self;
        let (block, within) = (at / len, at % len);
        let only = |rank| rank..rank + 1;
        let neighbour = (rank + if block == 0 { ranks - 1 } else { 1 }) % ranks;
        match self.collective {
            Barrier | Bcast => (only(0), at),
            Reduce | Allreduce => (0..ranks, at),
            Scan => (0..rank + 1, at),
            Exscan => (0..rank, at),
            ReduceScatter => (0..ranks, self.counts[..rank].iter().sum::<usize>() + at),
            Gather | Allgather => (only(block), within),
            Scatter => (only(0), rank * len + at),
            Alltoall => (only(block), rank * len + within),
            NeighbourAllgather => (only(neighbour), within),
            NeighbourAlltoall => (only(neighbour), (1 - block) * len + within),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_check_notices_a_missing_contribution() {
        let alone = ripstop::init().unwrap();
        let passes = |ranks| {
            let shape = Shape::new(Allreduce, Form::Even, (0, ranks), 1, 4);
            let case = Case::<f32> { on: &alone, shape, layout: Layout::blocks([]) };
            case.check(&mut [0.0; 4], &mut [0.0; 4], 1).unwrap()
        };
        assert!(passes(1) && !passes(2));
    }
}
