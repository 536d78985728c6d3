//! OSU-style benchmarks of ripstop.
