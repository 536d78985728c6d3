//! What an origin has asked of one target, and what is still unanswered.
//!
//! Commands gather in a packet until the origin synchronises or makes progress, so a short put and
//! its flush are one message and one answer. A *position* counts the bytes that the commands so far
//! could make either side hold. It both numbers them and bounds them.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Instant;

use ripstop_fabric::{Envelope, Error as Failure, Fabric, Mode, Outcome, Pattern, Span, Transfer};

use super::update::{Change, PIECE_BYTES};
use super::wire::{
    Command, Delay, Draft, ENCLOSED_BYTES, ENCLOSED_UPDATE_BYTES, GET_TAG, Head, PUT_TAG, Place,
    Reader, Reply,
};
use crate::buffer::Stream;
use crate::datatype::Datatype;
use crate::{Error, ErrorKind, Result};

/// What any command counts as, and one that has a message beside it.
const COMMAND_BYTES: usize = 64;
const TRANSFER_BYTES: usize = 4 << 10;

/// How the messages between this rank and one other member are addressed.
#[derive(Clone, Copy)]
pub(super) struct Address {
    /// Its job rank.
    pub(super) peer: usize,
    pub(super) to: Envelope,
    pub(super) from: Pattern,
}

pub(super) struct Outbound {
    address: Address,
    draft: Draft,
    /// How far the position may run ahead of what is confirmed.
    credit: u64,
    /// The positions after the latest command; the latest that has no answer of its own; the latest
    /// request for confirmation; and the latest that has been confirmed.
    issued: u64,
    written: u64,
    asked: u64,
    confirmed: u64,
    fetches: VecDeque<Fetch>,
    /// The messages of long data, each after its command's position.
    transfers: VecDeque<(u64, Transfer)>,
    /// The one that the target has been told last.
    layout: Option<Datatype>,
    /// The target's posts that no start has matched.
    pub(super) posts: usize,
    pub(super) delay: Option<Delay>,
    /// Why the target refused a command, until the program has been told.
    pub(super) refusal: Option<Error>,
    /// What has gone wrong, and since when, while news of a death could explain it better.
    pub(super) symptom: Option<(Error, Instant)>,
    /// Whether the target has dropped the window, as it may when any member has died.
    pub(super) is_gone: bool,
    /// Why nothing will be answered any more.
    pub(super) failure: Option<Error>,
    /// Whether that has cost commands, and the program has not been told.
    has_lost_commands: bool,
}

/// Where the data of a reply goes.
struct Fetch {
    position: u64,
    into: Stream,
    bytes: Range<usize>,
}

/// How far a wait needs the commands to have got.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    /// Those up to here have let go of the origin's buffers.
    released: u64,
    /// Those up to here have been carried out.
    confirmed: u64,
}

impl Address {
    pub(super) fn envelope(&self, tag: u64) -> Envelope {
        Envelope { tag, ..self.to }
    }

    pub(super) fn pattern(&self, tag: u64) -> Pattern {
        Pattern { tag: Some(tag), ..self.from }
    }
}

/// Issuing commands.
impl Outbound {
    pub(super) fn new(window: u64, address: Address, credit: usize) -> Self {
        Self {
            address,
            draft: Draft::new(Head { window, holds_replies: false }),
            credit: credit as u64,
            issued: 0,
            written: 0,
            asked: 0,
            confirmed: 0,
            fetches: VecDeque::new(),
            transfers: VecDeque::new(),
            layout: None,
            posts: 0,
            delay: None,
            refusal: None,
            symptom: None,
            is_gone: false,
            failure: None,
            has_lost_commands: false,
        }
    }

    /// Adds a command that has no data.
    pub(super) fn order(&mut self, command: Command) {
        self.add(command, 0);
        self.written = self.issued;
    }

    /// Sends a command that no flush will wait for.
    pub(super) fn tell(&mut self, fabric: &mut Fabric, command: Command) {
        self.draft.add(&command, 0);
        self.send(fabric);
    }

    /// Has later places refer to `datatype`.
    pub(super) fn describe(&mut self, datatype: &Datatype) {
        if !self.layout.as_ref().is_some_and(|known| known.is_same(datatype)) {
            let before = self.draft.len();
            self.draft.add_layout(datatype);
            self.issued += (self.draft.len() - before) as u64;
            self.layout = Some(datatype.clone());
        }
    }

    /// # Safety
    /// `data` holds the place's length, and stays unchanged until the command has released it.
    pub(super) unsafe fn put(&mut self, fabric: &mut Fabric, place: Place, data: &Stream) {
        if place.len <= ENCLOSED_BYTES {
            self.add(Command::Put(place), place.len);
            self.written = self.issued;
            // SAFETY: as the caller says.
            return unsafe { self.draft.enclose(data, 0, place.len) };
        }
        // SAFETY: as the caller says.
        unsafe { self.order_with_message(fabric, Command::Put(place), data.span(0, place.len)) }
    }

    /// # Safety
    /// `data` stays unchanged until the command has released it.
    unsafe fn order_with_message(&mut self, fabric: &mut Fabric, command: Command, data: Span) {
        self.issued += TRANSFER_BYTES as u64;
        self.order(command);
        // Asking now spares the flush a message of its own.
        self.ask();
        self.queue(fabric);
        let (Address { peer, .. }, envelope) = (self.address, self.address.envelope(PUT_TAG));
        // SAFETY: as the caller says.
        let send = unsafe { fabric.send(peer, &envelope, data, Mode::Standard) };
        self.transfers.push_back((self.issued, send));
    }

    /// # Safety
    /// `into` has room for the place's length, and is lent until the command has released it.
    pub(super) unsafe fn get(&mut self, fabric: &mut Fabric, place: Place, into: &Stream) {
        if place.len <= ENCLOSED_BYTES {
            self.add(Command::Get(place), 0);
            return self.expect(into, 0..place.len);
        }
        self.issued += TRANSFER_BYTES as u64;
        self.add(Command::Get(place), 0);
        // SAFETY: as the caller says.
        let receive =
            unsafe { fabric.receive(&self.address.pattern(GET_TAG), into.span(0, place.len)) };
        self.transfers.push_back((self.issued, receive));
        self.send(fabric);
    }

    /// The most of an update that is one command. The target holds that much of an operand at once.
    pub(super) fn longest_update(&self, fetches: bool) -> usize {
        let pieces = if fetches { 0 } else { self.credit as usize / 4 / PIECE_BYTES };
        ENCLOSED_UPDATE_BYTES.max(pieces * PIECE_BYTES)
    }

    /// Changes these bytes of the place's stream, which are at most the
    /// [longest](Self::longest_update).
    ///
    /// # Safety
    /// Both streams hold them, and are lent until the command has released them.
    pub(super) unsafe fn update(
        &mut self,
        fabric: &mut Fabric,
        (place, bytes): (Place, Range<usize>),
        change: Change,
        operand: &Stream,
        result: Option<&Stream>,
    ) {
        let (at, len, fetches) = (bytes.start, bytes.len(), result.is_some());
        let enclosed = change.operand_bytes(len);
        let command = Command::Update { place, at, len, change: change.into(), fetches };
        if enclosed > ENCLOSED_UPDATE_BYTES {
            // SAFETY: as the caller says.
            return unsafe { self.order_with_message(fabric, command, operand.span(at, len)) };
        }
        self.add(command, enclosed);
        if enclosed > 0 {
            // SAFETY: as the caller says.
            unsafe { self.draft.enclose(operand, at, enclosed) };
        }
        match result {
            Some(result) => self.expect(result, bytes),
            None => self.written = self.issued,
        }
    }

    /// Sends what has gathered if that is much, and says what to wait for if credit has run out.
    pub(super) fn pace(&mut self, fabric: &mut Fabric) -> Option<Mark> {
        if self.issued - self.asked >= self.credit / 4 {
            self.ask();
            self.send(fabric);
        } else if self.draft.len() >= ENCLOSED_BYTES {
            self.send(fabric);
        }
        let needed = self.issued.saturating_sub(self.credit);
        (self.confirmed < needed).then_some(Mark { released: 0, confirmed: needed })
    }

    /// The mark at which all commands so far have released their buffers.
    pub(super) fn mark_release(&self) -> Mark {
        Mark { released: self.issued, confirmed: 0 }
    }

    /// The mark at which all commands so far have been carried out. It asks to be told of that.
    pub(super) fn mark_completion(&mut self) -> Mark {
        if self.written > self.asked {
            self.ask();
        }
        Mark { released: self.issued, confirmed: self.written }
    }

    /// Sends what has gathered, and says whether that was anything.
    pub(super) fn send(&mut self, fabric: &mut Fabric) -> bool {
        let has_any = self.queue(fabric);
        if has_any {
            fabric.push(self.address.peer);
        }
        has_any
    }

    fn queue(&mut self, fabric: &mut Fabric) -> bool {
        self.draft.take().map(|packet| fabric.request(self.address.peer, packet)).is_some()
    }

    fn add(&mut self, command: Command, following: usize) {
        self.draft.add(&command, following);
        self.issued += (COMMAND_BYTES + following) as u64;
    }

    fn expect(&mut self, into: &Stream, bytes: Range<usize>) {
        self.issued += bytes.len() as u64;
        self.fetches.push_back(Fetch { position: self.issued, into: into.clone(), bytes });
    }

    fn ask(&mut self) {
        self.draft.add(&Command::Confirm(self.issued), 0);
        self.asked = self.issued;
    }
}

/// Hearing of them.
impl Outbound {
    pub(super) fn has_reached(&self, Mark { released, confirmed }: Mark) -> bool {
        self.confirmed >= confirmed
            && self.symptom.is_none()
            && self.fetches.front().is_none_or(|fetch| fetch.position > released)
            && self.transfers.front().is_none_or(|&(position, _)| position > released)
    }

    /// Whether a flush would have nothing to wait for or to report.
    pub(super) fn is_flushed(&self) -> bool {
        self.refusal.is_none()
            && !self.has_lost_commands
            && self.has_reached(Mark { released: self.issued, confirmed: self.written })
    }

    /// Whether a reply or a message may yet touch one of the program's buffers.
    pub(super) fn holds_buffers(&self) -> bool {
        !self.fetches.is_empty() || !self.transfers.is_empty()
    }

    /// Whether [`advance`](Self::advance) has anything to do.
    pub(super) fn is_busy(&self) -> bool {
        self.draft.len() > 0 || !self.transfers.is_empty()
    }

    /// Says whether anything moved.
    pub(super) fn advance(&mut self, fabric: &mut Fabric) -> bool {
        let mut moved = self.send(fabric);
        while let Some(outcome) = self.transfers.front().and_then(|it| fabric.take(it.1)) {
            self.transfers.pop_front();
            if let Outcome::Failed(failure) = outcome {
                self.note_symptom(failure);
            }
            moved = true;
        }
        moved
    }

    /// Takes in a packet of replies. `None` if it is unreadable.
    pub(super) fn hear(&mut self, mut replies: Reader) -> Option<()> {
        while !replies.0.is_empty() && self.failure.is_none() {
            match replies.next()? {
                Reply::Data { len } => {
                    let Fetch { into, bytes, .. } = self.fetches.pop_front()?;
                    let data = replies.bytes(len).filter(|_| len <= bytes.len())?;
                    // SAFETY: the buffer has been lent until now, and holds these bytes.
                    unsafe { into.unpack(bytes.start, data.as_ptr(), len) };
                }
                Reply::Confirmed(position) => self.confirmed = position,
                Reply::Refused(text) => {
                    self.refusal.get_or_insert(Error::new(ErrorKind::Range, text));
                }
                Reply::Delayed(delay) => self.delay = delay,
                Reply::Posted => self.posts += 1,
                Reply::Gone => {
                    let text = format!("rank {} has dropped the window", self.address.peer);
                    self.symptom = Some((Error::new(ErrorKind::Epoch, text), Instant::now()));
                    self.is_gone = true;
                }
            }
        }
        Some(())
    }

    pub(super) fn note_symptom(&mut self, failure: Failure) {
        self.symptom.get_or_insert_with(|| (failure.into(), Instant::now()));
    }

    /// Gives up for good. Nothing touches the program's buffers afterwards.
    pub(super) fn fail(&mut self, fabric: &mut Fabric, error: &Error) {
        self.failure.get_or_insert_with(|| error.clone());
        self.has_lost_commands = !self.is_flushed();
        (self.confirmed, self.refusal, self.symptom) = (self.issued, None, None);
        self.transfers.drain(..).for_each(|(_, transfer)| fabric.abandon(transfer));
        self.fetches.clear();
        self.draft.take();
    }

    /// Fails if it has [given up](Self::fail). A flush of all targets then passes over this one.
    pub(super) fn report_failure(&mut self) -> Result<()> {
        self.has_lost_commands = false;
        self.failure.clone().map_or(Ok(()), Err)
    }
}
