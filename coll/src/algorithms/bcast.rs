//! Broadcast: to one leader on each host, which posts it for the others there. The root
//! leads its own host. Among h hosts the data travels in one of three ways.
//!
//! | Algorithm | Idea | Cost |
//! |---|---|---|
//! | `knomial` | Every host that has it tells k - 1 more | log_k h rounds of (k - 1)n bytes |
//! | `scatter-allgather` | Each gets a block, and they swap | 2 log2 h rounds, 2n bytes |
//! | `chain` | Segments pass from host to host | h - 1 hops to fill, n bytes |
//!
//! - **Paper:** Chan, Heimlich, Purkayastha and van de Geijn, "Collective communication: theory,
//!   practice, and experience", 2007.
//! - **Preconditions:** none.

use crate::algorithm::{Algorithm, Widths};
use crate::call::Call;
use crate::cost::{Cost, Model, Spread};
use crate::cut::Cut;
use crate::patterns::{binomial, circulant, host, knomial};
use crate::script::Script;
use crate::segment::Segment;
use crate::team::Team;
use crate::{Region, Space};

pub(super) const FORMS: &[Algorithm] = &[
    Algorithm {
        on_slots: Some("slots-knomial"),
        widths: Widths::HOST_RADICES,
        segment: |shape, _| shape.whole_segment(0),
        ..Algorithm::new(
            "knomial",
            |model| {
                cost(model, |hosts| knomial::bcast_cost(model, hosts, model.width, model.bytes))
            },
            |script, call, segment| write(script, call, segment, tree),
        )
    },
    Algorithm {
        on_slots: Some("slots-scatter-allgather"),
        segment: |shape, _| shape.layout.hosts() * shape.piece(),
        ..Algorithm::new(
            "scatter-allgather",
            |model| cost(model, |hosts| scatter_allgather_cost(model, hosts)),
            |script, call, segment| write(script, call, segment, scatter_allgather),
        )
    },
    Algorithm {
        on_slots: Some("slots-chain"),
        segment: |shape, _| shape.whole_segment(0),
        ..Algorithm::new(
            "chain",
            |model| cost(model, |hosts| chain_cost(model, hosts)),
            |script, call, segment| write(script, call, segment, chain),
        )
    },
];

fn write(
    script: &mut Script,
    call: &Call,
    segment: Segment,
    among_hosts: fn(&mut Script, &Call, Team, Region),
) {
    let data = segment.of(Space::Output);
    if let Some(leaders) = call.layout.leaders(call.rank, call.root()) {
        among_hosts(script, call, leaders, data);
    }
    host::bcast(script, call, call.root(), data);
}

fn cost(model: &Model, among_hosts: impl Fn(Spread) -> Cost) -> Cost {
    among_hosts(model.hosts(1)) + host::bcast_cost(model, model.bytes)
}

fn tree(script: &mut Script, call: &Call, team: Team, data: Region) {
    knomial::bcast(script, team, call.width, data);
}

/// The root's buffer may be read-only, so it takes no part in the allgather.
fn scatter_allgather(script: &mut Script, call: &Call, team: Team, data: Region) {
    let block_start = call.cut(data.len, (team.len - 1).max(1));
    let cut = move |member: usize| block_start(member.saturating_sub(1));
    binomial::scatter(script, team, 0, |blocks| cut.run(data, blocks));
    if let Some(others) = team.without_root() {
        circulant::allgather(script, others, block_start, data);
    }
}

fn scatter_allgather_cost(model: &Model, team: Spread) -> Cost {
    let others = team.first((team.len - 1).max(1));
    binomial::cost(model, team, model.bytes / others.len as f64)
        + circulant::allgather_cost(model, others, others.len, model.bytes)
}

fn chain(script: &mut Script, _: &Call, team: Team, data: Region) {
    if team.me > 0 {
        script.round(|round| round.receive(team.rank(team.me - 1), data));
    }
    if team.me + 1 < team.len {
        script.round(|round| round.send(team.rank(team.me + 1), data));
    }
}

fn chain_cost(model: &Model, team: Spread) -> Cost {
    let hops = team.len - 1;
    model.exchange(team.shifted(1), hops.min(1), model.bytes).after(hops.saturating_sub(1))
}
