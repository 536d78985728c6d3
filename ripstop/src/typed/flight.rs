//! A request that cannot be dropped while it uses its buffers.

use super::average::Division;
use super::{Call, Data, data};
use crate::Result;
use crate::raw::{self, Engine};

/// Dropping it withdraws a message that is still pending, and waits for the call to end.
pub(super) struct Flight {
    pub(super) request: raw::Request,
    pub(super) engine: &'static Engine,
    output: (*mut u8, usize),
    validate: unsafe fn(*mut u8, usize) -> Result<()>,
    division: Option<Division>,
}

// SAFETY: the pointers are to `Data`, which is `Send`, and are lent to whoever holds the request.
unsafe impl Send for Flight {}

impl Flight {
    /// # Safety
    /// `request` was made of `call`, whose buffers outlive the result and are untouched while it
    /// is active.
    #[inline]
    pub(super) unsafe fn new<T: Data>(
        on: &raw::Communicator,
        request: Result<raw::Request>,
        call: &Call<'_, '_, T>,
    ) -> Result<Self> {
        let output = call.output();
        let (output, validate) = ((output.cast(), output.len()), data::validate::<T>);
        // SAFETY: a call that failed to start has ended, though it may have written something.
        let request = request.inspect_err(|_| drop(unsafe { validate(output.0, output.1) }))?;
        Ok(Self { request, engine: on.engine(), output, validate, division: call.division(on) })
    }

    /// Starts a prepared call.
    pub(super) fn start(&mut self) -> Result<()> {
        // SAFETY: the maker of this value lends the buffers whenever the request is active.
        let started = unsafe { self.request.start() };
        if self.request.is_active() { started } else { started.and(self.validate()) }
    }

    /// Moves what can move, and says whether [`wait`](Self::wait) would return at once.
    pub(super) fn is_done(&self) -> Result<bool> {
        self.engine.progress().map(|()| self.request.is_complete())
    }

    /// Whatever the result, the buffers are free and valid afterwards.
    #[inline]
    pub(super) fn wait(&mut self) -> Result<raw::Status> {
        let division = self.division.filter(|_| self.request.is_active());
        let (status, valid) = (self.request.wait(), self.validate());
        if let (Ok(_), Some(division)) = (&status, division) {
            // SAFETY: the call has just succeeded, and its output is not yet the owner's again.
            unsafe { division.apply() };
        }
        status.and_then(|status| valid.map(|()| status))
    }

    #[inline]
    fn validate(&mut self) -> Result<()> {
        debug_assert!(!self.request.is_active());
        // SAFETY: the request is not active, so the output is not in use.
        unsafe { (self.validate)(self.output.0, self.output.1) }
    }
}

impl Drop for Flight {
    #[inline]
    fn drop(&mut self) {
        if self.request.is_active() {
            // A collective refuses to be withdrawn, and nobody is left to hear of a failure.
            let _ = self.request.cancel();
            let _ = self.wait();
        }
    }
}
