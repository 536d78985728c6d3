//! The kernels of one instruction set, and the policies that cache sizes decide.

use crate::isa::{self, Simd, Variants};
use crate::stores::Streamer;
use crate::workers::Workers;
use crate::{Element, Error, Isa, Kernel, Operator, Stores, table};

/// From this many bytes on, a reduction lasts several times as long as waking threads does.
const PARALLEL_FROM: usize = 4 << 20;

/// Results shorter than this fit any cache.
const ALWAYS_CACHED: usize = 64 << 10;

/// What the kernels need to know of the host. Sizes are in bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Machine {
    /// A core's first-level data cache.
    pub l1: usize,
    /// A core's second-level cache.
    pub l2: usize,
    /// This process's fair part of the last-level cache.
    pub last_level_share: usize,
    /// One CPU for each core that a very large reduction may use. With fewer than two, no thread
    /// is ever started.
    pub cpus: Vec<usize>,
}

/// Every kernel of one instruction set, tuned to one machine.
#[derive(Debug)]
pub struct Kernels {
    isa: Isa,
    table: Box<Table>,
    streamer: Streamer,
    piece_bytes: usize,
    cache_bytes: usize,
    workers: Workers,
}

type Table = [[Option<Kernel>; Operator::ALL.len()]; Element::ALL.len()];

impl Kernels {
    /// Fails if this CPU lacks `isa`.
    pub fn new(isa: Isa, machine: Machine) -> Result<Kernels, Error> {
        let (table, streamer) = isa.select(AllKernels)?;
        let piece = (machine.l2 / 8).max(machine.l1 / 2).clamp(4 << 10, 256 << 10);
        Ok(Kernels {
            isa,
            table,
            streamer,
            piece_bytes: 1 << piece.ilog2(),
            cache_bytes: machine.last_level_share.max(machine.l2),
            workers: Workers::new(machine.cpus),
        })
    }

    /// The instruction set in use.
    pub fn isa(&self) -> Isa {
        self.isa
    }

    /// The kernel, if `operator` [applies to](Operator::applies_to) `element`.
    #[inline]
    pub fn get(&self, element: Element, operator: Operator) -> Option<Kernel> {
        self.table[element as usize][operator as usize]
    }

    /// How much of a long vector to work on at a time, so that the operands and results of two
    /// pieces stay in L2: a power of two from 4 to 256 KiB. Unlike cores get unlike answers.
    #[inline]
    pub fn piece_bytes(&self) -> usize {
        self.piece_bytes
    }

    /// The most bytes that this process can hope to keep in the caches.
    pub fn cache_bytes(&self) -> usize {
        self.cache_bytes
    }

    /// How to write a result of `total_bytes`: past the cache if it could not stay there anyway.
    #[inline]
    pub fn stores(&self, total_bytes: usize) -> Stores {
        if total_bytes > self.cache_bytes { Stores::Streaming } else { Stores::Cached }
    }

    /// [`Kernel::apply`] for a whole vector: it picks the stores, and from 4 MiB on shares the
    /// work among the machine's CPUs.
    ///
    /// # Safety
    /// As for [`Kernel::apply`].
    #[inline]
    pub unsafe fn reduce_local(
        &self,
        kernel: Kernel,
        out: *mut u8,
        a: *const u8,
        b: *const u8,
        count: usize,
    ) {
        let bytes = count * kernel.element_bytes;
        // SAFETY: the caller's contract.
        unsafe {
            if bytes < ALWAYS_CACHED {
                kernel.apply(out, a, b, count);
            } else {
                self.reduce_long(kernel, out, a, b, count);
            }
        }
    }

    #[inline(never)]
    unsafe fn reduce_long(
        &self,
        kernel: Kernel,
        out: *mut u8,
        a: *const u8,
        b: *const u8,
        count: usize,
    ) {
        let bytes = count * kernel.element_bytes;
        let stores = self.stores(bytes);
        // SAFETY: the contract of `reduce_local`.
        unsafe {
            if bytes < PARALLEL_FROM {
                kernel.apply_with(stores, out, a, b, count);
            } else {
                self.workers.apply(kernel, stores, out, a, b, count);
            }
        }
    }

    /// Copies `bytes` bytes.
    ///
    /// # Safety
    /// As for [`std::ptr::copy_nonoverlapping`].
    #[inline]
    pub unsafe fn copy(&self, to: *mut u8, from: *const u8, bytes: usize, stores: Stores) {
        // SAFETY: the caller's contract, and the fence that streaming asks for.
        unsafe {
            match stores {
                Stores::Cached => to.copy_from_nonoverlapping(from, bytes),
                Stores::Streaming => {
                    self.streamer.copy(to, from, bytes);
                    isa::fence();
                }
            }
        }
    }
}

struct AllKernels;

impl Variants for AllKernels {
    type Chosen = (Box<Table>, Streamer);

    fn choose<S: Simd>(self) -> Self::Chosen {
        let streamer = Streamer(S::stream);
        let mut kernels: Box<Table> = Box::new([[None; _]; _]);
        for element in Element::ALL {
            for operator in Operator::ALL {
                kernels[element as usize][operator as usize] =
                    table::function::<S>(element, operator)
                        .map(|function| Kernel::new(function, streamer, element));
            }
        }
        (kernels, streamer)
    }
}
