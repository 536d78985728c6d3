//! Fast, reproducible collectives for clusters.

mod board;
mod collective;
mod communicator;
pub mod datatype;
mod engine;
mod error;
pub mod group;
pub mod neighbours;
pub mod raw;
mod settings;
mod survey;

pub use datatype::Datatype;
pub use error::{Error, ErrorKind, Result};
pub use group::Group;
pub use neighbours::Topology;
pub use survey::Survey;
