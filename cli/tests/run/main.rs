//! `ripstop run` and a rank's side of a job, on real processes.
//!
//! The ignored tests need root or other MPI libraries' launchers. `ci/suites/launch` runs them.

mod batch;
mod check;
mod checkpoints;
mod cluster;
mod command_line;
mod debugging;
mod faults;
mod foreign;
mod libraries;
mod mock_pmix;
mod mock_slurm;
mod other_options;
mod placement;
mod puppet;
mod relays;
mod remote;
mod streams;
mod support;
mod surroundings;
mod wrappers;
