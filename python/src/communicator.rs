//! A set of ranks, and the calls that it starts.

use std::mem::ManuallyDrop;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use ripstop::Call;

use crate::call::{Kind, Tensors};
use crate::error::exception;
use crate::operation::Operation;
use crate::rank;
use crate::request::Request;
use crate::tensor::{Tensor, with_item};

type Given<'a, 'py> = &'a Bound<'py, PyAny>;

/// A set of ranks. Its calls take contiguous CPU tensors, output first, and counts in bytes.
#[pyclass(frozen, module = "ripstop._native")]
pub(crate) struct Communicator(ManuallyDrop<ripstop::Communicator>);

#[pymethods]
impl Communicator {
    #[getter]
    fn rank(&self) -> usize {
        self.0.rank()
    }

    #[getter]
    fn size(&self) -> usize {
        self.0.size()
    }

    /// A new communicator of these ranks, who all make this call with the same `tag`.
    fn among(&self, py: Python<'_>, ranks: Vec<usize>, tag: u32) -> PyResult<Self> {
        let inner = self.get()?;
        let group =
            inner.group().include(ranks).map_err(|it| PyValueError::new_err(it.to_string()))?;
        let made = py.detach(|| inner.create_among(&group, tag)).map_err(exception)?;
        made.map(Self::new).ok_or_else(|| PyValueError::new_err("this rank is not among them"))
    }

    fn set_name(&self, name: &str) -> PyResult<()> {
        self.get().map(|it| it.set_name(name))
    }

    fn set_reproducible(&self, reproducible: bool) -> PyResult<()> {
        self.get().map(|it| it.set_reproducible(reproducible))
    }

    /// Fails its calls on every rank, now and later.
    fn revoke(&self, py: Python<'_>) -> PyResult<()> {
        let inner = self.get()?;
        rank::doubt_the_others();
        py.detach(|| inner.revoke()).map_err(exception)
    }

    fn barrier(&self, py: Python<'_>) -> PyResult<Request> {
        self.start(py, Kind::Barrier, None, None)
    }

    fn bcast(&self, data: Given, root: usize) -> PyResult<Request> {
        self.start(data.py(), Kind::Bcast { root }, Some(data), None)
    }

    fn reduce(&self, data: Given, operation: &Operation, root: usize) -> PyResult<Request> {
        self.start(data.py(), Kind::Reduce { operation, root }, Some(data), None)
    }

    fn allreduce(&self, data: Given, operation: &Operation) -> PyResult<Request> {
        self.start(data.py(), Kind::Allreduce { operation }, Some(data), None)
    }

    fn reduce_scatter(
        &self,
        mine: Given,
        all: Given,
        operation: &Operation,
        counts: Option<Vec<usize>>,
    ) -> PyResult<Request> {
        self.start(mine.py(), Kind::ReduceScatter { operation, counts }, Some(mine), Some(all))
    }

    fn gather(&self, all: Option<Given>, mine: Given, root: usize) -> PyResult<Request> {
        self.start(mine.py(), Kind::Gather { root }, all, Some(mine))
    }

    fn scatter(&self, mine: Given, all: Option<Given>, root: usize) -> PyResult<Request> {
        self.start(mine.py(), Kind::Scatter { root }, Some(mine), all)
    }

    fn allgather(&self, all: Given, mine: Given, counts: Option<Vec<usize>>) -> PyResult<Request> {
        self.start(mine.py(), Kind::Allgather { counts }, Some(all), Some(mine))
    }

    fn alltoall(
        &self,
        output: Given,
        input: Given,
        received: Vec<usize>,
        sent: Vec<usize>,
    ) -> PyResult<Request> {
        self.start(input.py(), Kind::Alltoall { sent, received }, Some(output), Some(input))
    }

    fn send(&self, data: Given, to: usize, tag: u32) -> PyResult<Request> {
        self.start(data.py(), Kind::Send { to, tag }, None, Some(data))
    }

    fn receive(&self, data: Given, source: Option<usize>, tag: u32) -> PyResult<Request> {
        self.start(data.py(), Kind::Receive { from: source, tag }, Some(data), None)
    }
}

impl Communicator {
    pub(crate) fn new(inner: ripstop::Communicator) -> Self {
        Self(ManuallyDrop::new(inner))
    }

    fn get(&self) -> PyResult<&ripstop::Communicator> {
        rank::refuse_fork().map(|()| &*self.0)
    }

    fn start(
        &self,
        py: Python<'_>,
        mut kind: Kind,
        output: Option<Given>,
        input: Option<Given>,
    ) -> PyResult<Request> {
        let inner = self.get()?;
        let given = [input.map(Tensor::new).transpose()?, output.map(Tensor::new).transpose()?];
        let (tensors, dtype) = Tensors::new(py, &kind, given, (inner.rank(), inner.size()))?;
        let started = py.detach(|| match kind {
            Kind::Barrier => inner.start_owned(tensors, |_| Call::barrier()),
            _ => {
                let kind = &mut kind;
                // SAFETY: the tensors are of this dtype, and PyTorch forbids a program to use them
                // until the call's work has completed.
                with_item!(dtype, T => inner.start_owned(tensors, move |it| unsafe { kind.on::<T>(it) }))
            }
        });
        started.map(Request::new).map_err(exception)
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        if !rank::is_forked() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.0) }
        }
    }
}
