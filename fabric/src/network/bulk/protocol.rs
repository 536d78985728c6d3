//! How a bulk transfer moves from stage to stage.

use std::ptr;

use super::control::{Control, Rkey};
use super::{Bulk, Ended, Key, Label, Stage};
use crate::Error;
use crate::network::endpoint::{Direction, Endpoint, Refusal};

/// The most of an error's text that goes into a control.
const REASON_BYTES: usize = 512;

impl Bulk {
    /// Acts on a control from `peer`.
    pub fn obey(&mut self, peer: usize, control: &[u8]) -> Result<(), Error> {
        let control = postcard::from_bytes(control)
            .map_err(|_| Error::Malformed { peer, what: "an unknown control" })?;
        let key = |side, id| Key { peer, side, id };
        match control {
            Control::Reopened { epoch, name } => self.follow(peer, epoch, name),
            Control::Ask { id } => match self.transfers.get(&key(Direction::Receive, id)) {
                None => self.tell(peer, &Control::Dropped { id, side: Direction::Send }),
                Some(transfer) => {
                    if transfer.stage == Stage::Posted {
                        self.tell(peer, &Control::Grant(transfer.rkey));
                    }
                }
            },
            Control::Grant(rkey) => {
                self.use_rkey(key(Direction::Send, rkey.id), rkey);
            }
            Control::Received { id } => {
                let key = key(Direction::Send, id);
                if let Some(transfer) = self.transfers.get_mut(&key) {
                    transfer.stage = Stage::Received;
                    self.end_if_received(key);
                }
            }
            Control::Broken { id, epochs, why } => {
                let key = key(Direction::Receive, id);
                if self.transfers.contains_key(&key) && epochs == self.epochs(key) {
                    self.give_up(key, Error::Network(format!("on rank {peer}, {why}")));
                }
            }
            Control::Dropped { id, side } => {
                let key = key(side, id);
                // A receiver that has finished no longer knows the transfer, and says so if asked.
                if let Some(transfer) = self.transfers.get_mut(&key)
                    && !matches!(transfer.stage, Stage::Received)
                {
                    let error = transfer.error.take().unwrap_or(Error::Abandoned { peer });
                    self.end(key, Err(error));
                }
            }
        }
        Ok(())
    }

    /// Sends the chunk that `rkey` asks for, unless the rkey is out of date.
    pub(super) fn use_rkey(&mut self, key: Key, rkey: Rkey) -> bool {
        let epochs = self.epochs(key);
        let Some(transfer) = self.transfers.get_mut(&key) else { return false };
        if rkey.epochs != epochs || rkey.serial <= transfer.rkey.serial {
            return false;
        }
        let len = rkey.target.len;
        if rkey.offset.saturating_add(len.into()) > transfer.buffer.len() as u64
            || len as usize > self.chunk_bytes
        {
            let what = "an rkey for more than was offered";
            self.give_up(key, Error::Malformed { peer: key.peer, what });
        } else {
            (transfer.rkey, transfer.stage) = (rkey, Stage::Ready);
            self.post_or_queue(key);
        }
        true
    }

    /// Posts the current chunk now or in a later poll, and says whether it was now.
    pub(super) fn post_or_queue(&mut self, key: Key) -> bool {
        match (self.post(key), key.side) {
            (Ok(()), _) => return true,
            (Err(Refusal::Busy), side) => self.ready[side as usize].push_back(key),
            (Err(Refusal::Failed(error)), Direction::Send) => self.report(key, error),
            (Err(Refusal::Failed(error)), Direction::Receive) => self.give_up(key, error),
        }
        false
    }

    /// Posts a transfer's next chunk, and gives the sender its rkey.
    fn advance(&mut self, key: Key) {
        if self.post_or_queue(key) && key.side == Direction::Receive {
            self.tell(key.peer, &Control::Grant(self.transfers[&key].rkey));
        }
    }

    pub(super) fn post_ready(&mut self, side: Direction) -> Result<(), Error> {
        for _ in 0..self.ready[side as usize].len() {
            if self.endpoint()?.room(side) == 0 {
                break;
            }
            let Some(key) = self.ready[side as usize].pop_front() else { break };
            if self
                .transfers
                .get(&key)
                .is_some_and(|found| matches!(found.stage, Stage::Ready | Stage::Unsignalled))
            {
                self.advance(key);
            }
        }
        // Stale writes cannot be cancelled, and must not keep their own retries out of the queue.
        let starved = side == Direction::Send && self.endpoint()?.room(side) == 0;
        let sends = || self.transfers.iter().filter(|(key, _)| key.side == side);
        if starved && self.stale_writes > 0 && sends().all(|(_, transfer)| transfer.live == 0) {
            self.reopen();
        }
        Ok(())
    }

    fn post(&mut self, key: Key) -> Result<(), Refusal> {
        let to = self.approach(key.peer).map_err(Refusal::Failed)?;
        let label = Label { key, epochs: self.epochs(key) };
        let (Ok(endpoint), Some(transfer)) = (&mut self.endpoint, self.transfers.get_mut(&key))
        else {
            return Err(Refusal::Busy);
        };
        let rkey = &mut transfer.rkey;
        let offset = rkey.offset as usize;
        let start = transfer.buffer.cast::<u8>().wrapping_add(offset);
        let chunk = |len| ptr::slice_from_raw_parts_mut(start, len);
        if transfer.stage == Stage::Ready {
            // SAFETY: the chunk is within the buffer, which `end` gives back only when its
            // operations have completed or the endpoint is closed.
            unsafe {
                if key.side == Direction::Send {
                    endpoint.write(to, chunk(rkey.target.len as usize), rkey.target, label)?;
                } else {
                    let len = (transfer.buffer.len() - offset).min(self.chunk_bytes);
                    self.last_serial += 1;
                    let region_key = self.key_salt.wrapping_add(self.last_serial);
                    rkey.target = endpoint.expose(chunk(len), region_key, label)?;
                    (rkey.serial, rkey.epochs) = (self.last_serial, label.epochs);
                }
            }
            transfer.live += 1;
        }
        if key.side == Direction::Send {
            transfer.stage = Stage::Unsignalled;
            endpoint.signal(to, rkey.target)?;
        }
        transfer.stage = Stage::Posted;
        Ok(())
    }

    pub(super) fn complete(&mut self, Label { key, epochs }: Label, result: Result<usize, Error>) {
        let now = self.epochs(key);
        let Some(transfer) = self.transfers.get_mut(&key) else { return };
        if epochs != now {
            // Operations of this rank's own earlier endpoint are not counted any more.
            if key.side == Direction::Send && epochs.sender == now.sender {
                transfer.stale -= 1;
                self.stale_writes -= 1;
            }
            return;
        }
        transfer.live -= 1;
        match (key.side, result) {
            (Direction::Send, Err(error)) if !matches!(transfer.stage, Stage::Received) => {
                self.report(key, error);
            }
            (Direction::Send, _) => self.end_if_received(key),
            (Direction::Receive, _) => {
                transfer.rkey.offset += u64::from(transfer.rkey.target.len);
                if transfer.rkey.offset < transfer.buffer.len() as u64 {
                    transfer.stage = Stage::Ready;
                    return self.advance(key);
                }
                self.tell(key.peer, &Control::Received { id: key.id });
                self.end(key, Ok(()));
            }
        }
    }

    /// Leaves it to the receiver, which knows whether it has reopened, to judge a failed write.
    fn report(&mut self, key: Key, error: Error) {
        let why = error.to_string();
        let why = &why[..why.floor_char_boundary(REASON_BYTES)];
        self.tell(key.peer, &Control::Broken { id: key.id, epochs: self.epochs(key), why });
        if let Some(transfer) = self.transfers.get_mut(&key) {
            transfer.stage = Stage::Waiting;
            transfer.error = Some(error);
        }
    }

    fn end_if_received(&mut self, key: Key) {
        let transfer = &self.transfers[&key];
        if matches!(transfer.stage, Stage::Received) && transfer.live == 0 {
            self.end(key, Ok(()));
        }
    }

    /// Ends a transfer on both sides.
    pub(super) fn give_up(&mut self, key: Key, error: Error) {
        self.tell(key.peer, &Control::Dropped { id: key.id, side: opposite(key.side) });
        self.end(key, Err(error));
    }

    /// Gives a transfer's buffer back.
    fn end(&mut self, key: Key, result: Result<(), Error>) {
        let Some(transfer) = self.transfers.remove(&key) else { return };
        if transfer.live + transfer.stale > 0 {
            self.reopen();
            // The peer may hold an rkey for the old endpoint. The next poll reports any failure.
            let _ = self.approach(key.peer);
        }
        self.ended.push_back(Ended { peer: key.peer, token: transfer.token, result });
    }

    /// Closes the endpoint, which frees every buffer, and starts the transfers again on a new one.
    #[cold]
    pub(super) fn reopen(&mut self) {
        // The new one opens first, so that it cannot get the old one's name.
        self.endpoint = Endpoint::open(&self.offer, self.peers.len());
        self.epoch += 1;
        self.stale_writes = 0;
        for peer in &mut self.peers {
            peer.address = None;
        }
        for transfer in self.transfers.values_mut() {
            (transfer.live, transfer.stale) = (0, 0);
            if transfer.stage == Stage::Posted {
                transfer.stage = Stage::Waiting;
            }
        }
        self.restart(self.transfers.keys().copied().collect());
    }

    /// Turns to the new endpoint of `peer`.
    #[cold]
    fn follow(&mut self, peer: usize, epoch: u32, name: &[u8]) {
        let known = &mut self.peers[peer];
        if epoch <= known.epoch {
            return;
        }
        (known.epoch, known.name, known.address) = (epoch, name.into(), None);
        let mut keys = Vec::new();
        for (&key, transfer) in self.transfers.iter_mut().filter(|(key, _)| key.peer == peer) {
            match key.side {
                Direction::Send => {
                    self.stale_writes += transfer.live;
                    transfer.stale += std::mem::take(&mut transfer.live);
                }
                // Nothing says when a write from the old endpoint has ended.
                Direction::Receive => transfer.stale += transfer.live,
            }
            keys.push(key);
        }
        self.restart(keys);
    }

    /// Has receivers issue new rkeys, and senders wait for them.
    fn restart(&mut self, keys: Vec<Key>) {
        let mut received = Vec::new();
        for key in keys {
            let (approached, epochs) = (self.approach(key.peer), self.epochs(key));
            let Some(transfer) = self.transfers.get_mut(&key) else { continue };
            transfer.error = None;
            match (key.side, transfer.stage, approached) {
                (_, Stage::Received, _) => received.push(key),
                (_, _, Err(error)) => self.give_up(key, error),
                (Direction::Send, ..) => {
                    transfer.stage = Stage::Waiting;
                    self.tell(key.peer, &Control::Ask { id: key.id });
                }
                (Direction::Receive, Stage::Posted, _) => {
                    let Ok(endpoint) = &mut self.endpoint else { continue };
                    self.last_serial += 1;
                    let target = endpoint.renew(transfer.rkey.target, Label { key, epochs });
                    let rkey = Rkey { serial: self.last_serial, target, epochs, ..transfer.rkey };
                    transfer.rkey = rkey;
                    self.tell(key.peer, &Control::Grant(rkey));
                }
                (Direction::Receive, ..) => {
                    transfer.stage = Stage::Ready;
                    self.ready[key.side as usize].push_back(key);
                }
            }
        }
        for key in received {
            self.end(key, Ok(()));
        }
    }
}

fn opposite(side: Direction) -> Direction {
    match side {
        Direction::Send => Direction::Receive,
        Direction::Receive => Direction::Send,
    }
}
