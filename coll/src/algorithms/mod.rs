//! Every collective's algorithms.

mod allgather;
pub(crate) mod allreduce;
mod alltoall;
mod barrier;
mod bcast;
mod gather;
mod inter;
mod neighbours;
mod reduce;
mod reduce_scatter;
mod scan;

use crate::algorithm::Algorithm;
use crate::{Collective, Layout};

/// A collective's algorithms, each with its forms. The first has no preconditions.
pub(crate) type Algorithms = &'static [&'static [Algorithm]];

pub(crate) fn of(collective: &Collective, in_place: bool, layout: &Layout) -> Algorithms {
    if layout.remote_ranks().is_some() {
        return inter::algorithms(collective);
    }
    match collective {
        Collective::Barrier => &[barrier::FORMS],
        Collective::Bcast { .. } => &[bcast::FORMS],
        Collective::Reduce { .. } => &[reduce::FORMS],
        Collective::Allreduce { .. } => allreduce::ALGORITHMS,
        Collective::Scan { .. } | Collective::Exscan { .. } => &[scan::FORMS],
        Collective::ReduceScatter { .. } => &[reduce_scatter::FORMS],
        Collective::Gather { .. } => &[gather::GATHER],
        Collective::Scatter { .. } => &[gather::SCATTER],
        Collective::Allgather { .. } => &[allgather::FORMS],
        Collective::Alltoall { .. } if in_place => &[alltoall::IN_PLACE],
        Collective::Alltoall { .. } => &[alltoall::FORMS],
        Collective::Neighbours { .. } => &[neighbours::FORMS],
    }
}
