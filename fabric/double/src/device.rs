//! Answering peers' reads: at once by a thread that stands for a device, or else when polled.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, LazyLock, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::wire::{Connection, Header, Inbox, Kind, Name};

/// The memory that peers may read through one domain, by key.
#[derive(Clone, Default)]
pub struct Readable(Arc<Mutex<HashMap<u64, Window>>>);

/// Where it is, and its first address in their terms.
type Window = (Range<usize>, usize);

impl Readable {
    pub fn insert(&self, key: u64, range: Range<usize>, origin: usize) {
        self.0.lock().unwrap().insert(key, (range, origin));
    }

    pub fn remove(&self, key: u64) {
        self.0.lock().unwrap().remove(&key);
    }

    /// Where the bytes that `read` asks for start, if it may have them.
    pub fn find(&self, read: &Header) -> Option<usize> {
        let (range, origin) = self.0.lock().unwrap().get(&read.key)?.clone();
        let offset = (read.address as usize).checked_sub(origin)?;
        (offset.checked_add(read.len as usize)? <= range.len()).then_some(range.start + offset)
    }

    /// The answer to `read`, as the memory is now. Unmapped pages give rubbish.
    pub fn answer(&self, read: &Header, from: Name) -> (Header, Vec<u8>) {
        static MEMORY: LazyLock<File> = LazyLock::new(|| File::open("/proc/self/mem").unwrap());
        let bytes = self.find(read).map(|start| {
            let mut bytes = vec![0xdb; read.len as usize];
            let _ = MEMORY.read_exact_at(&mut bytes, start as u64);
            bytes
        });
        let mut header =
            Header::new(if bytes.is_some() { Kind::Data } else { Kind::Refused }, read.id);
        (header.from, header.trips) = (from, read.trips + 1);
        (header, bytes.unwrap_or_default())
    }
}

/// Answers the reads for one endpoint until it is dropped.
pub struct Device {
    inbox: Arc<Inbox>,
    thread: Option<JoinHandle<()>>,
}

impl Device {
    /// Where the device of the endpoint `name` takes reads.
    pub fn name(name: Name) -> Name {
        name.map(|byte| !byte)
    }

    pub fn start(name: Name, readable: Readable) -> Self {
        let inbox = Arc::new(Inbox::at(Self::name(name)));
        let reads = Arc::clone(&inbox);
        Self { inbox, thread: Some(thread::spawn(move || serve(&reads, name, &readable))) }
    }
}

fn serve(inbox: &Inbox, name: Name, readable: &Readable) {
    let (mut connections, mut unanswered) = (HashMap::new(), VecDeque::new());
    // A reader that has no room for its answer holds up no other.
    while inbox.wait((!unanswered.is_empty()).then_some(Duration::from_micros(200))) {
        unanswered.extend(std::iter::from_fn(|| inbox.next()).map(|(read, _)| read));
        let mut full = Vec::new();
        unanswered.retain(|read: &Header| {
            if full.contains(&read.from) {
                return true;
            }
            let to = connections.entry(read.from).or_insert_with(|| Connection::to(read.from));
            let (header, bytes) = readable.answer(read, name);
            let must_wait = !to.send(&header, &bytes) && !to.is_dead();
            full.extend(must_wait.then_some(read.from));
            must_wait
        });
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        self.inbox.shut();
        self.thread.take().map(JoinHandle::join);
    }
}
