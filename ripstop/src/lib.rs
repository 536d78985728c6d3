//! Fast, reproducible collectives for clusters.

pub mod datatype;
pub mod group;
pub mod neighbours;

pub use datatype::Datatype;
pub use group::Group;
pub use neighbours::Topology;
