//! Buffer arguments, checked.

use ripstop::raw::{Blocks, Buffer, Operation};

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
        Self::new(std::ptr::null(), 0, MPI_BYTE)
    }

    /// Refuses an address at which this many of these items cannot lie.
    #[inline]
    pub(crate) fn check(&self, address: *const u8) -> Result {
        if address.is_null() || address.addr() == MPI_IN_PLACE {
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
pub(crate) struct Pieces(Vec<Data>);

impl Pieces {
    /// `len` blocks of one datatype, at displacements counted in items.
    pub(crate) unsafe fn of_v(
        len: usize,
        base: *const u8,
        counts: Array<impl Width>,
        displacements: Array<impl Width>,
        datatype: Handle<Type>,
    ) -> Result<Self> {
        let extent = datatype.get_optional()?.map_or(0, |it| it.layout.extent());
        // SAFETY: the program passes one of each for each block.
        let (counts, displacements) = unsafe { (counts.take(len)?, displacements.take(len)?) };
        let offset = |at: usize| (displacements[at].widen() as isize).wrapping_mul(extent);
        Self::new(len, base, &|at| (offset(at), counts[at].widen(), datatype))
    }

    /// `len` blocks, each of its own datatype, at displacements counted in bytes.
    pub(crate) unsafe fn of_w(
        len: usize,
        base: *const u8,
        counts: Array<impl Width>,
        displacements: Array<impl Width>,
        datatypes: Array<Handle<Type>>,
    ) -> Result<Self> {
        // SAFETY: the program passes one of each for each block.
        let (counts, displacements, datatypes) =
            unsafe { (counts.take(len)?, displacements.take(len)?, datatypes.take(len)?) };
        Self::new(len, base, &|at| match counts[at].widen() {
            // Programs leave the datatypes of empty blocks unset.
            0 => (0, 0, MPI_BYTE),
            count => (displacements[at].widen() as isize, count, datatypes[at]),
        })
    }

    fn new(
        len: usize,
        base: *const u8,
        describe: &dyn Fn(usize) -> (isize, i64, Handle<Type>),
    ) -> Result<Self> {
        ensure!(base.addr() != MPI_IN_PLACE, MPI_ERR_BUFFER, "MPI_IN_PLACE is not allowed here");
        let block = |(offset, count, datatype)| match count {
            0 => Data::new(base, 0, datatype),
            _ => Data::new(base.wrapping_offset(offset), count, datatype),
        };
        (0..len).map(describe).map(block).collect::<Result<_>>().map(Self)
    }

    /// What [`Blocks::Varying`] borrows.
    pub(crate) fn buffers(&self) -> Vec<Buffer<'_>> {
        self.0.iter().map(Data::buffer).collect()
    }
}
