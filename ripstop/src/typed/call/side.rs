//! One of a call's two slices, and its cut into blocks that lie within it.

use crate::error::ensure;
use crate::raw::{Blocks, Buffer};
use crate::typed::{Data, Layout, data};
use crate::{Error, ErrorKind, Result};

pub(super) struct Side<'a, T> {
    pub(super) address: *mut T,
    pub(super) len: usize,
    pub(super) cut: Cut<'a, T>,
    /// "input" or "output", for messages.
    name: &'static str,
}

pub(super) enum Cut<'a, T> {
    Even,
    Counts(&'a [usize]),
    Layout(&'a Layout<T>),
}

impl<'a, T: Data> Side<'a, T> {
    #[inline(always)]
    pub(super) fn new(slice: *mut [T], name: &'static str) -> Self {
        Self { address: slice.cast(), len: slice.len(), cut: Cut::Even, name }
    }

    pub(super) fn adopt(&mut self, owner: *mut [T]) {
        let start = owner.cast::<T>();
        if (start..start.wrapping_add(owner.len())).contains(&self.address) {
            self.address = start.with_addr(self.address.addr());
        }
    }

    /// The side as a single block.
    #[inline(always)]
    pub(super) fn block(&self) -> Result<Buffer<'a>> {
        match self.cut {
            Cut::Even => Ok(data::buffer(self.address, self.len)),
            Cut::Counts(_) => Err(self.misplaced("counts")),
            Cut::Layout(layout) => {
                let datatype = &layout.blocks_within(1, self.len)?[0];
                Ok(Buffer { address: self.address.cast(), count: 1, datatype })
            }
        }
    }

    /// The side as `count` blocks. Uneven ones are listed in `list`.
    #[inline]
    pub(super) fn blocks<'l>(
        &self,
        count: usize,
        list: &'l mut Vec<Buffer<'a>>,
    ) -> Result<Blocks<'l>> {
        match self.cut {
            Cut::Even => {
                return Ok(Blocks::Uniform(data::buffer(self.address, self.share(count)?)));
            }
            Cut::Counts(counts) => {
                self.check_counts(counts, count)?;
                let mut next = self.address;
                list.extend(counts.iter().map(|&len| {
                    let block = data::buffer(next, len);
                    next = next.wrapping_add(len);
                    block
                }));
            }
            Cut::Layout(layout) => {
                let block = |datatype| Buffer { address: self.address.cast(), count: 1, datatype };
                list.extend(layout.blocks_within(count, self.len)?.iter().map(block));
            }
        }
        Ok(Blocks::Varying(list))
    }

    /// Stands in for the root's blocks on other ranks, which only say whether those are even.
    #[inline]
    pub(super) fn unused_blocks(&self) -> Blocks<'static> {
        match self.cut {
            Cut::Even => Blocks::Uniform(Buffer::unused()),
            _ => Blocks::Varying(&[]),
        }
    }

    /// The length of each of `count` even blocks.
    #[inline]
    pub(super) fn share(&self, count: usize) -> Result<usize> {
        let (name, len) = (self.name, self.len);
        ensure!(
            len.is_multiple_of(count),
            Count,
            "the {name} has {len} items, which do not make {count} equal blocks"
        );
        Ok(len / count.max(1))
    }

    pub(super) fn check_counts(&self, counts: &[usize], blocks: usize) -> Result<()> {
        let (name, len, given) = (self.name, self.len, counts.len());
        ensure!(given == blocks, Count, "the {name} has {blocks} blocks, but {given} counts");
        let total: u128 = counts.iter().map(|&count| count as u128).sum();
        ensure!(
            total == len as u128,
            Count,
            "the {name} has {len} items, but its counts add up to {total}"
        );
        Ok(())
    }

    #[inline(always)]
    pub(super) fn check_len(&self, wanted: usize) -> Result<()> {
        let (name, len) = (self.name, self.len);
        ensure!(len == wanted, Count, "the {name} has {len} items, but needs {wanted}");
        Ok(())
    }

    /// Fails if the side was given counts or a layout.
    #[inline(always)]
    pub(super) fn check_plain(&self) -> Result<()> {
        match self.cut {
            Cut::Even => Ok(()),
            Cut::Counts(_) => Err(self.misplaced("counts")),
            Cut::Layout(_) => Err(self.misplaced("layout")),
        }
    }

    #[inline(always)]
    fn misplaced(&self, what: &str) -> Error {
        let name = self.name;
        Error::new(ErrorKind::Argument, format_args!("this call's {name} takes no {what}"))
    }
}
