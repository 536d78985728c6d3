//! How a bulk transfer moves from stage to stage.

use std::ptr;

use super::control::{Control, Ticket};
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
                    if let Stage::Posted(_) = transfer.stage {
                        self.tell(peer, &Control::Grant(transfer.ticket));
                    }
                }
            },
            Control::Grant(ticket) => {
                self.use_ticket(key(Direction::Send, ticket.id), ticket);
            }
            Control::Received { id } => {
                let key = key(Direction::Send, id);
                if let Some(transfer) = self.transfers.get_mut(&key) {
                    transfer.stage = Stage::Received;
                    self.end_if_received(key);
                }
            }
            Control::Broken { id, side, epochs, why } => {
                let key = key(side, id);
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

    /// Sends the chunk that `ticket` asks for, unless the ticket is out of date.
    pub(super) fn use_ticket(&mut self, key: Key, ticket: Ticket) -> bool {
        let epochs = self.epochs(key);
        let Some(transfer) = self.transfers.get_mut(&key) else { return false };
        if ticket.epochs != epochs || ticket.serial <= transfer.ticket.serial {
            return false;
        }
        let end = ticket.offset.saturating_add(ticket.len);
        if end > transfer.buffer.len() as u64 || ticket.len > self.chunk_bytes as u64 {
            let what = "a ticket for more than was offered";
            self.give_up(key, Error::Malformed { peer: key.peer, what });
        } else {
            transfer.ticket = ticket;
            self.post_or_queue(key);
        }
        true
    }

    /// Posts the current chunk now or in a later poll, and says whether it was now.
    pub(super) fn post_or_queue(&mut self, key: Key) -> bool {
        let posted = self.post(key);
        let Some(transfer) = self.transfers.get_mut(&key) else { return false };
        match posted {
            Ok(()) => return true,
            Err(Refusal::Busy) => {
                transfer.stage = Stage::Ready;
                self.ready[key.side as usize].push_back(key);
            }
            Err(Refusal::Failed(error)) => match key.side {
                Direction::Send => self.report(key, error),
                Direction::Receive => self.give_up(key, error),
            },
        }
        false
    }

    /// Posts a transfer's next chunk, and gives the sender its ticket.
    fn advance(&mut self, key: Key) {
        if self.post_or_queue(key) && key.side == Direction::Receive {
            self.tell(key.peer, &Control::Grant(self.transfers[&key].ticket));
        }
    }

    pub(super) fn post_ready(&mut self, side: Direction) -> Result<(), Error> {
        for _ in 0..self.ready[side as usize].len() {
            if self.endpoint()?.room(side) == 0 {
                break;
            }
            let Some(key) = self.ready[side as usize].pop_front() else { break };
            if self.transfers.get(&key).is_some_and(|found| matches!(found.stage, Stage::Ready)) {
                self.advance(key);
            }
        }
        // Stale sends cannot be cancelled, and must not keep their own retries out of the queue.
        let starved = side == Direction::Send && self.endpoint()?.room(side) == 0;
        let sends = || self.transfers.iter().filter(|(key, _)| key.side == side);
        if starved && self.stale > 0 && sends().all(|(_, transfer)| transfer.live == 0) {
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
        let mut ticket = transfer.ticket;
        let offset = ticket.offset as usize;
        if key.side == Direction::Receive {
            ticket.serial = self.last_serial + 1;
            ticket.len = (transfer.buffer.len() - offset).min(self.chunk_bytes) as u64;
            ticket.epochs = label.epochs;
        }
        let tag = self.tag_salt.wrapping_add(ticket.serial) & self.domain.offer().limits.tag_mask;
        let start = transfer.buffer.cast::<u8>().wrapping_add(offset);
        let chunk = ptr::slice_from_raw_parts_mut(start, ticket.len as usize);
        // SAFETY: the chunk is within the buffer, which `end` gives back only when its operations
        // have completed or the endpoint is closed.
        let operation = unsafe {
            match key.side {
                Direction::Send => endpoint.send(to, Some(tag), chunk, label),
                Direction::Receive => endpoint.receive(Some(tag), chunk, label),
            }
        }?;
        if key.side == Direction::Receive {
            self.last_serial = ticket.serial;
        }
        transfer.ticket = ticket;
        transfer.stage = Stage::Posted(operation);
        transfer.live += 1;
        Ok(())
    }

    pub(super) fn complete(&mut self, Label { key, epochs }: Label, result: Result<usize, Error>) {
        let now = self.epochs(key);
        let Some(transfer) = self.transfers.get_mut(&key) else { return };
        if epochs != now {
            let same_endpoint = match key.side {
                Direction::Send => epochs.sender == now.sender,
                Direction::Receive => epochs.receiver == now.receiver,
            };
            if same_endpoint {
                transfer.stale -= 1;
                self.stale -= 1;
            }
            return;
        }
        transfer.live -= 1;
        match (key.side, result) {
            (Direction::Send, Err(error)) if !matches!(transfer.stage, Stage::Received) => {
                self.report(key, error);
            }
            (Direction::Send, _) => self.end_if_received(key),
            (Direction::Receive, Ok(len)) if len as u64 == transfer.ticket.len => {
                transfer.ticket.offset += transfer.ticket.len;
                if transfer.ticket.offset < transfer.buffer.len() as u64 {
                    return self.advance(key);
                }
                self.tell(key.peer, &Control::Received { id: key.id });
                self.end(key, Ok(()));
            }
            (Direction::Receive, Ok(_)) => {
                self.give_up(key, Error::Malformed { peer: key.peer, what: "a short chunk" });
            }
            (Direction::Receive, Err(error)) => self.report(key, error),
        }
    }

    /// Leaves it to the peer, which knows whether it has reopened, to judge a failed operation.
    fn report(&mut self, key: Key, error: Error) {
        let why = error.to_string();
        let why = &why[..why.floor_char_boundary(REASON_BYTES)];
        let (side, epochs) = (opposite(key.side), self.epochs(key));
        self.tell(key.peer, &Control::Broken { id: key.id, side, epochs, why });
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
            // The peer may hold a ticket for the old endpoint. The next poll reports any failure.
            let _ = self.approach(key.peer);
        }
        self.ended.push_back(Ended { peer: key.peer, token: transfer.token, result });
    }

    /// Closes the endpoint, which frees every buffer, and starts the transfers again on a new one.
    #[cold]
    pub(super) fn reopen(&mut self) {
        // The new one opens first, so that it cannot get the old one's name.
        self.endpoint = Endpoint::open(&self.domain, self.peers.len());
        self.epoch += 1;
        self.stale = 0;
        for peer in &mut self.peers {
            peer.address = None;
        }
        for transfer in self.transfers.values_mut() {
            (transfer.live, transfer.stale) = (0, 0);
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
            if let (Direction::Receive, Stage::Posted(receive), Ok(endpoint)) =
                (key.side, transfer.stage, &mut self.endpoint)
            {
                endpoint.cancel(receive);
            }
            self.stale += transfer.live;
            transfer.stale += std::mem::take(&mut transfer.live);
            keys.push(key);
        }
        self.restart(keys);
    }

    /// Has receivers post their chunks again, and senders wait for that.
    fn restart(&mut self, keys: Vec<Key>) {
        let mut received = Vec::new();
        for key in keys {
            let approached = self.approach(key.peer);
            let Some(transfer) = self.transfers.get_mut(&key) else { continue };
            transfer.error = None;
            match (key.side, transfer.stage, approached) {
                (_, Stage::Received, _) => received.push(key),
                (_, _, Err(error)) => self.give_up(key, error),
                (Direction::Send, ..) => {
                    transfer.stage = Stage::Waiting;
                    self.tell(key.peer, &Control::Ask { id: key.id });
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
