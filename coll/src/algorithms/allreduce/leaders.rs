//! Leaders: ranks reduce to one leader for each cache, NUMA node and host; the hosts' leaders run
//! recursive doubling; the result comes back down. Only one rank of a host uses the network.
//!
//! - **Paper:** Tipparaju, Nieplocha and Panda, "Fast collective operations using shared and remote
//!   memory access protocols on clusters", IPDPS 2003.
//! - **Suits:** short vectors on shared hosts.
//! - **Preconditions:** ranks that share a host; a commutative operation, unless every cache, NUMA
//!   node and host holds consecutive ranks.
//! - **Cost:** on h hosts of l ranks, up to 2 log2 l rounds in shared memory and log_k h rounds of
//!   k - 1 messages on the network, all of n bytes.

use crate::algorithm::{Algorithm, Order, Widths, shared_hosts};
use crate::call::{Call, Operands};
use crate::cost::{Cost, Model};
use crate::layout::Level;
use crate::patterns::{doubling, levels};
use crate::script::Script;
use crate::segment::Segment;

pub(super) const FORMS: &[Algorithm] = &[Algorithm {
    order: Order::Places,
    widths: Widths::HOST_RADICES,
    requires: shared_hosts,
    segment: |shape, radix| shape.whole_segment(radix - 1),
    ..Algorithm::new("leaders", cost, write)
}];

fn write(script: &mut Script, call: &Call, segment: Segment) {
    let ladder = call.layout.ladder(call.rank, 0);
    let operands = call.operands(segment);
    let mine = levels::reduce(script, &ladder, operands);
    if let Some(leaders) = levels::leaders(&ladder) {
        doubling::allreduce(script, leaders, call.width, Operands { mine, ..operands });
    }
    levels::bcast(script, &ladder, operands.result);
}

fn cost(model: &Model) -> Cost {
    levels::reduce_cost(model)
        + doubling::cost(model, model.level(Level::Network, 1), model.width, model.bytes)
        + levels::bcast_cost(model, model.bytes)
}
