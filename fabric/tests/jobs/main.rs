//! The fabric's promises, checked on jobs of real processes over each transport.

mod bounds;
mod delivery;
mod double;
mod endings;
mod host;
mod launcher;
mod pulling;
mod rank;
mod rdma;
