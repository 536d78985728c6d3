//! Calls that are prepared once and started many times.

use std::ptr;

use super::flight::Flight;
use super::{Call, Communicator, Data, Status};
use crate::Result;

/// A prepared call, which owns its buffers and lends them out between runs.
///
/// Persistent collectives may be started in a different order on each rank. Dropping a running one
/// waits for it; dropping a pending message withdraws it.
pub struct Persistent<T> {
    // First, so that the call has ended before its buffers are freed.
    flight: Flight,
    input: Vec<T>,
    output: Vec<T>,
}

impl Communicator {
    /// Prepares the call that `describe` makes of two buffers. Preparing a collective is itself a
    /// blocking collective.
    ///
    /// ```
    /// # use ripstop::{Call, Max};
    /// # let world = ripstop::init()?;
    /// let mut highest = world.prepare(vec![0], vec![0], |mine, all| Call::allreduce(mine, all, Max))?;
    /// for step in 0..3 {
    ///     highest.input_mut()[0] = step;
    ///     highest.start()?;
    ///     highest.wait()?;
    ///     assert_eq!(highest.output(), [step]);
    /// }
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    ///
    /// The call can borrow no other buffer:
    ///
    /// ```compile_fail,E0597
    /// # use ripstop::Call;
    /// # let world = ripstop::init()?;
    /// let other = [0_u8];
    /// let send = world.prepare(vec![], vec![], |_, _| Call::send(&other, 0, 0))?;
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn prepare<'a, T: Data>(
        &self,
        mut input: Vec<T>,
        mut output: Vec<T>,
        describe: impl for<'data> FnOnce(&'data [T], &'data mut [T]) -> Call<'data, 'a, T>,
    ) -> Result<Persistent<T>> {
        let [from, into] = [&mut input, &mut output]
            .map(|items| ptr::slice_from_raw_parts_mut(items.as_mut_ptr(), items.len()));
        // SAFETY: `describe` must suit any lifetime, so the call's buffers are static or lie in the
        // vectors. Those never grow, are dropped after the flight or leaked with it, and are lent
        // out only while it is not active.
        let flight = unsafe {
            let mut call = describe(&*from, &mut *into);
            call.adopt(from);
            call.adopt(into);
            Flight::new(&self.0, call.prepare(&self.0), &call)
        }?;
        Ok(Persistent { flight, input, output })
    }

    /// Like [`prepare`](Self::prepare), for a call with one buffer, which counts as its output.
    ///
    /// ```
    /// # use ripstop::{Call, Sum};
    /// # let world = ripstop::init()?;
    /// let mut total = world.prepare_in_place(vec![0; 8], |data| Call::allreduce_in_place(data, Sum))?;
    /// total.output_mut().fill(1);
    /// total.run()?;
    /// assert_eq!(total.output(), [world.size(); 8]);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn prepare_in_place<'a, T: Data>(
        &self,
        data: Vec<T>,
        describe: impl for<'data> FnOnce(&'data mut [T]) -> Call<'data, 'a, T>,
    ) -> Result<Persistent<T>> {
        self.prepare(Vec::new(), data, |_, data| describe(data))
    }
}

impl<T: Data> Persistent<T> {
    /// Starts the call. It fails if the last start has not been waited for.
    #[inline]
    pub fn start(&mut self) -> Result<()> {
        self.flight.start()
    }

    /// Waits for the call to end, if it is running. Gives the message, if it is a receive.
    #[inline]
    pub fn wait(&mut self) -> Result<Option<Status>> {
        Status::of::<T>(self.flight.wait()?)
    }

    /// Starts the call and waits for it.
    #[inline]
    pub fn run(&mut self) -> Result<Option<Status>> {
        self.start().and_then(|()| self.wait())
    }

    /// Moves all pending calls on, and says whether [`wait`](Self::wait) would return at once.
    pub fn is_done(&self) -> Result<bool> {
        self.flight.is_done()
    }

    /// The input, to be filled for the next run.
    ///
    /// # Panics
    /// If the call has been started and not waited for.
    #[track_caller]
    pub fn input_mut(&mut self) -> &mut [T] {
        self.assert_idle();
        &mut self.input
    }

    /// The output of the last run.
    ///
    /// # Panics
    /// If the call has been started and not waited for.
    #[track_caller]
    pub fn output(&self) -> &[T] {
        self.assert_idle();
        &self.output
    }

    /// The output, which a call that is in place also reads.
    ///
    /// # Panics
    /// If the call has been started and not waited for.
    #[track_caller]
    pub fn output_mut(&mut self) -> &mut [T] {
        self.assert_idle();
        &mut self.output
    }

    #[track_caller]
    fn assert_idle(&self) {
        assert!(!self.flight.request.is_active(), "wait for the call before using its buffers");
    }
}
