//! Copying any part of a program's packed stream.
//!
//! A copy keeps no state between calls: it finds its first byte by one division for each loop and
//! one binary search for each list. What lies between its ends is whole repeats, which need neither.
//!
//! Every function here has one contract: the bytes that it is asked to copy must be valid for the
//! direction, in memory and at `stream`, and the two must be disjoint.

use super::moves::{Direction, Length, copy_run, with_length};
use super::program::{Member, Program, Shape};

const LINE: usize = 64;
/// A processor's own prefetcher stays within a page, so it is of little use for such strides, unless
/// the runs are longer than this.
const SPARSE_STRIDE: usize = 512;
const SHORT_RUN: usize = 512;
/// About as many misses as a core can have outstanding.
const RUNS_AHEAD: usize = 8;

/// The addresses of `count` repeats of something.
#[derive(Clone, Copy)]
struct Repeats {
    first: usize,
    stride: isize,
    count: usize,
}

impl Repeats {
    #[inline(always)]
    fn at(self, index: usize) -> usize {
        self.first.wrapping_add_signed(self.stride.wrapping_mul(index as isize))
    }

    #[inline(always)]
    fn addresses(self) -> impl Iterator<Item = usize> {
        (0..self.count).map(move |index| self.at(index))
    }

    fn once(first: usize) -> Repeats {
        Repeats { first, stride: 0, count: 1 }
    }
}

/// Bytes `skip..skip + len` of a packed stream, and where they are when packed.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub skip: usize,
    pub len: usize,
    pub stream: *mut u8,
}

impl Piece {
    /// Divides it among items of `size` bytes. `part` gets an index and a piece of that item, at
    /// either end; `whole` gets the indices between them, and their place in the stream.
    #[inline(always)]
    fn divide(
        self,
        size: usize,
        part: impl Fn(usize, Piece),
        whole: impl FnOnce(usize, usize, *mut u8),
    ) {
        let Piece { skip, mut len, mut stream } = self;
        let (mut index, within) = if skip == 0 { (0, 0) } else { (skip / size, skip % size) };
        if within > 0 {
            let head = len.min(size - within);
            part(index, Piece { skip: within, len: head, stream });
            (index, len, stream) = (index + 1, len - head, stream.wrapping_add(head));
        }
        let (count, tail) = if len == size { (1, 0) } else { (len / size, len % size) };
        if count > 0 {
            whole(index, count, stream);
        }
        if tail > 0 {
            let stream = stream.wrapping_add(len - tail);
            part(index + count, Piece { skip: 0, len: tail, stream });
        }
    }

    /// Gives `each` the members that it touches, with their own pieces.
    #[inline(always)]
    fn divide_among<T>(self, members: &[Member<T>], each: impl Fn(&T, Piece)) {
        let first = members.partition_point(|member| member.end <= self.skip);
        let mut start = first.checked_sub(1).map_or(0, |before| members[before].end);
        let (mut at, stop) = (self.skip, self.skip + self.len);
        for Member { end, place } in &members[first..] {
            let (until, stream) = (stop.min(*end), self.stream.wrapping_add(at - self.skip));
            each(place, Piece { skip: at - start, len: until - at, stream });
            if until == stop {
                break;
            }
            (start, at) = (until, until);
        }
    }

    /// Copies it from or to the run at `address`.
    #[inline(always)]
    unsafe fn copy_run<D: Direction>(self, address: usize) {
        // SAFETY: the module's contract.
        unsafe { copy_run::<D>(address.wrapping_add(self.skip), self.stream, self.len) }
    }
}

impl Program {
    /// Copies a piece of the stream of this program, repeated every `stride` bytes from `origin`.
    ///
    /// # Safety
    /// The module's contract.
    pub unsafe fn copy<D: Direction>(&self, origin: usize, stride: isize, piece: Piece) {
        if piece.len == 0 {
            return;
        }
        let all = Repeats { first: origin, stride, count: usize::MAX };
        // SAFETY: the parts and the whole repeats partition the piece.
        unsafe {
            if self.is_run() && stride == self.size as isize {
                return piece.copy_run::<D>(origin.wrapping_add_signed(self.offset));
            }
            piece.divide(
                self.size,
                |index, part| self.copy_part::<D>(all.at(index), part),
                |index, count, stream| {
                    self.copy_whole::<D>(Repeats { first: all.at(index), stride, count }, stream)
                },
            );
        }
    }

    /// Copies a piece of one repeat.
    unsafe fn copy_part<D: Direction>(&self, origin: usize, piece: Piece) {
        let origin = origin.wrapping_add_signed(self.offset);
        let at = |offset: isize| origin.wrapping_add_signed(offset);
        // SAFETY: each arm copies just the piece.
        unsafe {
            match self.shape {
                Shape::Run => piece.copy_run::<D>(origin),
                Shape::Strided { stride, len, .. } => {
                    Program::run(len).copy::<D>(origin, stride, piece)
                }
                Shape::Indexed { ref offsets, len } => piece.divide(
                    len,
                    |index, part| part.copy_run::<D>(at(offsets[index])),
                    |index, count, stream| {
                        indexed::<D>(Repeats::once(origin), &offsets[index..][..count], len, stream)
                    },
                ),
                Shape::Runs(ref runs) => {
                    piece.divide_among(runs, |&offset, part| part.copy_run::<D>(at(offset)))
                }
                Shape::Loop { stride, ref body, .. } => body.copy::<D>(origin, stride, piece),
                Shape::List(ref members) => piece.divide_among(members, |member, part| {
                    if part.len == member.size {
                        member.copy_whole::<D>(Repeats::once(origin), part.stream)
                    } else {
                        member.copy_part::<D>(origin, part)
                    }
                }),
            }
        }
    }

    unsafe fn copy_whole<D: Direction>(&self, repeats: Repeats, mut stream: *mut u8) {
        let outer = Repeats { first: repeats.first.wrapping_add_signed(self.offset), ..repeats };
        // SAFETY: each arm copies just the repeats, in order.
        unsafe {
            match self.shape {
                Shape::Run => strided::<D>(Repeats::once(0), outer, self.size, stream),
                Shape::Strided { count, stride, len } => {
                    strided::<D>(outer, Repeats { first: 0, stride, count }, len, stream)
                }
                Shape::Indexed { ref offsets, len } => indexed::<D>(outer, offsets, len, stream),
                Shape::Runs(ref runs) => {
                    for origin in outer.addresses() {
                        let mut start = 0;
                        for &Member { end, place } in runs.iter() {
                            let address = origin.wrapping_add_signed(place);
                            copy_run::<D>(address, stream.add(start), end - start);
                            start = end;
                        }
                        stream = stream.add(self.size);
                    }
                }
                Shape::Loop { count, stride, ref body } => {
                    for first in outer.addresses() {
                        body.copy_whole::<D>(Repeats { first, stride, count }, stream);
                        stream = stream.add(self.size);
                    }
                }
                Shape::List(ref members) => {
                    for origin in outer.addresses() {
                        for Member { place: member, .. } in members.iter() {
                            if member.is_run() {
                                let address = origin.wrapping_add_signed(member.offset);
                                copy_run::<D>(address, stream, member.size);
                            } else {
                                member.copy_whole::<D>(Repeats::once(origin), stream);
                            }
                            stream = stream.add(member.size);
                        }
                    }
                }
            }
        }
    }
}

/// Copies a run of `len` bytes at each sum of an outer and an inner address.
#[inline(never)]
unsafe fn strided<D: Direction>(outer: Repeats, inner: Repeats, len: usize, mut stream: *mut u8) {
    // SAFETY: the module's contract.
    unsafe {
        with_length!(len => {
            let done = columns::<D>(outer, inner, len, stream);
            stream = stream.add(done * inner.count * len.get());
            let is_sparse = inner.stride.unsigned_abs() >= SPARSE_STRIDE && len.get() <= SHORT_RUN;
            for origin in outer.addresses().skip(done) {
                if is_sparse {
                    sparse::<D>(Repeats { first: origin.wrapping_add(inner.first), ..inner }, len, stream);
                    stream = stream.add(inner.count * len.get());
                    continue;
                }
                for address in inner.addresses() {
                    len.copy::<D>(origin.wrapping_add(address), stream);
                    stream = stream.add(len.get());
                }
            }
        })
    }
}

/// Copies short runs that lie far apart, and fetches each a few runs before its turn.
#[inline(always)]
unsafe fn sparse<D: Direction>(runs: Repeats, len: impl Length, stream: *mut u8) {
    for index in 0..runs.count {
        let ahead = runs.at(index + RUNS_AHEAD);
        for offset in (0..len.get()).step_by(LINE) {
            D::prefetch(ahead.wrapping_add(offset));
        }
        if len.get() > size_of::<f64>() {
            D::prefetch(ahead.wrapping_add(len.get() - 1));
        }
        // SAFETY: this is one of the runs, and its place in the stream.
        unsafe { len.copy::<D>(runs.at(index), stream.add(index * len.get())) };
    }
}

/// If the outer repeats are a matrix's columns, as in a transpose, copies them several at a time:
/// one at a time would fetch each cache line once for every run in it. Gives how many it copied.
#[inline(always)]
unsafe fn columns<D: Direction>(
    outer: Repeats,
    inner: Repeats,
    len: impl Length,
    stream: *mut u8,
) -> usize {
    const AT_ONCE: usize = 4;
    let bytes = len.get();
    if bytes > 16 || outer.stride != bytes as isize || inner.stride.unsigned_abs() < AT_ONCE * bytes
    {
        return 0;
    }
    let count = outer.count - outer.count % AT_ONCE;
    for first in (0..count).step_by(AT_ONCE) {
        for (row, address) in inner.addresses().enumerate() {
            for column in first..first + AT_ONCE {
                let address = outer.first.wrapping_add(address).wrapping_add(column * bytes);
                // SAFETY: this is one of the runs, and its place in the stream.
                unsafe { len.copy::<D>(address, stream.add((column * inner.count + row) * bytes)) };
            }
        }
    }
    count
}

/// Copies a run of `len` bytes at each offset from each outer address.
#[inline(never)]
unsafe fn indexed<D: Direction>(
    outer: Repeats,
    offsets: &[isize],
    len: usize,
    mut stream: *mut u8,
) {
    // SAFETY: the module's contract.
    unsafe {
        with_length!(len => {
            for origin in outer.addresses() {
                for &offset in offsets {
                    len.copy::<D>(origin.wrapping_add_signed(offset), stream);
                    stream = stream.add(len.get());
                }
            }
        })
    }
}
