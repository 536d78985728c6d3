//! Messages from one rank to another.

use ripstop_fabric::{Delivery, Fabric};

use crate::Result;
use crate::buffer::Buffer;
use crate::engine::{Communicator, Engine};
use crate::message::{self, ReceiveBuffer, SendBuffer, SendMode, Source};
use crate::observer::Subject;
use crate::request::{Pending, Request, Status};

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
        let engine = self.engine();
        if engine.observers.inspect_calls() {
            // SAFETY: the buffer is lent until the request completes.
            return Ok(engine.request(unsafe { self.start_send_inspected(buffer, to, tag, mode) }?));
        }
        // SAFETY: likewise.
        let data = unsafe { SendBuffer::new(buffer) };
        Ok(engine.request(message::send(&self.inner, &data, to, tag, mode, &engine.allowance)?))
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
        unsafe { self.start_send(buffer, to, tag, mode) }?.wait().map(drop)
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
        if self.engine().observers.inspect_calls() && from != Source::Nobody {
            // SAFETY: the buffer is lent until the request completes.
            let pending = unsafe { self.start_receive_inspected(buffer, from, tag) }?;
            return Ok(self.engine().request(pending));
        }
        // SAFETY: likewise.
        let into = unsafe { ReceiveBuffer::new(buffer) };
        Ok(self.engine().request(message::receive(&self.inner, &into, from, tag)?))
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
        // SAFETY: it is only copied, here.
        let data = unsafe { SendBuffer::new(buffer) };
        Ok(self.engine().request(message::send_copy(&self.inner, &data, to, tag)?))
    }

    /// Prepares a send to be [started](Request::start) many times.
    pub fn prepare_send(
        &self,
        buffer: Buffer<'_>,
        to: Option<usize>,
        tag: u32,
        mode: SendMode,
    ) -> Result<Request> {
        let (engine, on) = (self.engine(), self.inner.clone());
        to.map(|to| on.peer(to)).transpose()?;
        // SAFETY: both are used only while the request is active, and whoever starts it lends them.
        let (data, subject) =
            unsafe { (SendBuffer::new(buffer), || Subject::send(&self.inner, buffer, to)) };
        engine.persistent(subject, move || {
            message::send(&on, &data, to, tag, mode, &engine.allowance)
        })
    }

    /// Prepares a receive to be [started](Request::start) many times.
    pub fn prepare_receive(
        &self,
        buffer: Buffer<'_>,
        from: Source,
        tag: Option<u32>,
    ) -> Result<Request> {
        let on = self.inner.clone();
        message::pattern(&on, from, tag)?;
        // SAFETY: both are used only while the request is active, and whoever starts it lends them.
        let (into, subject) = unsafe {
            (ReceiveBuffer::new(buffer), || Ok(Subject::receive(Some(&self.inner), buffer, from)))
        };
        self.engine().persistent(subject, move || message::receive(&on, &into, from, tag))
    }

    /// Waits for a matching message and describes it, without receiving it.
    pub fn probe(&self, from: Source, tag: Option<u32>) -> Result<Status> {
        let Some(pattern) = message::pattern(&self.inner, from, tag)? else {
            return Ok(Status::NOBODY);
        };
        Ok(Status::of(&message::probe(&self.inner, pattern, message::peek)?))
    }

    /// Like [`probe`](Self::probe), but gives `None` instead of waiting.
    pub fn try_probe(&self, from: Source, tag: Option<u32>) -> Result<Option<Status>> {
        let Some(pattern) = message::pattern(&self.inner, from, tag)? else {
            return Ok(Some(Status::NOBODY));
        };
        Ok(message::try_probe(&self.inner, pattern, message::peek)?.as_ref().map(Status::of))
    }

    /// Waits for a matching message and reserves it, so that no other receive can take it.
    pub fn claim(&self, from: Source, tag: Option<u32>) -> Result<(Claimed, Status)> {
        let Some(pattern) = message::pattern(&self.inner, from, tag)? else {
            return Ok((Claimed::from_nobody(self.engine()), Status::NOBODY));
        };
        Ok(self.claimed(message::probe(&self.inner, pattern, Fabric::claim)?))
    }

    /// Like [`claim`](Self::claim), but gives `None` instead of waiting.
    pub fn try_claim(&self, from: Source, tag: Option<u32>) -> Result<Option<(Claimed, Status)>> {
        let Some(pattern) = message::pattern(&self.inner, from, tag)? else {
            return self.claim(from, tag).map(Some);
        };
        Ok(message::try_probe(&self.inner, pattern, Fabric::claim)?.map(|it| self.claimed(it)))
    }

    fn claimed(&self, found: (ripstop_fabric::Claimed, Delivery)) -> (Claimed, Status) {
        (Claimed { engine: self.engine(), message: Some(found.0) }, Status::of(&found.1))
    }

    #[cold]
    unsafe fn start_send_inspected(
        &self,
        buffer: Buffer<'_>,
        to: Option<usize>,
        tag: u32,
        mode: SendMode,
    ) -> Result<Pending> {
        let (engine, on) = (self.engine(), &self.inner);
        // SAFETY: the caller lends the buffer until the request completes.
        let (data, subject) = unsafe { (SendBuffer::new(buffer), Subject::send(on, buffer, to)?) };
        engine.inspect(subject, || message::send(on, &data, to, tag, mode, &engine.allowance))
    }

    #[cold]
    unsafe fn start_receive_inspected(
        &self,
        buffer: Buffer<'_>,
        from: Source,
        tag: Option<u32>,
    ) -> Result<Pending> {
        let on = &self.inner;
        // SAFETY: the caller lends the buffer until the request completes.
        let (into, subject) =
            unsafe { (ReceiveBuffer::new(buffer), Subject::receive(Some(on), buffer, from)) };
        self.engine().inspect(subject, || message::receive(on, &into, from, tag))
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
        let Self { engine, message } = self;
        let Some(message) = message else { return Ok(engine.request(Pending::FromNobody)) };
        // SAFETY: the buffer is lent until the request completes.
        let (into, subject) =
            unsafe { (ReceiveBuffer::new(buffer), || Subject::receive(None, buffer, Source::Any)) };
        let start = || Ok(message::receive_claimed(engine.worker, &into, message));
        let pending = match engine.observers.inspect_calls() {
            true => engine.inspect(subject(), start),
            false => start(),
        };
        Ok(engine.request(pending?))
    }
}
