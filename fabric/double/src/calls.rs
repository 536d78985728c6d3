//! libfabric's tables of operations: each entry unwraps its arguments and delegates.
//!
//! The safety contract of every function here is that of the libfabric call that it stands for.
#![allow(unsafe_op_in_unsafe_fn, reason = "each body is one unsafe step under that one contract")]

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;
use std::rc::Rc;

use crate::endpoint::Endpoint;
use crate::memory::{Buffer, can_register, contents};
use crate::objects::{AddressVector, Domain, EventQueue, Fabric, Handle, Region};
use crate::profile::{Events, PROFILES};
use crate::queue::Queue;
use crate::random::Random;
use crate::rule::rule;
use crate::sys::*;
use crate::variables::*;
use crate::wire::{Header, Kind, Name};

type FabricHandle = Handle<fid_fabric, Fabric>;
type EventQueueHandle = Handle<fid_eq, EventQueue>;
type DomainHandle = Handle<fid_domain, Domain>;
type AddressVectorHandle = Handle<fid_av, AddressVector>;
type QueueHandle = Handle<fid_cq, Queue>;
type RegionHandle = Handle<fid_mr, Region>;
type EndpointHandle = Handle<fid_ep, RefCell<Endpoint>>;
type Context = *mut c_void;

// Values for `fclass`, which only `bind` reads.
const OTHER: usize = 0;
const TABLE: usize = 1;
const QUEUE: usize = 2;
const EVENTS: usize = 3;

/// A pointer to a table that has these entries and no others.
macro_rules! table {
    ($kind:ident { $($entry:ident: $function:expr),* }) => {{
        // SAFETY: a table of zeros is a table of `None`s.
        const BLANK: $kind = unsafe { std::mem::zeroed() };
        static TABLE: $kind = $kind { size: size_of::<$kind>(), $($entry: Some($function),)* ..BLANK };
        (&raw const TABLE).cast_mut()
    }};
}

fn fid(fclass: usize, ops: *mut fi_ops) -> fid {
    fid { fclass, context: ptr::null_mut(), ops }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn fi_fabric(
    attributes: *mut fi_fabric_attr,
    out: *mut *mut fid_fabric,
    _: Context,
) -> c_int {
    let name = CStr::from_ptr((*attributes).prov_name);
    let Some(profile) = PROFILES.iter().find(|it| it.name == name) else { return -FI_ENODATA };
    let public = fid_fabric {
        fid: fid(OTHER, table!(fi_ops { close: FabricHandle::close })),
        ops: table!(fi_ops_fabric { domain: open_domain, eq_open: open_events }),
        api_version: 0,
    };
    Handle::open(out, public, Rc::new(Fabric(profile)))
}

unsafe extern "C" fn open_events(
    fabric: *mut fid_fabric,
    _: *mut fi_eq_attr,
    out: *mut *mut fid_eq,
    _: Context,
) -> c_int {
    unsafe extern "C" fn read(
        queue: *mut fid_eq,
        _: *mut u32,
        _: *mut c_void,
        _: usize,
        _: u64,
    ) -> isize {
        let queue = EventQueueHandle::state(queue);
        let asked = if queue.receives.get() { &RECEIVER_S_EVENT } else { &OTHER_EVENT };
        if queue.error.get() == 0 {
            queue.error.set(asked.take() as c_int);
        }
        -(if queue.error.get() == 0 { FI_EAGAIN } else { FI_EAVAIL }) as isize
    }
    unsafe extern "C" fn read_error(
        queue: *mut fid_eq,
        out: *mut fi_eq_err_entry,
        _: u64,
    ) -> isize {
        (*out).err = EventQueueHandle::state(queue).error.take();
        size_of::<fi_eq_err_entry>() as isize
    }
    let fabric = Rc::clone(FabricHandle::state(fabric));
    if fabric.0.events == Events::Unknown {
        return -FI_ENOSYS;
    }
    let public = fid_eq {
        fid: fid(EVENTS, table!(fi_ops { close: EventQueueHandle::close })),
        ops: table!(fi_ops_eq { read: read, readerr: read_error, strerror: describe }),
    };
    let (receives, error) = Default::default();
    Handle::open(out, public, Rc::new(EventQueue { _fabric: fabric, receives, error }))
}

extern "C" fn describe<Queue>(
    _: *mut Queue,
    _: c_int,
    _: *const c_void,
    _: *mut c_char,
    _: usize,
) -> *const c_char {
    c"reported by the double".as_ptr()
}

unsafe extern "C" fn open_domain(
    fabric: *mut fid_fabric,
    info: *mut fi_info,
    out: *mut *mut fid_domain,
    _: Context,
) -> c_int {
    let public = fid_domain {
        fid: fid(OTHER, table!(fi_ops { close: DomainHandle::close })),
        ops: table!(fi_ops_domain {
            av_open: open_table,
            cq_open: open_queue,
            endpoint: open_endpoint
        }),
        mr: table!(fi_ops_mr { reg: register }),
    };
    let (fabric, name) = (FabricHandle::state(fabric), CStr::from_ptr((*(*info).domain_attr).name));
    let Some(device) = fabric.0.devices.iter().position(|it| it.0 == name) else {
        return -FI_ENODATA;
    };
    let domain = Domain {
        fabric: Rc::clone(fabric),
        device,
        readable: Default::default(),
        capabilities: (*info).caps,
        order: (*(*info).tx_attr).msg_order,
        needs_descriptors: (*(*info).domain_attr).mr_mode & FI_MR_LOCAL != 0,
        regions: RefCell::default(),
        random: Random::new().into(),
        lock: ().into(),
    };
    Handle::open(out, public, Rc::new(domain))
}

unsafe extern "C" fn open_table(
    domain: *mut fid_domain,
    attributes: *mut fi_av_attr,
    out: *mut *mut fid_av,
    _: Context,
) -> c_int {
    rule!(3, (*attributes).type_ == FI_AV_TABLE, "an address vector is not an FI_AV_TABLE");
    let public = fid_av {
        fid: fid(TABLE, table!(fi_ops { close: AddressVectorHandle::close })),
        ops: table!(fi_ops_av { insert: insert }),
    };
    let domain = Rc::clone(DomainHandle::state(domain));
    Handle::open(out, public, Rc::new(AddressVector { domain, names: RefCell::default() }))
}

unsafe extern "C" fn insert(
    table: *mut fid_av,
    names: *const c_void,
    count: usize,
    out: *mut fi_addr_t,
    _: u64,
    _: Context,
) -> c_int {
    let table = AddressVectorHandle::state(table);
    let _inside = table.domain.enter();
    let mut known = table.names.borrow_mut();
    for index in 0..count {
        *out.add(index) = known.len() as fi_addr_t;
        known.push(*names.byte_add(index * table.domain.profile().name_bytes).cast::<Name>());
    }
    count as c_int
}

unsafe extern "C" fn register(
    domain: *mut fid,
    start: *const c_void,
    len: usize,
    access: u64,
    _offset: u64,
    requested_key: u64,
    _flags: u64,
    out: *mut *mut fid_mr,
    _: Context,
) -> c_int {
    unsafe extern "C" fn close(region: *mut fid) -> c_int {
        let unused = Rc::strong_count(RegionHandle::state(region)) == 1;
        rule!(10, unused, "a region was closed while an operation uses it");
        RegionHandle::close(region)
    }
    unsafe extern "C" fn bind(region: *mut fid, endpoint: *mut fid, _flags: u64) -> c_int {
        let region = RegionHandle::state(region);
        rule!(9, region.domain.profile().has(FI_MR_ENDPOINT), "a region is bound without need");
        region.binding.replace(Some(Rc::clone(&EndpointHandle::state(endpoint).borrow().bindings)));
        0
    }
    unsafe extern "C" fn control(handle: *mut fid, command: c_int, _: *mut c_void) -> c_int {
        let region = Rc::clone(RegionHandle::state(handle));
        if command != FI_ENABLE || region.binding.borrow().is_none() {
            return -FI_EINVAL;
        }
        region.enable();
        (*handle.cast::<fid_mr>()).key = region.key;
        0
    }
    let domain = DomainHandle::state(domain);
    let (_inside, profile) = (domain.enter(), domain.profile());
    let is_refused = access & REFUSED_ACCESS.get() as u64 != 0;
    if len == 0 || is_refused || !can_register(domain, start.addr()) {
        return -libc::EFAULT;
    }
    let is_free = |key: &u64| !domain.regions.borrow().contains_key(key);
    let mut keys = std::iter::repeat_with(|| domain.random.borrow_mut().word() >> 32 | 1);
    let key = match profile.has(FI_MR_PROV_KEY) {
        true => keys.find(is_free).expect("there are plenty"),
        false => requested_key,
    };
    rule!(8, is_free(&key) && key <= u32::MAX.into(), "a key is in use or too long");
    REGISTRATIONS.add(1);
    REGIONS.add(1);
    let range = start.expose_provenance()..start.addr() + len;
    let (domain, binding) = (Rc::clone(domain), RefCell::default());
    let region = Rc::new(Region { domain, key, range, access, binding });
    region.domain.regions.borrow_mut().insert(key, Rc::downgrade(&region));
    let is_ready = !profile.has(FI_MR_ENDPOINT);
    if is_ready {
        region.enable();
    }
    let public = fid_mr {
        fid: fid(OTHER, table!(fi_ops { close: close, bind: bind, control: control })),
        mem_desc: ptr::without_provenance_mut(key as usize),
        key: if is_ready { key } else { !0 },
    };
    Handle::open(out, public, region)
}

unsafe extern "C" fn open_queue(
    domain: *mut fid_domain,
    attributes: *mut fi_cq_attr,
    out: *mut *mut fid_cq,
    _: Context,
) -> c_int {
    if (*attributes).format != FI_CQ_FORMAT_DATA {
        return -FI_ENOSYS;
    }
    let public = fid_cq {
        fid: fid(QUEUE, table!(fi_ops { close: QueueHandle::close })),
        ops: table!(fi_ops_cq { read: read, readerr: read_error, strerror: describe }),
    };
    let queue = Queue::new(Rc::clone(DomainHandle::state(domain)), (*attributes).size);
    Handle::open(out, public, Rc::new(queue))
}

unsafe extern "C" fn read(queue: *mut fid_cq, out: *mut c_void, most: usize) -> isize {
    let queue = QueueHandle::state(queue);
    let _inside = queue.domain.enter();
    match queue.read(most) {
        Ok(entries) => {
            out.cast::<fi_cq_data_entry>().copy_from(entries.as_ptr(), entries.len());
            entries.len() as isize
        }
        Err(code) => -code as isize,
    }
}

unsafe extern "C" fn read_error(queue: *mut fid_cq, out: *mut fi_cq_err_entry, _: u64) -> isize {
    let queue = QueueHandle::state(queue);
    let _inside = queue.domain.enter();
    if queue.read_error(&mut *out) { 1 } else { -FI_EAGAIN as isize }
}

unsafe extern "C" fn open_endpoint(
    domain: *mut fid_domain,
    info: *mut fi_info,
    out: *mut *mut fid_ep,
    _: Context,
) -> c_int {
    let public = fid_ep {
        fid: fid(
            OTHER,
            table!(fi_ops { close: EndpointHandle::close, bind: bind, control: control }),
        ),
        ops: table!(fi_ops_ep { cancel: cancel, getopt: option }),
        cm: table!(fi_ops_cm { getname: name }),
        msg: table!(fi_ops_msg { recv: receive, send: send, inject: inject }),
        rma: table!(fi_ops_rma { read: read_remote }),
        ..Default::default()
    };
    let depths = ((*(*info).tx_attr).size, (*(*info).rx_attr).size);
    let endpoint = Endpoint::new(Rc::clone(DomainHandle::state(domain)), depths);
    Handle::open(out, public, Rc::new(RefCell::new(endpoint)))
}

unsafe extern "C" fn bind(endpoint: *mut fid, to: *mut fid, _flags: u64) -> c_int {
    let shared = EndpointHandle::state(endpoint);
    let mut endpoint = shared.borrow_mut();
    match (*to).fclass {
        TABLE => endpoint.table = Some(Rc::clone(AddressVectorHandle::state(to))),
        EVENTS => match endpoint.domain.profile().events {
            Events::Refused(code) => return -code,
            _ => endpoint.events = Some(Rc::clone(EventQueueHandle::state(to))),
        },
        QUEUE => {
            let queue = endpoint.queue.insert(Rc::clone(QueueHandle::state(to)));
            let bound = Rc::downgrade(shared);
            queue.set_progress(move || {
                bound.upgrade().iter().for_each(|it| it.borrow_mut().progress())
            });
        }
        _ => return -FI_EINVAL,
    }
    0
}

unsafe extern "C" fn control(endpoint: *mut fid, command: c_int, _: *mut c_void) -> c_int {
    match command {
        FI_ENABLE => EndpointHandle::state(endpoint).borrow_mut().enable(),
        _ => -FI_ENOSYS,
    }
}

unsafe extern "C" fn option(
    endpoint: *mut fid,
    level: c_int,
    name: c_int,
    out: *mut c_void,
    _: *mut usize,
) -> c_int {
    const EFA_EMULATED_READ: c_int = -0xefa_0000 + 1;
    let endpoint = EndpointHandle::state(endpoint).borrow();
    if (level, name) != (FI_OPT_ENDPOINT, EFA_EMULATED_READ) || !endpoint.domain.profile().is_efa()
    {
        return -libc::ENOPROTOOPT;
    }
    out.cast::<bool>().write(!endpoint.has_device());
    0
}

unsafe extern "C" fn name(endpoint: *mut fid, out: *mut c_void, len: *mut usize) -> c_int {
    let endpoint = EndpointHandle::state(endpoint).borrow();
    let bytes = endpoint.domain.profile().name_bytes;
    if len.replace(bytes) < bytes {
        return -FI_ETOOSMALL;
    }
    out.cast::<u8>().write_bytes(0, bytes);
    out.cast::<Name>().write(endpoint.inbox.name);
    0
}

/// Runs `call` inside the endpoint's domain.
unsafe fn post<Any>(
    endpoint: *mut Any,
    call: impl FnOnce(&mut Endpoint) -> Result<(), c_int>,
) -> isize {
    let endpoint = EndpointHandle::state(endpoint);
    // The cell may be borrowed only once no other thread is inside.
    let domain = &*Rc::as_ptr(&(*endpoint.as_ptr()).domain);
    let _inside = domain.enter();
    call(&mut endpoint.borrow_mut()).map_or_else(|code| -code as isize, |()| 0)
}

fn buffer(start: *const c_void, len: usize, descriptor: *mut c_void, context: Context) -> Buffer {
    Buffer {
        bytes: ptr::slice_from_raw_parts_mut(start.cast_mut().cast(), len),
        descriptor,
        context,
    }
}

unsafe extern "C" fn cancel(endpoint: *mut fid, context: Context) -> isize {
    post(endpoint, |endpoint| {
        endpoint.cancel(context);
        Ok(())
    })
}

unsafe extern "C" fn receive(
    endpoint: *mut fid_ep,
    start: *mut c_void,
    len: usize,
    descriptor: *mut c_void,
    source: fi_addr_t,
    context: Context,
) -> isize {
    post(endpoint, |endpoint| endpoint.receive(buffer(start, len, descriptor, context), source))
}

unsafe extern "C" fn inject(
    endpoint: *mut fid_ep,
    start: *const c_void,
    len: usize,
    to: fi_addr_t,
) -> isize {
    post(endpoint, |endpoint| {
        endpoint.inject(to, contents(ptr::slice_from_raw_parts(start.cast(), len)))
    })
}

unsafe extern "C" fn send(
    endpoint: *mut fid_ep,
    start: *const c_void,
    len: usize,
    descriptor: *mut c_void,
    to: fi_addr_t,
    context: Context,
) -> isize {
    let header = Header::new(Kind::Message, 0);
    post(endpoint, |endpoint| endpoint.send(to, header, buffer(start, len, descriptor, context)))
}

unsafe extern "C" fn read_remote(
    endpoint: *mut fid_ep,
    start: *mut c_void,
    len: usize,
    descriptor: *mut c_void,
    to: fi_addr_t,
    address: u64,
    key: u64,
    context: Context,
) -> isize {
    let mut header = Header::new(Kind::Read, 0);
    (header.address, header.key) = (address, key);
    post(endpoint, |endpoint| endpoint.send(to, header, buffer(start, len, descriptor, context)))
}
