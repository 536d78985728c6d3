//! `ripstop run` and a rank's side of a job, on real processes.
//!
//! The ignored tests need root or other MPI libraries' launchers. `ci/suites/launch` runs them.

mod cluster;
mod command_line;
mod faults;
mod foreign;
mod mock_slurm;
mod preload;
mod puppet;
mod remote;
mod streams;
mod support;
mod surroundings;
