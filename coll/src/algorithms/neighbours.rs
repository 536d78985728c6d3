//! Neighbourhood collectives: one round with every listed message, in list order.
//!
//! A message to this rank itself is a message like any other, so it keeps its place in the order
//! and has its length checked.

use crate::Collective;
use crate::algorithm::Algorithm;
use crate::call::Call;
use crate::cost::Cost;
use crate::script::Script;
use crate::segment::Segment;

pub(super) const FORMS: &[Algorithm] = &[Algorithm::new("direct", |_| Cost::default(), write)];

fn write(script: &mut Script, call: &Call, _: Segment) {
    let Collective::Neighbours { sends, receives } = &call.collective else {
        unreachable!("only neighbourhood collectives have this algorithm");
    };
    script.round(|round| {
        for (from, into) in receives.iter().filter_map(|&(peer, into)| Some((peer?, into))) {
            round.receive(from, into);
        }
        for (to, data) in sends.iter().filter_map(|&(peer, data)| Some((peer?, data))) {
            round.send(to, data);
        }
    });
}
