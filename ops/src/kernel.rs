//! One operation on one type of element, ready to call.

use std::mem::MaybeUninit;

use crate::stores::{Streamer, bytes_to_line};
use crate::{Element, Stores, isa};

/// Combines `bytes` bytes, a whole number of elements, under the contract of [`Kernel::apply`].
pub(crate) type Function =
    unsafe extern "C" fn(out: *mut u8, a: *const u8, b: *const u8, bytes: usize);

/// From this many bytes on, stores that straddle no line repay the extra call that aligns them.
const ALIGN_FROM: usize = 1024;

/// Results on their way past the cache wait here. It is short enough for the CPU to overlap one
/// tile's stores with the next one's loads.
#[repr(align(64))]
struct Tile(MaybeUninit<[u8; 512]>);

/// One operation on one type of element, in an instruction set that this CPU has.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    pub(crate) function: Function,
    pub(crate) streamer: Streamer,
    pub(crate) element_bytes: usize,
}

impl Kernel {
    pub(crate) fn new(function: Function, streamer: Streamer, element: Element) -> Kernel {
        Kernel { function, streamer, element_bytes: element.bytes() }
    }

    /// The [size](Element::bytes) of its elements.
    #[inline]
    pub fn element_bytes(self) -> usize {
        self.element_bytes
    }

    /// Sets `out[i] = a[i] op b[i]` for `count` elements, and touches no other byte.
    ///
    /// # Safety
    /// - `a` and `b` are readable and `out` is writable for `count` elements, at any alignment.
    /// - `out` equals `a` or `b`, or overlaps neither.
    /// - No other thread writes to any of them, or reads `out`, during the call.
    #[inline(always)]
    pub unsafe fn apply(self, out: *mut u8, a: *const u8, b: *const u8, count: usize) {
        let bytes = count * self.element_bytes;
        // SAFETY: the caller's contract.
        unsafe {
            if bytes < ALIGN_FROM {
                (self.function)(out, a, b, bytes);
            } else {
                apply_aligned(out, a, b, bytes, self.function, self.element_bytes);
            }
        }
    }

    /// [`apply`](Self::apply), with a choice of stores. An output that is also an operand is
    /// never streamed: reading it has brought it into the cache already.
    ///
    /// # Safety
    /// As for [`apply`](Self::apply).
    #[inline(always)]
    pub unsafe fn apply_with(
        self,
        stores: Stores,
        out: *mut u8,
        a: *const u8,
        b: *const u8,
        count: usize,
    ) {
        // SAFETY: the caller's contract.
        unsafe {
            if stores == Stores::Cached || a == out || b == out {
                self.apply(out, a, b, count);
            } else {
                self.stream(out, a, b, count * self.element_bytes);
            }
        }
    }

    /// Going through a tile spares every kernel a second, streaming form.
    #[inline(never)]
    unsafe fn stream(self, out: *mut u8, a: *const u8, b: *const u8, bytes: usize) {
        let mut tile = Tile(MaybeUninit::uninit());
        let results = tile.0.as_mut_ptr().cast();
        // SAFETY: each part is whole elements within the caller's buffers, and fits the tile.
        unsafe {
            let head = align(out, a, b, bytes, self.function, self.element_bytes);
            for at in (head..bytes).step_by(size_of::<Tile>()) {
                let part = size_of::<Tile>().min(bytes - at);
                (self.function)(results, a.add(at), b.add(at), part);
                self.streamer.copy(out.add(at), results, part);
            }
        }
        isa::fence();
    }
}

// These two take a kernel's parts, which unlike a whole one are passed in registers.

#[inline(never)]
unsafe fn apply_aligned(
    out: *mut u8,
    a: *const u8,
    b: *const u8,
    bytes: usize,
    function: Function,
    element_bytes: usize,
) {
    // SAFETY: the contract of `Kernel::apply`; the head is whole elements.
    unsafe {
        let head = align(out, a, b, bytes, function, element_bytes);
        function(out.add(head), a.add(head), b.add(head), bytes - head);
    }
}

/// Combines the elements that end before a line of `out` starts, and returns their size.
#[inline]
unsafe fn align(
    out: *mut u8,
    a: *const u8,
    b: *const u8,
    bytes: usize,
    function: Function,
    element_bytes: usize,
) -> usize {
    let head = bytes_to_line(out).min(bytes) & !(element_bytes - 1);
    if head > 0 {
        // SAFETY: these are whole elements at the start of the caller's buffers.
        unsafe { function(out, a, b, head) };
    }
    head
}
