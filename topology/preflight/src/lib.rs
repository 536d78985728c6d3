//! Names the system packages that building ripstop lacks. The work is in the build script.
//!
//! hwloc's bindings fail without saying what to install, and Cargo stops at the first failure. It
//! starts first whatever most else waits for, so this check is a crate of its own, with no
//! dependencies, that the build script of `ripstop-topology` waits for.

#![forbid(unsafe_code)]
