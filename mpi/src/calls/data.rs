//! Buffer arguments, checked.

use std::ptr;

use ripstop::raw::{Blocks, Buffer, Datatype, Operation};
use smallvec::SmallVec;

use super::prelude::*;

/// An address, a count and a datatype.
pub(crate) struct Data {
    pub(crate) address: *mut u8,
    pub(crate) count: usize,
    pub(crate) datatype: Ref<Type>,
}

impl Data {
    #[inline(always)]
    pub(crate) fn new(address: *const u8, count: i64, datatype: Handle<Type>) -> Result<Self> {
        let data = Self::unchecked(address, count, datatype)?;
        data.check(address)?;
        Ok(data)
    }

    /// Like [`new`](Self::new), but the address is left for [`check`](Self::check).
    #[inline(always)]
    pub(crate) fn unchecked(
        address: *const u8,
        count: i64,
        datatype: Handle<Type>,
    ) -> Result<Self> {
        // Programs leave the datatype of an empty buffer null.
        let datatype = if count == 0 && datatype.is_null() { MPI_BYTE } else { datatype };
        let (count, datatype) = (argument::count(count)?, datatype.committed()?);
        let fits = (count as isize).checked_mul(datatype.layout.size() as isize).is_some();
        ensure!(fits, MPI_ERR_COUNT, "the count is larger than any buffer");
        Ok(Self { address: address.cast_mut(), count, datatype })
    }

    /// `None` for `MPI_IN_PLACE`, in which case the count and datatype mean nothing.
    #[inline(always)]
    pub(crate) fn or_in_place(
        address: *const u8,
        count: i64,
        datatype: Handle<Type>,
    ) -> Result<Option<Self>> {
        if address.addr() == MPI_IN_PLACE {
            return Ok(None);
        }
        Self::new(address, count, datatype).map(Some)
    }

    /// Stands for arguments that this rank does not use.
    pub(crate) fn unused() -> Result<Self> {
        Self::new(ptr::null(), 0, MPI_BYTE)
    }

    /// Refuses an address at which this many of these items cannot lie.
    #[inline]
    pub(crate) fn check(&self, address: *const u8) -> Result {
        if is_sentinel(address) {
            return check_sentinel(address, self.count, &self.datatype);
        }
        Ok(())
    }

    /// What `op` is on these items, whose datatype was passed as `passed`.
    #[inline]
    pub(crate) fn operation(&self, op: Handle<Op>, passed: Handle<Type>) -> Result<Operation> {
        (if passed.is_null() { on_nothing(op) } else { op }).on(&self.datatype)
    }

    #[inline]
    pub(crate) fn buffer(&self) -> Buffer<'_> {
        Buffer { address: self.address, count: self.count, datatype: &self.datatype.layout }
    }

    /// This as the first of one block for each rank.
    #[inline]
    pub(crate) fn blocks(&self) -> Blocks<'_> {
        Blocks::Uniform(self.buffer())
    }
}

/// With no datatype there are no items, so any operation comes to the same as one on bytes.
#[cold]
fn on_nothing(op: Handle<Op>) -> Handle<Op> {
    if matches!(op.find().as_deref(), Some(Op::Predefined(..))) { MPI_BOR } else { op }
}

#[inline]
fn is_sentinel(address: *const u8) -> bool {
    address.is_null() || address.addr() == MPI_IN_PLACE
}

#[cold]
fn check_sentinel(address: *const u8, count: usize, datatype: &Type) -> Result {
    ensure!(address.is_null(), MPI_ERR_BUFFER, "MPI_IN_PLACE is not allowed for this buffer");
    // Null is MPI_BOTTOM, which suits a datatype that holds absolute addresses.
    let layout = &datatype.layout;
    let is_empty = count == 0 || layout.size() == 0;
    ensure!(
        is_empty || layout.true_lower_bound() != 0,
        MPI_ERR_BUFFER,
        "a buffer is a null pointer"
    );
    Ok(())
}

/// The blocks of a v or w call: one for each rank or neighbour, or none if they are unused.
#[derive(Default)]
pub(crate) struct Pieces {
    /// Their layouts live as long as `datatypes`. Those of a halo fit without an allocation.
    buffers: SmallVec<[Buffer<'static>; 8]>,
    datatypes: SmallVec<[Ref<Type>; 2]>,
}

impl Pieces {
    /// Becomes `len` blocks of one datatype, at displacements counted in items.
    pub(crate) unsafe fn read_v(
        &mut self,
        len: usize,
        base: *const u8,
        counts: Array<impl Width>,
        displacements: Array<impl Width>,
        datatype: Handle<Type>,
    ) -> Result<Blocks<'_>> {
        // SAFETY: the program passes one of each for each block.
        let (counts, displacements) = unsafe { (counts.take(len)?, displacements.take(len)?) };
        refuse_in_place(base)?;
        // What holds for the longest and the shortest holds for all.
        let widened = || counts.iter().map(|count| count.widen());
        argument::count(widened().min().unwrap_or(0))?;
        let Some(longest) = widened().max() else {
            return datatype.get_optional().map(|_| Blocks::Varying(&[]));
        };
        let longest = Data::unchecked(base, longest, datatype)?;
        let (layout, extent) = (Self::lasting(&longest), longest.datatype.layout.extent());
        self.buffers.reserve(len);
        for (count, displacement) in widened().zip(displacements) {
            let offset = if count == 0 { 0 } else { displacement.widen() as isize };
            let address = base.wrapping_offset(offset.wrapping_mul(extent)).cast_mut();
            if is_sentinel(address) {
                check_sentinel(address, count as usize, &longest.datatype)?;
            }
            self.buffers.push(Buffer { address, count: count as usize, datatype: layout });
        }
        self.datatypes.push(longest.datatype);
        Ok(Blocks::Varying(&self.buffers))
    }

    /// Becomes `len` blocks, each of its own datatype, at displacements counted in bytes.
    pub(crate) unsafe fn read_w(
        &mut self,
        len: usize,
        base: *const u8,
        counts: Array<impl Width>,
        displacements: Array<impl Width>,
        datatypes: Array<Handle<Type>>,
    ) -> Result<Blocks<'_>> {
        // SAFETY: the program passes one of each for each block.
        let (counts, displacements, datatypes) =
            unsafe { (counts.take(len)?, displacements.take(len)?, datatypes.take(len)?) };
        refuse_in_place(base)?;
        self.buffers.reserve(len);
        for ((count, displacement), &datatype) in counts.iter().zip(displacements).zip(datatypes) {
            let data = match count.widen() {
                // Programs leave the datatypes of empty blocks unset.
                0 => Data::new(base, 0, MPI_BYTE),
                count => {
                    Data::new(base.wrapping_offset(displacement.widen() as isize), count, datatype)
                }
            }?;
            self.buffers.push(Buffer {
                datatype: Self::lasting(&data),
                address: data.address,
                count: data.count,
            });
            self.datatypes.push(data.datatype);
        }
        Ok(Blocks::Varying(&self.buffers))
    }

    /// The layout of a datatype that is about to join `datatypes`.
    fn lasting(data: &Data) -> &'static Datatype {
        // SAFETY: an object never moves, and `buffers` is shown only while `self` is borrowed.
        unsafe { &*ptr::from_ref(&data.datatype.layout) }
    }
}

fn refuse_in_place(base: *const u8) -> Result {
    ensure!(base.addr() != MPI_IN_PLACE, MPI_ERR_BUFFER, "MPI_IN_PLACE is not allowed here");
    Ok(())
}
