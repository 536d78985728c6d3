//! A reliable, unconnected endpoint with its own domain, address table and completion queue.

mod region;
mod shortage;
mod writes;

use std::cell::UnsafeCell;
use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::domain::{Domain, ERROR_TEXT_BYTES, Object, call, failure};
use super::library::text;
use super::offer::Offer;
use super::sys::*;
use crate::Error;
use region::Region;
use shortage::Shortage;
use writes::Signals;
pub(super) use writes::Target;

/// The most sends, and the most receives, that an endpoint has posted at once.
const DEEPEST_QUEUE: usize = 1024;
/// Completions read with one call.
const BATCH: usize = 32;
/// More than any provider's addresses need.
const NAME_BYTES: usize = 256;
const ANY_SOURCE: fi_addr_t = !0;
/// Without FI_MR_LOCAL, messages need none.
const NO_DESCRIPTOR: *mut c_void = ptr::null_mut();

/// An endpoint whose operations each carry a label `L`, which comes back with their completion.
///
/// Dropping it is the one way to end operations that will never complete.
pub(super) struct Endpoint<L> {
    // Fields close in this order.
    endpoint: Object<fid_ep>,
    /// The memory that each operation writes from or is exposed for.
    regions: Box<[Option<Region>]>,
    table: Object<fid_av>,
    queue: Object<fid_cq>,
    /// Scratch space that belongs to the provider while an operation is posted.
    contexts: Box<[UnsafeCell<fi_context2>]>,
    /// What each context is being used for.
    uses: Box<[Use<L>]>,
    /// Free contexts, which are as many as the provider's queues have room for.
    free: [Vec<usize>; 2],
    signals: Signals,
    shortage: Shortage,
    /// Not shared: the tcp provider leaves half-made connections in the domain of a closed endpoint,
    /// and crashes on them later.
    domain: Domain,
}

#[derive(Clone, Copy)]
enum Use<L> {
    Free,
    Posted(Direction, L),
    /// Stands for a target that a peer's signal will complete.
    Exposed(L),
    /// A receive for any target's signal.
    Mailbox,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
pub(super) type Completion<L> = (L, Result<usize, Error>);

impl<L: Copy> Endpoint<L> {
    pub fn open(offer: &Rc<Offer>, peers: usize) -> Result<Self, Error> {
        let domain = Domain::open(Rc::clone(offer))?;
        let sends = offer.limits.sends.min(DEEPEST_QUEUE);
        let total = sends + offer.limits.receives.min(DEEPEST_QUEUE);
        let mut table = fi_av_attr { type_: FI_AV_TABLE, count: peers, ..Default::default() };
        let mut queue = fi_cq_attr {
            // Injected sends hold no context, yet may leave an error here.
            size: total + sends,
            format: FI_CQ_FORMAT_DATA,
            wait_obj: FI_WAIT_NONE,
            ..Default::default()
        };
        let none = ptr::null_mut();
        let check =
            |what, code| if code == 0 { Ok(()) } else { Err(failure(offer, what, code, "")) };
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
            for (object, flags) in
                [(table.fid(), 0), (queue.fid(), FI_SEND | FI_RECV), (domain.events().fid(), 0)]
            {
                check("fi_ep_bind", call!(endpoint.fid(), ops.bind(object.raw(), flags)))?;
            }
            if let Err(error) =
                check("fi_enable", call!(endpoint.fid(), ops.control(FI_ENABLE, none)))
            {
                // rxm has freed its buffers already, and would free them again on closing.
                std::mem::forget((endpoint, table, queue, domain));
                return Err(error);
            }
            (table, queue, endpoint)
        };
        Ok(Self {
            endpoint,
            table,
            queue,
            contexts: (0..total).map(|_| UnsafeCell::default()).collect(),
            uses: vec![Use::Free; total].into(),
            regions: (0..total).map(|_| None).collect(),
            signals: Signals::new(total),
            shortage: Shortage::default(),
            free: [(0..sends).rev().collect(), (sends..total).rev().collect()],
            domain,
        })
    }

    /// The opaque bytes by which peers reach this endpoint.
    pub fn name(&self) -> Result<Vec<u8>, Error> {
        let mut name = vec![0; NAME_BYTES];
        let mut len = name.len();
        // SAFETY: the endpoint is enabled, and the buffer comes with its length.
        match unsafe { call!(self.endpoint, cm.getname(name.as_mut_ptr().cast(), &mut len)) } {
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

    /// Fails if the provider has reported an error in itself.
    pub fn check_health(&self) -> Result<(), Error> {
        self.domain.check_events()
    }

    /// How many more operations may be posted.
    pub fn room(&self, direction: Direction) -> usize {
        self.free[direction as usize].len()
    }

    /// Sends a copy of `bytes`, which must be within the inject limit. No completion follows.
    pub fn inject(&mut self, to: Address, bytes: &[u8]) -> Result<(), Refusal> {
        assert!(bytes.len() <= self.domain.offer().limits.inject_bytes, "providers do not check");
        // SAFETY: the provider is done with the bytes when the call returns.
        self.attempt(|| unsafe {
            call!(self.endpoint, msg.inject(bytes.as_ptr().cast(), bytes.len(), to.0))
        })
    }

    /// Sends a message.
    ///
    /// # Safety
    /// `bytes` must stay readable and unchanged until the completion, or until `self` is dropped.
    pub unsafe fn send(
        &mut self,
        to: Address,
        bytes: *const [u8],
        label: L,
    ) -> Result<(), Refusal> {
        // SAFETY: the caller's promise.
        self.post(
            Direction::Send,
            Use::Posted(Direction::Send, label),
            |endpoint, context| unsafe {
                call!(endpoint, msg.send(bytes.cast(), bytes.len(), NO_DESCRIPTOR, to.0, context))
            },
        )
    }

    /// Posts a receive for a message from anyone.
    ///
    /// # Safety
    /// `bytes` must stay writable and unused until the completion, or until `self` is dropped.
    pub unsafe fn receive(&mut self, bytes: *mut [u8], label: L) -> Result<(), Refusal> {
        // SAFETY: the caller's promise.
        self.post(
            Direction::Receive,
            Use::Posted(Direction::Receive, label),
            |endpoint, context| unsafe {
                call!(
                    endpoint,
                    msg.recv(bytes.cast(), bytes.len(), NO_DESCRIPTOR, ANY_SOURCE, context)
                )
            },
        )
    }

    /// Drives the provider, and appends the operations that have ended, in no particular order.
    pub fn poll(&mut self, ended: &mut Vec<Completion<L>>) -> Result<(), Error> {
        // A signal that came too late has used up a mailbox that some target still needs.
        if let Err(Refusal::Failed(error)) = self.post_mailboxes(0) {
            return Err(error);
        }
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
            let label = if entry.flags & FI_REMOTE_WRITE != 0 {
                self.signalled(entry.data as u32)
            } else {
                match self.release(entry.op_context) {
                    Some((_, Use::Posted(_, label))) => Some(label),
                    Some((index, Use::Mailbox)) => self.open_mailbox(index),
                    _ => None,
                }
            };
            ended.extend(label.map(|label| (label, Ok(entry.len))));
        }
        Ok(())
    }

    #[cold]
    fn read_error(&mut self, ended: &mut Vec<Completion<L>>) -> Result<(), Error> {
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
        let operation = self.release(entry.op_context).map(|(_, purpose)| purpose);
        let error = |what| failure(self.domain.offer(), what, entry.err, &detail);
        match operation {
            Some(Use::Posted(Direction::Send, label)) => ended.push((label, Err(error("a send")))),
            Some(Use::Posted(Direction::Receive, label)) => {
                ended.push((label, Err(error("a receive"))))
            }
            // rxm reports this way that it could not lock buffers of its own.
            None if entry.err.abs() == FI_ENOMEM => return Err(error("a transfer")),
            // Injected sends and signals name no peer. The launcher tells of dead ones.
            _ => {}
        }
        Ok(())
    }

    fn next_free(&self, direction: Direction) -> Result<usize, Refusal> {
        self.free[direction as usize].last().copied().ok_or(Refusal::Busy)
    }

    fn post(
        &mut self,
        direction: Direction,
        purpose: Use<L>,
        post: impl FnOnce(&Object<fid_ep>, *mut c_void) -> isize,
    ) -> Result<(), Refusal> {
        let index = self.next_free(direction)?;
        self.attempt(|| post(&self.endpoint, self.contexts[index].get().cast()))?;
        self.free[direction as usize].pop();
        self.uses[index] = purpose;
        Ok(())
    }

    /// Frees `context`, unless it is null or the provider's own, and says what it was for.
    fn release(&mut self, context: *mut c_void) -> Option<(usize, Use<L>)> {
        let offset = context.addr().checked_sub(self.contexts.as_ptr().addr())?;
        let index = offset / size_of::<fi_context2>();
        let purpose = *self.uses.get(index)?;
        match purpose {
            Use::Free | Use::Exposed(_) => return None,
            Use::Posted(direction, _) => self.vacate(direction, index),
            Use::Mailbox => {
                self.signals.mailboxes -= 1;
                self.vacate(Direction::Receive, index);
            }
        }
        Some((index, purpose))
    }

    fn vacate(&mut self, direction: Direction, index: usize) {
        (self.uses[index], self.regions[index]) = (Use::Free, None);
        self.free[direction as usize].push(index);
    }

    fn attempt(&self, post: impl FnOnce() -> isize) -> Result<(), Refusal> {
        match -self.shortage.observe(post) as c_int {
            0 => Ok(()),
            FI_EAGAIN => Err(Refusal::Busy),
            code => Err(Refusal::Failed(self.failure("posting a transfer", code))),
        }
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
