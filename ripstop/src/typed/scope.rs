//! Nonblocking calls, and the scope that keeps their buffers alive.

use std::cell::RefCell;
use std::marker::PhantomData;

use slab::Slab;

use super::flight::Flight;
use super::{Call, Communicator, Data, Done};
use crate::Result;

/// Runs `work`, which may [start](Communicator::start) calls, and then waits for all of them.
///
/// If `work` fails or panics, its pending messages are withdrawn instead. Either way no call
/// outlives the scope, even if its [`Request`] is leaked.
///
/// ```
/// use ripstop::{Call, Sum};
///
/// # let world = ripstop::init()?;
/// let mut layers = vec![vec![1.0_f32; 256]; 3];
/// ripstop::scope(|scope| {
///     for layer in &mut layers {
///         // One layer is reduced while the next is computed.
///         world.start(scope, Call::allreduce_in_place(layer, Sum))?;
///     }
///     Ok(())
/// })?;
/// assert_eq!(layers[2][0], world.size() as f32);
/// # Ok::<(), ripstop::Error>(())
/// ```
///
/// A buffer must outlive the scope:
///
/// ```compile_fail,E0597
/// # use ripstop::{Call, Sum};
/// # let world = ripstop::init()?;
/// ripstop::scope(|scope| {
///     let mut data = vec![1.0_f32];
///     std::mem::forget(world.start(scope, Call::allreduce_in_place(&mut data, Sum))?);
///     Ok(())
/// })?;
/// # Ok::<(), ripstop::Error>(())
/// ```
///
/// And it cannot be touched meanwhile:
///
/// ```compile_fail,E0506
/// # use ripstop::{Call, Sum};
/// # let world = ripstop::init()?;
/// let mut data = [1.0_f32];
/// ripstop::scope(|scope| {
///     std::mem::forget(world.start(scope, Call::allreduce_in_place(&mut data, Sum))?);
///     data[0] = 2.0;
///     Ok(())
/// })?;
/// # Ok::<(), ripstop::Error>(())
/// ```
pub fn scope<'env, R>(
    work: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<R>,
) -> Result<R> {
    let scope = Scope { flights: RefCell::default(), lifetimes: PhantomData };
    let value = work(&scope)?;
    for (_, flight) in scope.flights.borrow_mut().iter_mut() {
        flight.wait()?;
    }
    Ok(value)
}

/// Where nonblocking calls are kept until they end. See [`scope`].
pub struct Scope<'scope, 'env: 'scope> {
    flights: RefCell<Slab<Flight>>,
    /// Invariant, so that a borrow cannot be shortened to less than the scope.
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

impl Communicator {
    /// Starts a call, which ends no later than its [`scope`].
    #[inline]
    pub fn start<'scope, T: Data>(
        &self,
        scope: &'scope Scope<'scope, '_>,
        call: Call<'scope, '_, T>,
    ) -> Result<Request<'scope, T>> {
        let output = call.output();
        // SAFETY: the buffers are borrowed for `'scope`, and the scope, which its user cannot leak,
        // drops the flight before that ends.
        let flight = unsafe { Flight::new(&self.0, call.start(&self.0), &call) }?;
        let key = scope.flights.borrow_mut().insert(flight);
        Ok(Request { flights: &scope.flights, key, output })
    }
}

/// A call that has been started. Dropping it leaves the waiting to its [`scope`].
pub struct Request<'scope, T> {
    flights: &'scope RefCell<Slab<Flight>>,
    key: usize,
    output: *mut [T],
}

impl<'scope, T: Data> Request<'scope, T> {
    /// Waits for the call to end, and gives back its output, to be used within the scope.
    ///
    /// ```
    /// # use ripstop::{Call, Max};
    /// # let world = ripstop::init()?;
    /// let mut residual = [1e-3];
    /// ripstop::scope(|scope| {
    ///     let request = world.start(scope, Call::allreduce_in_place(&mut residual, Max))?;
    ///     while !request.is_done()? {
    ///         // Other work goes here.
    ///     }
    ///     assert_eq!(request.wait()?.output, [1e-3]);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    #[inline]
    pub fn wait(self) -> Result<Done<'scope, T>> {
        let status = self.take().wait()?;
        // SAFETY: the call has ended, and its borrow of the output passes to the result.
        unsafe { Done::new(self.output, status) }
    }

    /// Moves all pending calls on, and says whether [`wait`](Self::wait) would return at once.
    pub fn is_done(&self) -> Result<bool> {
        self.flights.borrow()[self.key].is_done()
    }

    /// Withdraws a message, and gives `None` if that was in time. A collective cannot be withdrawn.
    ///
    /// ```
    /// # use ripstop::{Any, Call};
    /// # let world = ripstop::init()?;
    /// let mut order = [0_u8];
    /// ripstop::scope(|scope| {
    ///     let listening = world.start(scope, Call::receive(&mut order, Any, 9))?;
    ///     assert!(listening.cancel()?.is_none());
    ///     Ok(())
    /// })?;
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn cancel(self) -> Result<Option<Done<'scope, T>>> {
        self.flights.borrow_mut()[self.key].request.cancel()?;
        let status = self.take().wait()?;
        // SAFETY: as in `wait`.
        (!status.cancelled).then(|| unsafe { Done::new(self.output, status) }).transpose()
    }

    /// Waits until one of `requests` is done and gives its position, or `None` if there are none.
    ///
    /// ```
    /// # use ripstop::{Call, Request, Sum};
    /// # let world = ripstop::init()?;
    /// let mut buckets = [[1_usize; 64]; 4];
    /// ripstop::scope(|scope| {
    ///     let mut pending = Vec::new();
    ///     for bucket in &mut buckets {
    ///         pending.push(world.start(scope, Call::allreduce_in_place(bucket, Sum))?);
    ///     }
    ///     while let Some(ready) = Request::wait_any(&pending)? {
    ///         assert_eq!(pending.swap_remove(ready).wait()?.output[0], world.size());
    ///     }
    ///     Ok(())
    /// })?;
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn wait_any(requests: &[Self]) -> Result<Option<usize>> {
        let flights: Vec<_> = requests.iter().map(|request| request.flights.borrow()).collect();
        let all = flights.iter().zip(requests).map(|(flights, request)| &flights[request.key]);
        let Some(first) = all.clone().next() else { return Ok(None) };
        first.engine.wait_any(all.map(|flight| Some(&flight.request)))
    }

    #[inline]
    fn take(&self) -> Flight {
        self.flights.borrow_mut().remove(self.key)
    }
}
