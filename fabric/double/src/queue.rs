//! A completion queue that hands its entries out late and in any order.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::rc::Rc;

use crate::memory::Posted;
use crate::objects::Domain;
use crate::rule::rule;
use crate::sys::*;

pub struct Queue {
    pub domain: Rc<Domain>,
    size: usize,
    /// Moves the data of the endpoint that is bound to this queue.
    progress: RefCell<Option<Box<dyn Fn()>>>,
    entries: RefCell<Vec<Entry>>,
    /// The contexts of all operations whose completions have not been read.
    contexts: RefCell<Vec<*mut c_void>>,
}

pub struct Entry {
    pub posted: Posted,
    pub flags: u64,
    /// Stored in the buffer of a receive or a read only when this entry is read.
    pub message: Vec<u8>,
    pub error: c_int,
}

impl Queue {
    pub fn new(domain: Rc<Domain>, size: usize) -> Self {
        let (progress, entries, contexts) = Default::default();
        Self { domain, size, progress, entries, contexts }
    }

    pub fn set_progress(&self, progress: impl Fn() + 'static) {
        self.progress.replace(Some(Box::new(progress)));
    }

    /// Counts an operation that is being posted.
    pub fn reserve(&self, context: *mut c_void) {
        let mut contexts = self.contexts.borrow_mut();
        let apart =
            |other: &*mut c_void| other.addr().abs_diff(context.addr()) >= size_of::<fi_context2>();
        rule!(12, contexts.iter().all(apart), "two operations share a context");
        contexts.push(context);
        rule!(21, contexts.len() <= self.size, "more operations are posted than the queue holds");
    }

    pub fn push(&self, entry: Entry) {
        let mut entries = self.entries.borrow_mut();
        entries.push(entry);
        rule!(21, entries.len() <= self.size, "the completion queue has overrun");
    }

    /// Forgets the operations of an endpoint that is closing.
    pub fn clear(&self) {
        self.entries.take();
        self.contexts.take();
    }

    /// Some of the entries, or the code for there being none.
    pub fn read(&self, most: usize) -> Result<Vec<fi_cq_data_entry>, c_int> {
        if let Some(progress) = &*self.progress.borrow() {
            progress();
        }
        let mut entries = self.entries.borrow_mut();
        if entries.iter().any(|entry| entry.error != 0) {
            return Err(FI_EAVAIL);
        }
        let mut read = Vec::new();
        while !entries.is_empty() && read.len() < most && !self.domain.one_in(8) {
            let at = self.domain.below(entries.len());
            let entry = entries.swap_remove(at);
            let (flags, len, data) = (entry.flags, entry.message.len(), 0);
            let op_context = self.retire(entry);
            read.push(fi_cq_data_entry { op_context, flags, len, buf: ptr::null_mut(), data });
        }
        if read.is_empty() { Err(FI_EAGAIN) } else { Ok(read) }
    }

    /// Fills in the next error, if there is one.
    pub fn read_error(&self, out: &mut fi_cq_err_entry) -> bool {
        rule!(24, out.err_data_size > 0, "an error was read without a buffer for its details");
        let mut entries = self.entries.borrow_mut();
        let Some(at) = entries.iter().position(|entry| entry.error != 0) else { return false };
        let entry = entries.swap_remove(at);
        (out.flags, out.err, out.prov_errno, out.err_data_size) = (entry.flags, entry.error, 1, 0);
        out.op_context = self.retire(entry);
        true
    }

    fn retire(&self, entry: Entry) -> *mut c_void {
        let context = entry.posted.complete(&entry.message);
        self.contexts.borrow_mut().retain(|&other| other != context);
        context
    }
}
