//! An open network interface, and ownership of libfabric's objects.

use std::ffi::{c_char, c_int};
use std::ptr::{self, NonNull};
use std::rc::Rc;

use super::library::text;
use super::memlock;
use super::offer::Offer;
use super::sys::*;
use crate::Error;

/// Calls through an object's table of operations, as libfabric's inline functions do.
macro_rules! call {
    ($object:expr, $table:ident . $operation:ident ( $($argument:expr),* )) => {{
        let object = $object.raw();
        let operation = (*(*object).$table).$operation.expect("providers fill in their tables");
        operation(object.cast(), $($argument),*)
    }};
}
pub(super) use call;

/// Room for a provider's account of an error. efa's runs to this length.
pub(super) const ERROR_TEXT_BYTES: usize = 1024;

/// A provider, open on one interface.
pub(super) struct Domain {
    // Fields close in this order.
    domain: Object<fid_domain>,
    /// `None` if the provider has no such queues.
    events: Option<Object<fid_eq>>,
    _fabric: Object<fid_fabric>,
    offer: Rc<Offer>,
}

impl Domain {
    pub fn open(offer: Rc<Offer>) -> Result<Self, Error> {
        let (info, none) = (offer.raw(), ptr::null_mut());
        let mut queue = fi_eq_attr { size: 64, wait_obj: FI_WAIT_NONE, ..Default::default() };
        // SAFETY: each call gets open objects and the provider's own description of itself.
        unsafe {
            let fabric = Object::open(&offer, "fi_fabric", |out| {
                (offer.library().fabric)((*info).fabric_attr, out, none)
            })?;
            let events = Object::open(&offer, "fi_eq_open", |out| {
                call!(fabric, ops.eq_open(&mut queue, out, none))
            });
            let events = events.ok();
            let domain = Object::open(&offer, "fi_domain", |out| {
                call!(fabric, ops.domain(info, out, none))
            })?;
            Ok(Self { domain, events, _fabric: fabric, offer })
        }
    }

    pub fn offer(&self) -> &Offer {
        &self.offer
    }

    pub fn raw(&self) -> *mut fid_domain {
        self.domain.raw()
    }

    /// The queue for errors that belong to no operation. efa aborts the process if it has none.
    pub fn events(&self) -> Option<&Object<fid_eq>> {
        self.events.as_ref()
    }

    /// Fails if the provider has reported an error in itself.
    pub fn check_events(&self) -> Result<(), Error> {
        let Some(events) = &self.events else { return Ok(()) };
        let mut data = [0u8; ERROR_TEXT_BYTES];
        let mut kind = 0;
        // SAFETY: the queue is open, and each buffer comes with its length.
        unsafe {
            let buffer = data.as_mut_ptr().cast();
            let read = call!(events, ops.read(&mut kind, buffer, data.len(), 0));
            if read != -FI_EAVAIL as isize {
                return Ok(());
            }
            let mut entry = fi_eq_err_entry {
                err_data: buffer,
                err_data_size: data.len() - 1,
                ..Default::default()
            };
            if call!(events, ops.readerr(&mut entry, 0)) < 0 || concerns_a_peer(entry.err) {
                return Ok(());
            }
            let mut words = [0 as c_char; ERROR_TEXT_BYTES];
            let (to, room) = (words.as_mut_ptr(), words.len() - 1);
            let detail =
                text(call!(events, ops.strerror(entry.prov_errno, entry.err_data, to, room)));
            Err(failure(&self.offer, "the provider", entry.err, &detail))
        }
    }
}

/// efa reports as an event that a peer did not take a packet of its own protocol. It does not say
/// which peer, and this rank's own sends to that one fail too.
fn concerns_a_peer(code: c_int) -> bool {
    use libc::{ECONNABORTED, ECONNREFUSED, ECONNRESET, EHOSTUNREACH, ENOTCONN, EREMOTEIO};
    [ECONNABORTED, ECONNREFUSED, ECONNRESET, EHOSTUNREACH, ENOTCONN, EREMOTEIO]
        .contains(&code.abs())
}

/// Turns libfabric's `code` for `what` into a result.
pub(super) fn check(offer: &Offer, what: &str, code: c_int) -> Result<(), Error> {
    if code == 0 { Ok(()) } else { Err(failure(offer, what, code, "")) }
}

/// The error for `what` having failed with libfabric's `code`.
pub(super) fn failure(offer: &Offer, what: &str, code: c_int, detail: &str) -> Error {
    let cause = offer.library().describe(code);
    let mut message = format!("{what} failed on {} ({}): {cause}", offer.interface, offer.provider);
    if !detail.is_empty() && detail != cause {
        message += &format!(" ({detail})");
    }
    if offer.limits.pins_memory
        && let Some(advice) = memlock::advice()
    {
        message += &format!(". A likely cause: {advice}");
    }
    Error::Network(message)
}

/// An open libfabric object. `T` begins with a `fid`.
pub(super) struct Object<T>(NonNull<T>);

impl<T> Object<T> {
    /// # Safety
    /// If `open` returns 0 it must have stored an object, which the result then owns.
    pub unsafe fn open(
        offer: &Offer,
        what: &str,
        open: impl FnOnce(*mut *mut T) -> c_int,
    ) -> Result<Self, Error> {
        let mut object = ptr::null_mut();
        match (open(&mut object), NonNull::new(object)) {
            (0, Some(object)) => Ok(Self(object)),
            (code, _) => Err(failure(offer, what, code, "")),
        }
    }

    pub fn raw(&self) -> *mut T {
        self.0.as_ptr()
    }

    pub fn fid(&self) -> Fid {
        Fid(self.0.cast())
    }
}

/// The part that all objects share.
pub(super) struct Fid(NonNull<fid>);

impl Fid {
    pub fn raw(&self) -> *mut fid {
        self.0.as_ptr()
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        // SAFETY: the object is open and not used again. Owners close objects before those that
        // they are bound to; if the provider refuses all the same, the object merely leaks.
        unsafe { call!(self.fid(), ops.close()) };
    }
}
