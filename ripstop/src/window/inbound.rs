//! One origin's commands at their target, carried out in the order in which they were issued.

use std::collections::VecDeque;
use std::ptr;
use std::task::Poll;

use ripstop_fabric::locks::Sharing;
use ripstop_fabric::{Fabric, Mode, Outcome, Span, Transfer};

use super::exposed::Exposed;
use super::outbound::Address;
use super::update::Site;
use super::wire::{
    Command, Delay, Draft, ENCLOSED_BYTES, ENCLOSED_UPDATE_BYTES, GET_TAG, Head, PUT_TAG, Place,
    Reader, Reply,
};
use crate::buffer::{Buffer, Stream};
use crate::datatype::Datatype;

pub(super) struct Inbound {
    origin: usize,
    address: Address,
    /// Each with how much of it has been read.
    packets: VecDeque<(Vec<u8>, usize)>,
    replies: Draft,
    underway: VecDeque<Underway>,
    /// The long operand that the first of the commands waits for, and the room for it.
    operand: Option<(Transfer, Vec<u8>)>,
    layout: Option<Datatype>,
    delay: Option<Delay>,
    /// What the origin has been told of that. It is first told at a tick, and then of each change.
    told: Option<Delay>,
}

enum Underway {
    Transfer(Transfer),
    /// To be sent when the transfers before it have ended.
    Confirmation(u64),
}

/// What came of a command.
#[derive(PartialEq)]
enum Obeyed {
    Yes,
    NotYet,
}

impl Inbound {
    pub(super) fn new(window: u64, origin: usize, address: Address) -> Self {
        Self {
            origin,
            address,
            packets: VecDeque::new(),
            replies: Draft::new(Head { window, holds_replies: true }),
            underway: VecDeque::new(),
            operand: None,
            layout: None,
            delay: None,
            told: None,
        }
    }

    /// Takes a packet whose commands begin `at` so many bytes.
    pub(super) fn receive(&mut self, packet: Vec<u8>, at: usize) {
        self.packets.push_back((packet, at));
    }

    /// Whether [`advance`](Self::advance) has anything to do.
    pub(super) fn is_busy(&self) -> bool {
        !self.packets.is_empty() || self.has_transfers()
    }

    pub(super) fn has_transfers(&self) -> bool {
        !self.underway.is_empty() || self.operand.is_some()
    }

    /// Does what can be done, and says whether that was anything. `None` if a packet is unreadable.
    pub(super) fn advance(&mut self, fabric: &mut Fabric, own: &mut Exposed) -> Option<bool> {
        let mut moved = self.reap(fabric);
        while let Some((packet, start)) = self.packets.pop_front() {
            let (mut commands, mut at) = (Reader(&packet[start..]), start);
            while at < packet.len() && self.obey(fabric, own, &mut commands)? == Obeyed::Yes {
                (at, moved, self.delay) = (packet.len() - commands.0.len(), true, None);
            }
            if at < packet.len() {
                self.packets.push_front((packet, at));
                break;
            }
        }
        if self.told.is_some() {
            self.tell_delay();
        }
        self.send(fabric);
        Some(moved)
    }

    /// Lets the origin know why it waits, if that is news.
    pub(super) fn tell_delay(&mut self) {
        if self.told != self.delay {
            self.told = self.delay;
            self.replies.add(&Reply::Delayed(self.delay), 0);
        }
    }

    pub(super) fn tell_post(&mut self, fabric: &mut Fabric) {
        self.replies.add(&Reply::Posted, 0);
        self.send(fabric);
    }

    /// Lets the origin know that its commands will never be answered, if it has any here.
    pub(super) fn tell_departure(&mut self, fabric: &mut Fabric) {
        if self.is_busy() {
            self.replies.add(&Reply::Gone, 0);
            self.send(fabric);
        }
    }

    /// Forgets the origin's commands. Nothing touches the window for them afterwards.
    pub(super) fn abandon(&mut self, fabric: &mut Fabric) {
        self.packets.clear();
        if let Some((transfer, _room)) = self.operand.take() {
            fabric.abandon(transfer);
        }
        for underway in self.underway.drain(..) {
            if let Underway::Transfer(transfer) = underway {
                fabric.abandon(transfer);
            }
        }
    }

    fn send(&mut self, fabric: &mut Fabric) {
        if let Some(packet) = self.replies.take() {
            fabric.request(self.address.peer, packet);
            fabric.push(self.address.peer);
        }
    }

    /// A transfer that fails does so at its origin too, which reports it.
    fn reap(&mut self, fabric: &mut Fabric) -> bool {
        let before = self.underway.len();
        while let Some(underway) = self.underway.front() {
            match *underway {
                Underway::Transfer(transfer) if fabric.take(transfer).is_none() => break,
                Underway::Transfer(_) => {}
                Underway::Confirmation(mark) => self.replies.add(&Reply::Confirmed(mark), 0),
            }
            self.underway.pop_front();
        }
        self.underway.len() < before
    }

    fn obey(
        &mut self,
        fabric: &mut Fabric,
        own: &mut Exposed,
        commands: &mut Reader,
    ) -> Option<Obeyed> {
        match commands.next()? {
            Command::Layout { runs, extent } => self.layout = Some(commands.layout(runs, extent)?),
            Command::Put(place) => self.put(fabric, own, place, commands)?,
            Command::Get(place) => self.get(fabric, own, place),
            Command::Update { place, at, len, change, fetches } => {
                let change = change.bind(&own.worker.process.kernels)?;
                let message;
                let operand = match change.operand_bytes(len) {
                    bytes @ ..=ENCLOSED_UPDATE_BYTES => commands.bytes(bytes)?,
                    bytes => {
                        message = self.receive_operand(fabric, bytes);
                        match &message {
                            Poll::Ready(Some(operand)) => operand,
                            Poll::Ready(None) => return Some(Obeyed::Yes),
                            Poll::Pending => return Some(Obeyed::NotYet),
                        }
                    }
                };
                let operand = Stream::Contiguous(operand.as_ptr().cast_mut());
                let bytes = at..at.checked_add(len).filter(|&end| end <= place.len)?;
                let site = self.locate(own, place);
                // SAFETY: the site holds the bytes, the operand is theirs, and so is any result.
                let apply = |site: &Site, result: Option<&Stream>| unsafe {
                    change.apply(own.worker, (site, bytes), &operand, result)
                };
                match site {
                    // SAFETY: the update fills its result.
                    _ if fetches => unsafe {
                        self.answer(site, len, |site, to| {
                            apply(site, Some(&Stream::Contiguous(to)))
                        })
                    },
                    Some(site) => apply(&site, None),
                    None => {}
                }
            }
            Command::Lock(sharing) => return Some(self.lock(own, sharing)),
            Command::Start if !own.posted.as_ref().is_some_and(|it| it.contains(&self.origin)) => {
                self.delay = Some(Delay::Post);
                return Some(Obeyed::NotYet);
            }
            Command::Start => {}
            Command::Unlock(_) | Command::Complete if self.has_transfers() => {
                return Some(Obeyed::NotYet);
            }
            Command::Unlock(sharing) => own.near.locks().epoch.unlock(self.origin, sharing),
            Command::Complete => _ = own.posted.as_mut().map(|it| it.remove(&self.origin)),
            Command::Confirm(mark) => {
                self.underway.push_back(Underway::Confirmation(mark));
                self.reap(fabric);
            }
        }
        Some(Obeyed::Yes)
    }

    /// `None` if the transfer has failed, which its origin reports.
    fn receive_operand(&mut self, fabric: &mut Fabric, len: usize) -> Poll<Option<Vec<u8>>> {
        let &mut (transfer, _) = self.operand.get_or_insert_with(|| {
            let mut room = Vec::<u8>::with_capacity(len);
            let span = Span::Contiguous { address: room.as_mut_ptr(), len };
            // SAFETY: the room is kept until the transfer has ended or been abandoned.
            (unsafe { fabric.receive(&self.address.pattern(PUT_TAG), span) }, room)
        });
        let Some(outcome) = fabric.take(transfer) else { return Poll::Pending };
        let is_whole = matches!(outcome, Outcome::Received(it) if it.len == len);
        Poll::Ready(self.operand.take().filter(|_| is_whole).map(|(_, mut room)| {
            // SAFETY: the message has filled it.
            unsafe { room.set_len(len) };
            room
        }))
    }

    fn lock(&mut self, own: &Exposed, sharing: Sharing) -> Obeyed {
        self.delay = own.near.locks().epoch.try_lock(self.origin, sharing).err().map(Delay::Lock);
        if self.delay.is_none() { Obeyed::Yes } else { Obeyed::NotYet }
    }

    fn put(
        &mut self,
        fabric: &mut Fabric,
        own: &Exposed,
        place: Place,
        commands: &mut Reader,
    ) -> Option<()> {
        let site = self.locate(own, place);
        if place.len <= ENCLOSED_BYTES {
            let data = commands.bytes(place.len)?;
            // SAFETY: the site holds that many bytes, which the program has exposed.
            site.inspect(|site| unsafe { site.data.unpack(0, data.as_ptr(), data.len()) });
            return Some(());
        }
        let span = site.map_or(Span::EMPTY, |site| site.data.span(0, place.len));
        // SAFETY: likewise, and the window is not closed before the transfer has ended.
        let receive = unsafe { fabric.receive(&self.address.pattern(PUT_TAG), span) };
        self.underway.push_back(Underway::Transfer(receive));
        Some(())
    }

    fn get(&mut self, fabric: &mut Fabric, own: &Exposed, place: Place) {
        let site = self.locate(own, place);
        if place.len <= ENCLOSED_BYTES {
            // SAFETY: the site holds that many bytes, and packing fills the room.
            return unsafe {
                self.answer(site, place.len, |it, to| it.data.pack(0, to, place.len))
            };
        }
        // A refusal must arrive before the empty message that ends the origin's wait.
        self.send(fabric);
        let span = site.map_or(Span::EMPTY, |site| site.data.span(0, place.len));
        let (peer, envelope) = (self.address.peer, self.address.envelope(GET_TAG));
        // SAFETY: the program has exposed it, and the window is not closed before the transfer ends.
        let send = unsafe { fabric.send(peer, &envelope, span, Mode::Standard) };
        self.underway.push_back(Underway::Transfer(send));
    }

    /// Replies with data, or with none if the place was refused.
    ///
    /// # Safety
    /// `write` fills `len` bytes at the address that it is given.
    unsafe fn answer(
        &mut self,
        site: Option<Site>,
        len: usize,
        write: impl FnOnce(&Site, *mut u8),
    ) {
        let Some(site) = site else { return self.replies.add(&Reply::Data { len: 0 }, 0) };
        self.replies.add(&Reply::Data { len }, len);
        // SAFETY: as the caller says.
        unsafe { self.replies.fill(len, |to| write(&site, to)) };
    }

    /// The memory of a place. If it is not all this rank's to offer, the origin is told so.
    fn locate<'a>(&mut self, own: &'a Exposed, place: Place) -> Option<Site<'a>> {
        let Place { offset, len, items } = place;
        let described = match items.zip(self.layout.as_ref()) {
            Some((count, datatype)) => Buffer { address: ptr::null_mut(), count, datatype },
            None => Buffer::of_bytes(ptr::null_mut(), len),
        };
        let fits = described.count.checked_mul(described.datatype.size()) >= Some(len);
        let Some(hull) = own.admit(offset, described.count, described.datatype).filter(|_| fits)
        else {
            self.replies.add(&Reply::Refused(own.objection(self.origin, offset, len)), 0);
            return None;
        };
        let data = Buffer { address: own.near.at(offset), ..described }.stream();
        Some(Site { data, hull, locks: &own.near.locks().ranges })
    }
}
