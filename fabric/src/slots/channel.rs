//! One member's end of a channel.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::page::{CELLS, Cell, INLINE_BYTES, Page, RING_BYTES};

const LINE: usize = 64;

/// This rank's view of the pages of a group of ranks on one host.
///
/// Each turn is posted or passed, and later finished, in order.
pub struct Channel {
    pub(super) pages: Box<[NonNull<Page>]>,
    pub(super) own: NonNull<Page>,
    reserved: u64,
    finished: u64,
    /// Every member is known to have finished the turns below this, so their room is free.
    horizon: u64,
    /// How many bytes of the ring have ever been used, the gaps at its end included.
    head: u64,
    /// `head` as it was before each of the latest turns was posted.
    heads: [u64; CELLS],
    /// The turn after the last that was posted.
    posted: u64,
}

// SAFETY: the pages are shared memory that outlives the channel and belongs to no thread.
unsafe impl Send for Channel {}

impl Channel {
    /// The longest post. Four of them fit a page, which is what a pipeline needs.
    pub const POST_BYTES: usize = RING_BYTES / 4;

    /// # Safety
    /// The pages outlive the channel and are unused, and each member makes one channel of them.
    pub(super) unsafe fn new(pages: Box<[NonNull<Page>]>, rank: usize) -> Self {
        let own = pages[rank];
        let heads = [0; CELLS];
        Self { pages, own, reserved: 0, finished: 0, horizon: 0, head: 0, heads, posted: 0 }
    }

    /// Sets aside the next `turns` turns for one call, and gives the first.
    #[inline]
    pub fn reserve(&mut self, turns: u64) -> u64 {
        self.reserved += turns;
        self.reserved - turns
    }

    /// How many turns this rank has finished. A call may go ahead once this reaches its first.
    #[inline]
    pub fn finished(&self) -> u64 {
        self.finished
    }

    /// Posts `len` bytes, which `write` fills in, unless readers still need the room.
    #[inline(always)]
    pub fn try_post(
        &mut self,
        turn: u64,
        stamp: u64,
        len: usize,
        write: impl FnOnce(*mut u8),
    ) -> bool {
        debug_assert!(turn == self.posted && len <= Self::POST_BYTES.max(RING_BYTES / 2));
        let (start, end) = self.place(len);
        if !self.has_room(turn, end) && !(self.look_ahead() && self.has_room(turn, end)) {
            return false;
        }
        // SAFETY: the page outlives `self`.
        let cell = unsafe { cell(self.own, turn) };
        let offset = if len <= INLINE_BYTES {
            cell.inline.get().addr() - self.own.addr().get()
        } else {
            start as usize % RING_BYTES
        };
        // SAFETY: the offset is within the page, and no reader is at those bytes any more.
        write(unsafe { self.own.cast::<u8>().add(offset) }.as_ptr());
        cell.stamp.store(stamp, Relaxed);
        cell.offset.store(offset as u64, Relaxed);
        // Release: pairs with the acquire in `stamp`, and publishes all of the above.
        cell.flag.store(turn + 1, Release);
        self.pass(turn);
        self.head = end;
        true
    }

    /// Lets a turn go by with no post, because nobody will read one.
    #[inline(always)]
    pub fn pass(&mut self, turn: u64) {
        self.heads[turn as usize % CELLS] = self.head;
        self.posted = turn + 1;
    }

    /// The stamp of a member's post, once it is there.
    #[inline(always)]
    pub fn stamp(&self, member: usize, turn: u64) -> Option<u64> {
        // SAFETY: the page outlives `self`.
        let cell = unsafe { cell(self.pages[member], turn) };
        // Acquire: pairs with the release in `try_post`.
        (cell.flag.load(Acquire) == turn + 1).then(|| cell.stamp.load(Relaxed))
    }

    /// The data of a post whose [`stamp`](Self::stamp) has been seen. It stays as it is until this
    /// rank finishes the turn.
    #[inline(always)]
    pub fn data(&self, member: usize, turn: u64) -> *const u8 {
        let page = self.pages[member];
        // SAFETY: the page outlives `self`.
        let offset = unsafe { cell(page, turn) }.offset.load(Relaxed);
        page.as_ptr().cast::<u8>().wrapping_add(offset as usize)
    }

    /// Says that this rank has read all that it needs of its oldest unfinished turn.
    #[inline(always)]
    pub fn finish_turn(&mut self) {
        self.finished += 1;
        // SAFETY: the page outlives `self`.
        // Release: pairs with the acquire in `look_ahead`, so our reads precede the next writes.
        unsafe { self.own.as_ref() }.finished.0.store(self.finished, Release);
    }

    /// Records that a post of the call that began at turn `first` has been seen from every member,
    /// directly or through other posts. All had finished the turns before it, so a stream of such
    /// calls never has to look at anybody's count.
    #[inline(always)]
    pub fn heard_from_all(&mut self, first: u64) {
        self.horizon = self.horizon.max(first);
    }

    /// The stretch of the ring that a post of `len` bytes would take.
    #[inline(always)]
    fn place(&self, len: usize) -> (u64, u64) {
        if len <= INLINE_BYTES {
            return (self.head, self.head);
        }
        let len = len.next_multiple_of(LINE) as u64;
        let lap_end = (self.head + 1).next_multiple_of(RING_BYTES as u64);
        let start = if self.head + len <= lap_end { self.head } else { lap_end };
        (start, start + len)
    }

    #[inline(always)]
    fn has_room(&self, turn: u64, end: u64) -> bool {
        turn - self.horizon < CELLS as u64
            && (self.horizon == turn
                || end - self.heads[self.horizon as usize % CELLS] <= RING_BYTES as u64)
    }

    /// Reads how far the slowest member has got. Says whether that is further than was known.
    #[inline(never)]
    fn look_ahead(&mut self) -> bool {
        // SAFETY: the pages outlive `self`.
        // Acquire: pairs with the release in `finish_turn`.
        let finished = |page: &NonNull<Page>| unsafe { page.as_ref() }.finished.0.load(Acquire);
        let slowest = self.pages.iter().map(finished).fold(self.posted, u64::min);
        let further = slowest > self.horizon;
        self.horizon = self.horizon.max(slowest);
        further
    }
}

#[inline(always)]
unsafe fn cell<'a>(page: NonNull<Page>, turn: u64) -> &'a Cell {
    // SAFETY: the caller keeps the page mapped; all that changes in it is atomic or in a cell.
    &unsafe { page.as_ref() }.cells[turn as usize % CELLS]
}

#[cfg(all(test, loom))]
mod loom_tests {
    use std::cell::UnsafeCell;
    use std::sync::Arc;

    use loom::thread;

    use super::super::page::{Alone, AtomicU32, AtomicU64};
    use super::*;

    /// A page whose data, line by line, loom watches for races.
    struct Watched {
        page: Box<Page>,
        lines: Vec<loom::cell::UnsafeCell<u64>>,
    }

    // SAFETY: whether the channel makes this true is what loom is here to check.
    unsafe impl Sync for Watched {}

    impl Watched {
        fn new() -> Self {
            let cell = |_| Cell {
                flag: AtomicU64::new(0),
                stamp: AtomicU64::new(0),
                offset: AtomicU64::new(0),
                inline: UnsafeCell::new([0; _]),
            };
            let page = Box::new(Page {
                ring: UnsafeCell::new([0; _]),
                cells: std::array::from_fn(cell),
                finished: Alone(AtomicU64::new(0)),
                departures: Alone(AtomicU32::new(0)),
            });
            let lines =
                (0..(RING_BYTES + CELLS * 128) / LINE).map(|_| loom::cell::UnsafeCell::new(0));
            Self { page, lines: lines.collect() }
        }

        fn lines(&self, data: *const u8, len: usize) -> &[loom::cell::UnsafeCell<u64>] {
            let offset = data.addr() - (&raw const *self.page).addr();
            &self.lines[offset / LINE..(offset + len).div_ceil(LINE)]
        }
    }

    /// Two members make one call of one turn for each length; `posts` says who posts.
    fn model(lengths: &'static [usize], posts: [bool; 2]) {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(2);
        model.check(move || {
            let pages = Arc::new([Watched::new(), Watched::new()]);
            let member = move |me: usize, pages: &[Watched; 2]| {
                let pointers = pages.iter().map(|it| NonNull::from(&*it.page)).collect();
                // SAFETY: the pages are new, and outlive both threads.
                let mut channel = unsafe { Channel::new(pointers, me) };
                for &len in lengths {
                    let turn = channel.reserve(1);
                    let write = |to: *mut u8| {
                        // SAFETY: loom fails the test if this races.
                        let set = |line: *mut u64| unsafe { *line = turn + 100 };
                        pages[me].lines(to, len).iter().for_each(|line| line.with_mut(set));
                    };
                    while posts[me] && !channel.try_post(turn, turn + 7, len, write) {
                        thread::yield_now();
                    }
                    if !posts[me] {
                        channel.pass(turn);
                    }
                    if posts[1 - me] {
                        while channel
                            .stamp(1 - me, turn)
                            .inspect(|it| assert_eq!(*it, turn + 7))
                            .is_none()
                        {
                            thread::yield_now();
                        }
                        for line in pages[1 - me].lines(channel.data(1 - me, turn), len) {
                            // SAFETY: loom fails the test if this races.
                            assert_eq!(line.with(|line| unsafe { *line }), turn + 100);
                        }
                    }
                    channel.finish_turn();
                    if posts == [true; 2] {
                        channel.heard_from_all(turn);
                    }
                }
            };
            let theirs = pages.clone();
            let other = thread::spawn(move || member(1, &theirs));
            member(0, &pages);
            other.join().unwrap();
        });
    }

    #[test]
    fn loom_a_root_never_overwrites_a_cell_that_is_being_read() {
        model(&[8, 8, 8, 8], [true, false]);
    }

    #[test]
    fn loom_a_root_never_overwrites_the_ring_under_a_reader() {
        model(&[128, 8, 128, 128], [true, false]);
    }

    #[test]
    fn loom_members_that_hear_from_all_need_no_second_barrier() {
        model(&[8, 128, 128], [true, true]);
    }
}
