//! An endpoint: posting operations, and moving them when its queue is read.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ffi::{c_int, c_void};
use std::rc::Rc;

use crate::memory::{Buffer, Posted, can_register};
use crate::objects::{AddressVector, Domain, EventQueue};
use crate::profile::{INJECT_BYTES, MESSAGE_BYTES, Profile, QUEUE_DEPTH};
use crate::queue::{Entry, Queue};
use crate::rule::rule;
use crate::sys::*;
use crate::wire::{Connection, Header, Inbox, Kind, Name};

const UNMATCHED_PER_PEER: usize = 16;

pub struct Endpoint {
    pub domain: Rc<Domain>,
    pub table: Option<Rc<AddressVector>>,
    pub queue: Option<Rc<Queue>>,
    pub events: Option<Rc<EventQueue>>,
    pub inbox: Inbox,
    enabled: bool,
    peers: BTreeMap<Name, Peer>,
    receives: VecDeque<Posted>,
    /// Sends and writes that have not completed, by id.
    sends: HashMap<u64, Posted>,
    last_id: u64,
}

struct Peer {
    connection: Connection,
    connected: bool,
    /// The provider's own datagrams.
    answers: VecDeque<Header>,
    /// An inject has its bytes here; other operations are read when they leave.
    unsent: VecDeque<(Header, Vec<u8>)>,
    /// An unmatched message, and all that came after it.
    held: VecDeque<(Header, Vec<u8>)>,
}

impl Endpoint {
    pub fn new(domain: Rc<Domain>) -> Self {
        Self {
            domain,
            table: None,
            queue: None,
            events: None,
            inbox: Inbox::open(),
            enabled: false,
            peers: BTreeMap::new(),
            receives: VecDeque::new(),
            sends: HashMap::new(),
            last_id: 0,
        }
    }

    pub fn enable(&mut self) -> c_int {
        let efa = self.domain.profile() == Profile::Efa;
        rule!(4, !efa || self.events.is_some(), "an efa endpoint has no event queue");
        self.enabled = self.table.is_some() && self.queue.is_some();
        if self.enabled { 0 } else { -FI_EINVAL }
    }

    /// # Safety
    /// As for `fi_recv`.
    pub unsafe fn receive(&mut self, buffer: Buffer, source: fi_addr_t) -> Result<(), c_int> {
        self.domain.require(FI_MSG | FI_RECV, "receiving messages");
        rule!(1, source == !0, "a receive names its source, without FI_DIRECTED_RECV");
        if self.receives.len() == QUEUE_DEPTH || self.domain.one_in(16) {
            return Err(FI_EAGAIN);
        }
        self.queue().reserve(buffer.context);
        // SAFETY: the caller's promise.
        self.receives.push_back(unsafe { Posted::new(&self.domain, buffer, FI_RECV) });
        Ok(())
    }

    pub fn inject(&mut self, to: fi_addr_t, bytes: &[u8]) -> Result<(), c_int> {
        self.domain.require(FI_MSG | FI_SEND, "sending messages");
        rule!(2, bytes.len() <= INJECT_BYTES, "an inject of {} bytes is too large", bytes.len());
        self.admit(to)?.unsent.push_back((Header::new(Kind::Message, 0), bytes.to_vec()));
        Ok(())
    }

    /// Posts a message or a write.
    ///
    /// # Safety
    /// As for `fi_send`.
    pub unsafe fn send(
        &mut self,
        to: fi_addr_t,
        mut header: Header,
        buffer: Buffer,
    ) -> Result<(), c_int> {
        let access = if header.kind() == Kind::Message { FI_SEND } else { FI_WRITE };
        self.domain.require(access, "this kind of transfer");
        let len = buffer.bytes.len();
        rule!(2, len <= MESSAGE_BYTES, "a transfer of {len} bytes is too large");
        rule!(2, header.data <= u32::MAX.into(), "a signal has more than four bytes");
        let lost = self.domain.profile() == Profile::Verbs && header.kind() == Kind::SignalledWrite;
        rule!(17, !lost, "verbs with shared receives loses the data of fi_writedata");
        let unregistered = access == FI_WRITE && buffer.descriptor.is_null() && len > 0;
        if unregistered && !can_register(&self.domain, buffer.bytes.addr()) {
            return Err(FI_EAGAIN);
        }
        self.last_id += 1;
        header.id = self.last_id;
        self.admit(to)?.unsent.push_back((header, Vec::new()));
        self.queue().reserve(buffer.context);
        // SAFETY: the caller's promise.
        self.sends.insert(header.id, unsafe { Posted::new(&self.domain, buffer, access) });
        Ok(())
    }

    pub fn cancel(&mut self, context: *mut c_void) {
        if let Some(at) = self.receives.iter().position(|posted| posted.context == context) {
            let posted = self.receives.remove(at);
            self.queue().push(Entry {
                posted,
                flags: FI_RECV,
                error: FI_ECANCELED,
                ..Entry::default()
            });
        }
    }

    pub fn progress(&mut self) {
        while let Some((header, payload)) = self.inbox.next() {
            self.arrive(header, payload);
        }
        for name in self.peers.keys().copied().collect::<Vec<_>>() {
            self.deliver(name);
            self.transmit(name);
        }
    }

    fn queue(&self) -> &Queue {
        assert!(self.enabled, "the endpoint is not enabled");
        self.queue.as_ref().expect("an enabled endpoint has one")
    }

    fn peer(&mut self, name: Name) -> &mut Peer {
        let profile = self.domain.profile();
        self.peers.entry(name).or_insert_with(|| {
            let connect = (profile == Profile::Verbs).then(|| Header::new(Kind::Connect, 0));
            Peer {
                connection: Connection::to(name),
                connected: connect.is_none(),
                answers: connect.into_iter().collect(),
                unsent: VecDeque::new(),
                held: VecDeque::new(),
            }
        })
    }

    /// The peer at `to`, if it can be sent to just now.
    fn admit(&mut self, to: fi_addr_t) -> Result<&mut Peer, c_int> {
        let name =
            self.table.as_ref().and_then(|table| table.names.borrow().get(to as usize).copied());
        rule!(3, name.is_some(), "address {to} is not in the table");
        let busy = self.sends.len() == QUEUE_DEPTH || self.domain.one_in(8);
        let peer = self.peer(name.unwrap());
        let ready = peer.connected && !peer.connection.is_dead() && peer.unsent.len() < QUEUE_DEPTH;
        if ready && !busy { Ok(peer) } else { Err(FI_EAGAIN) }
    }

    fn arrive(&mut self, header: Header, payload: Vec<u8>) {
        let known =
            self.table.as_ref().is_some_and(|table| table.names.borrow().contains(&header.from));
        rule!(3, known, "traffic came from a peer that is not in the table");
        let peer = self.peer(header.from);
        match header.kind() {
            Kind::Connect => {
                peer.connected = true;
                peer.answers.push_back(Header::new(Kind::Accept, 0));
            }
            Kind::Accept => peer.connected = true,
            Kind::Done => self.complete(header.id, 0),
            Kind::Refused => self.complete(header.id, self.domain.any_error()),
            Kind::Message | Kind::Write | Kind::SignalledWrite => {
                peer.held.push_back((header, payload));
                self.deliver(header.from);
                let held = self.peer(header.from).held.iter();
                let unmatched = held.filter(|(header, _)| header.kind() == Kind::Message).count();
                rule!(
                    23,
                    unmatched <= UNMATCHED_PER_PEER,
                    "a peer has sent {unmatched} unmatched messages"
                );
            }
        }
    }

    /// Carries out what has come from a peer, as far as the first message without a receive.
    fn deliver(&mut self, name: Name) {
        while let Some((header, payload)) = self.peer(name).held.pop_front() {
            let answer = if header.kind() != Kind::Message {
                self.store(&header, &payload)
            } else if let Some(posted) = self.receives.pop_front() {
                let fits = payload.len() <= posted.len();
                let (message, error) = if fits { (payload, 0) } else { (Vec::new(), FI_ETRUNC) };
                self.queue().push(Entry {
                    posted: Some(posted),
                    flags: FI_MSG | FI_RECV,
                    message,
                    data: 0,
                    error,
                });
                Kind::Done
            } else {
                return self.peer(name).held.push_front((header, payload));
            };
            if header.id != 0 {
                self.peer(name).answers.push_back(Header::new(answer, header.id));
            }
        }
    }

    fn store(&mut self, header: &Header, payload: &[u8]) -> Kind {
        self.domain.require(FI_RMA | FI_REMOTE_WRITE, "being written to");
        let address = header.address as usize;
        let region =
            self.domain.regions.borrow().get(&header.key).and_then(|region| region.upgrade());
        let allowed = region.filter(|region| {
            region.access & FI_REMOTE_WRITE != 0 && region.covers(address, payload.len())
        });
        let Some(region) = allowed else { return Kind::Refused };
        region.check_mapped();
        // SAFETY: the owner registered this memory for peers to write.
        unsafe { (address as *mut u8).copy_from(payload.as_ptr(), payload.len()) };
        if header.kind() == Kind::SignalledWrite {
            let flags = FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA;
            self.queue().push(Entry { flags, data: header.data, ..Entry::default() });
        }
        Kind::Done
    }

    fn transmit(&mut self, name: Name) {
        let (domain, from) = (Rc::clone(&self.domain), self.inbox.name);
        let mut completed = Vec::new();
        let peer = self.peers.get_mut(&name).expect("the peer is known");
        while let Some(answer) = peer.answers.front_mut() {
            answer.from = from;
            if !peer.connection.send(answer, &[]) {
                return;
            }
            peer.answers.pop_front();
        }
        while !peer.unsent.is_empty() && !domain.one_in(8) {
            let mut at = domain.below(peer.unsent.len());
            // A message gives way to the first of the operations that it may not overtake.
            if peer.unsent[at].0.kind() == Kind::Message {
                let order = |kind| if kind == Kind::Message { FI_ORDER_SAS } else { FI_ORDER_SAW };
                let mut earlier = peer.unsent.iter().take(at);
                at = earlier.position(|(it, _)| domain.order & order(it.kind()) != 0).unwrap_or(at);
            }
            let (mut header, injected) = (peer.unsent[at].0, &peer.unsent[at].1);
            let (id, payload) =
                (header.id, self.sends.get(&header.id).map_or(&injected[..], Posted::read));
            // efa completes a message when it has left; verbs only when it has found its receive.
            let unanswered = domain.profile() == Profile::Efa && header.kind() == Kind::Message;
            (header.from, header.id) = (from, if unanswered { 0 } else { id });
            if !peer.connection.send(&header, payload) {
                break;
            }
            peer.unsent.remove(at);
            completed.extend(unanswered.then_some(id));
        }
        completed.into_iter().for_each(|id| self.complete(id, 0));
    }

    fn complete(&mut self, id: u64, error: c_int) {
        if let Some(posted) = self.sends.remove(&id) {
            self.queue().push(Entry {
                posted: Some(posted),
                flags: FI_SEND,
                error,
                ..Entry::default()
            });
        }
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.queue.iter().for_each(|queue| queue.clear());
    }
}
