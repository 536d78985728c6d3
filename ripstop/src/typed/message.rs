//! Choosing and describing messages.

use super::{Call, Communicator, Data, data, scope};
use crate::Result;
use crate::raw::{self, Source};

/// Stands for any rank or any tag, in a receive or a probe.
///
/// ```
/// # use ripstop::Any;
/// # let world = ripstop::init()?;
/// # world.send(&[1.5], world.rank(), 7)?;
/// let status = world.receive(&mut [0.0], Any, Any)?;
/// assert_eq!(status.tag, 7);
/// # Ok::<(), ripstop::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Any;

/// Which messages to accept: those of one rank or tag, or [`Any`].
pub trait Filter<T>: Only<T> {}

impl<T> Filter<T> for Any {}
impl Filter<usize> for usize {}
impl Filter<u32> for u32 {}

/// Seals [`Filter`].
pub trait Only<T> {
    /// The one value that is accepted, if there is only one.
    fn only(self) -> Option<T>;
}

impl<T> Only<T> for Any {
    #[inline]
    fn only(self) -> Option<T> {
        None
    }
}

impl Only<usize> for usize {
    #[inline]
    fn only(self) -> Option<usize> {
        Some(self)
    }
}

impl Only<u32> for u32 {
    #[inline]
    fn only(self) -> Option<u32> {
        Some(self)
    }
}

#[inline]
pub(super) fn source(from: impl Filter<usize>) -> Source {
    from.only().map_or(Source::Any, Source::Rank)
}

/// A message that was received or probed for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The rank that sent it.
    pub source: usize,
    /// The tag that it was sent with.
    pub tag: u32,
    /// How many items it has.
    pub len: usize,
}

impl Status {
    /// `None` if there was no message.
    #[inline]
    pub(super) fn of<T: Data>(status: raw::Status) -> Result<Option<Self>> {
        let Some((source, tag)) = status.envelope else { return Ok(None) };
        Ok(Some(Self { source, tag, len: data::items_in::<T>(status.bytes)? }))
    }
}

#[inline]
fn arrived(status: Option<Status>) -> Status {
    status.expect("a receive or probe that succeeds has found a message")
}

/// Messages between two ranks. Those with the same tag arrive in the order sent.
impl Communicator {
    /// Sends `data`, and returns when it may be changed again. A long message waits for its
    /// receive, so two ranks that both send first want [`send_receive`](Self::send_receive).
    ///
    /// ```
    /// # let world = ripstop::init()?;
    /// # let (to, from) = (world.rank(), world.rank());
    /// world.send(&[1, 2, 3], to, 0)?;
    ///
    /// let mut numbers = [0; 8];
    /// let status = world.receive(&mut numbers, from, 0)?;
    /// assert_eq!(numbers[..status.len], [1, 2, 3]);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    #[inline]
    pub fn send<T: Data>(&self, data: &[T], to: usize, tag: u32) -> Result<()> {
        self.run(Call::send(data, to, tag)).map(drop)
    }

    /// Waits for a message, which may be shorter than `data`. See [`send`](Self::send).
    #[inline]
    pub fn receive<T: Data>(
        &self,
        data: &mut [T],
        from: impl Filter<usize>,
        tag: impl Filter<u32>,
    ) -> Result<Status> {
        Ok(arrived(self.run(Call::receive(data, from, tag))?.status))
    }

    /// Receives a message of any length. No other thread can take it meanwhile.
    ///
    /// ```
    /// # let world = ripstop::init()?;
    /// world.send(b"hello", world.rank(), 0)?;
    /// let (text, _) = world.receive_vec::<u8>(ripstop::Any, 0)?;
    /// assert_eq!(text, b"hello");
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn receive_vec<T: Data>(
        &self,
        from: impl Filter<usize>,
        tag: impl Filter<u32>,
    ) -> Result<(Vec<T>, Status)> {
        let (message, found) = self.0.claim(source(from), tag.only())?;
        let status = Status::of::<T>(found).map(arrived);
        // A message of another type is still taken, so that its sender is not left waiting.
        let len = status.as_ref().map_or(0, |status| status.len);
        let mut items = bytemuck::zeroed_vec::<T>(len);
        let address = items.as_mut_ptr();
        // SAFETY: the vector holds `len` items, and is not touched until the wait has ended.
        let (received, valid) = unsafe {
            let request = message.start_receive(data::buffer(address, len));
            let received = request.and_then(|mut request| request.wait());
            (received, data::validate::<T>(address.cast(), len))
        };
        let status = status?;
        received.and(valid).map(|()| (items, status))
    }

    /// Sends and receives at once, so that a ring of ranks cannot deadlock.
    ///
    /// ```
    /// # let world = ripstop::init()?;
    /// let (rank, size) = (world.rank(), world.size());
    /// let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    /// let mut token = [0];
    /// world.send_receive(&[rank], next, &mut token, previous, 0)?;
    /// assert_eq!(token, [previous]);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn send_receive<T: Data>(
        &self,
        input: &[T],
        to: usize,
        output: &mut [T],
        from: impl Filter<usize>,
        tag: u32,
    ) -> Result<Status> {
        scope(|scope| {
            let receive = self.start(scope, Call::receive(output, from, tag))?;
            self.send(input, to, tag)?;
            Ok(arrived(receive.wait()?.status))
        })
    }

    /// Waits for a message of `T`s and describes it, without receiving it.
    ///
    /// ```
    /// # let world = ripstop::init()?;
    /// assert_eq!(world.try_probe::<f32>(ripstop::Any, 0)?, None);
    /// world.send(&[0.5_f32; 3], world.rank(), 0)?;
    /// assert_eq!(world.probe::<f32>(ripstop::Any, 0)?.len, 3);
    /// # world.receive(&mut [0.0_f32; 3], ripstop::Any, 0)?;
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn probe<T: Data>(
        &self,
        from: impl Filter<usize>,
        tag: impl Filter<u32>,
    ) -> Result<Status> {
        Status::of::<T>(self.0.probe(source(from), tag.only())?).map(arrived)
    }

    /// Like [`probe`](Self::probe), but gives `None` instead of waiting.
    pub fn try_probe<T: Data>(
        &self,
        from: impl Filter<usize>,
        tag: impl Filter<u32>,
    ) -> Result<Option<Status>> {
        self.0.try_probe(source(from), tag.only())?.map_or(Ok(None), Status::of::<T>)
    }
}
