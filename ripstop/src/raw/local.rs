//! Reductions on this rank alone.

use ripstop_ops::Operator;

use crate::Result;
use crate::buffer::Buffer;
use crate::engine::Engine;
use crate::operation::{Operation, Reducer, kernel};

impl Engine {
    /// Computes `inout = input op inout` on this rank alone.
    ///
    /// # Safety
    /// See [the module](super); `input` holds as many items as `inout`.
    pub unsafe fn reduce_local(
        &self,
        input: *const u8,
        inout: Buffer<'_>,
        operation: &Operation,
    ) -> Result<()> {
        let (Buffer { address, count, datatype }, kernels) = (inout, &self.worker.process.kernels);
        // SAFETY: the caller vouches for `count` items at each address.
        unsafe {
            match Reducer::bind(kernels, operation, datatype, count)?.0 {
                Reducer::Kernel(kernel) => {
                    kernels.reduce_local(kernel, address, input, address, count)
                }
                Reducer::User(user) if count > 0 => user.call(input, address, count)?,
                Reducer::User(_) => {}
            }
        }
        Ok(())
    }

    /// [`reduce_local`](Self::reduce_local) in line. False, with nothing done, if that would fail.
    ///
    /// # Safety
    /// As for `reduce_local`.
    #[inline(always)]
    pub unsafe fn try_reduce_local(
        &self,
        input: *const u8,
        inout: Buffer<'_>,
        operator: Operator,
    ) -> bool {
        let (Buffer { address, count, datatype }, kernels) = (inout, &self.worker.process.kernels);
        let Some(kernel) = kernel(kernels, operator, datatype) else { return false };
        // SAFETY: the caller vouches for `count` items at each address.
        unsafe { kernels.reduce_local(kernel, address, input, address, count) };
        true
    }
}
