//! Leaders: ranks reduce to one leader for each cache, NUMA node and host; the hosts' leaders run
//! recursive doubling; the result comes back down. Only one rank of a host uses the network.
//!
//! Ranks 0 to 2 on one host, and 3 and 4 on another, gain these [sums](super):
//!
//! ```text
//! rank 0      rank 1      rank 2      rank 3      rank 4
//! abcde=012   .           .           abcde=34    .
//! abcde=*     .           .           abcde=*     .
//! .           abcde=*     abcde=*     .           abcde=*
//! ```
//!
//! - **Paper:** Tipparaju, Nieplocha and Panda, "Fast collective operations using shared and remote
//!   memory access protocols on clusters", IPDPS 2003.
//! - **Suits:** short vectors on shared hosts.
//! - **Preconditions:** ranks that share a host; a commutative operation, unless every cache, NUMA
//!   node and host holds consecutive ranks.
//! - **Cost:** a stage for each tier and one back, and on h hosts log_k h rounds of k - 1 messages,
//!   all of n bytes.

use crate::algorithm::{Algorithm, Order, Widths, shared_hosts};
use crate::call::{Call, Operands};
use crate::cost::{Cost, Model};
use crate::patterns::{doubling, host};
use crate::script::Script;
use crate::segment::Segment;

pub(super) const FORMS: &[Algorithm] = &[Algorithm {
    on_slots: Some("slots-leaders"),
    order: Order::Places,
    widths: Widths::HOST_RADICES,
    requires: shared_hosts,
    segment: |shape, radix| shape.whole_segment(radix.max(shape.places().widest()) - 1),
    ..Algorithm::new("leaders", cost, write)
}];

fn write(script: &mut Script, call: &Call, segment: Segment) {
    let operands = call.operands(segment);
    let mine = host::reduce(script, call, 0, operands);
    if let Some(leaders) = call.layout.leaders(call.rank, 0) {
        doubling::allreduce(script, leaders, call.width, Operands { mine, ..operands });
    }
    host::bcast(script, call, 0, operands.result);
}

fn cost(model: &Model) -> Cost {
    host::reduce_cost(model)
        + doubling::cost(model, model.hosts(1), model.width, model.bytes)
        + host::bcast_cost(model, model.bytes)
}
