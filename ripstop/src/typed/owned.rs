//! Nonblocking calls that own their buffers, and so need no scope.

use std::pin::Pin;
use std::ptr::NonNull;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use super::driver::Handover;
use super::flight::Flight;
use super::{Call, Communicator, Data, Status};
use crate::{Result, raw};

/// A call that has been [started with its buffers](Communicator::start_owned), and a future that
/// gives them back.
///
/// Once it has been polled, a thread of ripstop's moves it while the program does other things, so
/// it suits any executor. Dropping it never waits: that thread withdraws a message or lets a
/// collective end, and then drops the buffers.
#[must_use = "the buffers come back from `wait` or `.await`"]
pub struct OwnedRequest<B: Send + 'static> {
    handover: Arc<Handover>,
    /// `None` once they have been given back.
    buffers: Option<Lent<B>>,
    describe: fn(raw::Status) -> Result<Option<Status>>,
    status: Option<Status>,
}

impl Communicator {
    /// Starts the call that `describe` makes of `buffers`, which may be anything that holds slices:
    /// a vector, a pair of them, a tensor.
    ///
    /// ```
    /// use ripstop::{Average, Call, Communicator, Result};
    ///
    /// async fn average(world: &Communicator, gradients: Vec<f32>) -> Result<Vec<f32>> {
    ///     world.start_owned(gradients, |data| Call::allreduce_in_place(data, Average))?.await
    /// }
    ///
    /// # let world = ripstop::init()?;
    /// let buffers = (vec![world.rank()], vec![0; world.size()]);
    /// let request = world.start_owned(buffers, |(mine, all)| Call::allgather(mine, all))?;
    /// assert_eq!(request.wait()?.1, Vec::from_iter(0..world.size()));
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    ///
    /// The call can borrow no other buffer:
    ///
    /// ```compile_fail,E0597
    /// # use ripstop::Call;
    /// # let world = ripstop::init()?;
    /// let other = [0_u8];
    /// let send = world.start_owned((), |()| Call::send(&other, 0, 0))?;
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn start_owned<'a, B: Send + 'static, T: Data>(
        &self,
        buffers: B,
        describe: impl for<'data> FnOnce(&'data mut B) -> Call<'data, 'a, T>,
    ) -> Result<OwnedRequest<B>> {
        let mut buffers = Lent(Box::leak(Box::new(buffers)).into());
        // SAFETY: `describe` must suit any lifetime, so the call's slices are static or borrowed
        // from the buffers. Those are not moved, used or dropped until the flight has ended.
        let flight = unsafe {
            let call = describe(buffers.0.as_mut());
            Flight::new(&self.0, call.start(&self.0), &call)
        }?;
        let (handover, buffers) = (Handover::new(flight), Some(buffers));
        Ok(OwnedRequest { handover, buffers, describe: Status::of::<T>, status: None })
    }
}

impl<B: Send + 'static> OwnedRequest<B> {
    /// Waits for the call to end, and gives its buffers back. If it fails, they are dropped.
    ///
    /// # Panics
    /// If it has given them back as a future.
    pub fn wait(mut self) -> Result<B> {
        self.wait_while(|| true);
        self.finish(Waker::noop()).expect("the call has ended")
    }

    /// Waits for as long as `goes_on` says so, which is asked about ten times a second, and says
    /// whether the call has ended. This is how to give a wait a time limit.
    ///
    /// ```
    /// # use std::time::{Duration, Instant};
    /// # use ripstop::{Any, Call};
    /// # let world = ripstop::init()?;
    /// let mut order = world.start_owned([0_u8], |data| Call::receive(data, Any, 9))?;
    /// let deadline = Instant::now() + Duration::from_millis(10);
    /// assert!(!order.wait_while(|| Instant::now() < deadline));
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn wait_while(&mut self, goes_on: impl FnMut() -> bool) -> bool {
        self.handover.wait_while(goes_on)
    }

    /// The message, once a receive has given its buffers back to `(&mut request).await`.
    pub fn status(&self) -> Option<Status> {
        self.status
    }

    fn finish(&mut self, waker: &Waker) -> Option<Result<B>> {
        let result = self.handover.poll(waker)?;
        let buffers = self.buffers.take().expect("the request has given its buffers back already");
        let status = result.and_then(self.describe);
        Some(status.map(|status| self.status = status).map(|()| buffers.into_inner()))
    }
}

impl<B: Send + 'static> Future for OwnedRequest<B> {
    type Output = Result<B>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<B>> {
        self.get_mut().finish(context.waker()).map_or(Poll::Pending, Poll::Ready)
    }
}

impl<B: Send + 'static> Drop for OwnedRequest<B> {
    fn drop(&mut self) {
        if let Some(buffers) = self.buffers.take() {
            self.handover.abandon(Box::new(buffers));
        }
    }
}

/// A box that may be moved while a call points into it, which `Box` itself forbids.
struct Lent<B>(NonNull<B>);

// SAFETY: it owns its value.
unsafe impl<B: Send> Send for Lent<B> {}
// SAFETY: a shared reference to it reaches nothing.
unsafe impl<B> Sync for Lent<B> {}

impl<B> Unpin for Lent<B> {}

impl<B> Lent<B> {
    fn into_inner(self) -> B {
        // SAFETY: the pointer came from a box, and `drop` will not free it again.
        *unsafe { Box::from_raw(std::mem::ManuallyDrop::new(self).0.as_ptr()) }
    }
}

impl<B> Drop for Lent<B> {
    fn drop(&mut self) {
        // SAFETY: the pointer came from a box.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}
