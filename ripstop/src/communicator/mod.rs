//! A set of ranks, with context ids of its own and a sequence of collective calls.
//!
//! This layer numbers and signs each call, and remembers the latest. It knows nothing of how one is
//! carried out, and nothing of how ranks come to agree on a new communicator.

mod contexts;
mod handle;
mod history;
mod label;
mod members;
mod registry;
mod revocation;
mod signature;
mod stamp;
mod state;
mod summary;
mod table;

pub(crate) use contexts::{ContextIds, Directory, FIRST_PARTITIONED_TAG};
pub(crate) use handle::{Communicator, Offer, Reservation};
pub(crate) use history::Record;
pub(crate) use label::Label;
pub(crate) use members::Members;
pub(crate) use registry::Registry;
pub(crate) use signature::{Combine, Kind, Mode, Signature, Size};
pub(crate) use stamp::{Difference, Digest, Meaning, Stamp, Ticket};
pub(crate) use summary::Summary;
pub(crate) use table::Table;
