//! Collectives: each call is timed by itself, after a barrier. Rank 0 is the root.

use ripstop::{And, Axis, Call, Communicator, Data, Layout, Operation, Persistent, Sum};

use super::memory::Aligned;
use super::overlap::{self, Work};
use super::shape::Shape;
use crate::catalogue::Collective::{self, *};
use crate::catalogue::{Form, Mode};
use crate::error::Result;
use crate::options::Options;
use crate::record::Row;

/// Measures one size, in bytes. It is a collective, and rank 0's row is the one to report.
pub(crate) type Measure<'a> = Box<dyn Fn(usize) -> Result<Row> + 'a>;

/// An element that holds the numbers up to 255 exactly.
pub(super) trait Number: Data + From<u8> + PartialEq + Default {}

impl<T: Data + From<u8> + PartialEq + Default> Number for T {}

/// Makes a case's call on an input and an output.
type Describe<T> =
    for<'data, 'a> fn(&'a Case<'_, T>, &'data [T], &'data mut [T]) -> Call<'data, 'a, T>;

pub(super) fn set_up<'a, T: Number>(
    world: &'a Communicator,
    options: &'a Options,
    which: (Collective, Form, Mode),
    largest: usize,
) -> Result<Measure<'a>>
where
    Sum: for<'any> Operation<'any, T>,
{
    set_up_with::<T>(world, options, which, largest, |case, input, output| case.call(input, output))
}

/// A barrier is a call on bytes, whatever the element.
pub(super) fn set_up_barrier<'a>(
    world: &'a Communicator,
    options: &'a Options,
    which: (Collective, Form, Mode),
    largest: usize,
) -> Result<Measure<'a>> {
    set_up_with(world, options, which, largest, |_, _, _| Call::barrier())
}

fn set_up_with<'a, T: Number>(
    world: &'a Communicator,
    options: &'a Options,
    (collective, form, mode): (Collective, Form, Mode),
    largest: usize,
    describe: Describe<T>,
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
        Case { on: &on, mode, shape, layout, describe }.measure(options, bytes)
    }))
}

/// One size of one collective.
struct Case<'a, T> {
    on: &'a Communicator,
    mode: Mode,
    shape: Shape,
    layout: Layout<T>,
    describe: Describe<T>,
}

/// An input and an output. A persistent call owns its own.
enum Buffers<T> {
    Lent(Aligned<T>, Aligned<T>),
    Prepared { call: Persistent<T>, input_start: usize, output_start: usize },
}

impl<T: Number> Buffers<T> {
    fn input(&mut self) -> &mut [T] {
        match self {
            Self::Lent(input, _) => input.get(),
            Self::Prepared { call, input_start, .. } => &mut call.input_mut()[*input_start..],
        }
    }

    fn output(&mut self) -> &mut [T] {
        match self {
            Self::Lent(_, output) => output.get(),
            Self::Prepared { call, output_start, .. } => &mut call.output_mut()[*output_start..],
        }
    }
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
        let algorithm = on.algorithm((self.describe)(self, input.get(), output.get()))?;
        let mut buffers = self.hold(input, output)?;
        let mut work = Work::default();

        let before = options.check.then(|| self.check(&mut buffers, work, 1)).transpose()?;
        let row;
        if options.measures_overlap() {
            let run = |work| self.run(&mut buffers, work);
            (row, work) = overlap::measure(on, (rounds, bytes, options.tests()), run)?;
        } else {
            let times = match (self.shape.collective, self.mode, &mut buffers) {
                // These are so quick that choosing the call at run time would show.
                (Barrier, Mode::Blocking, _) => rounds.time(|| on.barrier(), || on.barrier()),
                (Allreduce, Mode::Blocking, Buffers::Lent(input, output)) => {
                    let (input, output) = (input.get(), output.get());
                    rounds.time(|| on.barrier(), || on.allreduce(input, output, Sum))
                }
                _ => rounds.time(|| on.barrier(), || self.run(&mut buffers, work)),
            }?;
            row = rounds.summary(on, bytes, times)?;
        }
        let after = options.check.then(|| self.check(&mut buffers, work, 2)).transpose()?;
        Ok(Row { algorithm: Some(algorithm.into()), correct: before.min(after), ..row })
    }

    fn hold(&self, input: Aligned<T>, output: Aligned<T>) -> Result<Buffers<T>> {
        if self.mode != Mode::Persistent {
            return Ok(Buffers::Lent(input, output));
        }
        let ((input, input_start), (output, output_start)) =
            (input.into_parts(), output.into_parts());
        let call = self.on.prepare(input, output, |input, output| {
            (self.describe)(self, &input[input_start..], &mut output[output_start..])
        })?;
        Ok(Buffers::Prepared { call, input_start, output_start })
    }

    /// Makes the call once. Unless it blocks, `work` is done between its start and its end.
    #[inline(never)]
    fn run(&self, buffers: &mut Buffers<T>, work: Work) -> ripstop::Result<()> {
        match buffers {
            Buffers::Lent(input, output) => {
                let call = (self.describe)(self, input.get(), output.get());
                if self.mode == Mode::Blocking {
                    return self.on.run(call).map(drop);
                }
                ripstop::scope(|scope| {
                    let request = self.on.start(scope, call)?;
                    work.run(|| request.is_done())?;
                    request.wait().map(drop)
                })
            }
            Buffers::Prepared { call, .. } => {
                call.start()?;
                work.run(|| call.is_done())?;
                call.wait().map(drop)
            }
        }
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
    fn check(&self, buffers: &mut Buffers<T>, work: Work, round: u64) -> Result<bool> {
        let shape = &self.shape;
        for (at, item) in buffers.input().iter_mut().enumerate() {
            *item = shape.input(shape.rank, at, round).into();
        }
        // Only a broadcast's root starts with the answer.
        let spoil = if shape.collective == Bcast && shape.rank == 0 { 0 } else { u8::MAX };
        for (at, item) in buffers.output().iter_mut().enumerate() {
            *item = (shape.output(at, round) ^ spoil).into();
        }
        self.run(buffers, work)?;
        let defined = shape.collective != Exscan || shape.rank > 0;
        let right = |(at, &item): (usize, &T)| item == shape.output(at, round).into();
        Ok(self
            .on
            .allreduce_value(!defined || buffers.output().iter().enumerate().all(right), And)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_check_notices_a_missing_contribution() {
        let alone = ripstop::init().unwrap();
        for mode in [Mode::Blocking, Mode::Nonblocking, Mode::Persistent] {
            let passes = |ranks| {
                let shape = Shape::new(Allreduce, Form::Even, (0, ranks), 1, 4);
                let describe: Describe<f32> = |case, input, output| case.call(input, output);
                let case = Case { on: &alone, mode, shape, layout: Layout::blocks([]), describe };
                let zeros = || Aligned::new(4, |_| 0.0);
                case.check(&mut case.hold(zeros(), zeros()).unwrap(), Work::default(), 1).unwrap()
            };
            assert!(passes(1) && !passes(2), "{mode:?}");
        }
    }
}
