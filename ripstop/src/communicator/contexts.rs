//! The context ids under which a communicator's members receive.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

/// The two contexts on which a rank receives. Each rank picks its own, so that making a
/// communicator needs no agreement and never waits for another thread that is making one.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct ContextIds {
    pub(crate) messages: u32,
    pub(crate) collectives: u32,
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
