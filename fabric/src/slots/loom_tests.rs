//! Two ranks use slots in every interleaving, while loom watches each line of data for races.

use std::cell::UnsafeCell;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use loom::sync::mpsc::{Receiver, Sender, channel};
use loom::thread;

use super::control::{Alone, AtomicU32, AtomicU64, Cell, Control};
use super::memory::{CHUNK_BYTES, Memory};
use super::{Pool, Post, Refusal, TeamId};
use crate::Error;
use crate::copy::LINE;

const CHUNKS: usize = 4;
const LONG: usize = 128;

#[repr(C, align(128))]
struct Part {
    blocks: [Control; CHUNKS],
    rings: UnsafeCell<[[u8; CHUNK_BYTES]; CHUNKS]>,
    buffer: UnsafeCell<[u8; LONG]>,
}

/// Both ranks' memory, and a stand-in for each of its lines.
struct Host {
    parts: Box<[Part; 2]>,
    lines: Vec<loom::cell::UnsafeCell<u64>>,
}

// SAFETY: whether the slots make this true is what loom is here to check.
unsafe impl Sync for Host {}

impl Host {
    fn new() -> Self {
        let cell = |_| Cell {
            flag: AtomicU64::new(0),
            stamp: AtomicU64::new(0),
            body: UnsafeCell::new([0; _]),
        };
        let block = |_| Control {
            finished: Alone(AtomicU64::new(0)),
            departures: Alone(AtomicU32::new(0)),
            cells: std::array::from_fn(cell),
        };
        let part = |_| Part {
            blocks: std::array::from_fn(block),
            rings: UnsafeCell::new([[0; _]; _]),
            buffer: UnsafeCell::new([0; _]),
        };
        let lines = (0..2 * size_of::<Part>() / LINE).map(|_| loom::cell::UnsafeCell::new(0));
        Self { parts: Box::new(std::array::from_fn(part)), lines: lines.collect() }
    }

    fn lines(&self, data: *const u8, len: usize) -> &[loom::cell::UnsafeCell<u64>] {
        let offset = data.addr() - self.parts.as_ptr().addr();
        &self.lines[offset / LINE..(offset + len).div_ceil(LINE)]
    }
}

struct View(Arc<Host>, usize);

// SAFETY: everything lies in the host's box, which the view keeps alive.
unsafe impl Memory for View {
    fn ranks(&self) -> usize {
        2
    }

    fn local_rank(&self) -> usize {
        self.1
    }

    fn buffer_bytes(&self) -> usize {
        LONG
    }

    fn buffers(&self, owner: usize, _: usize) -> *mut u8 {
        self.0.parts[owner].buffer.get().cast()
    }

    fn chunk(&mut self, owner: usize, chunk: u32) -> Result<NonNull<u8>, Error> {
        assert!((chunk as usize) < CHUNKS);
        let rings = self.0.parts[owner].rings.get().cast::<u8>();
        Ok(NonNull::new(rings.wrapping_add(chunk as usize * CHUNK_BYTES)).unwrap())
    }

    fn block(&mut self, owner: usize, chunk: u32, _: u32) -> Result<NonNull<u8>, Error> {
        Ok(NonNull::from(&self.0.parts[owner].blocks[chunk as usize]).cast())
    }

    fn discard(&mut self, _: u32) {}
}

struct Rank {
    me: usize,
    host: Arc<Host>,
    pool: Pool<View>,
    offers: (Sender<u32>, Receiver<u32>),
    calls: u64,
}

impl Rank {
    /// Opens a team by an exchange of messages, and gives its block's number too.
    fn open(&mut self) -> (TeamId, u32) {
        let own = self.pool.reserve().unwrap().unwrap();
        let number = own.number();
        self.offers.0.send(number).unwrap();
        let mut members = [(self.me, number), (1 - self.me, self.offers.1.recv().unwrap())];
        members.sort_unstable();
        (self.pool.open(own, members.into_iter()).unwrap(), number)
    }

    /// One call of one turn; `posts` says who posts.
    fn call(&mut self, team: TeamId, len: usize, posts: [bool; 2]) {
        self.calls += 1;
        let (value, other, mutual) = (self.calls, 1 - self.me, posts == [true; 2]);
        let first = self.pool.turns(team).finished();
        let partners = &[(0, other)][..usize::from(mutual)];
        let post = Post { slots: 1, len, like: ptr::null(), partners };
        while posts[self.me] {
            match self.pool.turns(team).draft(post) {
                Ok(draft) => {
                    for line in self.host.lines(draft.room(0, other).address(), len) {
                        // SAFETY: loom fails the test if this races.
                        line.with_mut(|line| unsafe { *line = value });
                    }
                    draft.publish(value);
                    break;
                }
                Err(Refusal::NeedsRing) => assert!(self.pool.lend_ring(team).unwrap()),
                Err(Refusal::Full) => thread::yield_now(),
            }
        }
        if !posts[self.me] {
            self.pool.turns(team).pass();
        }
        if posts[other] {
            while self
                .pool
                .turns(team)
                .arrival(other)
                .inspect(|it| assert_eq!(it.stamp, value))
                .is_none()
            {
                thread::yield_now();
            }
            for line in self.host.lines(self.pool.turns(team).locate(other, 0).unwrap(), len) {
                // SAFETY: loom fails the test if this races.
                assert_eq!(line.with(|line| unsafe { *line }), value);
            }
        }
        self.pool.turns(team).finish_turn();
        if mutual {
            self.pool.turns(team).heard_from_all(first);
        }
    }
}

fn model(program: impl Fn(&mut Rank) + Copy + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    let both = move || {
        let host = Arc::new(Host::new());
        let rank = |me, offers| {
            let pool = Pool::within(View(host.clone(), me), false);
            Rank { me, host: host.clone(), pool, offers, calls: 0 }
        };
        let ((to_second, from_first), (to_first, from_second)) = (channel(), channel());
        let mut first = rank(0, (to_second, from_second));
        let mut second = rank(1, (to_first, from_first));
        let other = spawn(move || program(&mut second));
        program(&mut first);
        other.join().unwrap();
    };
    model.check(move || spawn(both).join().unwrap());
}

/// Loom's own stacks are too small for a host.
fn spawn(work: impl FnOnce() + Send + 'static) -> thread::JoinHandle<()> {
    thread::Builder::new().stack_size(32 << 10).spawn(work).unwrap()
}

fn calls(lengths: &'static [usize], posts: [bool; 2]) {
    model(move |rank| {
        let (team, _) = rank.open();
        lengths.iter().for_each(|&len| rank.call(team, len, posts));
    });
}

const ROOTED: [bool; 2] = [true, false];
const MUTUAL: [bool; 2] = [true, true];

#[test]
fn a_root_never_overwrites_a_cell_that_is_being_read() {
    calls(&[8, 8, 8, 8], ROOTED);
}

#[test]
fn a_root_never_overwrites_the_ring_under_a_reader() {
    calls(&[192, 8, LONG, 192, 192], ROOTED);
}

#[test]
fn members_that_hear_from_all_need_no_second_barrier() {
    calls(&[8, 8, 8], MUTUAL);
}

#[test]
fn pair_buffers_change_hands_with_the_flags_in_any_team() {
    model(|rank| {
        let [(one, _), (another, _)] = [rank.open(), rank.open()];
        [one, another, one].into_iter().for_each(|team| rank.call(team, LONG, MUTUAL));
    });
}

#[test]
fn a_ring_goes_to_another_team_only_once_it_has_been_read() {
    model(|rank| {
        let [(one, _), (another, _)] = [rank.open(), rank.open()];
        [one, another, one].into_iter().for_each(|team| rank.call(team, LONG, ROOTED));
    });
}

#[test]
fn a_block_and_its_ring_are_reused_only_when_all_have_left() {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    static WAS_REUSED: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];
    model(|rank| {
        let (team, block) = rank.open();
        rank.call(team, LONG, ROOTED);
        rank.pool.close(team);
        let (team, next_block) = rank.open();
        rank.call(team, LONG, ROOTED);
        if rank.me == 0 {
            WAS_REUSED[usize::from(next_block == block)].store(true, Relaxed);
        }
    });
    assert!(WAS_REUSED.iter().all(|seen| seen.load(Relaxed)), "both cases were tried");
}
