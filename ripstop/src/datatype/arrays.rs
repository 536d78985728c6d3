//! Parts of multidimensional arrays: boxes, and the shares of block-cyclic distributions.

use super::layout::{Layout, times};
use super::{Datatype, DatatypeError};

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

/// The indices taken along one dimension: `length` of every `period`, from `start`, below `end`.
struct Selection {
    size: usize,
    start: usize,
    length: usize,
    period: usize,
    end: usize,
}

pub(super) fn subarray(
    axes: &[SubarrayAxis],
    order: ArrayOrder,
    item: &Datatype,
) -> Result<Layout, DatatypeError> {
    let selections =
        axes.iter().enumerate().map(|(axis, &SubarrayAxis { size, length, start })| {
            match start.checked_add(length).filter(|&end| end <= size) {
                Some(end) => Ok(Selection { size, start, length, period: length.max(1), end }),
                None => refuse(format!(
                    "in dimension {axis}, {length} items from index {start} do not fit in {size}"
                )),
            }
        });
    select(selections.collect::<Result<_, _>>()?, order, item)
}

pub(super) fn darray(
    ranks: usize,
    rank: usize,
    axes: &[DistributedAxis],
    order: ArrayOrder,
    item: &Datatype,
) -> Result<Layout, DatatypeError> {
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
    select(selections.collect::<Result<_, _>>()?, order, item)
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
        Ok(Selection { size, start, length, period: length.saturating_mul(ranks), end: size })
    }
}

fn select(
    mut selections: Vec<Selection>,
    order: ArrayOrder,
    item: &Datatype,
) -> Result<Layout, DatatypeError> {
    if selections.is_empty() {
        return refuse("an array needs at least one dimension".into());
    }
    if order == ArrayOrder::C {
        selections.reverse();
    }
    let (mut layout, mut step) = (item.0.layout.clone(), item.extent());
    for Selection { size, start, length, period, end } in selections {
        let (periods, rest) = ((end - start) / period, ((end - start) % period).min(length));
        let whole = match periods {
            0 => Ok(Layout::empty()),
            _ => layout.repeated(length, step)?.repeated(periods, times(period, step)?),
        };
        let partial = layout.repeated(rest, step)?.shifted(times(periods * period, step)?);
        layout = Layout::joined([whole, partial])?.shifted(times(start, step)?)?;
        step = times(size, step)?;
    }
    layout.resized(0, step)
}

fn refuse<T>(reason: String) -> Result<T, DatatypeError> {
    Err(DatatypeError::Array(reason))
}
