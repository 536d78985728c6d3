//! Barrier by dissemination: in each round a rank signals k - 1 others, k times further away than
//! in the last. As `leaders`, only one rank of each host does, once the others there have arrived.
//!
//! - **Paper:** Hensgen, Finkel and Manber, "Two algorithms for barrier synchronization", 1988.
//! - **Preconditions:** for `leaders`, ranks that share a host.
//! - **Cost:** ceil(log_k p) rounds of k - 1 empty messages.

use crate::algorithm::{Algorithm, Widths, shared_hosts};
use crate::call::{Call, Operands};
use crate::cost::{Cost, Model, Spread};
use crate::layout::Level;
use crate::patterns::levels;
use crate::script::Script;
use crate::segment::Segment;
use crate::team::{Team, powers_below};
use crate::{Region, Space};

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
        widths: Widths::HOST_RADICES,
        requires: shared_hosts,
        ..Algorithm::new("leaders", leaders_cost, leaders)
    },
];

/// The body of a message that only says that it was sent.
pub(super) const SIGNAL: Region = Region { space: Space::Scratch, offset: 0, len: 0 };

fn disseminate(script: &mut Script, team: Team, radix: usize) {
    for stride in powers_below(radix, team.len) {
        script.round(|round| {
            for hops in (stride..team.len.min(stride * radix)).step_by(stride) {
                round.receive(team.rank(team.behind(hops)), SIGNAL);
                round.send(team.rank(team.ahead(hops)), SIGNAL);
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
    let ladder = call.layout.ladder(call.rank, 0);
    levels::reduce(script, &ladder, Operands { mine: SIGNAL, result: SIGNAL });
    if let Some(leaders) = levels::leaders(&ladder) {
        disseminate(script, leaders, call.width);
    }
    levels::bcast(script, &ladder, SIGNAL);
}

fn leaders_cost(model: &Model) -> Cost {
    levels::bcast_cost(model, 0.0) * 2 + dissemination_cost(model, model.level(Level::Network, 1))
}
