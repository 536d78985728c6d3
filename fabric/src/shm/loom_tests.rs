//! Channels and doorbells in every interleaving that the C11 memory model allows.

use std::cell::UnsafeCell;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use loom::thread;

use super::blocks::{Block, Returns};
use super::channel::{CELL, Memory, Reader, Writer};
use super::doorbell::{Channels, Doorbell, Poller, ring};
use super::remote::Identity;
use super::{AtomicU64, Extent, Frame};

const CELLS: usize = 2;
const RING: usize = 384;
const BYTES: usize = CELLS * CELL + RING;
/// No two plain accesses share this many aligned bytes unless they overlap.
const GRAIN: usize = 32;

/// A tiny channel, in which loom sees every plain access.
struct Model {
    flags: [AtomicU64; CELLS],
    read_up_to: AtomicU64,
    bytes: UnsafeCell<[u64; BYTES / 8]>,
    shadows: [loom::cell::UnsafeCell<()>; BYTES / GRAIN],
}

// SAFETY: loom runs one thread at a time, and reports the races through `shadows`.
unsafe impl Sync for Model {}

impl Model {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            flags: Default::default(),
            read_up_to: AtomicU64::new(0),
            bytes: UnsafeCell::new([0; _]),
            shadows: Default::default(),
        })
    }

    fn shadows(&self, offset: usize, len: usize) -> &[loom::cell::UnsafeCell<()>] {
        &self.shadows[offset / GRAIN..(offset + len).div_ceil(GRAIN)]
    }
}

impl Memory for Arc<Model> {
    fn cells(&self) -> u32 {
        CELLS as u32
    }

    fn ring_bytes(&self) -> u32 {
        RING as u32
    }

    fn flag(&self, cell: u32) -> &AtomicU64 {
        &self.flags[cell as usize]
    }

    fn read_up_to(&self) -> &AtomicU64 {
        &self.read_up_to
    }

    fn to_read(&self, offset: usize, len: usize) -> *const u8 {
        self.shadows(offset, len).iter().for_each(|shadow| shadow.with(|_| ()));
        self.bytes.get().cast::<u8>().wrapping_add(offset)
    }

    fn to_write(&self, offset: usize, len: usize) -> *mut u8 {
        self.shadows(offset, len).iter().for_each(|shadow| shadow.with_mut(|_| ()));
        self.bytes.get().cast::<u8>().wrapping_add(offset)
    }
}

fn frame(number: usize) -> Frame {
    Frame { label: number as u32, words: [number as u64; 3] }
}

fn try_write(writer: &mut Writer<Arc<Model>>, number: usize, len: usize) -> bool {
    writer.try_write(frame(number), Extent::aligned(len), |payload| payload.fill(number as u8))
}

/// Each end stops when it would have to wait, since some other interleaving goes on from there.
fn carries(lengths: &'static [usize]) {
    let longest_run = Arc::new(AtomicUsize::new(0));
    let record = longest_run.clone();
    loom::model(move || {
        let memory = Model::new();
        let (mut writer, mut reader) = (Writer::new(memory.clone()), Reader::new(memory));
        let writing = thread::spawn(move || {
            (0..lengths.len()).take_while(|&at| try_write(&mut writer, at, lengths[at])).count()
        });
        let mut received = 0;
        let mut drain = || {
            let mut check = |got, payload: &[u8]| {
                assert_eq!(got, frame(received));
                assert_eq!(payload, vec![received as u8; lengths[received]]);
                received += 1;
            };
            while reader.read(&mut check).unwrap().is_some() {}
        };
        drain();
        let sent = writing.join().unwrap();
        drain();
        assert_eq!(received, sent);
        record.fetch_max(sent, Relaxed);
    });
    assert_eq!(longest_run.load(Relaxed), lengths.len(), "no interleaving sent everything");
}

#[test]
fn cells_are_reused_only_after_they_are_read() {
    carries(&[8, 96, 0, 8, 8]);
}

#[test]
fn the_ring_wraps_without_overtaking_its_reader() {
    carries(&[128, 192, 192, 100]);
}

#[test]
fn a_block_is_written_again_only_after_its_packet_is_read() {
    loom::model(|| {
        let (memory, block) = (Model::new(), Model::new());
        let (mut writer, mut reader) = (Writer::new(memory.clone()), Reader::new(memory));
        block.to_write(0, GRAIN);
        assert!(try_write(&mut writer, 0, 8));
        let seen = block.clone();
        let reading = thread::spawn(move || reader.read(|_, _| _ = seen.to_read(0, GRAIN)));
        while !writer.has_been_read(writer.packets()) {
            thread::yield_now();
        }
        block.to_write(0, GRAIN);
        assert!(reading.join().unwrap().unwrap().is_some());
    });
}

#[test]
fn a_roaming_block_is_written_at_home_only_after_its_last_holder_has_read_it() {
    loom::model(|| {
        let (returns, block) = (Arc::new(Returns::default()), Model::new());
        let (held, home) = (block.clone(), returns.clone());
        let holder = thread::spawn(move || {
            held.to_read(0, GRAIN);
            home.add(Block { home: 0, index: 1 });
        });
        while returns.take() != 1 << 1 {
            thread::yield_now();
        }
        block.to_write(0, GRAIN);
        holder.join().unwrap();
    });
}

/// The buffer is an atomic here, since the kernel's read of it may race with its owner.
#[test]
fn a_read_that_a_recall_has_overtaken_is_noticed() {
    loom::model(|| {
        let shared = Arc::new((Identity::default(), AtomicU64::new(0)));
        let (source, owner) = (shared.0.lend(std::ptr::null()), shared.clone());
        let reusing = thread::spawn(move || {
            owner.0.recall();
            owner.1.store(1, Relaxed);
        });
        let read = shared.1.load(Relaxed);
        assert!(read == 0 || !shared.0.is_lent(source));
        reusing.join().unwrap();
    });
}

#[test]
fn a_read_that_the_last_packet_has_overtaken_is_noticed() {
    loom::model(|| {
        let (memory, identity) = (Model::new(), Identity::default());
        let (mut writer, reader) = (Writer::new(memory.clone()), Reader::new(memory));
        let (source, buffer) = (identity.lend(std::ptr::null()), Arc::new(AtomicU64::new(0)));
        let owned = buffer.clone();
        let reusing = thread::spawn(move || {
            assert!(try_write(&mut writer, 0, 8));
            super::end_loan();
            owned.store(1, Relaxed);
        });
        let read = buffer.load(Relaxed);
        assert!(identity.is_lent(source) && (read == 0 || reader.is_ready()));
        reusing.join().unwrap();
    });
}

#[derive(Default)]
struct Words {
    bits: [AtomicU64; 1],
    watches: [AtomicU64; 2],
}

impl Doorbell for Arc<Words> {
    fn bits(&self) -> &[AtomicU64] {
        &self.bits
    }

    fn watch(&self, writer: usize) -> &AtomicU64 {
        &self.watches[writer]
    }
}

#[derive(Default)]
struct Inbox {
    readers: Vec<Reader<Arc<Model>>>,
    received: usize,
}

impl Inbox {
    /// Adds a channel, whose writer sends `packets` on a thread of its own.
    fn add_writer(&mut self, doorbell: &Arc<Words>, packets: usize) -> thread::JoinHandle<()> {
        let (memory, doorbell, local_rank) = (Model::new(), doorbell.clone(), self.readers.len());
        self.readers.push(Reader::new(memory.clone()));
        thread::spawn(move || {
            let mut writer = Writer::new(memory);
            for number in 0..packets {
                assert!(try_write(&mut writer, number, 8));
                ring(&doorbell, local_rank);
            }
        })
    }
}

impl Channels for Inbox {
    fn is_ready(&self, writer: usize) -> bool {
        self.readers[writer].is_ready()
    }

    fn serve(&mut self, writer: usize) {
        self.readers[writer].read(|_, _| self.received += 1).unwrap();
    }
}

#[test]
fn no_ring_is_lost_between_two_writers() {
    loom::model(|| {
        let (doorbell, mut inbox) = (Arc::<Words>::default(), Inbox::default());
        let writers = [inbox.add_writer(&doorbell, 1), inbox.add_writer(&doorbell, 1)];
        let mut poller = Poller::new(doorbell);
        poller.poll(&mut inbox);
        writers.into_iter().for_each(|writer| writer.join().unwrap());
        poller.poll(&mut inbox);
        assert_eq!(inbox.received, 2);
    });
}

#[test]
fn a_packet_sent_as_a_watch_ends_is_found() {
    loom::model(|| {
        let (doorbell, mut inbox) = (Arc::<Words>::default(), Inbox::default());
        let writer = inbox.add_writer(&doorbell, 2);
        let mut poller = Poller::new(doorbell);
        while !poller.poll(&mut inbox) {
            thread::yield_now();
        }
        poller.unwatch(0, &inbox);
        writer.join().unwrap();
        poller.poll(&mut inbox);
        assert_eq!(inbox.received, 2);
    });
}
