//! The benchmarks behind `ripstop bench`, written on ripstop's safe API alone.
//!
//! They follow the OSU micro-benchmarks in method, flags and columns, so that figures can be set
//! side by side. `docs/benchmarks.md` is their manual.

#![forbid(unsafe_code)]

mod catalogue;
mod compare;
mod error;
mod files;
mod link;
mod measure;
mod options;
mod record;
mod report;
mod rounds;
mod run;

pub use compare::Compare;
pub use error::Error;
pub use link::measure_link;
pub use options::{Options, Sizes};
