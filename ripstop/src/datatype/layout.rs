//! The algebra of type maps. Every constructor is some mix of shifting, repeating, joining and
//! resizing.

use super::DatatypeError::{self, Overflow};
use super::program::Program;

/// What is kept of a type map: how to copy its data, and the extremes that its bounds follow from.
#[derive(Clone)]
pub(super) struct Layout {
    pub program: Program,
    edges: Edges,
}

/// Each edge is absent if the type map has no entry of its kind.
#[derive(Clone, Copy, Default)]
struct Edges {
    data_start: Option<isize>,
    data_end: Option<isize>,
    lower_marker: Option<isize>,
    upper_marker: Option<isize>,
    /// The strictest of any element; zero if there is none.
    alignment: usize,
}

pub(super) struct Bounds {
    pub lower: isize,
    pub extent: isize,
    pub true_lower: isize,
    pub true_extent: isize,
}

impl Layout {
    pub fn empty() -> Layout {
        Layout { program: Program::run(0), edges: Edges::default() }
    }

    pub fn scalar(bytes: usize, alignment: usize) -> Layout {
        let edges = Edges {
            data_start: Some(0),
            data_end: Some(bytes as isize),
            alignment,
            ..Edges::default()
        };
        Layout { program: Program::run(bytes), edges }
    }

    pub fn markers(lower_marker: Option<isize>, upper_marker: Option<isize>) -> Layout {
        Layout {
            program: Program::run(0),
            edges: Edges { lower_marker, upper_marker, ..Edges::default() },
        }
    }

    pub fn shifted(self, by: isize) -> Result<Layout, DatatypeError> {
        Ok(Layout { edges: self.edges.shifted(by)?, program: self.program.shifted(by) })
    }

    pub fn repeated(&self, count: usize, stride: isize) -> Result<Layout, DatatypeError> {
        let Some(steps) = count.checked_sub(1) else { return Ok(Layout::empty()) };
        let edges = self.edges.union(self.edges.shifted(times(steps, stride)?)?);
        times(count, self.program.size as isize)?;
        Ok(Layout { edges, program: self.program.repeated(count, stride) })
    }

    pub fn joined(
        parts: impl IntoIterator<Item = Result<Layout, DatatypeError>>,
    ) -> Result<Layout, DatatypeError> {
        let (mut edges, mut size, mut programs) = (Edges::default(), 0isize, Vec::new());
        for part in parts {
            let part = part?;
            edges = edges.union(part.edges);
            size = size.checked_add(part.program.size as isize).ok_or(Overflow)?;
            programs.push(part.program);
        }
        Ok(Layout { edges, program: Program::joined(programs) })
    }

    pub fn resized(mut self, lower: isize, extent: isize) -> Result<Layout, DatatypeError> {
        self.edges.lower_marker = Some(lower);
        self.edges.upper_marker = Some(lower.checked_add(extent).ok_or(Overflow)?);
        Ok(self)
    }

    /// MPI 4.1, section 5.1.6: markers win; without an upper one, the extent is rounded up to the
    /// alignment.
    pub fn bounds(&self) -> Result<Bounds, DatatypeError> {
        let Edges { data_start, data_end, lower_marker, upper_marker, alignment } = self.edges;
        let distance = |from: isize, to: isize| to.checked_sub(from).ok_or(Overflow);
        let lower = lower_marker.or(pick(isize::min, data_start, upper_marker)).unwrap_or(0);
        let extent = match upper_marker {
            Some(upper) => distance(lower, upper)?,
            None => {
                let span = distance(lower, data_end.unwrap_or(lower).max(lower))?;
                isize::try_from((span as usize).next_multiple_of(alignment.max(1)))
                    .map_err(|_| Overflow)?
            }
        };
        lower.checked_add(extent).ok_or(Overflow)?;
        let true_lower = data_start.unwrap_or(0);
        Ok(Bounds {
            lower,
            extent,
            true_lower,
            true_extent: distance(true_lower, data_end.unwrap_or(0))?,
        })
    }
}

impl Edges {
    fn shifted(self, by: isize) -> Result<Edges, DatatypeError> {
        let shift =
            |edge: Option<isize>| edge.map(|at| at.checked_add(by).ok_or(Overflow)).transpose();
        Ok(Edges {
            data_start: shift(self.data_start)?,
            data_end: shift(self.data_end)?,
            lower_marker: shift(self.lower_marker)?,
            upper_marker: shift(self.upper_marker)?,
            alignment: self.alignment,
        })
    }

    fn union(self, other: Edges) -> Edges {
        Edges {
            data_start: pick(isize::min, self.data_start, other.data_start),
            data_end: pick(isize::max, self.data_end, other.data_end),
            lower_marker: pick(isize::min, self.lower_marker, other.lower_marker),
            upper_marker: pick(isize::max, self.upper_marker, other.upper_marker),
            alignment: self.alignment.max(other.alignment),
        }
    }
}

fn pick(better: fn(isize, isize) -> isize, a: Option<isize>, b: Option<isize>) -> Option<isize> {
    a.into_iter().chain(b).reduce(better)
}

/// The distance covered by `count` steps of `stride` bytes.
pub(super) fn times(count: usize, stride: isize) -> Result<isize, DatatypeError> {
    isize::try_from(count as i128 * stride as i128).map_err(|_| Overflow)
}
