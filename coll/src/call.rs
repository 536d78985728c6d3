//! One rank's arguments, in the form that algorithms use.

use crate::cut::{self, Cut, Table};
use crate::segment::{Segment, swaps};
use crate::team::Team;
use crate::{Collective, Layout, Region, Root, Space};

/// Everything that this rank's rounds depend on.
#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) collective: Collective,
    pub(crate) in_place: bool,
    pub(crate) rank: usize,
    pub(crate) layout: Layout,
    /// The chosen one of the algorithm's widths.
    pub(crate) width: usize,
    pub(crate) element_bytes: usize,
    /// This rank's bytes in a gather, scatter or allgather.
    pub(crate) own: usize,
    /// The collective's blocks; in an alltoall, those received.
    pub(crate) blocks: Table,
    /// The blocks that an alltoall sends; in place, the number of pieces in each.
    pub(crate) outgoing: Table,
}

/// The two ends of a reduction, equally long.
#[derive(Clone, Copy)]
pub(crate) struct Operands {
    /// This rank's contribution. It is written only if it equals `result`.
    pub(crate) mine: Region,
    /// Where partial results are kept and the final one goes.
    pub(crate) result: Region,
}

impl Call {
    pub(crate) fn new(
        collective: &Collective,
        in_place: bool,
        rank: usize,
        layout: &Layout,
        width: usize,
        element_bytes: usize,
    ) -> Call {
        let none = Table::Uniform(0);
        let (own, blocks, outgoing) = match collective {
            Collective::Gather { own, blocks, .. }
            | Collective::Scatter { own, blocks, .. }
            | Collective::Allgather { own, blocks } => (*own, Table::new(blocks), none),
            Collective::ReduceScatter { blocks, .. } => (0, Table::new(blocks), none),
            Collective::Alltoall { receive, .. } if in_place => {
                (0, Table::new(receive), Table::mapped(receive, swaps))
            }
            Collective::Alltoall { send, receive } => (0, Table::new(receive), Table::new(send)),
            _ => (0, none.clone(), none),
        };
        let (collective, layout) = (collective.clone(), layout.clone());
        Call { collective, in_place, rank, layout, width, element_bytes, own, blocks, outgoing }
    }

    /// This group in rank order.
    pub(crate) fn everyone(&self) -> Team<'_> {
        Team::consecutive(self.layout.ranks(), self.rank)
    }

    /// The root of an intracommunicator's collective.
    pub(crate) fn root(&self) -> usize {
        match self.collective.root() {
            Some(Root::Rank(root)) => root,
            _ => panic!("the root of a collective within one group must be a rank"),
        }
    }

    /// The space that holds this rank's contribution.
    pub(crate) fn source(&self) -> Space {
        if self.in_place { Space::Output } else { Space::Input }
    }

    /// The operands of a reduction whose result is as long as a contribution.
    pub(crate) fn operands(&self, segment: Segment) -> Operands {
        Operands { mine: segment.of(self.source()), result: segment.of(Space::Output) }
    }

    /// A segment cut into `parts` blocks of whole elements.
    pub(crate) fn cut(&self, bytes: usize, parts: usize) -> impl Cut + use<> {
        cut::evenly(bytes, self.element_bytes, parts)
    }

    /// This rank's `own` bytes.
    pub(crate) fn own(&self, space: Space) -> Region {
        Region::new(space, 0..self.own)
    }
}
