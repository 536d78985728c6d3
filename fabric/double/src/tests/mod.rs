//! The double, driven through libfabric's C interface by a program that is sometimes wrong.
#![allow(
    unsafe_op_in_unsafe_fn,
    clippy::undocumented_unsafe_blocks,
    reason = "all of it is calls into C"
)]

mod habits;
mod violations;

use std::ffi::{CStr, c_int, c_void};
use std::ptr::{null, null_mut};

use crate::calls::fi_fabric;
use crate::info::{fi_dupinfo, fi_getinfo};
use crate::sys::*;

macro_rules! call {
    ($object:expr, $table:ident . $operation:ident ( $($argument:expr),* )) => {{
        let object = $object;
        unsafe { (*(*object).$table).$operation.unwrap()(object.cast(), $($argument),*) }
    }};
}
use call;

const EFA: &CStr = c"efa";
const VERBS: &CStr = c"verbs";
const CXI: &CStr = c"cxi";
const TCP: &CStr = c"tcp";
const ANYONE: fi_addr_t = !0;
const AGAIN: isize = -FI_EAGAIN as isize;
/// The address of the other end of a pair.
const PEER: fi_addr_t = 0;
/// Enough polls for anything that will happen to have happened.
const EVER: usize = 200;

/// An endpoint and all that it needs. Nothing is closed unless a test does it.
#[derive(Clone, Copy)]
struct End {
    domain: *mut fid_domain,
    events: *mut fid_eq,
    table: *mut fid_av,
    queue: *mut fid_cq,
    endpoint: *mut fid_ep,
}

fn query(provider: &CStr, adjust: fn(&mut fi_info)) -> Result<*mut fi_info, c_int> {
    unsafe {
        let hints = &mut *fi_dupinfo(null());
        hints.caps = FI_MSG | FI_SEND | FI_RECV | FI_RMA | FI_READ | FI_REMOTE_READ;
        (*hints.ep_attr).type_ = FI_EP_RDM;
        ((*hints.tx_attr).msg_order, (*hints.rx_attr).msg_order) = (FI_ORDER_SAS, FI_ORDER_SAS);
        (*hints.domain_attr).mr_mode =
            FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
        (*hints.fabric_attr).prov_name = provider.as_ptr().cast_mut();
        adjust(hints);
        let mut info = null_mut();
        match fi_getinfo(1 << 16 | 17, null(), null(), 0, hints, &mut info) {
            0 => Ok(info),
            code => Err(code),
        }
    }
}

fn opened<T>(open: impl FnOnce(*mut *mut T) -> c_int) -> *mut T {
    let mut object = null_mut();
    assert_eq!(open(&mut object), 0);
    object
}

fn close<T>(object: *mut T) {
    assert_eq!(call!(object.cast::<fid>(), ops.close()), 0);
}

/// Memory that is never freed, filled with `byte`.
fn bytes(len: usize, byte: u8) -> *mut [u8] {
    vec![byte; len].leak()
}

fn context() -> *mut c_void {
    Box::into_raw(Box::<fi_context2>::default()).cast()
}

fn retry(mut post: impl FnMut() -> isize) {
    assert_eq!((0..EVER).map(|_| post()).find(|&code| code != AGAIN), Some(0));
}

impl End {
    /// An endpoint that is not bound to its event queue, nor enabled.
    fn unfinished(provider: &CStr, adjust: fn(&mut fi_info)) -> Self {
        let (info, none) = (query(provider, adjust).unwrap(), null_mut());
        let mut table = fi_av_attr { type_: FI_AV_TABLE, ..Default::default() };
        let mut queue = fi_cq_attr { size: 32, format: FI_CQ_FORMAT_DATA, ..Default::default() };
        let fabric = opened(|out| unsafe { fi_fabric((*info).fabric_attr, out, none) });
        let domain = opened(|out| call!(fabric, ops.domain(info, out, none)));
        let end = Self {
            domain,
            events: opened(|out| call!(fabric, ops.eq_open(null_mut(), out, none))),
            table: opened(|out| call!(domain, ops.av_open(&mut table, out, none))),
            queue: opened(|out| call!(domain, ops.cq_open(&mut queue, out, none))),
            endpoint: opened(|out| call!(domain, ops.endpoint(info, out, none))),
        };
        end.bind(end.table);
        end.bind(end.queue);
        end
    }

    fn new(provider: &CStr, adjust: fn(&mut fi_info)) -> Self {
        let end = Self::unfinished(provider, adjust);
        end.bind(end.events);
        end.enable();
        end
    }

    fn bind<T>(self, to: *mut T) {
        assert_eq!(call!(self.endpoint.cast::<fid>(), ops.bind(to.cast(), 0)), 0);
    }

    fn enable(self) {
        assert_eq!(call!(self.endpoint.cast::<fid>(), ops.control(FI_ENABLE, null_mut())), 0);
    }

    fn learn(self, other: Self) {
        let (name, mut len, mut address) = (bytes(64, 0).cast(), 64, ANYONE);
        assert_eq!(call!(other.endpoint, cm.getname(name, &mut len)), 0);
        assert_eq!(call!(self.table, ops.insert(name, 1, &mut address, 0, null_mut())), 1);
    }

    fn try_send(self, bytes: *mut [u8], descriptor: *mut c_void, context: *mut c_void) -> isize {
        call!(self.endpoint, msg.send(bytes.cast(), bytes.len(), descriptor, PEER, context))
    }

    fn send(self, bytes: *mut [u8]) -> *mut c_void {
        let context = context();
        retry(|| self.try_send(bytes, null_mut(), context));
        context
    }

    fn receive(self, bytes: *mut [u8]) -> *mut c_void {
        let (context, none) = (context(), null_mut());
        retry(|| call!(self.endpoint, msg.recv(bytes.cast(), bytes.len(), none, ANYONE, context)));
        context
    }

    fn try_read(self, bytes: *mut [u8], address: u64, key: u64) -> isize {
        let (start, len, none) = (bytes.cast(), bytes.len(), null_mut());
        call!(self.endpoint, rma.read(start, len, none, PEER, address, key, context()))
    }

    /// Polls this end alone until an operation has ended, which another thread may see to.
    fn wait(self) -> Result<fi_cq_data_entry, isize> {
        std::iter::repeat_with(|| self.read()).find(|read| read.err() != Some(AGAIN)).unwrap()
    }

    fn register(self, bytes: *mut [u8], access: u64) -> *mut fid_mr {
        let (start, len) = (bytes.cast(), bytes.len());
        opened(|out| call!(self.domain, mr.reg(start, len, access, 0, 7, 0, out, null_mut())))
    }

    fn read(self) -> Result<fi_cq_data_entry, isize> {
        let mut entry = fi_cq_data_entry::default();
        match call!(self.queue, ops.read((&raw mut entry).cast(), 1)) {
            1 => Ok(entry),
            code => Err(code),
        }
    }

    /// All the completions that polling this end alone will ever give.
    fn drain(self) -> Vec<fi_cq_data_entry> {
        (0..EVER).filter_map(|_| self.read().ok()).collect()
    }

    fn error(self) -> fi_cq_err_entry {
        assert!(self.drain().is_empty());
        assert_eq!(self.read().err(), Some(-FI_EAVAIL as isize));
        let mut entry = fi_cq_err_entry {
            err_data: bytes(8, 0).cast(),
            err_data_size: 8,
            ..Default::default()
        };
        assert_eq!(call!(self.queue, ops.readerr(&mut entry, 0)), 1);
        entry
    }
}

fn pair(provider: &CStr, adjust: fn(&mut fi_info)) -> (End, End) {
    let (a, b) = (End::new(provider, adjust), End::new(provider, adjust));
    a.learn(b);
    b.learn(a);
    (a, b)
}

fn efa_pair() -> (End, End) {
    pair(EFA, |_| {})
}

fn page(protection: c_int) -> *mut [u8] {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    let start = unsafe { libc::mmap(null_mut(), 4096, protection, flags, -1, 0) };
    std::ptr::slice_from_raw_parts_mut(start.cast(), 4096)
}
