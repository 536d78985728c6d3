//! Fast, reproducible collectives for clusters.
//!
//! A job is a number of processes, its **ranks**, started by `ripstop run -n 4 PROGRAM` or by a
//! site's launcher. They talk through shared memory inside a host and libfabric between hosts.
//!
//! ```
//! use ripstop::Sum;
//!
//! fn main() -> ripstop::Result<()> {
//!     let world = ripstop::init()?;
//!     let mut gradients = vec![1.0_f32; 1024];
//!     world.allreduce_in_place(&mut gradients, Sum)?;
//!     assert_eq!(gradients[0], world.size() as f32);
//!     Ok(())
//! }
//! ```
//!
//! | To | See |
//! |---|---|
//! | Join the job | [`init`], or with no launcher [`join`] |
//! | Make the everyday calls, or a new set of ranks | [`Communicator`] |
//! | Make any collective or message | [`Call`] |
//! | Compute while it runs | [`scope`], or with buffers of its own [`OwnedRequest`] |
//! | Repeat it | [`Persistent`] |
//! | Choose a reduction, or write one | [`Operation`], [`UserOperation`] |
//! | Send a struct, or a column of a matrix | [`Data`], [`Layout`] |
//! | Read and write another rank's memory | [`Window`], [`SharedTable`] |
//! | Get the same bits on any number of ranks | [`Communicator::sum_exact`] |
//! | Carry on when ranks die | [`Communicator::shrink`] |
//!
//! Slices carry their type and length, so a wrong type or operation does not compile and a wrong
//! length is an [`Error`]. No safe program lets a call touch memory that it was not lent.
//!
//! ripstop runs on Linux, and takes no GPU buffers. Files are in the `ripstop-io` crate.

mod arguments;
mod buffer;
mod collective;
mod communicator;
mod composite;
mod counter;
mod create;
mod datatype;
mod diagnosis;
mod dynamic;
mod engine;
mod error;
pub mod group;
mod inspect;
#[cfg(test)]
mod layering;
mod message;
mod neighbours;
mod observer;
mod operation;
mod process;
mod progress;
#[doc(hidden)]
pub mod raw;
mod recovery;
mod request;
mod roster;
mod settings;
mod survey;
mod threads;
mod tools;
mod typed;
mod window;

pub use create::Locality;
pub use error::{Error, ErrorKind, Result};
pub use group::Group;
pub use half::{bf16, f16};
pub use neighbours::{Axis, Grid, TopologyError, balanced_sides};
pub use num_complex::Complex;
pub use ripstop_launch::Store;
pub use survey::Survey;
pub use typed::*;

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/rust.md")]
#[doc = include_str!("../../docs/windows.md")]
struct Manual;
