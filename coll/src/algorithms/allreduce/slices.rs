//! Slices: a host's ranks reduce-scatter the vector, by cache, NUMA node and host; each then runs
//! an allreduce of its slice with its counterparts on the other hosts, which is called a rail;
//! an allgather retraces the way. All cores reduce, and all NICs carry data.
//!
//! There is a rail for each rank of the fullest host, or fewer where messages are dear. If the
//! hosts differ, each is one level, and the ranks of a smaller one carry several rails at once.
//!
//! - **Paper:** Bayatpour et al., "Scalable reduction collectives with data partitioning-based
//!   multi-leader design", SC 2017.
//! - **Suits:** long vectors on shared hosts.
//! - **Preconditions:** ranks that share a host; a commutative operation.
//! - **Cost:** on h hosts of l ranks, 2 log2 l rounds in shared memory. With scattering rails,
//!   2 ceil(log2 h) rounds on the network, in which each host sends 2n(h - 1)/h bytes; with
//!   doubling rails, log4 h rounds of 3n bytes.

use crate::algorithm::{Algorithm, Widths, shared_hosts};
use crate::call::{Call, Operands};
use crate::cost::{Cost, Model, Spread};
use crate::cut::Cut;
use crate::layout::{Layout, Level};
use crate::patterns::halving::{self, Halving};
use crate::patterns::{circulant, doubling};
use crate::script::Script;
use crate::segment::Segment;
use crate::team::Team;

const DOUBLING_RADIX: usize = 4;

pub(super) const FORMS: &[Algorithm] = &[
    Algorithm {
        form: Some("scattering"),
        widths: RAILS,
        requires: shared_hosts,
        segment: |shape, rails| shape.cut_segment(rails * shape.layout.hosts(), 1),
        ..Algorithm::new("slices", scattering_cost, |script, call, segment| {
            write(script, call, segment, scattering_rail)
        })
    },
    Algorithm {
        form: Some("doubling"),
        widths: RAILS,
        requires: shared_hosts,
        segment: |shape, rails| shape.cut_segment(2 * rails, DOUBLING_RADIX - 1),
        ..Algorithm::new("slices", doubling_cost, |script, call, segment| {
            write(script, call, segment, doubling_rail)
        })
    },
];

const RAILS: Widths = Widths {
    label: Some("rails"),
    values: &[1, 4, 16, usize::MAX],
    limit: |shape| shape.layout.summary().most_on_a_host,
};

/// An allreduce among the ranks of one rail.
type Rail = fn(&mut Script, &Call, Team, Operands);

fn write(script: &mut Script, call: &Call, segment: Segment, rail: Rail) {
    let (layout, operands) = (&call.layout, call.operands(segment));
    if layout.summary().even {
        return by_levels(script, call, &Level::IN_HOST, call.width, operands, rail);
    }
    split(
        script,
        call,
        layout.host_team(call.rank),
        call.width,
        operands,
        |script, index, slice| {
            rail(script, call, layout.rail(call.rank, index, call.width), slice);
        },
    );
}

fn by_levels(
    script: &mut Script,
    call: &Call,
    levels: &[Level],
    rails: usize,
    operands: Operands,
    rail: Rail,
) {
    let Some((&level, outer)) = levels.split_first() else {
        return rail(script, call, call.layout.counterparts(call.rank, Level::Network), operands);
    };
    let slices = slices_at(&call.layout, level, rails);
    let team = call.layout.counterparts(call.rank, level);
    split(script, call, team, slices, operands, |script, _, slice| {
        by_levels(script, call, outer, rails / slices, slice, rail);
    });
}

fn slices_at(layout: &Layout, level: Level, rails: usize) -> usize {
    layout.summary().fans[level as usize].min(rails)
}

/// Reduce-scatters into `slices`, lets each one's carrier finish it, and allgathers them.
fn split(
    script: &mut Script,
    call: &Call,
    team: Team,
    slices: usize,
    operands: Operands,
    mut finish: impl FnMut(&mut Script, usize, Operands),
) {
    let slice_start = call.cut(operands.mine.len, slices);
    let first_slice = move |member: usize| (member * slices).div_ceil(team.len);
    let cut = move |member| slice_start(first_slice(member));
    let Operands { mut mine, result } = operands;
    if team.len > 1 {
        circulant::reduce_scatter(script, team, cut, operands);
        mine = result;
    }
    script.together(first_slice(team.me)..first_slice(team.me + 1), |script, index| {
        let [mine, result] = [mine, result].map(|whole| slice_start.block(whole, index));
        finish(script, index, Operands { mine, result });
    });
    circulant::allgather(script, team, cut, operands.result);
}

/// Halving moves the same bytes at a power of two, and never needs two messages in a round.
fn scattering_rail(script: &mut Script, call: &Call, team: Team, operands: Operands) {
    let cut = call.cut(operands.mine.len, team.len);
    if team.len.is_power_of_two() {
        let halving = Halving { team, cut, blocks: team.len };
        halving.reduce_scatter(script, operands);
        halving.allgather(script, operands.result);
    } else {
        circulant::reduce_scatter(script, team, cut, operands);
        circulant::allgather(script, team, cut, operands.result);
    }
}

fn doubling_rail(script: &mut Script, _: &Call, team: Team, operands: Operands) {
    doubling::allreduce(script, team, DOUBLING_RADIX, operands);
}

fn scattering_cost(model: &Model) -> Cost {
    cost(model, |rail, bytes| match rail.len.is_power_of_two() {
        true => {
            halving::reduce_scatter_cost(model, rail, bytes)
                + halving::allgather_cost(model, rail, bytes)
        }
        false => split_cost(model, rail, rail.len, bytes),
    })
}

fn doubling_cost(model: &Model) -> Cost {
    cost(model, |rail, bytes| doubling::cost(model, rail, DOUBLING_RADIX, bytes))
}

fn cost(model: &Model, rail: impl Fn(Spread, f64) -> Cost) -> Cost {
    let layout = model.shape.layout;
    let (mut local, mut rails) = (Cost::default(), 1);
    if layout.summary().even {
        for level in Level::IN_HOST {
            let slices = slices_at(layout, level, model.width / rails);
            local = local
                + split_cost(model, model.level(level, 1), slices, model.bytes / rails as f64);
            rails *= slices;
        }
    } else {
        rails = model.width;
        // The smallest host has less to do locally, and more rails to reduce.
        let extra_rails = rails.div_ceil(layout.summary().fewest_on_a_host) - 1;
        let smallest = model.reduce(model.bytes / rails as f64) * extra_rails;
        local = split_cost(model, model.host(), rails, model.bytes).beside(smallest);
    }
    local + rail(model.level(Level::Network, rails), model.bytes / rails as f64)
}

fn split_cost(model: &Model, team: Spread, slices: usize, bytes: f64) -> Cost {
    circulant::reduce_scatter_cost(model, team, slices, bytes)
        + circulant::allgather_cost(model, team, slices, bytes)
}
