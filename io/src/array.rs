//! The safe API: each rank reads or writes its block of an array.

use std::any::type_name;
use std::fmt;
use std::ops::Range;
use std::path::Path;

use bytemuck::Pod;
use ripstop::raw::{ArrayOrder, Buffer, Constructor, Datatype, SubarrayAxis, error};
use ripstop::{Communicator, ErrorKind, Result};

use crate::error::ensure;
use crate::raw::{self, Access, Direction, Mode, Position, Representation, View};

/// A box within an array whose last index varies fastest, in a file and in memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block(Vec<SubarrayAxis>);

impl Block {
    /// These indices of an array of this shape. A block may be empty.
    ///
    /// ```
    /// let top_left = ripstop_io::Block::new(&[8, 6], &[0..4, 0..3])?;
    /// assert_eq!(top_left.len(), 12);
    /// assert!(ripstop_io::Block::new(&[8, 6], &[0..4, 5..7]).is_err());
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn new(shape: &[usize], indices: &[Range<usize>]) -> Result<Self> {
        let fits =
            |(&size, range): (&usize, &Range<usize>)| range.start <= range.end && range.end <= size;
        ensure!(
            !shape.is_empty()
                && shape.len() == indices.len()
                && shape.iter().zip(indices).all(fits),
            Argument,
            "{indices:?} is no block of an array of shape {shape:?}"
        );
        let items = shape.iter().try_fold(1_usize, |items, &size| items.checked_mul(size));
        ensure!(items.is_some(), Argument, "no file holds an array of shape {shape:?}");
        let axis = |(&size, range): (&usize, &Range<usize>)| SubarrayAxis {
            size,
            length: range.len(),
            start: range.start,
        };
        Ok(Self(shape.iter().zip(indices).map(axis).collect()))
    }

    /// How many items it has.
    pub fn len(&self) -> usize {
        self.0.iter().map(|axis| axis.length).product()
    }

    /// Whether it has no items.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The view of this block of an array of `T` at `offset`, for a slice of `len` items.
    fn view<T>(&self, offset: u64, len: usize) -> Result<View> {
        let (items, name) = (self.len(), type_name::<T>());
        ensure!(len == items, Count, "the block has {items} of {name}, but the slice has {len}");
        let byte = Buffer::unused().datatype;
        let item = Constructor::Contiguous { count: size_of::<T>(), item: byte.clone() };
        let block = Datatype::new(item).and_then(|item| {
            Datatype::new(Constructor::Subarray {
                axes: self.0.clone(),
                order: ArrayOrder::C,
                item,
            })
        });
        let block = block.map_err(|cause| error(ErrorKind::Argument, cause))?;
        View::new(offset as usize, byte.clone(), block, Representation::Native)
    }
}

/// A file that the ranks of a communicator have opened together.
///
/// Every call is a collective, and fails on all ranks if it fails on any. Dropping a file closes it
/// on this rank alone, and reports nothing: [`close`](Self::close) one that has been written.
pub struct File(raw::File);

impl File {
    /// Opens a file for reading.
    pub fn open(ranks: &Communicator, path: impl AsRef<Path>) -> Result<Self> {
        Self::with(ranks, path.as_ref(), Mode { reads: true, ..Mode::default() })
    }

    /// Makes a file for writing and reading. It fails if there is one of that name.
    pub fn create_new(ranks: &Communicator, path: impl AsRef<Path>) -> Result<Self> {
        Self::with(ranks, path.as_ref(), Mode { is_exclusive: true, ..Self::creating() })
    }

    /// Makes a file for writing and reading, or empties the one of that name.
    pub fn create(ranks: &Communicator, path: impl AsRef<Path>) -> Result<Self> {
        let file = Self::with(ranks, path.as_ref(), Self::creating())?;
        file.0.set_size(Ok(0)).map(|()| file)
    }

    fn creating() -> Mode {
        Mode { reads: true, writes: true, creates: true, ..Mode::default() }
    }

    fn with(ranks: &Communicator, path: &Path, mode: Mode) -> Result<Self> {
        raw::File::open(ranks.as_raw(), path, Ok(mode), &[]).map(Self)
    }

    /// Writes this rank's block of the array that starts `offset` bytes into the file. Bytes that
    /// are in no rank's block stay as they are.
    pub fn write_block<T: Pod>(&mut self, offset: u64, block: &Block, items: &[T]) -> Result<()> {
        let buffer = Buffer::of_bytes(items.as_ptr().cast_mut().cast(), size_of_val(items));
        // SAFETY: the slice is borrowed for the call, which only reads it.
        unsafe { self.access(Direction::Write, block.view::<T>(offset, items.len()), buffer) }
            .map(drop)
    }

    /// Reads this rank's block of the array that starts `offset` bytes into the file. The blocks
    /// need not be those that it was written in. It fails if the file ends before any block does.
    pub fn read_block<T: Pod>(
        &mut self,
        offset: u64,
        block: &Block,
        items: &mut [T],
    ) -> Result<()> {
        let (view, wanted) = (block.view::<T>(offset, items.len()), size_of_val(items));
        let buffer = Buffer::of_bytes(items.as_mut_ptr().cast(), wanted);
        // SAFETY: the slice is borrowed for the call, and any bytes are valid in it.
        let read = unsafe { self.access(Direction::Read, view, buffer) }?;
        let is_whole = || {
            ensure!(
                read == wanted,
                Truncated,
                "it ends after {read} of the block's {wanted} bytes"
            );
            Ok(())
        };
        let outcome = self.0.own(is_whole());
        self.0.together("MPI_File_read_all", async |ranks| ranks.agree(outcome).await)
    }

    /// # Safety
    /// The buffer is lent for the call.
    unsafe fn access(
        &self,
        direction: Direction,
        view: Result<View>,
        buffer: Buffer<'_>,
    ) -> Result<usize> {
        self.0.set_view(view, false, &[])?;
        let access = Access { direction, position: Position::Own, is_collective: true };
        // SAFETY: the caller's promise is the same.
        unsafe { self.0.access(access, Ok(buffer)) }
    }

    /// Closes the file, once all that was written is on the device.
    pub fn close(self) -> Result<()> {
        self.0.close()
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("File").field(&self.0.path()).finish()
    }
}
