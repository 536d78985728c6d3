//! The context ids under which a communicator's members receive.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use ripstop_fabric::{Context, Fabric};

/// In the context of collectives, the tags from this one up are for partitioned messages.
pub(crate) const FIRST_PARTITIONED_TAG: u64 = 1 << 62;

/// The two contexts on which a rank receives. Each rank picks its own, so that making a
/// communicator needs no agreement and never waits for another thread that is making one.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct ContextIds {
    pub(crate) messages: u32,
    pub(crate) collectives: u32,
}

impl ContextIds {
    /// No communicator's own.
    pub(super) const NONE: Self =
        Self { messages: Context::BOOTSTRAP.0, collectives: Context::BOOTSTRAP.0 };

    /// [`NONE`](Self::NONE) if the fabric has run out.
    pub(super) fn open(fabric: &mut Fabric) -> Self {
        match [fabric.new_context(), fabric.new_context()] {
            [Some(Context(messages)), Some(Context(collectives))] => Self { messages, collectives },
            some => {
                some.into_iter().flatten().for_each(|context| fabric.free_context(context));
                Self::NONE
            }
        }
    }

    pub(super) fn close(self, fabric: &mut Fabric) {
        if self != Self::NONE {
            fabric.free_context(Context(self.messages));
            fabric.free_context(Context(self.collectives));
        }
    }
}

/// Every member's context ids.
#[derive(Clone)]
pub(crate) enum Directory {
    /// Ranks that make the same communicators pick the same contexts, so this is the usual case.
    Alike(ContextIds),
    Each(Arc<[ContextIds]>),
}

impl Directory {
    pub(super) fn new(mut ids: impl Iterator<Item = ContextIds> + Clone) -> Self {
        let all = ids.clone();
        match ids.next() {
            Some(first) if ids.all(|other| other == first) => Self::Alike(first),
            _ => Self::Each(all.collect()),
        }
    }

    #[inline]
    pub(crate) fn of(&self, member: usize) -> ContextIds {
        match self {
            Self::Alike(ids) => *ids,
            Self::Each(ids) => ids[member],
        }
    }
}
