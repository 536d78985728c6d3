//! Parallel file I/O: the ranks of a communicator read and write one file together.
//!
//! ```
//! use ripstop_io::{Block, File};
//!
//! fn main() -> ripstop::Result<()> {
//!     let world = ripstop::init()?;
//! #   let folder = tempfile::tempdir().unwrap();
//! #   let path = folder.path().join("field.bin");
//!     // Each rank has four columns of a matrix of 100 rows.
//!     let columns = 4 * world.rank()..4 * world.rank() + 4;
//!     let block = Block::new(&[100, 4 * world.size()], &[0..100, columns])?;
//!     let field = vec![0.5_f64; block.len()];
//!
//!     let mut file = File::create(&world, &path)?;
//!     file.write_block(0, &block, &field)?;
//!     file.close()
//! }
//! ```
//!
//! Small pieces of many ranks are gathered by a few **aggregators**, which make large requests. No
//! byte is written that a caller did not supply, and a failure on any rank is an error on all.
//!
//! A rank's **view** picks the bytes of the file that it sees, as one stream. The bytes that one
//! access touches are its **footprint**, and a stretch of them with no hole is a **run**.
//!
//! Each module uses only those after it: `array`, `access`, `file`, `collective`, `two_phase`,
//! `piece`, `aggregators`, `independent`, `transfer`, `view`, `ranks`, `background`, `storage`,
//! `striping`, `hints`, `error`.

mod access;
mod aggregators;
mod array;
mod background;
mod collective;
mod error;
mod file;
mod hints;
mod independent;
mod piece;
mod ranks;
mod storage;
mod striping;
mod transfer;
mod two_phase;
mod view;

pub use array::{Block, File};

/// All that MPI can do with a file, on the buffers and datatypes of [`ripstop::raw`].
///
/// It is no part of the crate's stable interface. Its `unsafe` calls have that module's contract.
#[doc(hidden)]
pub mod raw {
    pub use crate::access::{Access, Position};
    pub use crate::file::{File, Whence};
    pub use crate::storage::{Mode, delete};
    pub use crate::transfer::Direction;
    pub use crate::view::{Representation, View};
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/files.md")]
struct Manual;
