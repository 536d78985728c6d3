//! From a call on tensors to one on slices.

use std::ops::Range;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use ripstop::{Any, Call, Data};

use crate::operation::Operation;
use crate::tensor::{Dtype, Tensor};

/// A call's arguments, other than its tensors. Counts are of bytes.
pub(crate) enum Kind<'a> {
    Barrier,
    Bcast { root: usize },
    Reduce { operation: &'a Operation, root: usize },
    Allreduce { operation: &'a Operation },
    ReduceScatter { operation: &'a Operation, counts: Option<Vec<usize>> },
    Gather { root: usize },
    Scatter { root: usize },
    Allgather { counts: Option<Vec<usize>> },
    Alltoall { sent: Vec<usize>, received: Vec<usize> },
    Send { to: usize, tag: u32 },
    Receive { from: Option<usize>, tag: u32 },
}

/// What a call reads, and what it writes or works on in place. They do not overlap.
pub(crate) struct Tensors {
    input: Option<Tensor>,
    output: Option<Tensor>,
}

impl Tensors {
    /// `place` is the caller's rank, and the size of its group.
    pub(crate) fn new(
        py: Python<'_>,
        kind: &Kind,
        [mut input, output]: [Option<Tensor>; 2],
        place: (usize, usize),
    ) -> PyResult<(Self, Dtype)> {
        let [sent, received] = [&input, &output].map(|it| it.as_ref().map(|it| it.dtype));
        let dtypes = [sent, received, kind.operation().map(|it| it.dtype)];
        let dtype = sent.or(received).unwrap_or(Dtype::Uint8);
        if let Some(other) = dtypes.into_iter().flatten().find(|&other| other != dtype) {
            return Err(PyTypeError::new_err(format!("a call cannot mix {dtype:?} and {other:?}")));
        }
        if let (Some(sent), Some(output)) = (&input, &output)
            && sent.overlaps(output)
        {
            let is_in_place = matches!(kind, Kind::Allgather { counts: None })
                && is_own_block(&sent.bytes, &output.bytes, place);
            input = if is_in_place { None } else { Some(sent.copy(py)?) };
        }
        Ok((Self { input, output }, dtype))
    }
}

fn is_own_block(block: &Range<usize>, all: &Range<usize>, (rank, size): (usize, usize)) -> bool {
    block.len() * size == all.len() && block.start == all.start + rank * block.len()
}

impl Kind<'_> {
    fn operation(&self) -> Option<&Operation> {
        match self {
            Self::Reduce { operation, .. }
            | Self::Allreduce { operation }
            | Self::ReduceScatter { operation, .. } => Some(operation),
            _ => None,
        }
    }

    /// # Safety
    /// `T` is the type of the tensors' items, and nothing else uses them until the call has ended.
    pub(crate) unsafe fn on<'data, T: Data>(
        &mut self,
        tensors: &'data mut Tensors,
    ) -> Call<'data, '_, T> {
        let is_in_place = tensors.input.is_none();
        let [input, output] = [&mut tensors.input, &mut tensors.output]
            // SAFETY: as the caller says, and the two do not overlap.
            .map(|tensor| tensor.as_mut().map(|it| unsafe { it.items() }).unwrap_or_default());
        match self {
            Self::Barrier => unreachable!("it has no items"),
            Self::Bcast { root } => Call::bcast(output, *root),
            Self::Reduce { operation, root } => {
                Call::reduce_in_place(output, operation.on(), *root)
            }
            Self::Allreduce { operation } => Call::allreduce_in_place(output, operation.on()),
            Self::ReduceScatter { operation, counts } => {
                let call = Call::reduce_scatter(input, output, operation.on());
                match counts {
                    Some(counts) => call.send_counts(in_items::<T>(counts)),
                    None => call,
                }
            }
            Self::Gather { root } => Call::gather(input, output, *root),
            Self::Scatter { root } => Call::scatter(input, output, *root),
            Self::Allgather { .. } if is_in_place => Call::allgather_in_place(output),
            Self::Allgather { counts: None } => Call::allgather(input, output),
            Self::Allgather { counts: Some(counts) } => {
                Call::allgather(input, output).receive_counts(in_items::<T>(counts))
            }
            Self::Alltoall { sent, received } => Call::alltoall(input, output)
                .send_counts(in_items::<T>(sent))
                .receive_counts(in_items::<T>(received)),
            Self::Send { to, tag } => Call::send(input, *to, *tag),
            Self::Receive { from: Some(from), tag } => Call::receive(output, *from, *tag),
            Self::Receive { from: None, tag } => Call::receive(output, Any, *tag),
        }
    }
}

fn in_items<T>(counts: &mut [usize]) -> &[usize] {
    counts.iter_mut().for_each(|count| *count /= size_of::<T>());
    counts
}
