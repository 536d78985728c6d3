//! The memory that a plan's regions name.

use ripstop_coll::{Region, Space};
use ripstop_fabric::Span;
use ripstop_fabric::slots::{self, Room};
use ripstop_ops::{Kernels, Stores};

use crate::buffer::Stream;
use crate::operation::Reducer;

/// A call's buffers, and how it combines them.
#[derive(Clone, Default)]
pub(super) struct Data {
    pub(super) input: Stream,
    pub(super) output: Stream,
    pub(super) reducer: Option<Reducer>,
}

/// A call's buffers with one lane's scratch. It turns regions into addresses.
///
/// One that is `PLAIN` is known to have no gaps, which spares a small call the tests for them.
#[derive(Clone, Copy)]
pub(super) struct View<'a, const PLAIN: bool = false> {
    /// By space. A buffer's counts only if it is not `scattered`.
    starts: [*mut u8; 3],
    /// `None` if both buffers are plain runs of memory.
    scattered: Option<&'a Data>,
    pub(super) reducer: Option<&'a Reducer>,
    kernels: &'a Kernels,
}

impl Data {
    /// # Safety
    /// As for [`View::plain`].
    #[inline]
    pub(super) unsafe fn view<'a>(&'a self, scratch: *mut u8, kernels: &'a Kernels) -> View<'a> {
        let runs = self.input.contiguous().zip(self.output.contiguous());
        let (input, output) = runs.unwrap_or_default();
        let (scattered, reducer) = (runs.is_none().then_some(self), self.reducer.as_ref());
        View { starts: [input, output, scratch], scattered, reducer, kernels }
    }

    /// Whether it reduces with a function of the user's, which must run with the lock released.
    pub(super) fn calls_user(&self) -> bool {
        matches!(self.reducer, Some(Reducer::User(_)))
    }
}

impl<'a> View<'a, true> {
    /// Two runs of memory, and no scratch.
    ///
    /// # Safety
    /// The memory is lent for as long as the view and any transfer of its spans last. It is used
    /// only with the regions of a plan made for this call, which the checker has shown to stay
    /// within their buffers and to overlap only as each step allows.
    #[inline]
    pub(super) unsafe fn plain(
        [input, output]: [*mut u8; 2],
        reducer: Option<&'a Reducer>,
        kernels: &'a Kernels,
    ) -> Self {
        Self { starts: [input, output, std::ptr::null_mut()], scattered: None, reducer, kernels }
    }
}

impl<'a, const PLAIN: bool> View<'a, PLAIN> {
    /// The same view, for code that is not worth compiling twice.
    #[inline]
    pub(super) fn general(&self) -> View<'a> {
        let Self { starts, scattered, reducer, kernels } = *self;
        View { starts, scattered, reducer, kernels }
    }

    /// The stream that holds a region, which starts at the region's offset there.
    #[inline]
    pub(super) fn stream(&self, space: Space) -> Stream {
        self.parts(space).cloned().unwrap_or(Stream::Contiguous(self.starts[space as usize]))
    }

    /// A region's address, if it is one run of memory.
    #[inline]
    pub(super) fn run(&self, region: Region) -> Option<*mut u8> {
        match self.parts(region.space) {
            None => Some(self.starts[region.space as usize].wrapping_add(region.offset)),
            Some(stream) => stream.run(region.offset, region.len),
        }
    }

    #[inline]
    pub(super) fn span(&self, region: Region) -> Span {
        self.stream(region.space).span(region.offset, region.len)
    }

    /// # Safety
    /// The room is in a post that is being written, and holds the region.
    #[inline]
    pub(super) unsafe fn write(&self, region: Region, room: Room) {
        // SAFETY: as the caller says, and the region is lent.
        unsafe {
            match self.run(region) {
                _ if region.len == 0 => {}
                Some(from) => room.fill(from, region.len),
                None => self.stream(region.space).pack(region.offset, room.address(), region.len),
            }
        }
    }

    /// Fills a region.
    ///
    /// # Safety
    /// `from` holds as many bytes, outside the region.
    #[inline]
    pub(super) unsafe fn store(&self, into: Region, from: *const u8, stores: Stores) {
        // SAFETY: as the caller says, and the region is lent.
        unsafe {
            match (self.run(into), stores) {
                _ if into.len == 0 => {}
                (Some(to), Stores::Cached) => slots::copy(to, from, into.len),
                (Some(to), Stores::Streaming) => self.kernels.copy(to, from, into.len, stores),
                (None, _) => self.stream(into.space).unpack(into.offset, from, into.len),
            }
        }
    }

    #[inline]
    pub(super) fn copy(&self, into: Region, from: Region, stores: Stores) {
        // SAFETY: both regions are lent, and those of a copy are equally long and disjoint.
        unsafe {
            match self.run(from) {
                // Some programs pass one buffer twice, where they mean to work in place.
                Some(from) if self.run(into) == Some(from) => {}
                Some(from) => self.store(into, from, stores),
                None => {
                    let (to, source) = (self.stream(into.space), self.stream(from.space));
                    to.copy_from(into.offset, &source, from.offset, into.len);
                }
            }
        }
    }

    #[inline]
    fn parts(&self, space: Space) -> Option<&'a Stream> {
        match (self.scattered.filter(|_| !PLAIN)?, space) {
            (data, Space::Input) => Some(&data.input),
            (data, Space::Output) => Some(&data.output),
            (_, Space::Scratch) => None,
        }
    }
}
