//! The MPI library: it parses C's arguments, calls [`ripstop::raw`], and reports errors.
//!
//! This source is compiled once for each ABI. A call such as `MPI_Allreduce` passes through:
//!
//! 1. its export, generated from its row in `api/functions/`;
//! 2. `entry`, which checks that MPI is running, contains panics and calls error handlers;
//! 3. `argument`, which turns C's pointers into references, slices and strings;
//! 4. the function under `calls` that the row names, which looks up `objects` by their `handle`.
//!
//! Each module uses only those after it: `exports`, `entry` and `calls`, `objects`, `handle`,
//! `table`, `callback`, `process`, `argument`, `error`, `classes`, `ordered_map`, `sync`, `abi`.
//!
//! To add a function, write it under `calls` and name it in its row.
//!
//! # Safety
//!
//! Every `unsafe fn` under `calls` has one contract: its buffers and arrays are what the MPI
//! standard requires of the caller, for as long as it requires that.

mod abi;
mod argument;
mod callback;
mod calls;
mod classes;
mod entry;
mod error;
mod exports;
mod handle;
mod objects;
mod ordered_map;
mod process;
mod sync;
mod table;
