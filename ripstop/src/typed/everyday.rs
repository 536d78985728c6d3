//! Short blocking forms of the commonest collectives.

use std::slice;

use super::{Call, Communicator, Data, Operation, Root};
use crate::Result;

/// Each runs the [`Call`] of the same name. All ranks must make the same calls in the same order.
impl Communicator {
    /// Waits until every rank has called it.
    ///
    /// ```
    /// # let world = ripstop::init()?;
    /// world.barrier()?;
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    #[inline]
    pub fn barrier(&self) -> Result<()> {
        self.run(Call::barrier()).map(drop)
    }

    /// Gives every rank the root's `data`.
    ///
    /// ```
    /// # let world = ripstop::init()?;
    /// let mut step = [if world.rank() == 0 { 0.01 } else { 0.0 }];
    /// world.bcast(&mut step, 0)?;
    /// assert_eq!(step, [0.01]);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    #[inline]
    pub fn bcast<T: Data>(&self, data: &mut [T], root: impl Into<Root>) -> Result<()> {
        self.run(Call::bcast(data, root)).map(drop)
    }

    /// Combines everybody's `input`, item by item, into the root's `output`.
    ///
    /// ```
    /// # use ripstop::Min;
    /// # let world = ripstop::init()?;
    /// let mut least = [f64::NAN];
    /// world.reduce(&[world.rank() as f64], &mut least, Min, 0)?;
    /// assert!(world.rank() != 0 || least == [0.0]);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    #[inline]
    pub fn reduce<'a, T: Data>(
        &self,
        input: &[T],
        output: &mut [T],
        operation: impl Operation<'a, T>,
        root: impl Into<Root>,
    ) -> Result<()> {
        self.run(Call::reduce(input, output, operation, root)).map(drop)
    }

    /// Combines everybody's `input`, item by item, into everybody's `output`.
    ///
    /// ```
    /// # use ripstop::BitOr;
    /// # let world = ripstop::init()?;
    /// let mut seen = [0];
    /// world.allreduce(&[0b100_u8], &mut seen, BitOr)?;
    /// assert_eq!(seen, [0b100]);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    #[inline]
    pub fn allreduce<'a, T: Data>(
        &self,
        input: &[T],
        output: &mut [T],
        operation: impl Operation<'a, T>,
    ) -> Result<()> {
        self.run(Call::allreduce(input, output, operation)).map(drop)
    }

    /// Replaces each item by its reduction over all ranks. Every rank gets the same bits.
    ///
    /// ```
    /// # use ripstop::Sum;
    /// # let world = ripstop::init()?;
    /// let mut gradients = vec![0.5_f32; 1000];
    /// world.allreduce_in_place(&mut gradients, Sum)?;
    /// assert_eq!(gradients[0], 0.5 * world.size() as f32);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    #[inline]
    pub fn allreduce_in_place<'a, T: Data>(
        &self,
        data: &mut [T],
        operation: impl Operation<'a, T>,
    ) -> Result<()> {
        self.run(Call::allreduce_in_place(data, operation)).map(drop)
    }

    /// The reduction of one value from each rank; of the remote group, on an intercommunicator.
    ///
    /// ```
    /// # use ripstop::And;
    /// # let world = ripstop::init()?;
    /// # let residual = 0.0;
    /// let converged = world.allreduce_value(residual < 1e-9, And)?;
    /// # assert!(converged);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    #[inline]
    pub fn allreduce_value<'a, T: Data>(
        &self,
        value: T,
        operation: impl Operation<'a, T>,
    ) -> Result<T> {
        let mut result = value;
        self.allreduce(&[value], slice::from_mut(&mut result), operation).map(|()| result)
    }

    /// Puts everybody's `input` into the root's `output`, in order of rank.
    ///
    /// ```
    /// # let world = ripstop::init()?;
    /// let mut loads = vec![0.0; world.size()];
    /// world.gather(&[0.75], &mut loads, 0)?;
    /// assert!(world.rank() != 0 || loads == vec![0.75; world.size()]);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    #[inline]
    pub fn gather<T: Data>(
        &self,
        input: &[T],
        output: &mut [T],
        root: impl Into<Root>,
    ) -> Result<()> {
        self.run(Call::gather(input, output, root)).map(drop)
    }

    /// Deals the root's `input` out in equal blocks, in order of rank.
    ///
    /// ```
    /// # let world = ripstop::init()?;
    /// let mut rows = [0; 2];
    /// world.scatter(&Vec::from_iter(0..2 * world.size()), &mut rows, 0)?;
    /// assert_eq!(rows, [2 * world.rank(), 2 * world.rank() + 1]);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    #[inline]
    pub fn scatter<T: Data>(
        &self,
        input: &[T],
        output: &mut [T],
        root: impl Into<Root>,
    ) -> Result<()> {
        self.run(Call::scatter(input, output, root)).map(drop)
    }

    /// Puts everybody's `input` into everybody's `output`, in order of rank.
    ///
    /// ```
    /// # let world = ripstop::init()?;
    /// let mut ids = vec![0; world.size()];
    /// world.allgather(&[std::process::id()], &mut ids)?;
    /// assert_eq!(ids[world.rank()], std::process::id());
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    #[inline]
    pub fn allgather<T: Data>(&self, input: &[T], output: &mut [T]) -> Result<()> {
        self.run(Call::allgather(input, output)).map(drop)
    }

    /// Sends block r of `input` to rank r, and receives block r of `output` from it.
    ///
    /// ```
    /// # let world = ripstop::init()?;
    /// let mut mine = vec![0; world.size()];
    /// world.alltoall(&Vec::from_iter(0..world.size()), &mut mine)?;
    /// assert_eq!(mine, vec![world.rank(); world.size()]);
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    #[inline]
    pub fn alltoall<T: Data>(&self, input: &[T], output: &mut [T]) -> Result<()> {
        self.run(Call::alltoall(input, output)).map(drop)
    }
}
