//! The algebra of type maps. Every constructor is some mix of shifting, repeating, joining and
//! resizing.

use std::ops::Range;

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
    /// Where the last part ends that has been rounded up to its alignment.
    padded_end: Option<isize>,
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

    /// Plain bytes, which lie within `span`.
    pub fn of_program(program: Program, span: Range<isize>) -> Layout {
        let (data_start, data_end) = (Some(span.start), Some(span.end));
        Layout { program, edges: Edges { data_start, data_end, alignment: 1, ..Edges::default() } }
    }

    pub fn markers(lower_marker: Option<isize>, upper_marker: Option<isize>) -> Layout {
        Layout {
            program: Program::run(0),
            edges: Edges { lower_marker, upper_marker, ..Edges::default() },
        }
    }

    #[inline]
    pub fn shift(&mut self, by: isize) -> Result<(), DatatypeError> {
        self.edges.spread(by, by)?;
        self.program.shift(by);
        Ok(())
    }

    #[inline(always)]
    pub fn repeat(&mut self, count: usize, stride: isize) -> Result<(), DatatypeError> {
        match count {
            0 => self.clear(),
            1 => {}
            _ => {
                let last = times(count - 1, stride)?;
                self.edges.spread(last.min(0), last.max(0))?;
                times(count, self.program.size as isize)?;
                self.program.repeat(count, stride);
            }
        }
        Ok(())
    }

    #[cold]
    fn clear(&mut self) {
        *self = Layout::empty();
    }

    /// `length` repeats, `stride` apart, from `start` on.
    pub fn block(
        &self,
        start: isize,
        length: usize,
        stride: isize,
    ) -> Result<Layout, DatatypeError> {
        let mut block = self.clone();
        block.repeat(length, stride)?;
        block.shift(start)?;
        Ok(block)
    }

    /// Makes blocks of this, which is one run whose repeats touch. Each block is a displacement, in
    /// units of so many bytes, and a length.
    ///
    /// Joining each [block](Self::block) gives the same, in ten times as long.
    pub fn scatter_runs(
        &mut self,
        blocks: impl ExactSizeIterator<Item = (isize, usize)> + Clone,
        unit: isize,
    ) -> Result<(), DatatypeError> {
        let Program { offset, size, .. } = self.program;
        let (mut lowest, mut highest, mut total) = (isize::MAX, isize::MIN, 0);
        for (displacement, length) in blocks.clone().filter(|block| block.1 > 0) {
            let start = displacement.checked_mul(unit).ok_or(Overflow)?;
            lowest = lowest.min(start);
            highest = highest.max(last_repeat(start, length, size, &mut total)?);
        }
        if total == 0 {
            self.clear();
            return Ok(());
        }
        self.edges.spread(lowest, highest)?;
        self.program =
            Program::of_runs(blocks.map(|(at, length)| (at.wrapping_mul(unit), length * size)));
        self.program.shift(offset);
        Ok(())
    }

    /// Likewise for an empty layout, and blocks that each have such a run of their own.
    /// Displacements are in bytes.
    pub fn join_runs<'a>(
        &mut self,
        blocks: impl ExactSizeIterator<Item = (isize, usize, &'a Layout)> + Clone,
    ) -> Result<(), DatatypeError> {
        let mut total = 0;
        for (start, length, item) in blocks.clone().filter(|block| block.1 > 0) {
            let mut edges = item.edges;
            edges.spread(start, last_repeat(start, length, item.program.size, &mut total)?)?;
            self.edges = self.edges.union(edges);
        }
        self.program = Program::of_runs(blocks.map(|(start, length, item)| {
            (start.wrapping_add(item.program.offset), length * item.program.size)
        }));
        Ok(())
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

    #[inline]
    pub fn resize(&mut self, lower: isize, extent: isize) -> Result<(), DatatypeError> {
        self.edges.lower_marker = Some(lower);
        self.edges.upper_marker = Some(lower.checked_add(extent).ok_or(Overflow)?);
        Ok(())
    }

    /// MPI 4.1, section 5.1.6: markers win; without an upper one, the extent is rounded up to the
    /// alignment. As in MPICH and Open MPI, a type made from this one has room for that padding.
    #[inline(always)]
    pub fn settle_bounds(&mut self) -> Result<Bounds, DatatypeError> {
        let Edges { data_start, data_end, padded_end, lower_marker, upper_marker, alignment } =
            self.edges;
        let distance = |from: isize, to: isize| to.checked_sub(from).ok_or(Overflow);
        let lower = lower_marker.or(pick(isize::min, data_start, upper_marker)).unwrap_or(0);
        let extent = match upper_marker {
            Some(upper) => distance(lower, upper)?,
            None => {
                let span = distance(lower, data_end.max(padded_end).unwrap_or(lower).max(lower))?;
                // Alignments are powers of two.
                let spare = alignment.saturating_sub(1) as isize;
                span.checked_add(spare).ok_or(Overflow)? & !spare
            }
        };
        let upper = lower.checked_add(extent).ok_or(Overflow)?;
        self.edges.padded_end =
            data_end.filter(|&end| upper_marker.is_none() && upper > end).and(Some(upper));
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
    /// Makes these the edges of copies that lie from `lowest` to `highest` bytes away.
    #[inline(always)]
    fn spread(&mut self, lowest: isize, highest: isize) -> Result<(), DatatypeError> {
        let Edges { data_start, data_end, padded_end, lower_marker, upper_marker, .. } = self;
        let moves = [
            (data_start, lowest),
            (data_end, highest),
            (padded_end, highest),
            (lower_marker, lowest),
            (upper_marker, highest),
        ];
        for (edge, by) in moves {
            if let Some(at) = edge {
                *at = at.checked_add(by).ok_or(Overflow)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn union(self, other: Edges) -> Edges {
        Edges {
            data_start: pick(isize::min, self.data_start, other.data_start),
            data_end: pick(isize::max, self.data_end, other.data_end),
            padded_end: self.padded_end.max(other.padded_end),
            lower_marker: pick(isize::min, self.lower_marker, other.lower_marker),
            upper_marker: pick(isize::max, self.upper_marker, other.upper_marker),
            alignment: self.alignment.max(other.alignment),
        }
    }
}

#[inline]
fn pick(better: fn(isize, isize) -> isize, a: Option<isize>, b: Option<isize>) -> Option<isize> {
    match (a, b) {
        (Some(a), Some(b)) => Some(better(a, b)),
        _ => a.or(b),
    }
}

/// Where the last of `count` runs of `size` bytes begins. Adds their bytes to `total`.
#[inline(always)]
fn last_repeat(
    start: isize,
    count: usize,
    size: usize,
    total: &mut isize,
) -> Result<isize, DatatypeError> {
    let bytes = times(count, size as isize)?;
    *total = total.checked_add(bytes).ok_or(Overflow)?;
    start.checked_add(bytes - size as isize).ok_or(Overflow)
}

/// The distance covered by `count` steps of `stride` bytes.
#[inline]
pub(super) fn times(count: usize, stride: isize) -> Result<isize, DatatypeError> {
    match isize::try_from(count) {
        Ok(count) => count.checked_mul(stride).ok_or(Overflow),
        Err(_) if stride == 0 => Ok(0),
        Err(_) => Err(Overflow),
    }
}
