//! Buffers that start on a page, as OSU's do, so that times do not depend on the allocator.

use std::iter::repeat_n;

const PAGE: usize = 4096;

pub(super) struct Aligned<T> {
    items: Vec<T>,
    start: usize,
}

impl<T: Copy + Default> Aligned<T> {
    /// `len` items, all written, so that no page fault is timed.
    pub(super) fn new(len: usize, item: impl FnMut(usize) -> T) -> Self {
        let mut items = Vec::<T>::with_capacity(len + PAGE);
        let start = items.as_ptr().align_offset(PAGE).min(PAGE);
        items.extend(repeat_n(T::default(), start).chain((0..len).map(item)));
        Self { items, start }
    }

    /// A vector, and the index in it of the first item.
    pub(super) fn into_parts(self) -> (Vec<T>, usize) {
        (self.items, self.start)
    }

    pub(super) fn get(&mut self) -> &mut [T] {
        &mut self.items[self.start..]
    }
}
