//! Deriving datatypes.

use ripstop::raw::{
    ArrayOrder, Block, Constructor, Datatype, DatatypeError, DistributedAxis, Distribution,
    SubarrayAxis,
};

use super::prelude::*;

pub(super) const ORDERS: &[(c_int, ArrayOrder)] =
    &[(MPI_ORDER_C, ArrayOrder::C), (MPI_ORDER_FORTRAN, ArrayOrder::Fortran)];

pub(super) const DISTRIBUTIONS: &[(c_int, Distribution)] = &[
    (MPI_DISTRIBUTE_BLOCK, Distribution::Block),
    (MPI_DISTRIBUTE_CYCLIC, Distribution::Cyclic),
    (MPI_DISTRIBUTE_NONE, Distribution::None),
];

/// Where a new type goes, and which form of the call made it, since decoding tells them apart.
pub(crate) struct NewType<'a>(pub(crate) &'a Cell<Handle<Type>>, pub(crate) Form);

pub(crate) enum Form {
    Plain,
    Large,
}

impl NewType<'_> {
    #[inline(always)]
    fn make(self, constructor: Constructor) -> Result {
        let layout = match self.1 {
            Form::Plain => Datatype::new(constructor),
            Form::Large => Datatype::with_large_counts(constructor),
        };
        let layout = layout?;
        self.0.set(Handle::from_bits(Handle::<Type>::reserve()?.fill(Type::derived(layout))));
        Ok(())
    }
}

#[inline]
pub(crate) fn contiguous(count: i64, old: Handle<Type>, new: NewType) -> Result {
    new.make(Constructor::Contiguous { count: argument::count(count)?, item: layout(old)? })
}

#[inline]
pub(crate) fn vector(
    count: i64,
    length: i64,
    stride: i64,
    old: Handle<Type>,
    new: NewType,
) -> Result {
    let (count, length) = (argument::count(count)?, block_length(length)?);
    new.make(Constructor::Vector { count, length, stride: stride as isize, item: layout(old)? })
}

pub(crate) fn hvector(
    count: impl Width,
    length: impl Width,
    stride: impl Width,
    old: Handle<Type>,
    new: NewType,
) -> Result {
    let (count, length) = (argument::count(count.widen())?, block_length(length)?);
    new.make(Constructor::Hvector { count, length, stride: distance(stride), item: layout(old)? })
}

pub(crate) fn indexed(
    lengths: &[impl Width],
    places: &[impl Width],
    old: Handle<Type>,
    new: NewType,
) -> Result {
    new.make(Constructor::Indexed {
        blocks: blocks(lengths, places)?.collect(),
        item: layout(old)?,
    })
}

pub(crate) fn hindexed(
    lengths: &[impl Width],
    places: &[impl Width],
    old: Handle<Type>,
    new: NewType,
) -> Result {
    new.make(Constructor::Hindexed {
        blocks: blocks(lengths, places)?.collect(),
        item: layout(old)?,
    })
}

pub(crate) fn indexed_block(
    length: i64,
    places: &[impl Width],
    old: Handle<Type>,
    new: NewType,
) -> Result {
    let (length, displacements) =
        (block_length(length)?, places.iter().copied().map(distance).collect());
    new.make(Constructor::IndexedBlock { length, displacements, item: layout(old)? })
}

pub(crate) fn hindexed_block(
    length: i64,
    places: &[impl Width],
    old: Handle<Type>,
    new: NewType,
) -> Result {
    let (length, displacements) =
        (block_length(length)?, places.iter().copied().map(distance).collect());
    new.make(Constructor::HindexedBlock { length, displacements, item: layout(old)? })
}

pub(crate) fn structure(
    lengths: &[impl Width],
    places: &[impl Width],
    types: &[Handle<Type>],
    new: NewType,
) -> Result {
    let mut fields = Vec::with_capacity(types.len());
    for (block, &old) in blocks(lengths, places)?.zip(types) {
        fields.push((block, layout(old)?));
    }
    new.make(Constructor::Struct { fields })
}

pub(crate) fn resized(old: Handle<Type>, lower: i64, extent: i64, new: NewType) -> Result {
    new.make(Constructor::Resized {
        lower_bound: distance(lower),
        extent: distance(extent),
        item: layout(old)?,
    })
}

pub(crate) fn subarray<N: Width>(
    sizes: &[N],
    lengths: &[N],
    starts: &[N],
    order: c_int,
    old: Handle<Type>,
    new: NewType,
) -> Result {
    let mut axes = Vec::with_capacity(sizes.len());
    for axis in 0..sizes.len() {
        axes.push(SubarrayAxis {
            size: natural(sizes[axis], "an array's size")?,
            length: natural(lengths[axis], "a subarray's size")?,
            start: natural(starts[axis], "a subarray's start")?,
        });
    }
    let order = choice(ORDERS, order, "MPI_ORDER_")?;
    new.make(Constructor::Subarray { axes, order, item: layout(old)? })
}

#[expect(clippy::too_many_arguments, reason = "the standard fixes them")]
pub(crate) fn darray(
    ranks: c_int,
    rank: c_int,
    sizes: &[impl Width],
    distributions: &[c_int],
    blocks: &[c_int],
    grid: &[c_int],
    order: c_int,
    old: Handle<Type>,
    new: NewType,
) -> Result {
    let axes = (0..sizes.len()).map(|axis| {
        let distribution = choice(DISTRIBUTIONS, distributions[axis], "MPI_DISTRIBUTE_")?;
        let block = match (distribution, blocks[axis]) {
            (_, MPI_DISTRIBUTE_DFLT_DARG) | (Distribution::None, ..0) => None,
            (_, block) => Some(natural(block, "a distribution's argument")?),
        };
        let (size, ranks) =
            (natural(sizes[axis], "an array's size")?, natural(grid[axis], "a grid's side")?);
        Ok(DistributedAxis { size, distribution, block, ranks })
    });
    new.make(Constructor::Darray {
        ranks: natural(ranks, "the number of ranks")?,
        rank: natural(rank, "the rank")?,
        axes: axes.collect::<Result<_>>()?,
        order: choice(ORDERS, order, "MPI_ORDER_")?,
        item: layout(old)?,
    })
}

#[inline(always)]
fn layout(datatype: Handle<Type>) -> Result<Datatype> {
    Ok(datatype.get()?.layout.clone())
}

fn blocks(lengths: &[impl Width], places: &[impl Width]) -> Result<impl Iterator<Item = Block>> {
    // Checked apart, so that both loops are vectorised and a list is allocated once.
    if lengths.iter().fold(0, |signs, length| signs | length.widen()) < 0 {
        lengths.iter().try_for_each(|&length| block_length(length).map(drop))?;
    }
    let blocks = lengths.iter().zip(places).map(|(length, &place)| Block {
        length: length.widen() as usize,
        displacement: distance(place),
    });
    Ok(blocks)
}

fn block_length(length: impl Width) -> Result<usize> {
    natural(length, "a block's length")
}

fn distance(distance: impl Width) -> isize {
    distance.widen() as isize
}

fn choice<T: Copy>(table: &[(c_int, T)], constant: c_int, prefix: &str) -> Result<T> {
    let found = table.iter().find(|row| row.0 == constant).map(|row| row.1);
    found.ok_or_else(|| error!(MPI_ERR_ARG, "{constant} is not one of the {prefix} constants"))
}

impl From<DatatypeError> for Error {
    fn from(error: DatatypeError) -> Self {
        error!(MPI_ERR_ARG, "{error}")
    }
}
