//! A type map flattened to runs, loops and lists.
//!
//! Addresses wrap, because only their final sums need lie inside the user's buffer.

use std::mem;
use std::sync::Arc;

#[derive(Clone)]
pub(super) struct Program {
    /// Added to the address of the enclosing level.
    pub offset: isize,
    /// Bytes of packed stream.
    pub size: usize,
    pub shape: Shape,
}

/// All but `Run` have at least two members, none of them empty. Those that hold only runs are what
/// a `Loop` or `List` would say too, but are quicker to make and to copy.
#[derive(Clone)]
pub(super) enum Shape {
    Run,
    /// Runs of one length, at equal distances.
    Strided {
        count: usize,
        stride: isize,
        len: usize,
    },
    /// Runs of one length, anywhere.
    Indexed {
        offsets: Arc<[isize]>,
        len: usize,
    },
    /// Runs of any length, anywhere. Each member is a run's offset.
    Runs(Arc<[Member<isize>]>),
    Loop {
        count: usize,
        stride: isize,
        body: Arc<Program>,
    },
    List(Arc<[Member<Program>]>),
}

pub(super) struct Member<T> {
    /// Where its bytes end in the list's packed stream.
    pub end: usize,
    pub place: T,
}

/// Runs that touch are joined only if they then average this many bytes. Below that, a loop of
/// equal moves is faster than one that has to look at each length.
const WORTH_JOINING: usize = 128;

impl Program {
    #[inline]
    pub fn run(size: usize) -> Program {
        Program { offset: 0, size, shape: Shape::Run }
    }

    #[inline]
    pub fn is_run(&self) -> bool {
        matches!(self.shape, Shape::Run)
    }

    #[inline]
    pub fn shift(&mut self, by: isize) {
        if self.size > 0 {
            self.offset = self.offset.wrapping_add(by);
        }
    }

    /// The caller has checked that the size fits.
    #[inline(always)]
    pub fn repeat(&mut self, count: usize, stride: isize) {
        let len = self.size;
        if count == 0 || len == 0 {
            *self = Program::run(0);
        } else if count > 1 && !self.is_run() {
            self.nest(count, stride);
        } else if count > 1 && stride != len as isize {
            self.shape = Shape::Strided { count, stride, len };
        }
        self.size *= count;
    }

    /// Puts its shape inside a loop, unless the shape is a loop that can just go on.
    fn nest(&mut self, count: usize, stride: isize) {
        match &mut self.shape {
            Shape::Strided { count: inner, stride: step, .. }
            | Shape::Loop { count: inner, stride: step, .. }
                if step.checked_mul(*inner as isize) == Some(stride) =>
            {
                *inner *= count
            }
            shape => {
                let body =
                    Program { offset: 0, size: self.size, shape: mem::replace(shape, Shape::Run) };
                self.shape = Shape::Loop { count, stride, body: Arc::new(body) };
            }
        }
    }

    /// The caller has checked that the size fits.
    pub fn joined(mut parts: Vec<Program>) -> Program {
        parts.retain(|part| part.size > 0);
        if parts.iter().all(Program::is_run) {
            return Program::of_runs(parts.iter().map(|part| (part.offset, part.size)));
        }
        parts.dedup_by(|next, run| {
            let touches = run.is_run()
                && next.is_run()
                && run.offset.wrapping_add(run.size as isize) == next.offset;
            if touches {
                run.size += next.size;
            }
            touches
        });
        if parts.len() == 1 {
            return parts.swap_remove(0);
        }
        let mut end = 0;
        let members = parts.into_iter().map(|place| {
            end += place.size;
            Member { end, place }
        });
        let shape = Shape::List(members.collect());
        Program { offset: 0, size: end, shape }
    }

    /// From the offset and length of each run. The caller has checked that the size fits.
    pub fn of_runs(runs: impl ExactSizeIterator<Item = (isize, usize)> + Clone) -> Program {
        Program::of_equal_runs(runs.clone()).unwrap_or_else(|| Program::of_unequal_runs(runs))
    }

    fn of_equal_runs(runs: impl ExactSizeIterator<Item = (isize, usize)> + Clone) -> Option<Self> {
        let (count, (first, len)) = (runs.len(), runs.clone().next()?);
        if len == 0 || runs.clone().any(|run| run.1 != len) {
            return None;
        }
        let offsets = runs.map(|run| run.0);
        let steps =
            offsets.clone().scan(0, |last, at| Some(at.wrapping_sub(mem::replace(last, at))));
        let steps = steps.skip(1);
        let stride = steps.clone().next().unwrap_or(0);
        if steps.clone().all(|step| step == stride) {
            let mut program = Program { offset: first, ..Program::run(len) };
            program.repeat(count, stride);
            return Some(program);
        }
        let size = count * len;
        let enough_gaps = (size / WORTH_JOINING).min(count - 1);
        let gaps = steps.filter(|&step| step != len as isize).take(enough_gaps).count();
        (gaps == enough_gaps).then(|| Program {
            offset: 0,
            size,
            shape: Shape::Indexed { offsets: offsets.collect(), len },
        })
    }

    fn of_unequal_runs(runs: impl ExactSizeIterator<Item = (isize, usize)>) -> Program {
        let mut members = Vec::<Member<isize>>::with_capacity(runs.len());
        let (mut end, mut next) = (0, 0);
        for (offset, len) in runs.filter(|run| run.1 > 0) {
            end += len;
            match members.last_mut() {
                Some(last) if offset == next => last.end = end,
                _ => members.push(Member { end, place: offset }),
            }
            next = offset.wrapping_add(len as isize);
        }
        match members[..] {
            [] => Program::run(0),
            [Member { place, .. }] => Program { offset: place, ..Program::run(end) },
            _ => Program { offset: 0, size: end, shape: Shape::Runs(members.into()) },
        }
    }
}
