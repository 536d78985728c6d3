//! The ways to derive a datatype from others.

use super::arrays::{self, ArrayOrder, DistributedAxis, SubarrayAxis};
use super::layout::Layout;
use super::{Datatype, DatatypeError};

/// How a derived type arranges items of other types. Each variant is the MPI constructor of that
/// name.
///
/// Lengths count items. Strides and displacements count bytes in the `H` variants and in `Struct`;
/// in the others they count extents of `item`.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the fields are MPI's arguments, whose units are given above")]
pub enum Constructor {
    /// The same arrangement under a new identity.
    Dup { item: Datatype },
    /// Items end to end.
    Contiguous { count: usize, item: Datatype },
    /// Equal blocks at equal distances.
    Vector { count: usize, length: usize, stride: isize, item: Datatype },
    /// Equal blocks at equal distances in bytes.
    Hvector { count: usize, length: usize, stride: isize, item: Datatype },
    /// Blocks of any length, anywhere.
    Indexed { blocks: Vec<Block>, item: Datatype },
    /// Blocks of any length, at any byte.
    Hindexed { blocks: Vec<Block>, item: Datatype },
    /// Equal blocks, anywhere.
    IndexedBlock { length: usize, displacements: Vec<isize>, item: Datatype },
    /// Equal blocks, at any byte.
    HindexedBlock { length: usize, displacements: Vec<isize>, item: Datatype },
    /// Blocks that each have a type of their own.
    Struct { fields: Vec<(Block, Datatype)> },
    /// A box within a multidimensional array. Its extent is that of the whole array.
    Subarray { axes: Vec<SubarrayAxis>, order: ArrayOrder, item: Datatype },
    /// One rank's share of an array that is distributed over a grid of ranks. Its extent is that of
    /// the whole array.
    Darray {
        ranks: usize,
        rank: usize,
        axes: Vec<DistributedAxis>,
        order: ArrayOrder,
        item: Datatype,
    },
    /// The same data with other bounds, in bytes.
    Resized { lower_bound: isize, extent: isize, item: Datatype },
}

/// Consecutive items within a derived type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    /// How many items.
    pub length: usize,
    /// Where the first lies, in the constructor's unit.
    pub displacement: isize,
}

impl Constructor {
    /// Turns the layout of its [item](Self::item), if it has just one, into its own.
    #[inline]
    pub(super) fn arrange(&self, layout: &mut Layout) -> Result<(), DatatypeError> {
        let equal = |length: usize| move |&displacement: &isize| Block { length, displacement };
        match self {
            Self::Dup { .. } => Ok(()),
            Self::Contiguous { count, item } => layout.repeat(*count, item.extent()),
            Self::Vector { count: 0, .. } | Self::Hvector { count: 0, .. } => layout.repeat(0, 0),
            Self::Vector { count, length, stride, item } => {
                layout.repeat(*length, item.extent())?;
                layout.repeat(*count, in_bytes(*stride, item.extent())?)
            }
            Self::Hvector { count, length, stride, item } => {
                layout.repeat(*length, item.extent())?;
                layout.repeat(*count, *stride)
            }
            Self::Indexed { blocks, item } => {
                scatter(layout, blocks.iter().copied(), item.extent(), item)
            }
            Self::Hindexed { blocks, item } => scatter(layout, blocks.iter().copied(), 1, item),
            Self::IndexedBlock { length, displacements, item } => {
                scatter(layout, displacements.iter().map(equal(*length)), item.extent(), item)
            }
            Self::HindexedBlock { length, displacements, item } => {
                scatter(layout, displacements.iter().map(equal(*length)), 1, item)
            }
            Self::Struct { fields } => join(layout, fields),
            Self::Subarray { axes, order, item } => {
                arrays::subarray(layout, axes, *order, item.extent())
            }
            Self::Darray { ranks, rank, axes, order, item } => {
                arrays::darray(layout, *ranks, *rank, axes, *order, item.extent())
            }
            Self::Resized { lower_bound, extent, .. } => layout.resize(*lower_bound, *extent),
        }
    }

    /// The one type that it is made from; `None` for a struct.
    #[inline]
    pub(super) fn item(&self) -> Option<&Datatype> {
        match self {
            Self::Struct { .. } => None,
            Self::Dup { item }
            | Self::Contiguous { item, .. }
            | Self::Vector { item, .. }
            | Self::Hvector { item, .. }
            | Self::Indexed { item, .. }
            | Self::Hindexed { item, .. }
            | Self::IndexedBlock { item, .. }
            | Self::HindexedBlock { item, .. }
            | Self::Subarray { item, .. }
            | Self::Darray { item, .. }
            | Self::Resized { item, .. } => Some(item),
        }
    }

    /// The same arrangement, of the types that `change` gives for its own.
    pub(super) fn of_others(
        &self,
        change: impl Fn(&Datatype) -> Result<Datatype, DatatypeError>,
    ) -> Result<Self, DatatypeError> {
        let mut changed = self.clone();
        match &mut changed {
            Self::Struct { fields } => {
                for (_, item) in fields {
                    *item = change(item)?;
                }
            }
            Self::Dup { item }
            | Self::Contiguous { item, .. }
            | Self::Vector { item, .. }
            | Self::Hvector { item, .. }
            | Self::Indexed { item, .. }
            | Self::Hindexed { item, .. }
            | Self::IndexedBlock { item, .. }
            | Self::HindexedBlock { item, .. }
            | Self::Subarray { item, .. }
            | Self::Darray { item, .. }
            | Self::Resized { item, .. } => *item = change(item)?,
        }
        Ok(changed)
    }

    /// The types that it is made from, in the order of MPI's arguments.
    pub(super) fn items(&self) -> impl Iterator<Item = &Datatype> {
        self.parts(0).map(|(_, item)| item)
    }

    /// The sequence of data in a type of `size` bytes made by this constructor: so many items of
    /// each type.
    pub(super) fn parts(&self, size: usize) -> impl Iterator<Item = (usize, &Datatype)> {
        let only = self.item().map(|item| (size.checked_div(item.size()).unwrap_or(0), item));
        let fields = if let Self::Struct { fields } = self { &fields[..] } else { &[] };
        only.into_iter().chain(fields.iter().map(|(block, item)| (block.length, item)))
    }

    pub(super) fn description(&self) -> &'static str {
        match self {
            Self::Dup { .. } => "a duplicated type",
            Self::Contiguous { .. } => "a contiguous type",
            Self::Vector { .. } | Self::Hvector { .. } => "a vector type",
            Self::Indexed { .. }
            | Self::Hindexed { .. }
            | Self::IndexedBlock { .. }
            | Self::HindexedBlock { .. } => "an indexed type",
            Self::Struct { .. } => "a struct type",
            Self::Subarray { .. } => "a subarray type",
            Self::Darray { .. } => "a distributed array type",
            Self::Resized { .. } => "a resized type",
        }
    }
}

#[inline(never)]
fn scatter(
    layout: &mut Layout,
    blocks: impl ExactSizeIterator<Item = Block> + Clone,
    unit: isize,
    item: &Datatype,
) -> Result<(), DatatypeError> {
    if item.is_dense() {
        return layout.scatter_runs(blocks.map(|block| (block.displacement, block.length)), unit);
    }
    *layout = Layout::joined(blocks.filter(|block| block.length > 0).map(|block| {
        layout.block(in_bytes(block.displacement, unit)?, block.length, item.extent())
    }))?;
    Ok(())
}

#[inline(never)]
fn join(layout: &mut Layout, fields: &[(Block, Datatype)]) -> Result<(), DatatypeError> {
    if fields.iter().all(|(_, item)| item.is_dense()) {
        let runs =
            fields.iter().map(|(block, item)| (block.displacement, block.length, &item.0.layout));
        return layout.join_runs(runs);
    }
    *layout = Layout::joined(fields.iter().map(|(block, item)| {
        item.0.layout.block(block.displacement, block.length, item.extent())
    }))?;
    Ok(())
}

fn in_bytes(distance: isize, unit: isize) -> Result<isize, DatatypeError> {
    distance.checked_mul(unit).ok_or(DatatypeError::Overflow)
}
