//! An endpoint: posting operations, and moving them when its queue is read.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ffi::{c_int, c_void};
use std::rc::Rc;

use crate::device::Device;
use crate::memory::{Buffer, Posted};
use crate::objects::{AddressVector, Domain, EventQueue, Region};
use crate::profile::{Events, INJECT_BYTES, MESSAGE_BYTES, QUEUE_DEPTH};
use crate::queue::{Entry, Queue};
use crate::rule::rule;
use crate::sys::*;
use crate::variables::*;
use crate::wire::{Connection, Header, Inbox, Kind, Name};

pub struct Endpoint {
    pub domain: Rc<Domain>,
    pub table: Option<Rc<AddressVector>>,
    pub queue: Option<Rc<Queue>>,
    pub events: Option<Rc<EventQueue>>,
    pub inbox: Inbox,
    /// Each region that is bound to it holds a count.
    pub bindings: Rc<()>,
    device: Option<Device>,
    /// The most sends, and the most receives, that it takes.
    depths: (usize, usize),
    enabled: bool,
    peers: BTreeMap<Name, Peer>,
    receives: VecDeque<Posted>,
    /// Sends and reads that have not completed, by id.
    sends: HashMap<u64, Posted>,
    last_id: u64,
}

struct Peer {
    connection: Connection,
    /// To its device, once there has been a read for that.
    device: Option<Connection>,
    connected: bool,
    handshake: Handshake,
    /// The provider's own datagrams.
    answers: VecDeque<Header>,
    /// Its reads, which are answered when they can leave.
    reads: VecDeque<(Header, Option<Rc<Region>>)>,
    /// An inject has its bytes here; other operations are read when they leave.
    unsent: VecDeque<(Header, Vec<u8>)>,
    /// An unmatched message, and all that came after it.
    held: VecDeque<(Header, Vec<u8>)>,
}

/// efa takes reads at once, but holds them until something has come from the peer's endpoint.
#[derive(Clone, Copy, PartialEq)]
enum Handshake {
    Due,
    Begun,
    Done,
}

impl Endpoint {
    pub fn new(domain: Rc<Domain>, depths: (usize, usize)) -> Self {
        let (inbox, profile) = (Inbox::open(), domain.profile());
        let has_device = profile.pins() && !(profile.is_efa() && EMULATED_READS.get() != 0);
        Self {
            device: has_device.then(|| Device::start(inbox.name, domain.readable.clone())),
            domain,
            bindings: Rc::default(),
            depths,
            table: None,
            queue: None,
            events: None,
            inbox,
            enabled: false,
            peers: BTreeMap::new(),
            receives: VecDeque::new(),
            sends: HashMap::new(),
            last_id: 0,
        }
    }

    pub fn has_device(&self) -> bool {
        self.device.is_some()
    }

    pub fn enable(&mut self) -> c_int {
        let needs_events = self.domain.profile().events == Events::Needed;
        rule!(4, !needs_events || self.events.is_some(), "an efa endpoint has no event queue");
        ENDPOINTS.add(1);
        DEVICES_OPENED.set_bit(self.domain.device);
        LOCKED_BYTES.add(self.locked_bytes());
        self.enabled = self.table.is_some() && self.queue.is_some();
        if self.enabled { 0 } else { -FI_EINVAL }
    }

    /// efa has a packet for each place in its queues. rxm has buffers in lots of 1,024, and a
    /// completion queue for its whole universe.
    fn locked_bytes(&self) -> usize {
        let setting = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
        if self.domain.profile().is_efa() {
            return (self.depths.0 + self.depths.1) * 9216;
        }
        let receives: usize = setting("FI_OFI_RXM_MSG_RX_SIZE", 4096);
        let buffers = 1024 + (receives + 1).next_multiple_of(1024);
        let completions = (receives + 128 * setting("FI_UNIVERSE_SIZE", 1024)).next_power_of_two();
        usize::from(self.domain.profile().is_verbs()) * (buffers * 16_896 + completions * 64)
    }

    /// # Safety
    /// As for `fi_recv`.
    pub unsafe fn receive(&mut self, buffer: Buffer, source: fi_addr_t) -> Result<(), c_int> {
        self.domain.require(FI_MSG | FI_RECV, "receiving messages");
        rule!(1, source == !0, "a receive names its source, without FI_DIRECTED_RECV");
        self.events.iter().for_each(|events| events.receives.set(true));
        if self.receives.len() == self.depths.1 || self.domain.one_in(16) {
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
        let mut header = Header::new(Kind::Message, 0);
        header.trips = TRIPS.get() as u64 + 1;
        let peer = self.admit(to)?;
        if !FAILING_SENDS.count_down() {
            peer.unsent.push_back((header, bytes.to_vec()));
        }
        Ok(())
    }

    /// Posts a message or a read.
    ///
    /// # Safety
    /// As for `fi_send`.
    pub unsafe fn send(
        &mut self,
        to: fi_addr_t,
        mut header: Header,
        buffer: Buffer,
    ) -> Result<(), c_int> {
        let access = if header.kind() == Kind::Message { FI_SEND } else { FI_READ };
        self.domain.require(access, "this kind of transfer");
        let len = buffer.bytes.len();
        rule!(2, len <= MESSAGE_BYTES, "a transfer of {len} bytes is too large");
        self.last_id += 1;
        (header.id, header.len, header.trips) = (self.last_id, len as u64, TRIPS.get() as u64 + 1);
        let domain = Rc::clone(&self.domain);
        // With no route there is no connection to wait for.
        let mut fails = domain.profile().pins() && NO_RDMA_ROUTE.get() != 0;
        if !fails {
            let peer = self.admit(to)?;
            fails = if access == FI_SEND {
                FAILING_SENDS.count_down()
            } else {
                DEVICES_READING.set_bit(domain.device);
                FAILING_READS.get() & 1 << domain.device != 0
            };
            if access == FI_READ && peer.handshake == Handshake::Due {
                peer.handshake = Handshake::Begun;
                peer.answers.push_back(Header::new(Kind::Connect, 0));
            }
            peer.unsent.extend((!fails).then_some((header, Vec::new())));
        }
        self.queue().reserve(buffer.context);
        // SAFETY: the caller's promise.
        self.sends.insert(header.id, unsafe { Posted::new(&domain, buffer, access) });
        if fails {
            self.complete(header.id, Err(domain.any_error()));
        }
        Ok(())
    }

    pub fn cancel(&mut self, context: *mut c_void) {
        let at = self.receives.iter().position(|posted| posted.context == context);
        if let Some(posted) = at.and_then(|at| self.receives.remove(at)) {
            let message = Vec::new();
            self.queue().push(Entry { posted, flags: FI_RECV, message, error: FI_ECANCELED });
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
            let connect = profile.is_verbs().then(|| Header::new(Kind::Connect, 0));
            Peer {
                connection: Connection::to(name),
                device: None,
                reads: VecDeque::new(),
                connected: connect.is_none(),
                handshake: if profile.is_efa() { Handshake::Due } else { Handshake::Done },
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
        let busy = self.sends.len() == self.depths.0 || self.domain.one_in(8);
        let peer = self.peer(name.unwrap());
        let ready = peer.connected && !peer.connection.is_dead() && peer.unsent.len() < QUEUE_DEPTH;
        if ready && !busy { Ok(peer) } else { Err(FI_EAGAIN) }
    }

    fn arrive(&mut self, header: Header, payload: Vec<u8>) {
        let known =
            self.table.as_ref().is_some_and(|table| table.names.borrow().contains(&header.from));
        rule!(
            3,
            known || header.kind() != Kind::Message,
            "a message came from a peer that is not in the table"
        );
        TRIPS.raise_to(header.trips as usize);
        let domain = Rc::clone(&self.domain);
        let peer = self.peer(header.from);
        peer.handshake = Handshake::Done;
        match header.kind() {
            Kind::Connect => {
                peer.connected = true;
                peer.answers.push_back(Header::new(Kind::Accept, 0));
            }
            Kind::Accept => peer.connected = true,
            Kind::Done | Kind::Data => self.complete(header.id, Ok(payload)),
            Kind::Refused => self.complete(header.id, Err(domain.any_error())),
            Kind::Read => {
                domain.require(FI_RMA | FI_REMOTE_READ, "being read");
                let region = domain.regions.borrow().get(&header.key).and_then(|it| it.upgrade());
                peer.reads.push_back((header, region));
            }
            Kind::Message => {
                peer.held.push_back((header, payload));
                self.deliver(header.from);
                let unmatched: usize = self.peers.values().map(|peer| peer.held.len()).sum();
                rule!(23, unmatched <= self.depths.1, "{unmatched} messages are unmatched");
            }
        }
    }

    /// Gives a peer's messages to receives, as far as there are any.
    fn deliver(&mut self, name: Name) {
        while !self.peer(name).held.is_empty()
            && let Some(posted) = self.receives.pop_front()
        {
            let (header, payload) = self.peer(name).held.pop_front().expect("there is one");
            let fits = payload.len() <= posted.len();
            let (message, error) = if fits { (payload, 0) } else { (Vec::new(), FI_ETRUNC) };
            self.queue().push(Entry { posted, flags: FI_MSG | FI_RECV, message, error });
            if header.id != 0 {
                self.peer(name).answers.push_back(Header::new(Kind::Done, header.id));
            }
        }
    }

    fn transmit(&mut self, name: Name) {
        let (domain, from, has_device) =
            (Rc::clone(&self.domain), self.inbox.name, self.has_device());
        let mut completed = Vec::new();
        let peer = self.peers.get_mut(&name).expect("the peer is known");
        while let Some(answer) = peer.answers.front_mut() {
            answer.from = from;
            if !peer.connection.send(answer, &[]) {
                return;
            }
            peer.answers.pop_front();
        }
        while let Some((read, region)) = peer.reads.front().filter(|_| !domain.one_in(8)) {
            region.iter().for_each(|region| region.check_mapped());
            let (header, bytes) = domain.readable.answer(read, from);
            if !peer.connection.send(&header, &bytes) {
                return;
            }
            peer.reads.pop_front();
        }
        while !peer.unsent.is_empty() && peer.handshake != Handshake::Begun && !domain.one_in(8) {
            let mut at = domain.below(peer.unsent.len());
            let is_message = |(header, _): &(Header, _)| header.kind() == Kind::Message;
            if is_message(&peer.unsent[at]) && domain.order & FI_ORDER_SAS != 0 {
                at = peer.unsent.iter().position(is_message).unwrap_or(at);
            }
            let (mut header, injected) = (peer.unsent[at].0, &peer.unsent[at].1);
            let (id, is_read) = (header.id, header.kind() == Kind::Read);
            let payload =
                self.sends.get(&id).filter(|_| !is_read).map_or(&injected[..], Posted::read);
            // Others complete a message when it has left; verbs only when it has found its receive.
            let unanswered = !domain.profile().is_verbs() && !is_read;
            (header.from, header.id) = (from, if unanswered { 0 } else { id });
            let connection = match is_read && has_device {
                true => peer.device.get_or_insert_with(|| Connection::to(Device::name(name))),
                false => &mut peer.connection,
            };
            if !connection.send(&header, payload) {
                break;
            }
            peer.unsent.remove(at);
            completed.extend(unanswered.then_some(id));
        }
        completed.into_iter().for_each(|id| self.complete(id, Ok(Vec::new())));
    }

    /// Ends a send, or a read with its bytes.
    fn complete(&mut self, id: u64, result: Result<Vec<u8>, c_int>) {
        if let Some(posted) = self.sends.remove(&id) {
            let (message, error) =
                result.map_or_else(|code| (Vec::new(), code), |bytes| (bytes, 0));
            self.queue().push(Entry { posted, flags: FI_SEND, message, error });
        }
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        rule!(
            30,
            Rc::strong_count(&self.bindings) == 1,
            "an endpoint was closed before its regions"
        );
        self.queue.iter().for_each(|queue| queue.clear());
    }
}
