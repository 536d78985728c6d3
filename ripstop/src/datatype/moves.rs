//! Moving one run of bytes between a user's memory and a packed stream.
//!
//! A call to `memcpy` costs more than a short run does, so that is one or two moves of a fixed size.

use std::ptr;

use ripstop_fabric::{prepare_to_read, prepare_to_write};

pub(super) trait Direction {
    /// # Safety
    /// `len` bytes at the exposed `address` and at `stream` must be disjoint, and valid for the
    /// direction.
    unsafe fn copy(address: usize, stream: *mut u8, len: usize);

    /// Starts fetching a line of the user's. Any address is harmless.
    fn prefetch(address: usize);
}

pub(super) struct Pack;
pub(super) struct Unpack;

impl Direction for Pack {
    #[inline(always)]
    unsafe fn copy(address: usize, stream: *mut u8, len: usize) {
        // SAFETY: the trait's contract.
        unsafe { ptr::copy_nonoverlapping(ptr::with_exposed_provenance(address), stream, len) }
    }

    #[inline(always)]
    fn prefetch(address: usize) {
        prepare_to_read(ptr::with_exposed_provenance(address));
    }
}

impl Direction for Unpack {
    #[inline(always)]
    unsafe fn copy(address: usize, stream: *mut u8, len: usize) {
        // SAFETY: the trait's contract.
        unsafe { ptr::copy_nonoverlapping(stream, ptr::with_exposed_provenance_mut(address), len) }
    }

    #[inline(always)]
    fn prefetch(address: usize) {
        prepare_to_write(ptr::with_exposed_provenance(address));
    }
}

/// The length of a run, in a type that knows how to move so many bytes.
pub(super) trait Length: Copy {
    fn get(self) -> usize;

    /// # Safety
    /// As for [`Direction::copy`].
    #[inline(always)]
    unsafe fn copy<D: Direction>(self, address: usize, stream: *mut u8) {
        // SAFETY: the same contract.
        unsafe { D::copy(address, stream, self.get()) }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Exactly<const N: usize>;

/// From `N` bytes to twice that: a move at each end, which may overlap.
#[derive(Clone, Copy)]
pub(super) struct UpToTwice<const N: usize>(pub usize);

#[derive(Clone, Copy)]
pub(super) struct Any(pub usize);

impl<const N: usize> Length for Exactly<N> {
    #[inline(always)]
    fn get(self) -> usize {
        N
    }
}

impl<const N: usize> Length for UpToTwice<N> {
    #[inline(always)]
    fn get(self) -> usize {
        self.0
    }

    #[inline(always)]
    unsafe fn copy<D: Direction>(self, address: usize, stream: *mut u8) {
        let last = self.0 - N;
        // SAFETY: both moves lie within the run, which has at least `N` bytes.
        unsafe {
            D::copy(address, stream, N);
            D::copy(address + last, stream.add(last), N);
        }
    }
}

impl Length for Any {
    #[inline(always)]
    fn get(self) -> usize {
        self.0
    }
}

/// Evaluates `$body` with `$len` turned into a [`Length`], so that a loop in it is compiled for each.
macro_rules! with_length {
    ($len:ident => $body:expr) => {{
        use $crate::datatype::moves::{Any, Exactly, UpToTwice};
        with_length!(@arms $len $body;
            1 => Exactly::<1>,
            2 => Exactly::<2>,
            4 => Exactly::<4>,
            8 => Exactly::<8>,
            16 => Exactly::<16>,
            24 => Exactly::<24>,
            32 => Exactly::<32>,
            40 => Exactly::<40>,
            3 => UpToTwice::<2>($len),
            5..8 => UpToTwice::<4>($len),
            9..16 => UpToTwice::<8>($len),
            17..=32 => UpToTwice::<16>($len),
            33..=64 => UpToTwice::<32>($len),
            65..=128 => UpToTwice::<64>($len),
            _ => Any($len)
        )
    }};
    (@arms $len:ident $body:expr; $($lengths:pat => $length:expr),+) => {
        match $len {
            $($lengths => {
                let $len = $length;
                $body
            })+
        }
    };
}
pub(super) use with_length;

/// For a run whose length differs from its neighbours'. It has few branches, since any of them may
/// be mispredicted.
///
/// # Safety
/// As for [`Direction::copy`].
#[inline(always)]
pub(super) unsafe fn copy_run<D: Direction>(address: usize, stream: *mut u8, len: usize) {
    // SAFETY: each arm has a length that its type allows.
    unsafe {
        match len {
            8..=16 => UpToTwice::<8>(len).copy::<D>(address, stream),
            17..=32 => UpToTwice::<16>(len).copy::<D>(address, stream),
            4..8 => UpToTwice::<4>(len).copy::<D>(address, stream),
            1 => D::copy(address, stream, 1),
            _ => D::copy(address, stream, len),
        }
    }
}
