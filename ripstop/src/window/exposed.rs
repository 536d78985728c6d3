//! This rank's part of a window, as it offers that to origins.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::attached::Attached;
use super::memory::{Near, hull};
use crate::datatype::Datatype;
use crate::progress::Worker;

pub(super) struct Exposed {
    pub(super) worker: &'static Worker,
    pub(super) rank: usize,
    pub(super) near: Near,
    pub(super) bytes: usize,
    /// `None` unless the window is dynamic.
    pub(super) attached: Option<Attached>,
    /// From a post until its wait: the origins that have not completed.
    pub(super) posted: Option<FxHashSet<usize>>,
}

impl Exposed {
    /// The offsets between which `count` items at `offset` lie, if all their data is in the part.
    pub(super) fn admit(
        &self,
        offset: isize,
        count: usize,
        datatype: &Datatype,
    ) -> Option<Range<usize>> {
        let hull = hull(offset, count, datatype).filter(|hull| hull.end <= self.bytes)?;
        let is_attached = |it: &Attached| it.holds(hull.clone(), (offset, count, datatype));
        self.attached.as_ref().is_none_or(is_attached).then_some(hull)
    }

    /// Why it does not [admit](Self::admit) them.
    pub(super) fn objection(&self, origin: usize, offset: isize, len: usize) -> String {
        let rank = self.rank;
        format!(
            "rank {origin} accessed {len} bytes at address {offset:#x} of rank {rank}, which has \
             not attached all of them"
        )
    }
}
