//! Cartesian grids of ranks.

use super::TopologyError;

/// Ranks on a grid, numbered with the last coordinate varying fastest. A grid of no dimensions has
/// one rank.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grid {
    axes: Vec<Axis>,
}

/// One dimension of a grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    /// How many ranks lie along it.
    pub side: usize,
    /// Whether its ends are joined.
    pub periodic: bool,
}

impl Grid {
    /// The grid with these dimensions.
    pub fn new(axes: Vec<Axis>) -> Result<Grid, TopologyError> {
        let sides = || axes.iter().map(|axis| axis.side);
        let refuse = |why| {
            Err(TopologyError::Sides(format!(
                "a grid of {:?} has {why}",
                sides().collect::<Vec<_>>()
            )))
        };
        match sides().try_fold(1, usize::checked_mul) {
            Some(0) => refuse("no ranks"),
            Some(size) if isize::try_from(size).is_ok() => Ok(Grid { axes }),
            _ => refuse("too many ranks"),
        }
    }

    /// Its dimensions.
    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    /// How many ranks it has.
    pub fn size(&self) -> usize {
        self.axes.iter().map(|axis| axis.side).product()
    }

    /// Where `rank` lies.
    pub fn coordinates(&self, rank: usize) -> Vec<usize> {
        self.axes
            .iter()
            .enumerate()
            .map(|(dimension, axis)| rank / self.step(dimension) % axis.side)
            .collect()
    }

    /// The rank at these coordinates, one for each dimension. They wrap round in periodic
    /// dimensions.
    pub fn rank_at(&self, coordinates: &[isize]) -> Result<usize, TopologyError> {
        self.axes.iter().zip(coordinates).enumerate().try_fold(
            0,
            |rank, (dimension, (axis, &coordinate))| {
                let off_grid = TopologyError::OffGrid { dimension, coordinate, side: axis.side };
                Ok(rank * axis.side + axis.wrap(coordinate as i128).ok_or(off_grid)?)
            },
        )
    }

    /// The rank `distance` steps from `rank` along a dimension, unless that is off the grid.
    pub fn shift(&self, rank: usize, dimension: usize, distance: isize) -> Option<usize> {
        let (axis, step) = (self.axes[dimension], self.step(dimension));
        let from = rank / step % axis.side;
        Some(rank - from * step + axis.wrap(from as i128 + distance as i128)? * step)
    }

    /// Cuts the grid into slices that span the dimensions to `keep`. Returns their shape, the
    /// number of the one that holds `rank`, and its place there. Ranks keep their order.
    pub(crate) fn slice(&self, rank: usize, keep: &[bool]) -> (Grid, usize, usize) {
        let (mut axes, mut number, mut place) = (Vec::new(), 0, 0);
        for ((&axis, coordinate), &kept) in self.axes.iter().zip(self.coordinates(rank)).zip(keep) {
            if kept {
                axes.push(axis);
                place = place * axis.side + coordinate;
            } else {
                number = number * axis.side + coordinate;
            }
        }
        (Grid { axes }, number, place)
    }

    /// For each dimension, the neighbour below and then the one above.
    pub(super) fn neighbours(&self, rank: usize) -> Vec<Option<usize>> {
        (0..self.axes.len())
            .flat_map(|dimension| [-1, 1].map(|way| self.shift(rank, dimension, way)))
            .collect()
    }

    /// The difference in rank between neighbours along a dimension.
    fn step(&self, dimension: usize) -> usize {
        self.axes[dimension + 1..].iter().map(|axis| axis.side).product()
    }
}

impl Axis {
    fn wrap(self, coordinate: i128) -> Option<usize> {
        let wrapped = coordinate.rem_euclid(self.side as i128);
        (self.periodic || wrapped == coordinate).then_some(wrapped as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cylinder() -> Grid {
        Grid::new(vec![Axis { side: 2, periodic: false }, Axis { side: 3, periodic: true }])
            .unwrap()
    }

    #[test]
    fn only_periodic_dimensions_wrap() {
        let grid = cylinder();
        assert_eq!(grid.coordinates(5), [1, 2]);
        assert_eq!(grid.rank_at(&[1, -1]), Ok(5));
        assert_eq!(
            grid.rank_at(&[2, 0]),
            Err(TopologyError::OffGrid { dimension: 0, coordinate: 2, side: 2 })
        );
        assert_eq!(grid.neighbours(3), [Some(0), None, Some(5), Some(4)]);
        assert_eq!(grid.shift(3, 1, -7), Some(5));
    }

    #[test]
    fn slices_are_numbered_by_the_dropped_coordinates() {
        let grid = cylinder();
        let numbers =
            |keep: [bool; 2]| (0..6).map(|rank| grid.slice(rank, &keep).1).collect::<Vec<_>>();
        assert_eq!(numbers([true, false]), [0, 1, 2, 0, 1, 2]);
        assert_eq!(numbers([false, true]), [0, 0, 0, 1, 1, 1]);
        assert_eq!(grid.slice(4, &[false, true]).0.axes(), &grid.axes()[1..]);
        assert_eq!([[true, false], [true, true]].map(|keep| grid.slice(5, &keep).2), [1, 5]);
        assert_eq!(grid.slice(4, &[false, false]).0.size(), 1);
    }
}
