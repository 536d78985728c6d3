//! `ripstop._native`, the module under the PyTorch backend in `python/ripstop`.
//!
//! It turns tensors into slices and makes calls of the public API on them. It uses Python's stable
//! ABI and knows a tensor only by its methods, so one build serves every Python and PyTorch.

mod call;
mod communicator;
mod error;
mod job;
mod operation;
mod rank;
mod request;
mod tensor;

/// ripstop's collectives on dense CPU tensors.
#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::communicator::Communicator;
    #[pymodule_export]
    use crate::job::{has_launcher, init, join, leave};
    #[pymodule_export]
    use crate::operation::Operation;
    #[pymodule_export]
    use crate::request::{Request, await_ending};
}
