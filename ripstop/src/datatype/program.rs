//! A type map flattened to runs, loops and lists, and the copying of any part of its packed stream.
//!
//! A copy keeps no state between calls: it finds its first byte by one division for each loop and
//! one binary search for each list. Addresses wrap, because only their final sums need lie inside
//! the user's buffer.

use std::ptr;
use std::sync::Arc;

#[derive(Clone)]
pub(super) struct Program {
    /// Added to the address of the enclosing level.
    pub offset: isize,
    /// Bytes of packed stream.
    pub size: usize,
    shape: Shape,
}

/// Loops and lists have at least two members, none of them empty.
#[derive(Clone)]
enum Shape {
    Run,
    Loop { count: usize, stride: isize, body: Arc<Program> },
    List(Arc<[Member]>),
}

struct Member {
    /// Where its bytes end in the list's packed stream.
    end: usize,
    program: Program,
}

impl Program {
    pub fn run(size: usize) -> Program {
        Program { offset: 0, size, shape: Shape::Run }
    }

    pub fn is_run(&self) -> bool {
        matches!(self.shape, Shape::Run)
    }

    pub fn shifted(mut self, by: isize) -> Program {
        if self.size > 0 {
            self.offset = self.offset.wrapping_add(by);
        }
        self
    }

    /// The caller has checked that the size fits.
    pub fn repeated(&self, count: usize, stride: isize) -> Program {
        let size = self.size * count;
        if size == 0 {
            return Program::run(0);
        }
        let shape = match &self.shape {
            shape if count == 1 => shape.clone(),
            Shape::Run if stride == self.size as isize => Shape::Run,
            Shape::Loop { count: inner, stride: step, body }
                if step.checked_mul(*inner as isize) == Some(stride) =>
            {
                Shape::Loop { count: count * inner, stride: *step, body: body.clone() }
            }
            _ => {
                Shape::Loop { count, stride, body: Arc::new(Program { offset: 0, ..self.clone() }) }
            }
        };
        Program { offset: self.offset, size, shape }
    }

    /// The caller has checked that the size fits.
    pub fn joined(mut parts: Vec<Program>) -> Program {
        parts.retain(|part| part.size > 0);
        parts.dedup_by(|next, run| {
            let touches = run.is_run()
                && next.is_run()
                && run.offset.wrapping_add(run.size as isize) == next.offset;
            if touches {
                run.size += next.size;
            }
            touches
        });
        if parts.len() < 2 {
            return parts.pop().unwrap_or(Program::run(0));
        }
        let step = |pair: &[Program]| pair[1].offset.wrapping_sub(pair[0].offset);
        let (first, stride) = (&parts[0], step(&parts));
        if parts.iter().all(|part| part.is_run() && part.size == first.size)
            && parts.windows(2).all(|pair| step(pair) == stride)
        {
            return first.repeated(parts.len(), stride);
        }
        let mut end = 0;
        let members = parts.into_iter().map(|program| {
            end += program.size;
            Member { end, program }
        });
        let shape = Shape::List(members.collect());
        Program { offset: 0, size: end, shape }
    }

    /// # Safety
    /// As for [`Datatype::pack`](super::Datatype::pack).
    pub unsafe fn pack(
        &self,
        extent: isize,
        base: *const u8,
        skip: usize,
        to: *mut u8,
        len: usize,
    ) {
        // SAFETY: the caller's contract is that of `copy_repeats`.
        unsafe { self.copy_repeats::<Pack>(extent, base.expose_provenance(), skip, to, len) }
    }

    /// # Safety
    /// As for [`Datatype::unpack`](super::Datatype::unpack).
    pub unsafe fn unpack(
        &self,
        extent: isize,
        base: *mut u8,
        skip: usize,
        from: *const u8,
        len: usize,
    ) {
        // SAFETY: the caller's contract is that of `copy_repeats`, and `Unpack` never writes the
        // stream.
        unsafe {
            self.copy_repeats::<Unpack>(
                extent,
                base.expose_provenance(),
                skip,
                from.cast_mut(),
                len,
            )
        }
    }

    /// Copies bytes `skip..skip + len` of the stream of this program, repeated every `stride` bytes
    /// from `origin`.
    ///
    /// # Safety
    /// Those bytes in memory, and `len` bytes at `stream`, must be disjoint and valid for the
    /// direction.
    unsafe fn copy_repeats<D: Direction>(
        &self,
        stride: isize,
        origin: usize,
        skip: usize,
        stream: *mut u8,
        len: usize,
    ) {
        if len == 0 {
            return;
        }
        let size = self.size;
        let repeat = |index: usize| origin.wrapping_add_signed(stride.wrapping_mul(index as isize));
        let (first, within) = (skip / size, skip % size);
        let head = if within == 0 { 0 } else { len.min(size - within) };
        let (whole, tail) = ((len - head) / size, (len - head) % size);
        let first_whole = first + usize::from(within > 0);
        // SAFETY: the head, the whole repeats and the tail partition the bytes that the caller
        // vouches for.
        unsafe {
            if self.is_run() && stride == size as isize {
                return D::copy(
                    origin.wrapping_add_signed(self.offset).wrapping_add(skip),
                    stream,
                    len,
                );
            }
            if head > 0 {
                self.copy::<D>(repeat(first), within, stream, head);
            }
            let (start, body) = (repeat(first_whole), stream.add(head));
            if self.is_run() {
                copy_runs::<D>(start.wrapping_add_signed(self.offset), stride, body, size, whole);
            } else {
                (0..whole).for_each(|i| {
                    self.copy::<D>(repeat(first_whole + i), 0, body.add(i * size), size)
                });
            }
            if tail > 0 {
                self.copy::<D>(repeat(first_whole + whole), 0, stream.add(len - tail), tail);
            }
        }
    }

    /// Copies bytes `skip..skip + len` of this program's stream.
    ///
    /// # Safety
    /// As for `copy_repeats`, and those bytes lie within one repeat.
    #[inline(always)]
    unsafe fn copy<D: Direction>(&self, origin: usize, skip: usize, stream: *mut u8, len: usize) {
        let origin = origin.wrapping_add_signed(self.offset);
        // SAFETY: each arm copies just the bytes that the caller vouches for.
        unsafe {
            match &self.shape {
                Shape::Run => copy_run::<D>(origin.wrapping_add(skip), stream, len),
                Shape::Loop { stride, body, .. } => {
                    body.copy_repeats::<D>(*stride, origin, skip, stream, len)
                }
                Shape::List(members) => copy_members::<D>(members, origin, skip, stream, len),
            }
        }
    }
}

/// # Safety
/// As for `Program::copy`.
unsafe fn copy_members<D: Direction>(
    members: &[Member],
    origin: usize,
    skip: usize,
    stream: *mut u8,
    len: usize,
) {
    let first = if skip == 0 { 0 } else { members.partition_point(|member| member.end <= skip) };
    let (mut at, stop) = (skip, skip + len);
    for Member { end, program } in &members[first..] {
        let until = stop.min(*end);
        // SAFETY: `at..until` lies within both this member and the bytes that the caller vouches
        // for.
        unsafe {
            program.copy::<D>(origin, at - (end - program.size), stream.add(at - skip), until - at)
        };
        if until == stop {
            break;
        }
        at = until;
    }
}

/// Copies `count` runs of `len` bytes that lie `stride` apart. Common lengths get a loop of
/// fixed-size moves.
///
/// # Safety
/// The runs, and `count * len` bytes at `stream`, must be disjoint and valid for the direction.
unsafe fn copy_runs<D: Direction>(
    mut address: usize,
    stride: isize,
    stream: *mut u8,
    len: usize,
    count: usize,
) {
    macro_rules! each_run {
        ($len:expr) => {
            for index in 0..count {
                // SAFETY: this is one of the runs that the caller vouches for.
                unsafe { copy_run::<D>(address, stream.add(index * $len), $len) };
                address = address.wrapping_add_signed(stride);
            }
        };
    }
    match len {
        1 => each_run!(1),
        2 => each_run!(2),
        4 => each_run!(4),
        8 => each_run!(8),
        16 => each_run!(16),
        _ => each_run!(len),
    }
}

/// A call to `memcpy` costs more than a short run does, so that is two fixed-size moves, which may
/// overlap.
///
/// # Safety
/// As for [`Direction::copy`].
#[inline(always)]
unsafe fn copy_run<D: Direction>(address: usize, stream: *mut u8, len: usize) {
    macro_rules! both_ends {
        ($width:literal) => {{
            D::copy(address, stream, $width);
            D::copy(address + len - $width, stream.add(len - $width), $width);
        }};
    }
    // SAFETY: no arm moves more than `len` bytes at either end.
    unsafe {
        match len {
            5..8 => both_ends!(4),
            9..16 => both_ends!(8),
            17..=32 => both_ends!(16),
            4 => D::copy(address, stream, 4),
            8 => D::copy(address, stream, 8),
            16 => D::copy(address, stream, 16),
            _ => D::copy(address, stream, len),
        }
    }
}

trait Direction {
    /// # Safety
    /// `len` bytes at the exposed `address` and at `stream` must be disjoint, and valid for the
    /// direction.
    unsafe fn copy(address: usize, stream: *mut u8, len: usize);
}

struct Pack;
struct Unpack;

impl Direction for Pack {
    #[inline(always)]
    unsafe fn copy(address: usize, stream: *mut u8, len: usize) {
        // SAFETY: the trait's contract.
        unsafe { ptr::copy_nonoverlapping(ptr::with_exposed_provenance(address), stream, len) }
    }
}

impl Direction for Unpack {
    #[inline(always)]
    unsafe fn copy(address: usize, stream: *mut u8, len: usize) {
        // SAFETY: the trait's contract.
        unsafe { ptr::copy_nonoverlapping(stream, ptr::with_exposed_provenance_mut(address), len) }
    }
}
