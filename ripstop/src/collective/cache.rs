//! What a communicator's latest calls came to, so that a solver's loop builds nothing.

use std::hash::BuildHasher;
use std::sync::Arc;

use ripstop_coll::{Blocks, Collective as Shape};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::call::Call;
use super::key::{Key, Plain};
use super::repeats::Repeats;
use super::schedule::Schedule;
use crate::Result;
use crate::communicator::{Digest, Label};
use crate::datatype::Datatype;
use crate::operation::{Reducer, UserFunction, UserReducer};

/// The cache starts again when it weighs this much, in steps: about 2 MiB.
const WEIGHT_LIMIT: usize = 16 << 10;

/// What an entry weighs apart from its steps and lengths.
const ENTRY_WEIGHT: usize = 16;

#[derive(Default)]
pub(super) struct Cache {
    schedules: FxHashMap<Planned, Arc<Schedule>>,
    /// The hashes of the v forms that have been planned. Many never recur, as when particles move,
    /// so a schedule is kept only from its second use.
    seen: FxHashSet<u64>,
    calls: Vec<Lowered>,
    indices: FxHashMap<Key, usize>,
    pub(super) repeats: Repeats,
    /// The index of the call that was last asked for.
    latest: usize,
    weight: usize,
}

/// All that a call's plan depends on.
#[derive(PartialEq, Eq, Hash)]
struct Planned {
    shape: Shape,
    in_place: bool,
    spans_both_groups: bool,
    calls_user: bool,
}

/// A [`Call`] whose buffers are plain runs of memory, without their addresses.
pub(super) struct Lowered {
    key: Key,
    pub(super) digest: Digest,
    pub(super) label: Label,
    pub(super) schedule: Arc<Schedule>,
    /// Never a user's.
    pub(super) reducer: Option<Reducer>,
    /// From the address that the caller gives to the first byte, of each buffer.
    offsets: [usize; 2],
    datatypes: [Option<Datatype>; 2],
}

impl Cache {
    #[inline]
    pub(super) fn call(&mut self, key: &Key) -> Option<&Lowered> {
        if self.calls.get(self.latest).is_none_or(|latest| latest.key != *key) {
            self.latest = self.find(key)?;
        }
        self.calls.get(self.latest)
    }

    #[inline(never)]
    fn find(&self, key: &Key) -> Option<usize> {
        self.indices.get(key).copied()
    }

    /// Keeps what a plain call has been lowered to, unless its buffers have gaps. Says whether it has.
    pub(super) fn keep_call(
        &mut self,
        plain: &Plain,
        call: &Call,
        digest: Digest,
        schedule: &Arc<Schedule>,
    ) -> bool {
        let Some((input, output)) = call.data.input.contiguous().zip(call.data.output.contiguous())
        else {
            return false;
        };
        self.make_room(ENTRY_WEIGHT + schedule.weight());
        let [send, receive] = plain.addresses.map(<*mut u8>::addr);
        self.latest = self.calls.len();
        self.indices.insert(plain.key, self.latest);
        self.calls.push(Lowered {
            key: plain.key,
            digest,
            label: call.label,
            schedule: schedule.clone(),
            reducer: call.data.reducer.clone().filter(|_| !call.data.calls_user()),
            offsets: [input.addr().wrapping_sub(send), output.addr().wrapping_sub(receive)],
            datatypes: plain.datatypes.map(Option::<&_>::cloned),
        });
        true
    }

    pub(super) fn schedule(
        &mut self,
        call: &Call,
        make: impl FnOnce() -> Result<Schedule>,
    ) -> Result<Arc<Schedule>> {
        let key = Planned {
            shape: call.shape.clone(),
            in_place: call.in_place,
            spans_both_groups: call.signature.kind.spans_both_groups(),
            calls_user: call.data.calls_user(),
        };
        if let Some(schedule) = self.schedules.get(&key) {
            return Ok(schedule.clone());
        }
        let schedule = Arc::new(make()?);
        let lengths = listed_lengths(&call.shape);
        if lengths > 0 && self.seen.insert(FxBuildHasher.hash_one(&key)) {
            self.make_room(1);
        } else {
            self.make_room(ENTRY_WEIGHT + schedule.weight() + lengths / 4);
            self.schedules.insert(key, schedule.clone());
        }
        Ok(schedule)
    }

    fn make_room(&mut self, weight: usize) {
        if self.weight + weight > WEIGHT_LIMIT {
            *self = Self::default();
        }
        self.weight += weight;
    }
}

impl Lowered {
    /// A user's function, bound to the call's datatype.
    pub(super) fn bind(&self, function: &Arc<dyn UserFunction>) -> Reducer {
        let datatype = self.datatypes[1].clone().expect("a reduction has a receive buffer");
        Reducer::User(UserReducer::new(function.clone(), datatype))
    }

    /// Where the data of the call with these addresses starts.
    #[inline]
    pub(super) fn starts(&self, [send, receive]: [*mut u8; 2]) -> [*mut u8; 2] {
        [send.wrapping_add(self.offsets[0]), receive.wrapping_add(self.offsets[1])]
    }
}

fn listed_lengths(shape: &Shape) -> usize {
    match shape {
        Shape::ReduceScatter { blocks: Blocks::Varying(lengths), .. }
        | Shape::Gather { blocks: Blocks::Varying(lengths), .. }
        | Shape::Scatter { blocks: Blocks::Varying(lengths), .. }
        | Shape::Allgather { blocks: Blocks::Varying(lengths), .. }
        | Shape::Alltoall { receive: Blocks::Varying(lengths), .. } => lengths.len(),
        _ => 0,
    }
}
