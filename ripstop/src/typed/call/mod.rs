//! One description of a call, for all three ways to make it.

mod constructors;
mod entry;
mod lower;
mod side;

use std::marker::PhantomData;

use side::{Cut, Side};

use super::operation::Bound;
use super::{Communicator, Data, Layout, Status, data};
use crate::Result;
use crate::raw::{self, SendMode, Source};

/// A collective or a message, with its buffers: ready to be [run](Communicator::run),
/// [started](Communicator::start) or [prepared](Communicator::prepare).
///
/// A buffer with a block for each rank is cut evenly, unless the call is given
/// [counts](Self::receive_counts) or a [layout](Self::receive_layout), which every rank must then
/// do. Lengths are checked before anything is sent. A buffer that a rank does not use, like the
/// output of a gather away from its root, may be empty. On an intercommunicator, blocks and roots
/// count the remote group.
///
/// `'data` is the borrow of the buffers. `'a` is that of the other arguments, which are free again
/// as soon as the call has started.
///
/// ```
/// use ripstop::{Call, Sum};
///
/// let world = ripstop::init()?;
/// let mut ends = [world.rank() + 1];
/// world.run(Call::scan_in_place(&mut ends, Sum))?;
/// # Ok::<(), ripstop::Error>(())
/// ```
#[must_use = "a call does nothing until a communicator runs, starts or prepares it"]
pub struct Call<'data, 'a, T> {
    kind: Kind<'a>,
    input: Side<'a, T>,
    output: Side<'a, T>,
    /// Both sides are the same slice.
    in_place: bool,
    buffers: PhantomData<&'data mut [T]>,
}

#[derive(Clone, Copy)]
enum Kind<'a> {
    Send { to: usize, tag: u32, mode: SendMode },
    Receive { from: Source, tag: Option<u32> },
    Collective(Collective<'a>),
}

#[derive(Clone, Copy)]
enum Collective<'a> {
    Barrier,
    Bcast(Root),
    Reduce(Bound<'a>, Root),
    Allreduce(Bound<'a>),
    Scan(Bound<'a>),
    Exscan(Bound<'a>),
    ReduceScatter(Bound<'a>),
    Gather(Root),
    Scatter(Root),
    Allgather,
    Alltoall,
    NeighbourAllgather,
    NeighbourAlltoall,
}

/// The root of a collective. A plain rank converts to it; the rest is for intercommunicators.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Root {
    /// This rank; of the remote group, on an intercommunicator.
    Rank(usize),
    /// The caller is the root, and the remote group has named it.
    Here,
    /// Another rank of the caller's group is the root.
    Elsewhere,
}

impl From<usize> for Root {
    #[inline]
    fn from(rank: usize) -> Self {
        Self::Rank(rank)
    }
}

impl Root {
    #[inline]
    fn raw(self) -> raw::Root {
        match self {
            Self::Rank(rank) => raw::Root::Rank(rank),
            Self::Here => raw::Root::Here,
            Self::Elsewhere => raw::Root::Elsewhere,
        }
    }

    #[inline]
    fn is_caller(self, on: &raw::Communicator) -> bool {
        on.inner.is_root(self.raw())
    }
}

/// What a finished [`Call`] gives back.
#[derive(Debug)]
#[non_exhaustive]
pub struct Done<'data, T> {
    /// The whole slice that the call was given to write to.
    pub output: &'data mut [T],
    /// The message, if the call was a receive.
    pub status: Option<Status>,
}

impl<'a, T: Data> Call<'_, 'a, T> {
    /// Cuts what is sent into blocks of these lengths, one for each rank or neighbour, lying end to
    /// end. This makes the `v` form of a scatter, reduce-scatter or all-to-all.
    ///
    /// ```
    /// # use ripstop::Call;
    /// # let world = ripstop::init()?;
    /// let counts: Vec<usize> = (1..=world.size()).collect();
    /// let all = vec![0.5; counts.iter().sum()];
    /// let mut mine = vec![0.0; counts[world.rank()]];
    /// world.run(Call::scatter(&all, &mut mine, 0).send_counts(&counts))?;
    /// assert_eq!(mine, vec![0.5; world.rank() + 1]);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    #[inline]
    pub fn send_counts(mut self, counts: &'a [usize]) -> Self {
        self.input.cut = Cut::Counts(counts);
        self
    }

    /// Likewise for what is received: the `v` form of a gather, allgather or all-to-all.
    ///
    /// ```
    /// # use ripstop::Call;
    /// # let world = ripstop::init()?;
    /// let name = format!("rank {};", world.rank());
    /// let mut counts = vec![0; world.size()];
    /// world.allgather(&[name.len()], &mut counts)?;
    /// let mut names = vec![0; counts.iter().sum()];
    /// world.run(Call::allgather(name.as_bytes(), &mut names).receive_counts(&counts))?;
    /// assert!(names.starts_with(b"rank 0;"));
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    #[inline]
    pub fn receive_counts(mut self, counts: &'a [usize]) -> Self {
        self.output.cut = Cut::Counts(counts);
        self
    }

    /// Sends only the items that `layout` names; see [`Layout::ranges`]. Not for reductions.
    #[inline]
    pub fn send_layout(mut self, layout: &'a Layout<T>) -> Self {
        self.input.cut = Cut::Layout(layout);
        self
    }

    /// Receives into the items that `layout` names; see [`Layout::strided`]. Not for reductions.
    #[inline]
    pub fn receive_layout(mut self, layout: &'a Layout<T>) -> Self {
        self.output.cut = Cut::Layout(layout);
        self
    }

    /// The slice that the call may write to.
    #[inline(always)]
    pub(super) fn output(&self) -> *mut [T] {
        std::ptr::slice_from_raw_parts_mut(self.output.address, self.output.len)
    }

    /// Derives its pointers into `owner` from `owner` itself, so that they outlive the borrows that
    /// the call was made from.
    pub(super) fn adopt(&mut self, owner: *mut [T]) {
        self.input.adopt(owner);
        self.output.adopt(owner);
    }
}

impl<'data, T: Data> Done<'data, T> {
    /// # Safety
    /// The call has ended, `output` holds valid items, and it is lent for `'data`.
    #[inline(always)]
    pub(super) unsafe fn new(output: *mut [T], status: raw::Status) -> Result<Self> {
        // SAFETY: as the caller says.
        Ok(Self { output: unsafe { &mut *output }, status: Status::of::<T>(status)? })
    }
}

impl Communicator {
    /// Makes a call and waits for it. See [`Call`].
    // In line, so that all but the code for the caller's one kind of call is folded away.
    #[inline(always)]
    pub fn run<'data, T: Data>(&self, call: Call<'data, '_, T>) -> Result<Done<'data, T>> {
        let output = call.output();
        // SAFETY: the call borrows its buffers, and has ended before they are looked at.
        unsafe {
            let status = call.run(&self.0);
            if let (Ok(_), Some(division)) = (&status, call.division(&self.0)) {
                division.apply();
            }
            let valid = data::validate::<T>(output.cast(), output.len());
            Done::new(output, status.and_then(|status| valid.map(|()| status))?)
        }
    }

    /// The name of the algorithm that a call would use, which is `"message"` for a send or a
    /// receive. Nothing is sent.
    ///
    /// ```
    /// # use ripstop::{Call, Sum};
    /// # let world = ripstop::init()?;
    /// println!("{}", world.algorithm(Call::allreduce_in_place(&mut [0.0; 1024], Sum))?);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn algorithm<T: Data>(&self, call: Call<'_, '_, T>) -> Result<&'static str> {
        match call.kind {
            Kind::Collective(kind) => call.lower(&self.0, kind, |raw| self.0.algorithm(raw)),
            _ => Ok("message"),
        }
    }
}
