//! Slices: a host's ranks reduce-scatter the vector through their slots; each then runs an
//! allreduce of its slice with its counterparts on the other hosts, which is called a rail; and
//! they read each other's finished slices. All cores reduce, and all NICs carry data.
//!
//! There is a rail for each rank of the fullest host, or fewer where messages are dear. The ranks
//! of a smaller host carry several rails at once. On one host the rails are empty.
//!
//! Ranks 0 to 2 on one host, and 3 and 4 on another, gain these [sums](super):
//!
//! ```text
//! rank 0   rank 1   rank 2   rank 3   rank 4
//! a=012    bc=012   de=012   abc=34   de=34
//! .        b=*      d=*      ac=*     e=*
//! a=*      c=*      e=*      b=*      d=*
//! bcde=*   ade=*    abc=*    de=*     abc=*
//! ```
//!
//! - **Paper:** Bayatpour et al., "Scalable reduction collectives with data partitioning-based
//!   multi-leader design", SC 2017.
//! - **Suits:** long vectors on shared hosts.
//! - **Preconditions:** ranks that share a host; a commutative operation, except in the form that
//!   follows the canonical tree.
//! - **Cost:** a stage for each tier and one back, in which a rank reads 2n bytes in all. With
//!   scattering rails on h hosts, 2 ceil(log2 h) rounds, in which each host sends 2n(h - 1)/h
//!   bytes; with doubling rails, log4 h rounds of 3n bytes.

use crate::algorithm::{Algorithm, Order, Widths, equal_subtrees, require, shared_hosts};
use crate::call::{Call, Operands};
use crate::cost::{Cost, Model, Spread};
use crate::patterns::halving::{self, Halving};
use crate::patterns::{circulant, doubling, slicing};
use crate::script::Script;
use crate::segment::Segment;
use crate::team::Team;

const DOUBLING_RADIX: usize = 4;

pub(super) const FORMS: &[Algorithm] = &[
    Algorithm {
        form: Some("subtrees"),
        order: Order::Canonical,
        widths: Widths::SUBTREE_RAILS,
        requires: equal_subtrees,
        segment: |shape, rails| {
            let copies = slicing::scratch_copies(shape.subtrees(), rails);
            shape.sliced_segment(rails, shape.subtrees().units(), copies)
        },
        cost: |model| cost(model, halving_cost),
        write: |script, call, segment| write(script, call, segment, halving_rail),
        ..SLICES
    },
    SLICES,
    Algorithm {
        form: Some("doubling"),
        requires: |shape| {
            require(shape.layout.hosts() > 1, "same as scattering here")?;
            shared_hosts(shape)
        },
        segment: |shape, rails| {
            let copies = slicing::scratch_copies(shape.places(), rails);
            shape.sliced_segment(rails, 2, copies.max(shape.layout.hosts().min(DOUBLING_RADIX)))
        },
        cost: |model| {
            cost(model, |model, rail, bytes| doubling::cost(model, rail, DOUBLING_RADIX, bytes))
        },
        write: |script, call, segment| write(script, call, segment, doubling_rail),
        ..SLICES
    },
];

const SLICES: Algorithm = Algorithm {
    on_slots: Some("slots-slices"),
    form: Some("scattering"),
    widths: Widths::RAILS,
    requires: shared_hosts,
    segment: |shape, rails| {
        let copies = slicing::scratch_copies(shape.places(), rails);
        shape.sliced_segment(rails, shape.layout.hosts(), copies)
    },
    lanes: |shape| shape.sliced_lanes(),
    ..Algorithm::new(
        "slices",
        |model| cost(model, scattering_cost),
        |script, call, segment| write(script, call, segment, scattering_rail),
    )
};

/// An allreduce among the ranks of one rail.
type Rail = fn(&mut Script, &Call, Team, Operands);

fn write(script: &mut Script, call: &Call, segment: Segment, rail: Rail) {
    let (slicing, operands) = (slicing::into_rails(call, segment.len), call.operands(segment));
    let mine = slicing.reduce_scatter(script, operands);
    slicing.on_rails(script, Operands { mine, ..operands }, |script, team, slice| {
        rail(script, call, team, slice);
    });
    slicing.gather(script, operands.result, |_| true);
}

fn cost(model: &Model, rail: impl Fn(&Model, Spread, f64) -> Cost) -> Cost {
    let (rails, members) = (model.width, model.grouping().unit_ranks());
    let slice = model.bytes / rails as f64;
    // The smallest host has less to do in its stages, and more rails to reduce.
    let extra_rails = rails.div_ceil(model.shape.layout.summary().fewest_on_a_host) - 1;
    slicing::reduce_scatter_cost(model, rails).beside(model.reduce(slice) * extra_rails)
        + rail(model, model.units(rails), slice)
        + slicing::gather_cost(model, rails, members)
}

fn halving_rail(script: &mut Script, call: &Call, team: Team, operands: Operands) {
    let blocks = 1 << team.len.ilog2();
    let halving = Halving { team, cut: call.cut(operands.mine.len, blocks), blocks };
    halving.reduce_scatter(script, operands);
    halving.allgather(script, operands.result);
}

fn halving_cost(model: &Model, rail: Spread, bytes: f64) -> Cost {
    halving::reduce_scatter_cost(model, rail, bytes) + halving::allgather_cost(model, rail, bytes)
}

/// Halving moves the same bytes at a power of two, and never needs two messages in a round.
fn scattering_rail(script: &mut Script, call: &Call, team: Team, operands: Operands) {
    if team.len.is_power_of_two() {
        return halving_rail(script, call, team, operands);
    }
    let cut = call.cut(operands.mine.len, team.len);
    circulant::reduce_scatter(script, team, cut, operands);
    circulant::allgather(script, team, cut, operands.result);
}

fn scattering_cost(model: &Model, rail: Spread, bytes: f64) -> Cost {
    if rail.len.is_power_of_two() {
        return halving_cost(model, rail, bytes);
    }
    circulant::reduce_scatter_cost(model, rail, rail.len, bytes)
        + circulant::allgather_cost(model, rail, rail.len, bytes)
}

fn doubling_rail(script: &mut Script, _: &Call, team: Team, operands: Operands) {
    doubling::allreduce(script, team, DOUBLING_RADIX, operands);
}
