//! Making communicators: protocols built on collectives.
//!
//! Each function is collective over its parent, unless it says otherwise. What each does is told
//! where [`raw::Communicator`](crate::raw::Communicator) offers it.

mod founding;
mod hardware;
mod inter;
mod introduction;
mod reorder;
mod split;
mod topology;

pub(crate) use founding::{Offer, Reservation, found, this_rank, whole_job};
pub use hardware::{Bindings, bound_resources};
pub(crate) use inter::{connect, merge};
pub(crate) use introduction::{Liaison, announce, introduce};
pub(crate) use reorder::{reordered_rank_in, with_reordered_topology};
pub use split::Locality;
pub(crate) use split::{among, duplicate, from_groups, of_group, split, split_by};
pub(crate) use topology::{deal_edges, rank_in, slice_grid, with_topology};
