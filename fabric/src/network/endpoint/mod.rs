//! A reliable, unconnected endpoint with its own domain, address table and completion queue.

mod monitor;
mod regions;
mod rma;
mod shortage;

use std::cell::UnsafeCell;
use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr;
use std::rc::Rc;

use super::domain::{Domain, ERROR_TEXT_BYTES, Fid, Object, call, check, failure};
use super::library::text;
use super::offer::Offer;
use super::sys::*;
use crate::Error;
use regions::Regions;
pub(super) use regions::{Region, Remote};
pub(super) use rma::Destination;
use shortage::Shortage;

/// Completions read with one call. That is more than a provider takes from its device in one, so
/// that none pile up inside it.
const BATCH: usize = 64;
/// More than any provider's addresses need.
const NAME_BYTES: usize = 256;
const ANY_SOURCE: fi_addr_t = !0;
/// Without FI_MR_LOCAL, messages need none.
const NO_DESCRIPTOR: *mut c_void = ptr::null_mut();

/// An endpoint whose operations each carry a [`Label`], which comes back with their completion.
/// Nothing is injected, since providers do not say whose inject failed, or even that one did.
///
/// Closing it is the one way to end operations that will never complete.
pub(super) struct Endpoint {
    // Fields close in this order.
    /// Once it is closed, why.
    endpoint: Result<Object<fid_ep>, Error>,
    regions: Regions,
    table: Object<fid_av>,
    queue: Object<fid_cq>,
    /// Scratch space that belongs to the provider while an operation is posted.
    contexts: Box<[UnsafeCell<fi_context2>]>,
    /// What each context is being used for.
    labels: Box<[Option<Label>]>,
    /// Free contexts, which are as many as the provider's queues have room for.
    free: [Vec<usize>; 2],
    shortage: Shortage,
    /// Not shared: the tcp provider leaves half-made connections in the domain of a closed endpoint,
    /// and crashes on them later.
    domain: Domain,
}

/// What a posted operation is for.
#[derive(Clone, Copy)]
pub(super) enum Label {
    Receive {
        buffer: usize,
    },
    Send {
        peer: usize,
        buffer: usize,
    },
    /// The send of a bare header.
    Grant {
        peer: usize,
        buffer: usize,
    },
    Read {
        token: u64,
    },
    /// A read that only shows whether a rail to `peer` works.
    Trial {
        peer: usize,
    },
    Write,
    /// No operation of this rank's: a peer's write has arrived, with this signal.
    Signal {
        token: u64,
    },
}

/// The provider's two queues. Reads and writes count as sends.
#[derive(Clone, Copy)]
pub(super) enum Direction {
    Send,
    Receive,
}

/// A peer's place in one endpoint's address table.
#[derive(Clone, Copy)]
pub(super) struct Address(fi_addr_t);

/// Why nothing was posted.
pub(super) enum Refusal {
    /// Poll, then try again.
    Busy,
    Failed(Error),
}

/// An operation's label, and why it failed or, for a message, the bytes received.
pub(super) type Completion = (Label, Result<usize, Error>);

impl Endpoint {
    pub fn open(offer: &Rc<Offer>, peers: usize) -> Result<Self, Error> {
        let domain = Domain::open(Rc::clone(offer))?;
        let sends = offer.limits.sends;
        let total = sends + offer.limits.receives;
        let mut table = fi_av_attr { type_: FI_AV_TABLE, count: peers, ..Default::default() };
        let mut queue = fi_cq_attr {
            size: total,
            format: FI_CQ_FORMAT_DATA,
            wait_obj: FI_WAIT_NONE,
            ..Default::default()
        };
        let none = ptr::null_mut();
        // SAFETY: each call gets open objects of one domain, and that domain's description.
        let (table, queue, endpoint) = unsafe {
            let queue = Object::open(offer, "fi_cq_open", |out| {
                call!(domain, ops.cq_open(&mut queue, out, none))
            })?;
            let table = Object::open(offer, "fi_av_open", |out| {
                call!(domain, ops.av_open(&mut table, out, none))
            })?;
            let endpoint = Object::open(offer, "fi_endpoint", |out| {
                call!(domain, ops.endpoint(offer.raw(), out, none))
            })?;
            let bind = |to: Fid, flags| call!(endpoint.fid(), ops.bind(to.raw(), flags));
            check(offer, "fi_ep_bind", bind(table.fid(), 0))?;
            check(offer, "fi_ep_bind", bind(queue.fid(), FI_SEND | FI_RECV))?;
            // Providers that have no events to report refuse the queue, each with its own code.
            domain.events().map(|events| bind(events.fid(), 0));
            let enabled = call!(endpoint.fid(), ops.control(FI_ENABLE, none));
            if let Err(error) = check(offer, "fi_enable", enabled) {
                // rxm has freed its buffers already, and would free them again on closing.
                std::mem::forget((endpoint, table, queue, domain));
                return Err(error);
            }
            (table, queue, endpoint)
        };
        Ok(Self {
            endpoint: Ok(endpoint),
            table,
            queue,
            contexts: (0..total).map(|_| UnsafeCell::default()).collect(),
            labels: vec![None; total].into(),
            regions: Regions::new(&domain),
            shortage: Shortage::default(),
            free: [(0..sends).rev().collect(), (sends..total).rev().collect()],
            domain,
        })
    }

    /// Ends all operations without a word. Whatever is asked of it from now on fails with `why`.
    #[cold]
    pub fn close(&mut self, why: Error) {
        self.close_bound_regions();
        self.endpoint = Err(why);
    }

    fn close_bound_regions(&mut self) {
        if self.domain.offer().limits.binds_regions {
            self.regions.clear();
        }
    }

    /// The opaque bytes by which peers reach this endpoint.
    pub fn name(&self) -> Result<Vec<u8>, Error> {
        let endpoint = self.endpoint.as_ref().map_err(Error::clone)?;
        let mut name = vec![0; NAME_BYTES];
        let mut len = name.len();
        // SAFETY: the endpoint is enabled, and the buffer comes with its length.
        match unsafe { call!(endpoint, cm.getname(name.as_mut_ptr().cast(), &mut len)) } {
            0 => name.truncate(len),
            code => return Err(self.failure("fi_getname", code)),
        }
        Ok(name)
    }

    /// Enters a peer's name in the address table. This makes no connection.
    pub fn insert(&mut self, name: &[u8]) -> Result<Address, Error> {
        // The provider reads as many bytes as its own format has, whatever was sent.
        let mut padded = [0u64; NAME_BYTES / 8];
        bytemuck::bytes_of_mut(&mut padded)
            .get_mut(..name.len())
            .ok_or_else(|| self.failure("fi_av_insert", FI_EINVAL))?
            .copy_from_slice(name);
        let (name, mut address) = (padded.as_ptr().cast(), ANY_SOURCE);
        // SAFETY: one name goes in and one address comes out.
        match unsafe { call!(self.table, ops.insert(name, 1, &mut address, 0, ptr::null_mut())) } {
            1 => Ok(Address(address)),
            0 => Err(self.failure("fi_av_insert", FI_EINVAL)),
            code => Err(self.failure("fi_av_insert", code)),
        }
    }

    /// Sees to what is rare. Fails if the provider has reported an error in itself.
    pub fn sweep(&mut self) -> Result<(), Error> {
        if !self.regions.is_empty() {
            self.regions.forget_unmapped();
        }
        self.domain.check_events()
    }

    /// How many more operations may be posted.
    pub fn room(&self, direction: Direction) -> usize {
        self.free[direction as usize].len()
    }

    /// Sends a message.
    ///
    /// # Safety
    /// `bytes` must stay readable and unchanged until the completion, or until `self` is closed.
    pub unsafe fn send(
        &mut self,
        to: Address,
        bytes: *const [u8],
        label: Label,
    ) -> Result<(), Refusal> {
        // SAFETY: the caller's promise.
        self.post(Direction::Send, label, |endpoint, context| unsafe {
            call!(endpoint, msg.send(bytes.cast(), bytes.len(), NO_DESCRIPTOR, to.0, context))
        })
    }

    /// Posts a receive for a message from anyone.
    ///
    /// # Safety
    /// `bytes` must stay writable and unused until the completion, or until `self` is closed.
    pub unsafe fn receive(&mut self, bytes: *mut [u8], label: Label) -> Result<(), Refusal> {
        // SAFETY: the caller's promise.
        self.post(Direction::Receive, label, |endpoint, context| unsafe {
            call!(endpoint, msg.recv(bytes.cast(), bytes.len(), NO_DESCRIPTOR, ANY_SOURCE, context))
        })
    }

    /// Drives the provider, and appends the operations that have ended, in no particular order.
    pub fn poll(&mut self, ended: &mut Vec<Completion>) -> Result<(), Error> {
        self.endpoint.as_ref().map_err(Error::clone)?;
        let mut entries = [MaybeUninit::<fi_cq_data_entry>::uninit(); BATCH];
        // SAFETY: the queue has this format, and the buffer comes with its length.
        let read = self
            .shortage
            .observe(|| unsafe { call!(self.queue, ops.read(entries.as_mut_ptr().cast(), BATCH)) });
        if read < 0 {
            return match -read as c_int {
                FI_EAGAIN if self.shortage.is_lasting() => Err(self.out_of_memory()),
                FI_EAGAIN => Ok(()),
                FI_EAVAIL => self.read_error(ended),
                code => Err(self.failure("fi_cq_read", code)),
            };
        }
        for entry in &entries[..read as usize] {
            // SAFETY: the provider filled in as many as it said.
            let entry = unsafe { entry.assume_init_ref() };
            let label = match entry.flags & FI_REMOTE_CQ_DATA {
                0 => self.vacate(entry.op_context),
                _ => Some(Label::Signal { token: entry.data }),
            };
            ended.extend(label.map(|label| (label, Ok(entry.len))));
        }
        Ok(())
    }

    #[cold]
    fn read_error(&mut self, ended: &mut Vec<Completion>) -> Result<(), Error> {
        let mut data = [0u8; ERROR_TEXT_BYTES];
        let mut words = [0 as c_char; ERROR_TEXT_BYTES];
        let mut entry = fi_cq_err_entry {
            err_data: data.as_mut_ptr().cast(),
            err_data_size: data.len() - 1,
            ..Default::default()
        };
        // SAFETY: the queue is open, and each buffer comes with its length.
        let detail = unsafe {
            if call!(self.queue, ops.readerr(&mut entry, 0)) <= 0 {
                return Ok(());
            }
            let (to, room) = (words.as_mut_ptr(), words.len() - 1);
            match entry.prov_errno {
                0 => String::new(),
                code => text(call!(self.queue, ops.strerror(code, entry.err_data, to, room))),
            }
        };
        let label = self.vacate(entry.op_context);
        let error = |what| failure(self.domain.offer(), what, entry.err, &detail);
        match label {
            Some(label @ Label::Receive { .. }) => ended.push((label, Err(error("a receive")))),
            Some(label @ Label::Read { .. }) => ended.push((label, Err(error("a read")))),
            Some(label) => ended.push((label, Err(error("a send")))),
            // rxm reports this way that it could not lock buffers of its own.
            None if entry.err.abs() == FI_ENOMEM => return Err(error("a transfer")),
            // It was a peer's operation, and that peer hears of it.
            None => {}
        }
        Ok(())
    }

    #[inline]
    fn post(
        &mut self,
        direction: Direction,
        label: Label,
        post: impl FnOnce(&Object<fid_ep>, *mut c_void) -> isize,
    ) -> Result<(), Refusal> {
        let endpoint = self.endpoint.as_ref().map_err(|why| Refusal::Failed(why.clone()))?;
        let &index = self.free[direction as usize].last().ok_or(Refusal::Busy)?;
        let context = self.contexts[index].get().cast();
        match -self.shortage.observe(|| post(endpoint, context)) as c_int {
            0 => {}
            FI_EAGAIN => return Err(Refusal::Busy),
            code => return Err(Refusal::Failed(self.failure("posting a transfer", code))),
        }
        self.free[direction as usize].pop();
        self.labels[index] = Some(label);
        Ok(())
    }

    /// Frees `context`, unless it is null or the provider's own, and says what it was for.
    fn vacate(&mut self, context: *mut c_void) -> Option<Label> {
        let offset = context.addr().checked_sub(self.contexts.as_ptr().addr())?;
        let index = offset / size_of::<fi_context2>();
        let label = self.labels.get_mut(index)?.take()?;
        let is_receive = matches!(label, Label::Receive { .. });
        let direction = if is_receive { Direction::Receive } else { Direction::Send };
        self.free[direction as usize].push(index);
        Some(label)
    }

    #[cold]
    fn out_of_memory(&self) -> Error {
        Error::OutOfMemory(format!(
            "libfabric's {} provider cannot allocate its buffers; leave some tens of MiB free, or \
             raise the address-space limit (`ulimit -v`)",
            self.domain.offer().provider
        ))
    }

    #[cold]
    fn failure(&self, what: &str, code: c_int) -> Error {
        failure(self.domain.offer(), what, code, "")
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.close_bound_regions();
    }
}
