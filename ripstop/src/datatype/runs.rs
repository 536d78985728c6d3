//! Where a type's data lies, for those who move it other than by copying: as runs of bytes.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::layout::Layout;
use super::program::{Member, Program, Shape};
use super::signature::Signature;
use super::{Datatype, Origin};

/// `count` runs of `len` bytes, the first at `offset` and each `stride` bytes after the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
#[expect(missing_docs, reason = "the fields are described above")]
pub struct Runs {
    pub offset: isize,
    pub len: usize,
    pub stride: isize,
    pub count: usize,
}

/// How one item's data is spread out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spread {
    /// How many runs it has, counting those that touch as one.
    pub runs: usize,
    /// How its runs follow each other.
    pub order: RunOrder,
    lowest: isize,
    highest: isize,
    first: isize,
    /// The start and the end of its last run.
    last: (isize, isize),
}

/// The worst that holds between a run and the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RunOrder {
    /// The next starts no lower than it ends.
    Ascending,
    /// The next starts inside it.
    Overlapping,
    /// The next starts below it.
    Descending,
}

impl Datatype {
    /// A type whose one item is just these bytes of the packed stream of consecutive items, each
    /// where it lies in those. Its size is that of its description, whatever the range's.
    pub fn part(&self, range: Range<usize>) -> Datatype {
        Datatype::of_program(self.0.layout.program.slice(self.extent(), range))
    }

    /// A type of plain bytes whose one item is these runs.
    pub fn of_runs(runs: &[Runs]) -> Datatype {
        let programs = runs.iter().map(|&Runs { offset, len, stride, count }| {
            let mut program = Program { offset, ..Program::run(len) };
            program.repeat(count, stride);
            program
        });
        Datatype::of_program(Program::joined(programs.collect()))
    }

    fn of_program(program: Program) -> Datatype {
        let Spread { lowest, highest, .. } = program.spread();
        let signature = Signature { elements: program.size, ..Signature::default() };
        let layout = Layout::of_program(program, lowest..highest);
        Datatype::define(layout, signature, "a part of a type", Origin::Named)
            .expect("data that can be addressed spans no more than an address")
    }

    /// The runs of one item at `origin`, in the order of its packed stream.
    pub fn runs(&self, origin: isize) -> Vec<Runs> {
        let mut runs = Vec::new();
        self.0.layout.program.list(origin, &mut runs);
        runs
    }

    /// How the runs of one item lie. It takes as long as the type's description is.
    pub fn spread(&self) -> Spread {
        self.0.layout.program.spread()
    }

    /// Where a byte of the packed stream lies, from the first item's base.
    ///
    /// # Panics
    /// If the type has no data.
    pub fn offset_of(&self, position: usize) -> isize {
        self.0.layout.program.offset_in_repeats(self.extent(), position)
    }
}

impl Program {
    /// A range of the stream of this program, repeated every `stride` bytes.
    fn slice(&self, stride: isize, Range { start, end }: Range<usize>) -> Program {
        if start >= end {
            return Program::run(0);
        }
        let at = |index: usize, mut part: Program| {
            part.shift(stride.wrapping_mul(index as isize));
            part
        };
        let size = self.size;
        if self.is_run() && stride == size as isize {
            let offset = self.offset.wrapping_add(start as isize);
            return Program { offset, ..Program::run(end - start) };
        }
        let (first, last) = (start.div_ceil(size), end / size);
        if first > last {
            return at(last, self.slice_of_one(start % size..end % size));
        }
        let mut whole = self.clone();
        whole.repeat(last - first, stride);
        let head = self.slice_of_one(size - (first * size - start)..size);
        let tail = self.slice_of_one(0..end % size);
        Program::joined(vec![at(start / size, head), at(first, whole), at(last, tail)])
    }

    fn slice_of_one(&self, range: Range<usize>) -> Program {
        if range.is_empty() {
            return Program::run(0);
        }
        let of_runs = |runs: Vec<(isize, usize)>| Program::of_runs(runs.into_iter());
        let cut =
            |at: isize, part: Range<usize>| (at.wrapping_add(part.start as isize), part.len());
        let mut slice = match self.shape {
            Shape::Run => Program { offset: range.start as isize, ..Program::run(range.len()) },
            Shape::Strided { stride, len, .. } => Program::run(len).slice(stride, range),
            Shape::Loop { stride, ref body, .. } => body.slice(stride, range),
            Shape::Indexed { ref offsets, len } => {
                let touched = range.start / len..range.end.div_ceil(len);
                let run = |index| cut(offsets[index], within(&range, index * len, len));
                of_runs(touched.map(run).collect())
            }
            Shape::Runs(ref runs) => {
                of_runs(touched(runs, &range).map(|(&at, part)| cut(at, part)).collect())
            }
            Shape::List(ref members) => {
                let parts = touched(members, &range).map(|(member, part)| member.slice(0, part));
                Program::joined(parts.collect())
            }
        };
        slice.shift(self.offset);
        slice
    }

    fn offset_in_repeats(&self, stride: isize, position: usize) -> isize {
        let (index, at) = (position / self.size, position % self.size);
        let byte = at..at + 1;
        let inside = match self.shape {
            Shape::Run => at as isize,
            Shape::Strided { stride, len, .. } => Program::run(len).offset_in_repeats(stride, at),
            Shape::Loop { stride, ref body, .. } => body.offset_in_repeats(stride, at),
            Shape::Indexed { ref offsets, len } => offsets[at / len] + (at % len) as isize,
            Shape::Runs(ref runs) => {
                touched(runs, &byte).map(|(run, part)| run + part.start as isize).sum()
            }
            Shape::List(ref members) => (touched(members, &byte))
                .map(|(member, part)| member.offset_in_repeats(0, part.start))
                .sum(),
        };
        stride.wrapping_mul(index as isize).wrapping_add(self.offset).wrapping_add(inside)
    }

    fn list(&self, origin: isize, runs: &mut Vec<Runs>) {
        let origin = origin.wrapping_add(self.offset);
        let at = |offset: isize| origin.wrapping_add(offset);
        match self.shape {
            Shape::Run if self.size == 0 => {}
            Shape::Run => append(runs, origin, self.size),
            Shape::Strided { count, stride, len } => {
                runs.push(Runs { offset: origin, len, stride, count })
            }
            Shape::Indexed { ref offsets, len } => {
                offsets.iter().for_each(|&offset| append(runs, at(offset), len))
            }
            Shape::Runs(ref members) => touched(members, &(0..self.size))
                .for_each(|(&offset, whole)| append(runs, at(offset), whole.len())),
            Shape::Loop { count, stride, ref body } => {
                (0..count as isize).for_each(|index| body.list(at(index * stride), runs))
            }
            Shape::List(ref members) => members.iter().for_each(|it| it.place.list(origin, runs)),
        }
    }

    fn spread(&self) -> Spread {
        let join = |parts: &mut dyn Iterator<Item = Spread>| {
            parts.reduce(Spread::then).expect("a list has members")
        };
        let spread = match self.shape {
            Shape::Run => Spread::of_run(0, self.size),
            Shape::Strided { count, stride, len } => Spread::of_run(0, len).repeated(count, stride),
            Shape::Loop { count, stride, ref body } => body.spread().repeated(count, stride),
            Shape::Indexed { ref offsets, len } => {
                join(&mut offsets.iter().map(|&at| Spread::of_run(at, len)))
            }
            Shape::Runs(ref runs) => join(
                &mut touched(runs, &(0..self.size)).map(|(&at, run)| Spread::of_run(at, run.len())),
            ),
            Shape::List(ref members) => join(&mut members.iter().map(|it| it.place.spread())),
        };
        spread.shifted(self.offset)
    }
}

/// The members that a range of a list's stream touches, each with its own part of that.
fn touched<'a, T>(
    members: &'a [Member<T>],
    range: &'a Range<usize>,
) -> impl Iterator<Item = (&'a T, Range<usize>)> {
    let first = members.partition_point(|member| member.end <= range.start);
    let mut start = first.checked_sub(1).map_or(0, |before| members[before].end);
    members[first..].iter().map_while(move |&Member { end, ref place }| {
        let part = (start < range.end).then(|| within(range, start, end - start))?;
        start = end;
        Some((place, part))
    })
}

/// What `range` covers of the `len` bytes from `start` on, counted from there.
fn within(range: &Range<usize>, start: usize, len: usize) -> Range<usize> {
    range.start.saturating_sub(start)..len.min(range.end - start)
}

/// Adds one run: to the last, if it touches that or continues its series.
fn append(runs: &mut Vec<Runs>, offset: isize, len: usize) {
    if let Some(last) = runs.last_mut() {
        let distance = offset.wrapping_sub(last.offset);
        if last.count == 1 && distance == last.len as isize {
            last.len += len;
            return;
        }
        let stride = if last.count == 1 { distance } else { last.stride };
        if last.len == len && stride.checked_mul(last.count as isize) == Some(distance) {
            (last.stride, last.count) = (stride, last.count + 1);
            return;
        }
    }
    runs.push(Runs { offset, len, stride: 0, count: 1 });
}

impl Spread {
    fn of_run(start: isize, len: usize) -> Self {
        let (end, runs, order) =
            (start.wrapping_add(len as isize), len.min(1), RunOrder::Ascending);
        Self { runs, order, lowest: start, highest: end, first: start, last: (start, end) }
    }

    fn shifted(self, by: isize) -> Self {
        let [lowest, highest, first, start, end] =
            [self.lowest, self.highest, self.first, self.last.0, self.last.1]
                .map(|at| at.wrapping_add(by));
        Self { lowest, highest, first, last: (start, end), ..self }
    }

    fn then(self, next: Self) -> Self {
        let between = match self.last {
            (_, end) if next.first >= end => RunOrder::Ascending,
            (start, _) if next.first >= start => RunOrder::Overlapping,
            _ => RunOrder::Descending,
        };
        Self {
            runs: self.runs + next.runs - usize::from(next.first == self.last.1),
            order: between.max(self.order).max(next.order),
            lowest: self.lowest.min(next.lowest),
            highest: self.highest.max(next.highest),
            first: self.first,
            last: next.last,
        }
    }

    /// `count` is at least 2.
    fn repeated(self, count: usize, stride: isize) -> Self {
        let pair = self.then(self.shifted(stride));
        let ends = self.then(self.shifted(stride.wrapping_mul(count as isize - 1)));
        Self { runs: self.runs + (count - 1) * (pair.runs - self.runs), order: pair.order, ..ends }
    }
}
