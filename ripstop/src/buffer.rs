//! The caller's memory, and the packed stream of bytes that the engine sees in it.

use std::ptr;
use std::sync::{Arc, LazyLock};

use ripstop_fabric::slots::copy;
use ripstop_fabric::{Scattered, Span};

use crate::datatype::Datatype;

/// `count` items of `datatype`, the first at `address`.
#[derive(Clone, Copy)]
pub struct Buffer<'a> {
    /// Null if the datatype holds absolute addresses. A send buffer is never written through it.
    pub address: *mut u8,
    /// How many items. Their packed size fits an `isize`.
    pub count: usize,
    /// The layout of one item.
    pub datatype: &'a Datatype,
}

impl Buffer<'_> {
    /// A buffer of nothing, for an argument that this rank does not use.
    pub fn unused() -> Buffer<'static> {
        Buffer::of_bytes(ptr::null_mut(), 0)
    }

    /// `len` plain bytes, which match any type.
    pub fn of_bytes(address: *mut u8, len: usize) -> Buffer<'static> {
        static BYTES: LazyLock<Datatype> = LazyLock::new(|| Datatype::bytes("MPI_BYTE"));
        Buffer { address, count: len, datatype: &BYTES }
    }

    /// The size of the data, without the gaps in its layout.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.count * self.datatype.size()
    }

    /// Where the data starts, if it is one run of bytes.
    #[inline]
    pub fn contiguous(&self) -> Option<*mut u8> {
        let offset = self.datatype.contiguous_offset(self.count)?;
        Some(self.address.wrapping_offset(offset))
    }

    #[inline(always)]
    pub(crate) fn stream(&self) -> Stream {
        match self.contiguous() {
            Some(address) => Stream::Contiguous(address),
            None => Stream::of_parts(&[*self]),
        }
    }
}

/// One block for each rank, or for each neighbour.
#[derive(Clone, Copy)]
pub enum Blocks<'a> {
    /// The first block; the others are like it and follow it in memory.
    Uniform(Buffer<'a>),
    /// Each block by itself, as in MPI's v and w calls. Empty on a rank that does not use it.
    Varying(&'a [Buffer<'a>]),
}

impl Blocks<'_> {
    /// The stream of `blocks` blocks, end to end.
    #[inline]
    pub(crate) fn stream(&self, blocks: usize) -> Stream {
        match *self {
            Self::Uniform(first) => Buffer { count: first.count * blocks, ..first }.stream(),
            Self::Varying(each) => Stream::of_parts(each),
        }
    }

    #[inline]
    pub(crate) fn lengths(&self) -> ripstop_coll::Blocks {
        match self {
            Self::Uniform(first) => ripstop_coll::Blocks::Uniform(first.bytes()),
            Self::Varying(each) => {
                ripstop_coll::Blocks::Varying(each.iter().map(Buffer::bytes).collect())
            }
        }
    }
}

/// Data as plans address it: by offset, as if it had been packed.
#[derive(Clone)]
pub(crate) enum Stream {
    Contiguous(*mut u8),
    Scattered(Arc<Parts>),
}

// SAFETY: the caller lent the memory to the operation, whichever thread advances it.
unsafe impl Send for Stream {}

impl Default for Stream {
    fn default() -> Self {
        Self::NONE
    }
}

impl Stream {
    pub(crate) const NONE: Self = Self::Contiguous(ptr::null_mut());

    fn of_parts(buffers: &[Buffer<'_>]) -> Self {
        let mut parts: Vec<Part> = Vec::new();
        let mut start = 0;
        for buffer in buffers.iter().filter(|buffer| buffer.bytes() > 0) {
            let end = start + buffer.bytes();
            match (buffer.contiguous(), parts.last_mut()) {
                (Some(address), Some(last)) if last.run(start) == Some(address) => last.end = end,
                (Some(address), _) => parts.push(Part { start, end, address, datatype: None }),
                (None, _) => {
                    let datatype = Some(buffer.datatype.clone());
                    parts.push(Part { start, end, address: buffer.address, datatype });
                }
            }
            start = end;
        }
        match parts[..] {
            [] => Self::NONE,
            [Part { address, datatype: None, .. }] => Self::Contiguous(address),
            _ => Self::Scattered(Arc::new(Parts(parts))),
        }
    }

    #[inline]
    pub(crate) fn contiguous(&self) -> Option<*mut u8> {
        if let Self::Contiguous(address) = *self { Some(address) } else { None }
    }

    /// The address of bytes `offset..offset + len`, if they are one run in memory.
    #[inline]
    pub(crate) fn run(&self, offset: usize, len: usize) -> Option<*mut u8> {
        match self {
            Self::Contiguous(address) => Some(address.wrapping_add(offset)),
            Self::Scattered(parts) => parts.run(offset, len),
        }
    }

    #[inline]
    pub(crate) fn span(&self, offset: usize, len: usize) -> Span {
        match self {
            Self::Contiguous(address) => {
                Span::Contiguous { address: address.wrapping_add(offset), len }
            }
            Self::Scattered(parts) => match parts.run(offset, len) {
                Some(address) => Span::Contiguous { address, len },
                None => Span::Scattered { data: parts.clone(), offset, len },
            },
        }
    }

    /// # Safety
    /// The stream holds `offset + len` bytes, and `to` has room for `len` outside them.
    #[inline]
    pub(crate) unsafe fn pack(&self, offset: usize, to: *mut u8, len: usize) {
        // SAFETY: as the caller says.
        unsafe {
            match self {
                Self::Contiguous(address) => copy(to, address.wrapping_add(offset), len),
                Self::Scattered(parts) => parts.pack(offset, to, len),
            }
        }
    }

    /// # Safety
    /// The stream holds `offset + len` writable bytes, and `from` holds `len` outside them.
    #[inline]
    pub(crate) unsafe fn unpack(&self, offset: usize, from: *const u8, len: usize) {
        // SAFETY: as the caller says.
        unsafe {
            match self {
                Self::Contiguous(address) => copy(address.wrapping_add(offset), from, len),
                Self::Scattered(parts) => parts.unpack(offset, from, len),
            }
        }
    }

    /// Copies `len` bytes at `from_offset` of `from` to `offset` of this stream.
    ///
    /// # Safety
    /// Both ranges are within their streams, and do not overlap.
    #[inline]
    pub(crate) unsafe fn copy_from(
        &self,
        offset: usize,
        from: &Self,
        from_offset: usize,
        len: usize,
    ) {
        // SAFETY: as the caller says.
        unsafe {
            match (self.run(offset, len), from.run(from_offset, len)) {
                (Some(to), _) => from.pack(from_offset, to, len),
                (None, Some(from)) => self.unpack(offset, from, len),
                (None, None) => self.repack(offset, from, from_offset, len),
            }
        }
    }

    #[inline(never)]
    unsafe fn repack(&self, offset: usize, from: &Self, from_offset: usize, len: usize) {
        let mut bounce = [std::mem::MaybeUninit::<u8>::uninit(); 8192];
        for at in (0..len).step_by(bounce.len()) {
            let piece = bounce.len().min(len - at);
            // SAFETY: a piece of the ranges that `copy_from` was given, and it fits `bounce`.
            unsafe {
                from.pack(from_offset + at, bounce.as_mut_ptr().cast(), piece);
                self.unpack(offset + at, bounce.as_ptr().cast(), piece);
            }
        }
    }
}

/// The buffers of a stream that is not one run of memory, in order.
pub(crate) struct Parts(Vec<Part>);

// SAFETY: as for `Stream`; the list itself never changes.
unsafe impl Send for Parts {}
// SAFETY: likewise.
unsafe impl Sync for Parts {}

/// Bytes `start..end` of a stream: one run at `address`, or items of `datatype` there.
struct Part {
    start: usize,
    end: usize,
    address: *mut u8,
    datatype: Option<Datatype>,
}

impl Part {
    fn run(&self, offset: usize) -> Option<*mut u8> {
        self.datatype.is_none().then(|| self.address.wrapping_add(offset - self.start))
    }
}

impl Parts {
    fn from(&self, offset: usize) -> &[Part] {
        &self.0[self.0.partition_point(|part| part.end <= offset)..]
    }

    fn run(&self, offset: usize, len: usize) -> Option<*mut u8> {
        self.from(offset).first().filter(|part| offset + len <= part.end)?.run(offset)
    }

    /// Each part that a range touches, with the stream offset and the length of the overlap.
    fn overlaps(&self, offset: usize, len: usize) -> impl Iterator<Item = (&Part, usize, usize)> {
        let end = offset + len;
        self.from(offset).iter().take_while(move |part| part.start < end).map(move |part| {
            let at = part.start.max(offset);
            (part, at, part.end.min(end) - at)
        })
    }
}

impl Scattered for Parts {
    unsafe fn pack(&self, offset: usize, to: *mut u8, len: usize) {
        for (part, at, len) in self.overlaps(offset, len) {
            // SAFETY: the overlap lies within both the part and the caller's range.
            unsafe {
                let to = to.add(at - offset);
                match &part.datatype {
                    None => copy(to, part.address.add(at - part.start), len),
                    Some(datatype) => datatype.pack(part.address, at - part.start, to, len),
                }
            }
        }
    }

    unsafe fn unpack(&self, offset: usize, from: *const u8, len: usize) {
        for (part, at, len) in self.overlaps(offset, len) {
            // SAFETY: the overlap lies within both the part and the caller's range.
            unsafe {
                let from = from.add(at - offset);
                match &part.datatype {
                    None => copy(part.address.add(at - part.start), from, len),
                    Some(datatype) => datatype.unpack(part.address, at - part.start, from, len),
                }
            }
        }
    }
}
