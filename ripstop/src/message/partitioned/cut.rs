//! How a sender cuts its buffer into partitions and batches, and the tag of each.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytemuck::{Pod, Zeroable};

use crate::communicator::FIRST_PARTITIONED_TAG;

/// The stamp of a batch's message if its partitions come one by one.
pub(super) const SPLIT: u64 = 1;

/// The tags before these are the announcements'. No two sends of a process ever share one.
static NEXT_TAG: AtomicU64 = AtomicU64::new(FIRST_PARTITIONED_TAG + (1 << u32::BITS));

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Cut {
    pub(super) partitions: usize,
    partition_bytes: usize,
    /// How many partitions each batch but the last has.
    per_batch: usize,
    first_tag: u64,
}

impl Cut {
    /// A batch is as many partitions as fit in `batch_bytes`, and at least one.
    pub(super) fn new(bytes: usize, partitions: usize, batch_bytes: usize) -> Self {
        let partition_bytes = bytes.checked_div(partitions).unwrap_or(0);
        let per_batch = batch_bytes.checked_div(partition_bytes).unwrap_or(partitions).max(1);
        let cut = Self { partitions, partition_bytes, per_batch, first_tag: 0 };
        // Relaxed: it publishes nothing.
        Self {
            first_tag: NEXT_TAG.fetch_add((1 + cut.batches() + partitions) as u64, Relaxed),
            ..cut
        }
    }

    /// Even a message of no partitions has one, so that its rounds have an end.
    pub(super) fn batches(&self) -> usize {
        self.partitions.div_ceil(self.per_batch).max(1)
    }

    pub(super) fn batch_of(&self, partition: usize) -> usize {
        partition / self.per_batch
    }

    pub(super) fn partitions_in(&self, batch: usize) -> Range<usize> {
        batch * self.per_batch..self.partitions.min((batch + 1) * self.per_batch)
    }

    /// The partitions that hold some of `bytes`, which lie within the message.
    pub(super) fn partitions_over(&self, bytes: Range<usize>) -> Range<usize> {
        match self.partition_bytes {
            0 => 0..self.partitions,
            each => bytes.start / each..bytes.end.div_ceil(each),
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.partitions * self.partition_bytes
    }

    /// The tag of its greeting.
    pub(super) fn greeting(&self) -> u64 {
        self.first_tag
    }

    /// The tag and the bytes of a batch's message.
    pub(super) fn batch(&self, batch: usize) -> (u64, Range<usize>) {
        (self.first_tag + 1 + batch as u64, self.bytes_of(self.partitions_in(batch)))
    }

    /// The same for a partition of a batch that has been split.
    pub(super) fn partition(&self, partition: usize) -> (u64, Range<usize>) {
        let tag = self.first_tag + (1 + self.batches() + partition) as u64;
        (tag, self.bytes_of(partition..partition + 1))
    }

    fn bytes_of(&self, partitions: Range<usize>) -> Range<usize> {
        partitions.start * self.partition_bytes..partitions.end * self.partition_bytes
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn batches_cover_the_buffer_and_no_tag_is_used_twice() {
        let mut tags = BTreeSet::new();
        for (partitions, each) in [(0, 0), (5, 0), (1, 3), (7, 3), (7, 10), (3, 100)] {
            let (cut, mut covered) = (Cut::new(partitions * each, partitions, 10), 0);
            assert!(tags.insert(cut.greeting()));
            for batch in 0..cut.batches() {
                let (tag, bytes) = cut.batch(batch);
                assert!(tags.insert(tag) && bytes.start == covered && bytes.len() <= each.max(10));
                assert!(cut.partitions_in(batch).all(|it| cut.batch_of(it) == batch));
                covered = bytes.end;
            }
            assert_eq!(covered, partitions * each);
            assert!((0..partitions).all(|it| tags.insert(cut.partition(it).0)));
        }
        assert_eq!(Cut::new(21, 7, 10).partitions_over(5..10), 1..4);
    }
}
