//! Large transfers, straight between user buffers.
//!
//! The receiver registers its buffer and hands the sender an [`Rkey`] for it. The sender writes
//! into it, with a signal that completes the receiver's side. A transfer above the provider's
//! largest message goes one chunk at a time.
//!
//! Only closing the endpoint takes back a buffer that is posted or exposed, and that loses every
//! other operation on it too. So a rank that reopens its endpoint tells its peers, receivers issue
//! new rkeys for their current chunks, and a sender keeps its buffer until it hears that all bytes
//! are in. Writes that a peer's reopening has left *stale* can only move the same bytes again; if
//! one may still linger when its transfer ends, this rank reopens in turn. As that happens only
//! when a transfer ends, ranks cannot keep each other from making progress.
//!
//! Tagged messages would be simpler, but rxm crashes if it is closed during its own rendezvous.

mod control;
mod protocol;

use std::collections::VecDeque;
use std::rc::Rc;

use bytemuck::Zeroable;
use rustc_hash::{FxHashMap, FxHashSet};

use super::endpoint::{Address, Completion, Direction, Endpoint};
use super::offer::Offer;
use crate::Error;
pub(crate) use control::Rkey;
use control::{Control, Epochs};

/// Bounds the memory that a transfer locks at once. The pause between chunks is then under 1%.
const LARGEST_CHUNK_BYTES: usize = 64 << 20;

/// The bulk endpoint and the transfers on it.
pub(super) struct Bulk {
    /// An error once reopening has failed.
    endpoint: Result<Endpoint<Label>, Error>,
    offer: Rc<Offer>,
    epoch: u32,
    peers: Vec<Peer>,
    chunk_bytes: usize,
    /// Added to serial numbers, so that a stranger cannot guess the key of a region.
    key_salt: u64,
    last_id: u64,
    last_serial: u64,
    transfers: FxHashMap<Key, Transfer>,
    /// Transfers with an operation to post, for each direction.
    ready: [VecDeque<Key>; 2],
    /// Posted writes that a peer's reopening has made stale.
    stale_writes: usize,
    /// The peers with which an operation has completed.
    reached: FxHashSet<usize>,
    controls: VecDeque<(usize, Vec<u8>)>,
    ended: VecDeque<Ended>,
    completions: Vec<Completion<Label>>,
}

struct Peer {
    name: Box<[u8]>,
    epoch: u32,
    /// The epoch that it believes this rank to be in.
    told: u32,
    /// Entered on first use.
    address: Option<Address>,
    failed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    peer: usize,
    side: Direction,
    id: u64,
}

/// What a posted operation was for.
#[derive(Clone, Copy)]
pub(super) struct Label {
    key: Key,
    epochs: Epochs,
}

struct Transfer {
    token: u64,
    buffer: *mut [u8],
    /// The latest chunk. A receiver's `offset` counts the bytes that are in.
    rkey: Rkey,
    stage: Stage,
    /// Operations that are posted and can still complete, and those that may never.
    live: usize,
    stale: usize,
    /// Why an operation failed, while the peer is being asked whether that is the end.
    error: Option<Error>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// The chunk is to be posted.
    Ready,
    /// The chunk is written, and its signal is to be posted.
    Unsignalled,
    Posted,
    /// The next word is the peer's.
    Waiting,
    /// The receiver has all bytes; only the sender's own completions are still to come.
    Received,
}

struct Ended {
    peer: usize,
    token: u64,
    result: Result<(), Error>,
}

impl Bulk {
    /// `names` has each rank's bulk endpoint; all of them take messages of `message_bytes`.
    pub fn new(
        offer: Rc<Offer>,
        endpoint: Endpoint<Label>,
        names: Vec<Vec<u8>>,
        key: [u8; 16],
        message_bytes: usize,
    ) -> Self {
        let peer = |name: Vec<u8>| Peer {
            name: name.into(),
            epoch: 0,
            told: 0,
            address: None,
            failed: false,
        };
        Self {
            endpoint: Ok(endpoint),
            offer,
            epoch: 0,
            peers: names.into_iter().map(peer).collect(),
            chunk_bytes: message_bytes.min(LARGEST_CHUNK_BYTES),
            key_salt: bytemuck::pod_read_unaligned(&key[..8]),
            last_id: 0,
            last_serial: 0,
            transfers: FxHashMap::default(),
            ready: Default::default(),
            stale_writes: 0,
            reached: FxHashSet::default(),
            controls: VecDeque::new(),
            ended: VecDeque::new(),
            completions: Vec::new(),
        }
    }

    /// # Safety
    /// As for [`Network::expose`](super::Network::expose).
    pub unsafe fn expose(
        &mut self,
        peer: usize,
        address: *mut u8,
        len: usize,
        token: u64,
    ) -> Result<Rkey, Error> {
        self.approach(peer)?;
        if len == 0 {
            self.ended.push_back(Ended { peer, token, result: Ok(()) });
            return Ok(Rkey::zeroed());
        }
        self.last_id += 1;
        let key = Key { peer, side: Direction::Receive, id: self.last_id };
        self.begin(key, address, len, token);
        let unposted = self.transfers[&key].rkey;
        self.post_or_queue(key);
        // If posting failed for good, the next poll says so, and the sender's rkey is refused.
        Ok(self.transfers.get(&key).map_or(unposted, |transfer| transfer.rkey))
    }

    /// # Safety
    /// As for [`Network::push`](super::Network::push).
    pub unsafe fn push(
        &mut self,
        peer: usize,
        rkey: Rkey,
        address: *const u8,
        len: usize,
        token: u64,
    ) -> Result<(), Error> {
        self.approach(peer)?;
        if len == 0 {
            self.ended.push_back(Ended { peer, token, result: Ok(()) });
            return Ok(());
        }
        let key = Key { peer, side: Direction::Send, id: rkey.id };
        if self.transfers.contains_key(&key) {
            return Err(Error::Malformed { peer, what: "an rkey came twice" });
        }
        self.begin(key, address.cast_mut(), len, token);
        // Whatever replaced this rkey may have come already, for a transfer that was unknown.
        if !self.use_rkey(key, rkey) {
            self.tell(peer, &Control::Ask { id: key.id });
        }
        Ok(())
    }

    pub fn abandon(&mut self, token: u64) {
        let found = self.transfers.iter().find(|(_, transfer)| transfer.token == token);
        if let Some((&key, _)) = found {
            self.give_up(key, Error::Abandoned { peer: key.peer });
        }
        self.ended.retain(|ended| ended.token != token);
    }

    pub fn fail_peer(&mut self, peer: usize) {
        self.peers[peer].failed = true;
        self.ended.retain(|ended| ended.peer != peer);
        let dropped = self.transfers.extract_if(|key, _| key.peer == peer);
        if dropped.map(|(_, transfer)| transfer.live + transfer.stale).sum::<usize>() > 0 {
            self.reopen();
        }
    }

    /// Whether there is a reason to poll.
    pub fn is_active(&self) -> bool {
        !(self.transfers.is_empty() && self.ended.is_empty() && self.controls.is_empty())
    }

    pub fn is_sending(&self) -> bool {
        self.transfers.keys().any(|key| key.side == Direction::Send)
    }

    /// Drives the endpoint, and says whether an operation completed.
    pub fn poll(&mut self) -> Result<bool, Error> {
        let mut completions = std::mem::take(&mut self.completions);
        self.endpoint()?.poll(&mut completions)?;
        let moved = !completions.is_empty();
        for (label, result) in completions.drain(..) {
            self.reached.insert(label.key.peer);
            self.complete(label, result);
        }
        self.completions = completions;
        for side in [Direction::Receive, Direction::Send] {
            self.post_ready(side)?;
        }
        Ok(moved)
    }

    pub fn connections(&self) -> usize {
        self.reached.len()
    }

    pub fn check_health(&mut self) -> Result<(), Error> {
        self.endpoint()?.check_health()
    }

    /// The next control to send, and to whom.
    pub fn next_control(&mut self) -> Option<(usize, Vec<u8>)> {
        self.controls.pop_front()
    }

    /// The token of the next transfer that has ended, and how it did.
    pub fn next_ended(&mut self) -> Option<(u64, Result<(), Error>)> {
        self.ended.pop_front().map(|ended| (ended.token, ended.result))
    }

    fn endpoint(&mut self) -> Result<&mut Endpoint<Label>, Error> {
        self.endpoint.as_mut().map_err(|error| error.clone())
    }

    /// Makes sure that this rank and `peer` know each other's present endpoints.
    fn approach(&mut self, peer: usize) -> Result<Address, Error> {
        let known = &mut self.peers[peer];
        if known.failed {
            return Err(Error::PeerFailed { peer });
        }
        let endpoint = self.endpoint.as_mut().map_err(|error| error.clone())?;
        let address = match known.address {
            Some(address) => address,
            None => *known.address.insert(endpoint.insert(&known.name)?),
        };
        if known.told != self.epoch {
            let name = endpoint.name()?;
            known.told = self.epoch;
            self.tell(peer, &Control::Reopened { epoch: self.epoch, name: &name });
        }
        Ok(address)
    }

    fn begin(&mut self, key: Key, address: *mut u8, len: usize, token: u64) {
        let transfer = Transfer {
            token,
            buffer: std::ptr::slice_from_raw_parts_mut(address, len),
            rkey: Rkey { id: key.id, ..Rkey::zeroed() },
            stage: match key.side {
                Direction::Send => Stage::Waiting,
                Direction::Receive => Stage::Ready,
            },
            live: 0,
            stale: 0,
            error: None,
        };
        self.transfers.insert(key, transfer);
    }

    fn epochs(&self, key: Key) -> Epochs {
        let (mine, theirs) = (self.epoch, self.peers[key.peer].epoch);
        match key.side {
            Direction::Send => Epochs { sender: mine, receiver: theirs },
            Direction::Receive => Epochs { sender: theirs, receiver: mine },
        }
    }

    fn tell(&mut self, peer: usize, control: &Control<'_>) {
        let bytes = postcard::to_stdvec(control).expect("controls are plain data");
        self.controls.push_back((peer, bytes));
    }
}
