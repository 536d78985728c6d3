//! One member's end of a channel.

use std::mem::offset_of;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::Room;
use super::page::{CELLS, Cell, INLINE_BYTES, LANE_BYTES, LANES, POST_BYTES, Page, RING_BYTES};
use crate::copy::{Extent, LINE, Stores, prepare_to_read, prepare_to_write};
use crate::pace::{LONG_PIECE, Pace};

/// Set in a cell's offset when the data lies in the reader's page.
const AT_READER: usize = 1;

/// This rank's view of the pages of a group of ranks on one host.
///
/// Each turn is posted or passed, and later finished, in order.
pub struct Channel {
    pub(super) pages: Box<[NonNull<Page>]>,
    pub(super) own: NonNull<Page>,
    rank: usize,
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
    /// The size of a pair block.
    pair_bytes: usize,
    /// How many posts have used pair blocks.
    pair_posts: usize,
    /// For each lane, the turns that must be finished before its blocks are ours again.
    lane_free_at: [u64; LANES],
    /// Of writes to the ring, whose lines must first be won back from their readers.
    pace: Pace,
}

/// The shape of a post.
#[derive(Clone, Copy)]
pub struct Post {
    /// How many bytes a reader gets.
    pub len: usize,
    /// Where the bytes come from, or null. Only its place in a cache line matters.
    pub like: *const u8,
    /// Whether each other member gets bytes of its own, instead of all getting the same.
    pub personal: bool,
    /// Whether in this turn every member makes such a post, and reads all the others'.
    pub mutual: bool,
}

// SAFETY: the pages are shared memory that outlives the channel and belongs to no thread.
unsafe impl Send for Channel {}

impl Channel {
    /// The longest post, with all readers' blocks together.
    pub const POST_BYTES: usize = POST_BYTES;

    /// # Safety
    /// The pages outlive the channel and are unused, and each member makes one channel of them.
    pub(super) unsafe fn new(pages: Box<[NonNull<Page>]>, rank: usize) -> Self {
        Self {
            own: pages[rank],
            pair_bytes: LANE_BYTES / (pages.len() - 1) / LINE * LINE,
            pages,
            rank,
            reserved: 0,
            finished: 0,
            horizon: 0,
            head: 0,
            heads: [0; CELLS],
            posted: 0,
            pair_posts: 0,
            lane_free_at: [0; LANES],
            pace: Pace::new(),
        }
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

    /// Makes a post, unless readers still need the room. `write` fills in the bytes for a reader:
    /// it is called for each other member if the post is personal, and else once.
    #[inline(always)]
    pub fn try_post(
        &mut self,
        turn: u64,
        stamp: u64,
        post: Post,
        mut write: impl FnMut(usize, Room),
    ) -> bool {
        let others = self.pages.len() - 1;
        let (blocks, stride) = if post.personal { (others, post.len) } else { (1, 0) };
        let len = blocks * post.len;
        debug_assert!(turn == self.posted && len <= Self::POST_BYTES);
        let paired =
            len > INLINE_BYTES && post.mutual && blocks == others && post.len <= self.pair_bytes;
        // Members differ in their skews, so these must not decide where a post goes.
        let wanted = Extent::like(post.like, post.len).skew & !AT_READER;
        let skew = if paired && wanted + post.len > self.pair_bytes { 0 } else { wanted };

        let lane = self.pair_posts % LANES;
        if paired && self.finished < self.lane_free_at[lane] {
            return false;
        }
        let (start, end) = self.place(if paired { 0 } else { skew + len });
        if !(self.has_room(turn, end) || self.look_ahead() && self.has_room(turn, end)) {
            return false;
        }

        // SAFETY: the page outlives `self`.
        let cell = unsafe { cell(self.own, turn) };
        let (offset, stride) = if len <= INLINE_BYTES {
            (cell.inline.get().addr() - self.own.addr().get(), stride)
        } else if paired {
            let side = self.pair_posts / LANES % 2 * AT_READER;
            (self.pair_posts, self.lane_free_at[lane]) = (self.pair_posts + 1, turn + 1);
            (offset_of!(Page, lanes) + lane * LANE_BYTES + skew + side, self.pair_bytes)
        } else {
            (offset_of!(Page, ring) + start as usize % RING_BYTES + skew, stride)
        };
        for block in 0..blocks {
            let reader = block + usize::from(block >= self.rank);
            let address = self.locate(self.rank, reader, offset, stride);
            let paced = !paired && post.len >= LONG_PIECE;
            let (stores, timer) =
                if paced { self.pace.begin(post.len) } else { (Stores::Cached, None) };
            write(reader, Room { address, stores });
            if let Some(start) = timer {
                self.pace.end(start, post.len);
            }
        }
        cell.stamp.store(stamp, Relaxed);
        cell.offset.store(offset as u32, Relaxed);
        cell.stride.store(stride as u32, Relaxed);
        // Release: pairs with the acquire in `stamp`. It publishes all of the above, and hands
        // over the pair blocks.
        cell.flag.store(turn + 1, Release);
        self.pass(turn);
        self.head = end;
        if turn + 2 - self.horizon < CELLS as u64 {
            // Take a cell back from its old readers now, rather than when they are waiting for it.
            // SAFETY: the page outlives `self`.
            prepare_to_write(ptr::from_ref(unsafe { self::cell(self.own, turn + 2) }).cast());
        }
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

    /// Starts fetching the flag of a post that will be wanted soon.
    #[inline(always)]
    pub fn prefetch(&self, member: usize, turn: u64) {
        // SAFETY: the page outlives `self`.
        prepare_to_read(ptr::from_ref(unsafe { cell(self.pages[member], turn) }).cast());
    }

    /// What a post whose [`stamp`](Self::stamp) has been seen holds for this rank. It stays as it
    /// is until this rank finishes the turn.
    #[inline(always)]
    pub fn data(&self, member: usize, turn: u64) -> *const u8 {
        // SAFETY: the page outlives `self`.
        let cell = unsafe { cell(self.pages[member], turn) };
        let (offset, stride) = (cell.offset.load(Relaxed), cell.stride.load(Relaxed));
        self.locate(member, self.rank, offset as usize, stride as usize)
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

    /// Where a post's block for one reader lies. A page has no block for its own member.
    #[inline(always)]
    fn locate(&self, poster: usize, reader: usize, offset: usize, stride: usize) -> *mut u8 {
        let (owner, other) =
            if offset & AT_READER == 0 { (poster, reader) } else { (reader, poster) };
        let block = other - usize::from(other > owner);
        self.pages[owner].as_ptr().cast::<u8>().wrapping_add((offset & !AT_READER) + block * stride)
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
                offset: AtomicU32::new(0),
                stride: AtomicU32::new(0),
                inline: UnsafeCell::new([0; _]),
            };
            let page = Box::new(Page {
                ring: UnsafeCell::new([0; _]),
                lanes: UnsafeCell::new([0; _]),
                cells: std::array::from_fn(cell),
                finished: Alone(AtomicU64::new(0)),
                departures: Alone(AtomicU32::new(0)),
            });
            let lines =
                (0..offset_of!(Page, finished) / LINE).map(|_| loom::cell::UnsafeCell::new(0));
            Self { page, lines: lines.collect() }
        }
    }

    fn lines(pages: &[Watched], data: *const u8, len: usize) -> &[loom::cell::UnsafeCell<u64>] {
        let offset = |it: &Watched| data.addr().wrapping_sub((&raw const *it.page).addr());
        let owner = pages.iter().find(|it| offset(it) < size_of::<Page>()).unwrap();
        &owner.lines[offset(owner) / LINE..(offset(owner) + len).div_ceil(LINE)]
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
                    let post = Post {
                        len,
                        like: ptr::null(),
                        personal: false,
                        mutual: posts == [true; 2],
                    };
                    let write = |_, to: Room| {
                        // SAFETY: loom fails the test if this races.
                        let set = |line: *mut u64| unsafe { *line = turn + 100 };
                        lines(pages, to.address, len).iter().for_each(|line| line.with_mut(set));
                    };
                    while posts[me] && !channel.try_post(turn, turn + 7, post, write) {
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
                        for line in lines(pages, channel.data(1 - me, turn), len) {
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
        model(&[8, 8, 8], [true, true]);
    }

    #[test]
    fn loom_pair_blocks_change_hands_with_the_flags() {
        model(&[128, 128, 128], [true, true]);
    }
}
