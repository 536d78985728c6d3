//! Reading and writing a peer's memory.

use std::ffi::c_int;

use super::regions::{Access, Region, Remote};
use super::{Address, Direction, Endpoint, Label, NO_DESCRIPTOR, Refusal};
use crate::Error;
use crate::network::domain::call;
use crate::network::sys::FI_OPT_ENDPOINT;

/// From `rdma/fi_ext.h` of libfabric 1.18.
const FI_OPT_EFA_EMULATED_READ: c_int = 1 - (0xefa << 16);

/// Bytes to read into, and the [prepared](Endpoint::prepare) region that they are in.
pub(in crate::network) type Destination = (*mut [u8], Option<Region>);

impl Endpoint {
    /// Whether a device serves peers' reads, with no help from this process.
    pub fn is_read_by_device(&self) -> bool {
        let limits = &self.domain.offer().limits;
        limits.reads && limits.pins_memory && !(limits.may_emulate_reads && self.emulates_reads())
    }

    fn emulates_reads(&self) -> bool {
        let Ok(endpoint) = &self.endpoint else { return true };
        let (mut emulated, mut len) = (true, size_of::<bool>());
        let (option, answer) = (FI_OPT_EFA_EMULATED_READ, (&raw mut emulated).cast());
        // SAFETY: the answer comes with its length.
        let code =
            unsafe { call!(endpoint, ops.getopt(FI_OPT_ENDPOINT, option, answer, &mut len)) };
        code != 0 || emulated
    }

    /// Lets peers read `bytes`, by the name that this returns, until the region is released.
    ///
    /// # Safety
    /// `bytes` must stay readable until then, or until `self` is closed. If a device serves the
    /// reads, which has locked the pages, they need only be readable now.
    pub unsafe fn expose(&mut self, bytes: *const [u8]) -> Result<(Region, Remote), Error> {
        // SAFETY: the caller's promise.
        unsafe { self.open_to_peers(bytes, Access::Source) }
    }

    /// Makes `bytes` fit to be read into. Left to do this itself, efa would answer any failure with
    /// "try again". A region that is bound could not outlast the endpoint, as this one must.
    ///
    /// # Safety
    /// `bytes` must stay writable until the region is released, or `self` is closed.
    pub unsafe fn prepare(&mut self, bytes: *mut [u8]) -> Result<Option<Region>, Error> {
        let limits = &self.domain.offer().limits;
        // SAFETY: the caller's promise.
        (limits.pins_memory && !limits.binds_regions)
            .then(|| unsafe { self.acquire(bytes, Access::Destination) })
            .transpose()
    }

    /// Lets peers write `bytes`, by the name that this returns, until the region is released.
    ///
    /// # Safety
    /// As for [`prepare`](Self::prepare).
    pub unsafe fn open_to_writes(&mut self, bytes: *mut [u8]) -> Result<(Region, Remote), Error> {
        // SAFETY: the caller's promise.
        unsafe { self.open_to_peers(bytes, Access::Target) }
    }

    pub fn release(&mut self, region: Region) {
        self.regions.release(region);
    }

    /// Fills `bytes` from a peer's memory.
    ///
    /// # Safety
    /// As for [`receive`](Self::receive).
    pub unsafe fn read(
        &mut self,
        (from, Remote { key, address }): (Address, Remote),
        (bytes, region): Destination,
        label: Label,
    ) -> Result<(), Refusal> {
        let local = region.map_or(NO_DESCRIPTOR, |region| self.regions.descriptor(region));
        let (start, len) = (bytes.cast(), bytes.len());
        // SAFETY: the caller's promise.
        self.post(Direction::Send, label, |endpoint, context| unsafe {
            call!(endpoint, rma.read(start, len, local, from.0, address, key, context))
        })
    }

    /// Copies `bytes` to a peer's memory, on a provider that locks none. The peer then gets any
    /// `signal` as a [`Label::Signal`].
    ///
    /// # Safety
    /// As for [`send`](Self::send).
    pub unsafe fn write(
        &mut self,
        (to, Remote { key, address }): (Address, Remote),
        bytes: *const [u8],
        signal: Option<u64>,
    ) -> Result<(), Refusal> {
        let (start, len, local, to) = (bytes.cast(), bytes.len(), NO_DESCRIPTOR, to.0);
        // SAFETY: the caller's promise.
        self.post(Direction::Send, Label::Write, |endpoint, context| unsafe {
            match signal {
                None => call!(endpoint, rma.write(start, len, local, to, address, key, context)),
                Some(data) => call!(
                    endpoint,
                    rma.writedata(start, len, local, data, to, address, key, context)
                ),
            }
        })
    }

    /// # Safety
    /// As for [`acquire`](Self::acquire).
    unsafe fn open_to_peers(
        &mut self,
        bytes: *const [u8],
        access: Access,
    ) -> Result<(Region, Remote), Error> {
        // SAFETY: the caller's promise.
        let region = unsafe { self.acquire(bytes, access) }?;
        Ok((region, self.regions.remote(&self.domain, region, bytes.addr())))
    }

    /// # Safety
    /// As for [`Regions::acquire`](super::regions::Regions::acquire).
    unsafe fn acquire(&mut self, bytes: *const [u8], access: Access) -> Result<Region, Error> {
        let endpoint = self.endpoint.as_ref().map_err(Error::clone)?;
        let start = bytes.expose_provenance();
        // SAFETY: the caller's promise.
        unsafe { self.regions.acquire(&self.domain, endpoint, start..start + bytes.len(), access) }
    }
}
