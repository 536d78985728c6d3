//! Parts of multidimensional arrays: boxes, and the shares of block-cyclic distributions.

use super::DatatypeError;
use super::layout::{Layout, times};

/// Which index of a multidimensional array varies fastest in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArrayOrder {
    /// The last.
    C,
    /// The first.
    Fortran,
}

/// One dimension of a subarray, in items.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SubarrayAxis {
    /// The whole array's length.
    pub size: usize,
    /// The subarray's length.
    pub length: usize,
    /// The subarray's first index.
    pub start: usize,
}

/// One dimension of a distributed array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DistributedAxis {
    /// The whole array's length, in items.
    pub size: usize,
    /// How they are dealt out.
    pub distribution: Distribution,
    /// Items dealt to a rank at a time; `None` for the distribution's default.
    pub block: Option<usize>,
    /// Ranks along this dimension of the grid.
    pub ranks: usize,
}

/// How one dimension of an array is dealt out to ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// One block each; by default as short as covers the array.
    Block,
    /// Blocks in turn; by default of one item.
    Cyclic,
    /// Not at all.
    None,
}

/// The indices taken along one dimension: `length` of every `period`, from `start` on.
struct Selection {
    size: usize,
    start: usize,
    length: usize,
    period: usize,
}

#[inline(never)]
pub(super) fn subarray(
    layout: &mut Layout,
    axes: &[SubarrayAxis],
    order: ArrayOrder,
    extent: isize,
) -> Result<(), DatatypeError> {
    for (axis, &SubarrayAxis { size, length, start }) in axes.iter().enumerate() {
        if start.checked_add(length).is_none_or(|end| end > size) {
            return refuse(format!(
                "in dimension {axis}, {length} items from index {start} do not fit in {size}"
            ));
        }
    }
    select(layout, axes, order, extent, |axis, layout, step| {
        layout.repeat(axis.length, step)?;
        layout.shift(times(axis.start, step)?)?;
        Ok(axis.size)
    })
}

#[inline(never)]
pub(super) fn darray(
    layout: &mut Layout,
    ranks: usize,
    rank: usize,
    axes: &[DistributedAxis],
    order: ArrayOrder,
    extent: isize,
) -> Result<(), DatatypeError> {
    if rank >= ranks {
        return refuse(format!("rank {rank} is not one of the array's {ranks} ranks"));
    }
    let grid: Vec<usize> = axes.iter().map(|axis| axis.ranks).collect();
    if grid.iter().try_fold(1usize, |product, &side| product.checked_mul(side)) != Some(ranks) {
        return refuse(format!("a grid of {grid:?} does not have {ranks} ranks"));
    }
    // The grid of ranks is in C's order, whatever the array's is.
    let mut ranks_per_step = ranks;
    let selections = axes.iter().map(|axis| {
        ranks_per_step /= axis.ranks;
        axis.share(rank / ranks_per_step % axis.ranks)
    });
    select(layout, &selections.collect::<Result<Vec<_>, _>>()?, order, extent, Selection::apply)
}

impl DistributedAxis {
    fn share(self, coordinate: usize) -> Result<Selection, DatatypeError> {
        let DistributedAxis { size, distribution, block, ranks } = self;
        let length = match (distribution, block) {
            (Distribution::None, _) if ranks > 1 => {
                return refuse(format!(
                    "a dimension that is not distributed needs 1 rank, not {ranks}"
                ));
            }
            (Distribution::None, _) | (Distribution::Block, None) => size.div_ceil(ranks).max(1),
            (_, Some(0)) => return refuse("a distribution's blocks cannot be empty".into()),
            (Distribution::Block, Some(length)) if length.saturating_mul(ranks) < size => {
                return refuse(format!(
                    "{ranks} blocks of {length} items do not cover a dimension of {size}"
                ));
            }
            (_, block) => block.unwrap_or(1),
        };
        let start = length.saturating_mul(coordinate).min(size);
        Ok(Selection { size, start, length, period: length.saturating_mul(ranks) })
    }
}

impl Selection {
    fn apply(&self, layout: &mut Layout, step: isize) -> Result<usize, DatatypeError> {
        let Selection { size, start, length, period } = *self;
        let (periods, rest) = ((size - start) / period, ((size - start) % period).min(length));
        let whole = match periods {
            0 => Ok(Layout::empty()),
            _ => layout.block(0, length, step)?.block(0, periods, times(period, step)?),
        };
        let partial = layout.block(times(periods * period, step)?, rest, step);
        *layout = Layout::joined([whole, partial])?;
        layout.shift(times(start, step)?)?;
        Ok(size)
    }
}

/// Goes through the dimensions from the fastest. `take` repeats the layout at the indices that it
/// wants of one, which lie a step apart, and gives that dimension's whole length.
fn select<Axis>(
    layout: &mut Layout,
    axes: &[Axis],
    order: ArrayOrder,
    extent: isize,
    take: impl Fn(&Axis, &mut Layout, isize) -> Result<usize, DatatypeError>,
) -> Result<(), DatatypeError> {
    if axes.is_empty() {
        return refuse("an array needs at least one dimension".into());
    }
    let mut step = extent;
    for fastest in 0..axes.len() {
        let axis = if order == ArrayOrder::C { axes.len() - 1 - fastest } else { fastest };
        step = times(take(&axes[axis], layout, step)?, step)?;
    }
    layout.resize(0, step)
}

fn refuse<T>(reason: String) -> Result<T, DatatypeError> {
    Err(DatatypeError::Array(reason))
}
