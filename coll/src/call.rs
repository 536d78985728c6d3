//! One rank's arguments, in the form that algorithms use.

use crate::cut::{self, Cut, Table};
use crate::host_tree::{Grouping, HostTree, Rule};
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
    /// Whether stages run on shared slots. If not, they are rounds of messages with the same result.
    pub(crate) slots: bool,
    /// What a rank posts in one turn, unless a single element is longer.
    pub(crate) post_bytes: usize,
    rule: Rule,
    /// This rank's bytes in a gather, scatter or allgather.
    pub(crate) own: usize,
    /// The collective's blocks; in an alltoall, those received.
    pub(crate) blocks: Table,
    /// The blocks that an alltoall sends; in place, the number of pieces in each.
    pub(crate) outgoing: Table,
}

/// What the choice of an algorithm adds to a call.
#[derive(Clone, Copy)]
pub(crate) struct Form {
    pub(crate) width: usize,
    pub(crate) element_bytes: usize,
    pub(crate) slots: bool,
    pub(crate) post_bytes: usize,
    pub(crate) rule: Rule,
}

/// The two ends of a reduction, equally long.
#[derive(Clone, Copy)]
pub(crate) struct Operands {
    /// This rank's contribution. It is written only if it equals `result`.
    pub(crate) mine: Region,
    /// Where partial results are kept and the final one goes.
    pub(crate) result: Region,
}

impl Operands {
    /// Nothing to reduce, so that only the waiting is left.
    pub(crate) const SIGNAL: Operands = Operands { mine: Region::SIGNAL, result: Region::SIGNAL };
}

impl Call {
    pub(crate) fn new(
        collective: &Collective,
        in_place: bool,
        rank: usize,
        layout: &Layout,
        form: Form,
    ) -> Call {
        let Form { width, element_bytes, slots, post_bytes, rule } = form;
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
        Call {
            collective: collective.clone(),
            in_place,
            rank,
            layout: layout.clone(),
            width,
            element_bytes,
            slots: slots && layout.host_ranks(rank).len() > 1,
            post_bytes,
            rule,
            own,
            blocks,
            outgoing,
        }
    }

    /// The ranks that this one runs stages with.
    pub(crate) fn host(&self) -> HostTree<'_> {
        Grouping::new(&self.layout, self.rule).tree(self.rank)
    }

    pub(crate) fn shares_host_with(&self, rank: usize) -> bool {
        self.layout.host_of(rank) == self.layout.host_of(self.rank)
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
