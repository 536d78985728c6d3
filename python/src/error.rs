//! ripstop's errors as PyTorch's exceptions, in PyTorch's words.

use pyo3::PyErr;
use pyo3::exceptions::PyValueError;
use ripstop::{Error, ErrorKind};

pyo3::import_exception!(torch.distributed, DistBackendError);

/// Of two that begin alike, the longer comes first.
const WORDS: &[(&str, &str)] = &[
    ("MPI_Iallgatherv", "all_gather"),
    ("MPI_Iallgather", "all_gather"),
    ("MPI_Iallreduce", "all_reduce"),
    ("MPI_Ialltoallv", "all_to_all"),
    ("MPI_Ibarrier", "barrier"),
    ("MPI_Ibcast", "broadcast"),
    ("MPI_Igather", "gather"),
    ("MPI_Ireduce_scatter_block", "reduce_scatter"),
    ("MPI_Ireduce", "reduce"),
    ("MPI_Iscatter", "scatter"),
    ("called MPI_Finalize", "reached the end of its program"),
    ("in MPI_Finalize", "at the end of the program"),
    ("MPI_PROD", "PRODUCT"),
    ("MPI_", ""),
    ("communicator \"", "group \""),
    (" of world ", " of "),
];

pub(crate) fn describe(error: &Error) -> String {
    if error.kind() == ErrorKind::Revoked {
        return "the group is aborted: a rank has timed out, been interrupted or called abort()"
            .into();
    }
    WORDS.iter().fold(error.to_string(), |text, (mpi, torch)| text.replace(mpi, torch))
}

pub(crate) fn exception(error: Error) -> PyErr {
    use ErrorKind::{Argument, Buffer, Count, Rank, Root};
    match error.kind() {
        Argument | Buffer | Count | Rank | Root => PyValueError::new_err(describe(&error)),
        _ => DistBackendError::new_err(describe(&error)),
    }
}
