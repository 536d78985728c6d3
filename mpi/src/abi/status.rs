//! `MPI_Status`.

use std::cell::Cell;
use std::ffi::c_int;

/// A status in the caller's memory.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Status {
    /// The low half of the byte count; then the high half, above a bit for "cancelled".
    #[cfg(mpich)]
    private: [Cell<u32>; 2],
    pub(crate) source: Cell<c_int>,
    pub(crate) tag: Cell<c_int>,
    pub(crate) error: Cell<c_int>,
    #[cfg(standard)]
    private: [Cell<u32>; 5],
    #[cfg(open_mpi)]
    private: [Cell<u32>; 3],
}

impl Status {
    /// The status as Fortran's older interfaces see it.
    #[cfg(not(standard))]
    pub(crate) fn integers(&self) -> &[Cell<c_int>; super::constants::MPI_F_STATUS_SIZE as usize] {
        // SAFETY: it is that many cells of 32 bits, with no padding.
        unsafe { &*std::ptr::from_ref(self).cast() }
    }

    /// The size of the message.
    pub(crate) fn bytes(&self) -> usize {
        self.private[0].get() as usize | (self.private[1].get() as usize >> 1) << 32
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.private[1].get() & 1 == 1
    }

    pub(crate) fn set_bytes(&self, bytes: usize) {
        self.set_private(bytes, self.is_cancelled());
    }

    #[inline]
    pub(crate) fn set_private(&self, bytes: usize, cancelled: bool) {
        self.private[0].set(bytes as u32);
        self.private[1].set(((bytes >> 32) as u32) << 1 | u32::from(cancelled));
    }
}
