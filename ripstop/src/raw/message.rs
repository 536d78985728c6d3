//! Messages from one rank to another.

use ripstop_fabric::{Envelope, Fabric, Mode, Pattern, Span};

use super::{Buffer, Communicator, Engine, Pending, Recipe, Request, Status, Stream};
use crate::Result;
use crate::engine::State;
use crate::inspect::Subject;
use crate::watch::Need;

/// When a send may complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendMode {
    /// When its buffer is free again, which may or may not be before it is received.
    Standard,
    /// When a receive has matched it.
    Synchronous,
    /// At once, having been copied; see [`Engine::allow_buffered`].
    Buffered,
}

/// Whom a receive or probe listens to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// One rank; of the remote group, on an intercommunicator.
    Rank(usize),
    /// Any rank.
    Any,
    /// No rank: it completes at once with no data.
    Nobody,
}

/// A message that a probe has taken out of matching.
#[must_use]
pub struct Claimed {
    engine: &'static Engine,
    message: Option<ripstop_fabric::Claimed>,
}

/// A destination of `None` is nobody: the send completes at once. A tag of `None` is any tag.
impl Communicator {
    /// Starts a send.
    ///
    /// # Safety
    /// See [the module](super).
    #[inline(always)]
    pub unsafe fn start_send(
        &self,
        buffer: Buffer<'_>,
        to: Option<usize>,
        tag: u32,
        mode: SendMode,
    ) -> Result<Request> {
        // SAFETY: the buffer is lent until the request completes.
        let pending = unsafe { self.begin_send(buffer, to, tag, mode) }?;
        Ok(Request::new(self.engine(), pending))
    }

    /// Sends, and waits until the buffer is free.
    ///
    /// # Safety
    /// See [the module](super).
    #[inline(always)]
    pub unsafe fn send(
        &self,
        buffer: Buffer<'_>,
        to: Option<usize>,
        tag: u32,
        mode: SendMode,
    ) -> Result<()> {
        // SAFETY: the buffer is lent until the wait has ended.
        match unsafe { self.begin_send(buffer, to, tag, mode) }? {
            Pending::Complete => Ok(()),
            pending => Request::new(self.engine(), pending).wait().map(drop),
        }
    }

    /// Starts a receive. A blocking receive is this and [`Request::wait`].
    ///
    /// # Safety
    /// See [the module](super).
    #[inline(always)]
    pub unsafe fn start_receive(
        &self,
        buffer: Buffer<'_>,
        from: Source,
        tag: Option<u32>,
    ) -> Result<Request> {
        // SAFETY: the buffer is lent until the request completes.
        let pending = unsafe {
            match self.engine().inspects() && from != Source::Nobody {
                true => self.post_receive_inspected(buffer, from, tag),
                false => self.post_receive(buffer.span(), buffer.bytes(), from, tag),
            }
        };
        Ok(Request::new(self.engine(), pending?))
    }

    /// Starts sending a copy of `buffer`, which is free at once and can be received into.
    ///
    /// # Safety
    /// `buffer` is readable during the call.
    pub unsafe fn start_send_copy(
        &self,
        buffer: Buffer<'_>,
        to: Option<usize>,
        tag: u32,
    ) -> Result<Request> {
        let Some(to) = to else { return Ok(Request::new(self.engine(), Pending::Complete)) };
        // SAFETY: the caller vouches for the buffer.
        let copy = unsafe { super::buffered::copy(&buffer.stream(), buffer.bytes(), None) };
        let state = &mut *self.engine().lock();
        let (peer, envelope) = self.address(state, to, tag)?;
        // SAFETY: the span owns its bytes.
        let transfer = unsafe { state.fabric.send(peer, &envelope, copy, Mode::Standard) };
        Ok(Request::new(self.engine(), Pending::Send(transfer)))
    }

    /// Prepares a send to be [started](Request::start) many times.
    pub fn prepare_send(
        &self,
        buffer: Buffer<'_>,
        to: Option<usize>,
        tag: u32,
        mode: SendMode,
    ) -> Result<Request> {
        to.map(|to| self.peer(to)).transpose()?;
        let (data, len) = (buffer.stream(), buffer.bytes());
        let outgoing = Outgoing { communicator: self.clone(), data, len, to, tag, mode };
        Request::persistent(self.engine(), Recipe::Send(outgoing), || {
            Subject::send(self, buffer, to)
        })
    }

    /// Prepares a receive to be [started](Request::start) many times.
    pub fn prepare_receive(
        &self,
        buffer: Buffer<'_>,
        from: Source,
        tag: Option<u32>,
    ) -> Result<Request> {
        self.pattern(from, tag)?;
        let (data, len) = (buffer.stream(), buffer.bytes());
        let incoming = Incoming { communicator: self.clone(), data, len, from, tag };
        let subject = || Ok(Subject::receive(Some(self), buffer, from));
        Request::persistent(self.engine(), Recipe::Receive(incoming), subject)
    }

    /// Waits for a matching message and describes it, without receiving it.
    pub fn probe(&self, from: Source, tag: Option<u32>) -> Result<Status> {
        let Some(pattern) = self.pattern(from, tag)? else { return Ok(Status::NOBODY) };
        let found =
            |state: &mut State| self.look(state, &pattern, |it| it.probe(&pattern)).transpose();
        Ok(Status::of(&self.engine().wait(|| Need::Probe(pattern), found)??))
    }

    /// Like [`probe`](Self::probe), but gives `None` instead of waiting.
    pub fn try_probe(&self, from: Source, tag: Option<u32>) -> Result<Option<Status>> {
        let Some(pattern) = self.pattern(from, tag)? else { return Ok(Some(Status::NOBODY)) };
        self.engine().progress()?;
        let found = self.look(&mut self.engine().lock(), &pattern, |it| it.probe(&pattern))?;
        Ok(found.as_ref().map(Status::of))
    }

    /// Waits for a matching message and reserves it, so that no other receive can take it.
    pub fn claim(&self, from: Source, tag: Option<u32>) -> Result<(Claimed, Status)> {
        let engine = self.engine();
        let Some(pattern) = self.pattern(from, tag)? else {
            return Ok((Claimed::from_nobody(engine), Status::NOBODY));
        };
        let found =
            |state: &mut State| self.look(state, &pattern, |it| it.claim(&pattern)).transpose();
        let (message, delivery) = engine.wait(|| Need::Probe(pattern), found)??;
        Ok((Claimed { engine, message: Some(message) }, Status::of(&delivery)))
    }

    /// Like [`claim`](Self::claim), but gives `None` instead of waiting.
    pub fn try_claim(&self, from: Source, tag: Option<u32>) -> Result<Option<(Claimed, Status)>> {
        let engine = self.engine();
        let Some(pattern) = self.pattern(from, tag)? else {
            return self.claim(from, tag).map(Some);
        };
        engine.progress()?;
        let found = self.look(&mut engine.lock(), &pattern, |it| it.claim(&pattern))?;
        Ok(found.map(|(message, delivery)| {
            (Claimed { engine, message: Some(message) }, Status::of(&delivery))
        }))
    }

    #[inline(always)]
    unsafe fn begin_send(
        &self,
        buffer: Buffer<'_>,
        to: Option<usize>,
        tag: u32,
        mode: SendMode,
    ) -> Result<Pending> {
        // SAFETY: the caller lends the buffer.
        unsafe {
            match self.engine().inspects() {
                true => self.post_send_inspected(buffer, to, tag, mode),
                false => self.post_send(&buffer.stream(), buffer.bytes(), to, tag, mode),
            }
        }
    }

    #[cold]
    #[inline(never)]
    unsafe fn post_send_inspected(
        &self,
        buffer: Buffer<'_>,
        to: Option<usize>,
        tag: u32,
        mode: SendMode,
    ) -> Result<Pending> {
        let (engine, subject) = (self.engine(), Subject::send(self, buffer, to)?);
        // SAFETY: the caller lends the buffer.
        unsafe {
            let post = || self.post_send(&buffer.stream(), buffer.bytes(), to, tag, mode);
            engine.inspect(subject, || Ok(Request::new(engine, post()?)))
        }
    }

    #[cold]
    #[inline(never)]
    unsafe fn post_receive_inspected(
        &self,
        buffer: Buffer<'_>,
        from: Source,
        tag: Option<u32>,
    ) -> Result<Pending> {
        let (engine, subject) = (self.engine(), Subject::receive(Some(self), buffer, from));
        // SAFETY: the caller lends the buffer.
        unsafe {
            let post = || self.post_receive(buffer.span(), buffer.bytes(), from, tag);
            engine.inspect(subject, || Ok(Request::new(engine, post()?)))
        }
    }

    #[inline(always)]
    unsafe fn post_send(
        &self,
        data: &Stream,
        len: usize,
        to: Option<usize>,
        tag: u32,
        mode: SendMode,
    ) -> Result<Pending> {
        let Some(to) = to else { return Ok(Pending::Complete) };
        let state = &mut *self.engine().lock();
        let (peer, envelope) = self.address(state, to, tag)?;
        // SAFETY: the caller lends `len` bytes of `data` until the transfer ends.
        unsafe {
            let mode = match (mode, data) {
                (SendMode::Standard, &Stream::Contiguous(address))
                    if state.fabric.try_send(peer, &envelope, address, len) =>
                {
                    return Ok(Pending::Complete);
                }
                (SendMode::Standard, _) => Mode::Standard,
                (SendMode::Synchronous, _) => Mode::Synchronous,
                (SendMode::Buffered, _) => {
                    state.send_buffered(peer, &envelope, data, len)?;
                    return Ok(Pending::Complete);
                }
            };
            Ok(Pending::Send(state.fabric.send(peer, &envelope, data.span(0, len), mode)))
        }
    }

    #[inline(always)]
    unsafe fn post_receive(
        &self,
        into: Span,
        capacity: usize,
        from: Source,
        tag: Option<u32>,
    ) -> Result<Pending> {
        let Some(pattern) = self.pattern(from, tag)? else { return Ok(Pending::FromNobody) };
        // SAFETY: the caller lends the span until the transfer ends.
        let transfer = unsafe { self.engine().lock().fabric.receive(&pattern, into) };
        Ok(Pending::Receive { transfer, capacity })
    }

    /// What `find` finds; or, if that is nothing, any death or revocation that may be the reason.
    fn look<T>(
        &self,
        state: &mut State,
        pattern: &Pattern,
        find: impl FnOnce(&mut Fabric) -> Option<T>,
    ) -> Result<Option<T>> {
        match find(&mut state.fabric) {
            None => state.recovery.check_senders(&state.seats[self.seat()], pattern).map(|()| None),
            found => Ok(found),
        }
    }

    /// The job rank of `to`, and the envelope that it will match.
    #[inline(always)]
    fn address(&self, state: &State, to: usize, tag: u32) -> Result<(usize, Envelope)> {
        let peer = self.peer(to)?;
        let context = state.seats[self.seat()].message_context(self.first_peer() + to)?;
        Ok((peer, Envelope { context, source: self.rank() as u32, tag: tag.into(), stamp: 0 }))
    }

    #[inline(always)]
    fn pattern(&self, from: Source, tag: Option<u32>) -> Result<Option<Pattern>> {
        let (source, peer) = match from {
            Source::Rank(rank) => (Some(rank as u32), Some(self.peer(rank)?)),
            Source::Any => (None, None),
            Source::Nobody => return Ok(None),
        };
        Ok(Some(Pattern { context: self.inbox(), source, tag: tag.map(u64::from), peer }))
    }
}

impl Claimed {
    /// What a probe of [`Source::Nobody`] claims.
    pub fn from_nobody(engine: &'static Engine) -> Self {
        Self { engine, message: None }
    }

    /// Starts receiving the message.
    ///
    /// # Safety
    /// See [the module](super).
    pub unsafe fn start_receive(self, buffer: Buffer<'_>) -> Result<Request> {
        let Some(message) = self.message else {
            return Ok(Request::new(self.engine, Pending::FromNobody));
        };
        let (engine, capacity) = (self.engine, buffer.bytes());
        let start = || {
            // SAFETY: the buffer is lent until the request completes.
            let transfer = unsafe { engine.lock().fabric.receive_claimed(message, buffer.span()) };
            Ok(Request::new(engine, Pending::Receive { transfer, capacity }))
        };
        if !engine.inspects() {
            return start();
        }
        // SAFETY: likewise.
        let pending = unsafe { engine.inspect(Subject::receive(None, buffer, Source::Any), start) };
        Ok(Request::new(engine, pending?))
    }
}

/// The arguments of a persistent send.
pub(crate) struct Outgoing {
    communicator: Communicator,
    data: Stream,
    len: usize,
    to: Option<usize>,
    tag: u32,
    mode: SendMode,
}

impl Outgoing {
    pub(super) unsafe fn start(&self) -> Result<Pending> {
        // SAFETY: the caller lends the buffer again.
        unsafe { self.communicator.post_send(&self.data, self.len, self.to, self.tag, self.mode) }
    }
}

/// The arguments of a persistent receive.
pub(crate) struct Incoming {
    communicator: Communicator,
    data: Stream,
    len: usize,
    from: Source,
    tag: Option<u32>,
}

impl Incoming {
    pub(super) unsafe fn start(&self) -> Result<Pending> {
        let into = self.data.span(0, self.len);
        // SAFETY: the caller lends the buffer again.
        unsafe { self.communicator.post_receive(into, self.len, self.from, self.tag) }
    }
}
