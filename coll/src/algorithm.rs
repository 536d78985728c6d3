//! How an algorithm describes itself.

use crate::call::Call;
use crate::cost::{Cost, Model};
use crate::host_tree::{Grouping, Rule};
use crate::script::Script;
use crate::segment::{SCRATCH_LIMIT, Segment, Segmenting};
use crate::shape::Shape;

/// One form of an algorithm: its preconditions, its cost and its rounds.
pub(crate) struct Algorithm {
    pub(crate) name: &'static str,
    /// What it is called where it has stages on shared slots; `None` if it only sends messages.
    pub(crate) on_slots: Option<&'static str>,
    /// Tells it from others of the same name.
    pub(crate) form: Option<&'static str>,
    pub(crate) order: Order,
    /// Whether its stages take in a whole host, even if it follows the canonical tree.
    pub(crate) whole_host: bool,
    pub(crate) widths: Widths,
    /// Preconditions other than `order`.
    pub(crate) requires: fn(&Shape) -> Verdict,
    /// The longest segment at a width.
    pub(crate) segment: fn(&Shape, usize) -> usize,
    /// How many segments may run at once.
    pub(crate) lanes: fn(&Shape) -> usize,
    /// The cost of one segment.
    pub(crate) cost: fn(&Model) -> Cost,
    /// The rounds of one segment.
    pub(crate) write: fn(&mut Script, &Call, Segment),
}

/// Success, or the precondition that fails.
pub(crate) type Verdict = Result<(), &'static str>;

/// How an algorithm arranges the operands of a reduction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    /// Along the canonical tree.
    Canonical,
    /// In rank order, with brackets of its own.
    Ranks,
    /// In the order of their places, which is rank order if each domain holds consecutive ranks.
    Places,
    /// In any order.
    Any,
}

/// The values of an algorithm's one parameter that the cost model tries, in rising order.
#[derive(Clone, Copy)]
pub(crate) struct Widths {
    /// What the parameter is; `None` if there is none.
    pub(crate) label: Option<&'static str>,
    pub(crate) values: &'static [usize],
    /// Values from this one up all give the same plan.
    pub(crate) limit: fn(&Shape) -> usize,
}

impl Widths {
    const NONE: Widths = Widths { label: None, values: &[1], limit: |_| 1 };

    /// Radices of a pattern among all ranks.
    pub(crate) const RADICES: Widths = Widths {
        label: Some("radix"),
        values: &[2, 3, 4, 6, 8, 16, 32],
        limit: |shape| shape.ranks(),
    };

    /// Radices of a pattern among one rank of each host.
    pub(crate) const HOST_RADICES: Widths =
        Widths { limit: |shape| shape.layout.hosts(), ..Widths::RADICES };

    /// How many slices cross the network at once, each with a rank of its own.
    pub(crate) const RAILS: Widths = Widths {
        label: Some("rails"),
        values: &[1, 4, 16, usize::MAX],
        limit: |shape| shape.places().unit_ranks(),
    };

    /// The same for the subtrees of the canonical tree.
    pub(crate) const SUBTREE_RAILS: Widths =
        Widths { limit: |shape| shape.subtrees().unit_ranks(), ..Widths::RAILS };

    /// The values that give different plans.
    pub(crate) fn worth_trying(&self, shape: &Shape) -> impl Iterator<Item = usize> + use<> {
        let limit = (self.limit)(shape).max(self.values[0]);
        let below = self.values.iter().take_while(|&&value| value < limit).count();
        self.values.iter().take(below + 1).map(move |&value| value.min(limit))
    }
}

impl Algorithm {
    /// An algorithm with one form, one segment, no parameter and no promise about operand order.
    pub(crate) const fn new(
        name: &'static str,
        cost: fn(&Model) -> Cost,
        write: fn(&mut Script, &Call, Segment),
    ) -> Algorithm {
        Algorithm {
            name,
            on_slots: None,
            form: None,
            order: Order::Any,
            whole_host: false,
            widths: Widths::NONE,
            requires: |_| Ok(()),
            segment: |_, _| usize::MAX,
            lanes: |shape| shape.lanes(),
            cost,
            write,
        }
    }

    /// How its stages group a host's ranks.
    pub(crate) fn rule(&self, shape: &Shape) -> Rule {
        // An intercommunicator's stages only hand out finished results.
        let folds = shape.layout.remote_ranks().is_none();
        if folds && self.order == Order::Canonical && !self.whole_host {
            Rule::subtrees(shape.element_bytes)
        } else {
            Rule::Places
        }
    }

    /// Whether it has stages on some host.
    pub(crate) fn uses_slots(&self, shape: &Shape) -> bool {
        let joins_ranks = Grouping::new(shape.layout, self.rule(shape)).unit_ranks() > 1;
        self.on_slots.is_some() && joins_ranks && shape.fits_slots()
    }

    pub(crate) fn admits(&self, shape: &Shape) -> Verdict {
        if let Some(commutative) = shape.commutative {
            let canonical = self.order == Order::Canonical;
            require(canonical || !shape.reproducible, "does not follow the canonical tree")?;
            let keeps_rank_order = match self.order {
                Order::Canonical | Order::Ranks => true,
                Order::Places => shape.layout.summary().in_rank_order,
                Order::Any => false,
            };
            require(commutative || keeps_rank_order, "needs a commutative operation")?;
        }
        (self.requires)(shape)
    }

    /// Cuts the call into segments, or gives `None` if not even one element fits in one.
    pub(crate) fn segmenting(&self, shape: &Shape, width: usize) -> Option<Segmenting> {
        let (bytes, longest) = (shape.bytes, (self.segment)(shape, width));
        if bytes <= longest {
            return Some(Segmenting { bytes, segment_bytes: bytes, segments: 1, lanes: 1 });
        }
        let segment_bytes = longest - longest % shape.element_bytes;
        (segment_bytes > 0).then(|| {
            let segments = bytes.div_ceil(segment_bytes);
            Segmenting { bytes, segment_bytes, segments, lanes: (self.lanes)(shape).min(segments) }
        })
    }
}

pub(crate) fn require(holds: bool, otherwise: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise) }
}

/// The precondition of algorithms that treat a host's ranks as one.
pub(crate) fn shared_hosts(shape: &Shape) -> Verdict {
    require(shape.layout.hosts() < shape.ranks(), "needs ranks that share a host")
}

/// The precondition of algorithms that are nothing but stages.
pub(crate) fn one_host(shape: &Shape) -> Verdict {
    require(shape.layout.hosts() == 1, "needs all ranks on one host")
}

/// The precondition of algorithms that slice the canonical tree's subtrees.
pub(crate) fn equal_subtrees(shape: &Shape) -> Verdict {
    let size = shape.subtrees().unit_ranks();
    require(size > 1 && shape.ranks().is_multiple_of(size), "needs equal subtrees on the hosts")
}

pub(crate) fn known_lengths(shape: &Shape) -> Verdict {
    require(!shape.varying, "needs every rank to know every block's length")
}

/// The precondition of algorithms that carry other ranks' blocks in scratch.
pub(crate) fn poolable(shape: &Shape) -> Verdict {
    known_lengths(shape)?;
    require(shape.total <= SCRATCH_LIMIT, "needs the blocks to fit in scratch")
}
