//! The three ways to make one call.

use ripstop::raw::Collective;

use super::prelude::*;

/// How a call completes, and where its request goes.
#[derive(Clone, Copy)]
pub(crate) enum Mode<'a> {
    Blocking,
    Immediate(&'a Cell<Handle<Request>>),
    Persistent(Handle<Info>, &'a Cell<Handle<Request>>),
}

impl Mode<'_> {
    /// Makes a collective call.
    #[inline(never)]
    pub(crate) unsafe fn call(self, comm: Ref<Comm>, collective: Collective<'_>) -> Result {
        // SAFETY: the program lends the buffers for as long as the mode asks.
        unsafe {
            match self {
                Self::Blocking => Ok(comm.raw.run(collective)?),
                Self::Immediate(request) => {
                    Request::issue(comm.raw.start(collective)?, Some(comm), request)
                }
                Self::Persistent(info, request) => {
                    info.get_optional()?;
                    Request::issue(comm.raw.prepare(collective)?, Some(comm), request)
                }
            }
        }
    }

    /// Like [`call`](Self::call), with code of its own for the blocking form of one collective.
    #[inline(always)]
    pub(crate) unsafe fn call_quickly(self, comm: Ref<Comm>, collective: Collective<'_>) -> Result {
        // SAFETY: the program lends the buffers for as long as the mode asks.
        unsafe {
            match self {
                Self::Blocking => Ok(comm.raw.run(collective)?),
                _ => self.call(comm, collective),
            }
        }
    }
}
