//! The MPI interface to ripstop.
