//! Barrier by dissemination: in each round a rank signals k - 1 others, k times further away than
//! in the last. As `leaders`, only one rank of each host does, once the others there have arrived.
//! As `direct`, the ranks of one host read each other's flags.
//!
//! - **Paper:** Hensgen, Finkel and Manber, "Two algorithms for barrier synchronization", 1988.
//! - **Preconditions:** for `leaders`, ranks that share a host; for `direct`, one host.
//! - **Cost:** ceil(log_k p) rounds of k - 1 empty messages.

use crate::algorithm::{Algorithm, Widths, one_host, shared_hosts};
use crate::call::{Call, Operands};
use crate::cost::{Cost, Model, Spread};
use crate::patterns::host;
use crate::script::Script;
use crate::segment::Segment;
use crate::step::Region;
use crate::team::{Team, powers_below};

pub(super) const FORMS: &[Algorithm] = &[
    Algorithm {
        widths: Widths::RADICES,
        ..Algorithm::new(
            "dissemination",
            |model| dissemination_cost(model, model.everyone()),
            |script, call, _| disseminate(script, call.everyone(), call.width),
        )
    },
    Algorithm {
        on_slots: Some("slots-direct"),
        requires: one_host,
        ..Algorithm::new("direct", host::allreduce_cost, |script, call, _| {
            host::allreduce(script, call, Operands::SIGNAL);
        })
    },
    Algorithm {
        on_slots: Some("slots-leaders"),
        widths: Widths::HOST_RADICES,
        requires: shared_hosts,
        ..Algorithm::new("leaders", leaders_cost, leaders)
    },
];

fn disseminate(script: &mut Script, team: Team, radix: usize) {
    for stride in powers_below(radix, team.len) {
        script.round(|round| {
            for hops in (stride..team.len.min(stride * radix)).step_by(stride) {
                round.receive(team.rank(team.behind(hops)), Region::SIGNAL);
                round.send(team.rank(team.ahead(hops)), Region::SIGNAL);
            }
        });
    }
}

fn dissemination_cost(model: &Model, team: Spread) -> Cost {
    let round = |stride| {
        let signals = team.len.div_ceil(stride).min(model.width) - 1;
        model.exchange(team.shifted(stride * signals), signals, 0.0)
    };
    powers_below(model.width, team.len).map(round).sum()
}

fn leaders(script: &mut Script, call: &Call, _: Segment) {
    host::reduce(script, call, 0, Operands::SIGNAL);
    if let Some(leaders) = call.layout.leaders(call.rank, 0) {
        disseminate(script, leaders, call.width);
    }
    host::bcast(script, call, 0, Region::SIGNAL);
}

fn leaders_cost(model: &Model) -> Cost {
    host::reduce_cost(model)
        + dissemination_cost(model, model.hosts(1))
        + host::bcast_cost(model, 0.0)
}
