//! Asking libfabric what it can do: each answer is one provider on one network interface.

use std::ffi::CStr;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::num::NonZero;
use std::ptr::{self, NonNull};

use super::library::{Library, text};
use super::routes::Interface;
use super::sys::*;

/// The most sends, and the most receives, that an endpoint has posted at once. efa locks a buffer of
/// 9 KiB for each, and would by itself allow twelve thousand.
const DEEPEST_QUEUE: usize = 1024;

/// A provider on one interface, as `fi_getinfo` described it.
pub(super) struct Offer {
    info: Info,
    /// The provider's full name, such as `verbs;ofi_rxm`.
    pub provider: String,
    pub interface: Interface,
    pub limits: Limits,
}

/// All that steers the use of a provider.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub message_bytes: usize,
    /// The largest message that the provider sends as it is, without cutting it up or asking first.
    pub eager_bytes: usize,
    pub sends: usize,
    pub receives: usize,
    /// The bits that a region's key may have.
    pub key_mask: u64,
    /// Whether a peer names a place in a region by its address, rather than by its offset.
    pub virtual_addresses: bool,
    /// Whether a device reads and writes the process's memory, which must then be locked.
    pub pins_memory: bool,
    /// Whether a region must be bound to its endpoint, and close before it.
    pub binds_regions: bool,
    /// Whether peers' memory can be read. If not, all data goes in packets.
    pub reads: bool,
    /// Whether only an endpoint can tell if the device does that.
    pub may_emulate_reads: bool,
    /// Whether a sender must be asked to write instead. Several releases of the tcp provider free
    /// a read twice if its socket closes while the answer is arriving.
    pub pulls_by_writes: bool,
    /// Whether a write can tell its target that it is in. rxm crashes if a socket closes during one.
    pub signals_writes: bool,
}

/// A provider to ask for.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    name: Option<&'static CStr>,
    /// Besides those for messages.
    capabilities: u64,
    /// Which operations must keep their order. Frames need not, but those that do are not copied.
    order: u64,
}

impl Wanted {
    /// Asking for remote peers alone turns off efa's own shared memory; it would hide loopback from
    /// tcp. Asking for ordered messages rules out efa-direct, whose messages are single datagrams.
    pub const EFA: Self =
        Self { capabilities: Self::ANY.capabilities | FI_REMOTE_COMM, ..Self::named(c"efa") };
    pub const CXI: Self = Self::named(c"cxi");
    pub const VERBS: Self = Self::named(c"verbs;ofi_rxm");
    pub const TCP: Self = Self::named(c"tcp");
    pub const ANY: Self =
        Self { name: None, capabilities: FI_RMA | FI_READ | FI_REMOTE_READ, order: 0 };
    /// For a provider that has no reads, or whose keys are not plain numbers.
    pub const ANY_WITHOUT_READS: Self = Self { capabilities: 0, ..Self::ANY };

    const fn named(name: &'static CStr) -> Self {
        Self { name: Some(name), order: FI_ORDER_SAS, ..Self::ANY }
    }

    /// For [`Limits::pulls_by_writes`].
    const fn with_writes(self) -> Self {
        let capabilities = self.capabilities | FI_WRITE | FI_REMOTE_WRITE;
        Self { capabilities, order: self.order | FI_ORDER_WAW, ..self }
    }
}

impl Offer {
    /// One offer for each interface of the first provider that fits, in the provider's order.
    pub fn find(library: Library, wanted: Wanted) -> Vec<Self> {
        let Some(list) = Info::query(library, wanted) else { return Vec::new() };
        if list.is_tcp() && wanted.capabilities & (FI_READ | FI_WRITE) == FI_READ {
            return Self::find(library, wanted.with_writes());
        }
        let mut offers: Vec<Self> = Vec::new();
        let mut entry = list.raw.as_ptr();
        while !entry.is_null() {
            // SAFETY: `entry` is part of a list that `fi_getinfo` filled in.
            let offer = unsafe { Self::new(Info::copy(library, entry), wanted) };
            let repeats = offers.iter().any(|known| known.interface == offer.interface);
            let same_provider = offers.first().is_none_or(|first| first.provider == offer.provider);
            if same_provider && !repeats && !offer.interface.is_link_local() {
                offers.push(offer);
            }
            // SAFETY: as above.
            entry = unsafe { (*entry).next };
        }
        offers
    }

    /// # Safety
    /// `info` must be a copy of an answer from `fi_getinfo`.
    unsafe fn new(info: Info, wanted: Wanted) -> Self {
        // SAFETY: an answer has all its attributes, and its strings are null or C strings.
        unsafe {
            let raw = info.raw.as_ref();
            let (endpoint, domain) = (&*raw.ep_attr, &*raw.domain_attr);
            let device = raw.nic.as_ref().and_then(|nic| nic.device_attr.as_ref());
            let device = device.map(|device| device.name).filter(|name| !name.is_null());
            let link = raw.nic.as_ref().and_then(|nic| nic.link_attr.as_ref());
            let (send, receive) = (&mut *raw.tx_attr, &mut *raw.rx_attr);
            send.size = send.size.min(DEEPEST_QUEUE);
            receive.size = receive.size.min(DEEPEST_QUEUE);
            // rxm's own buffers have this size. The tcp provider writes any message to its socket.
            let eager_bytes = match endpoint.protocol {
                FI_PROTO_XNET => usize::MAX,
                _ => 16 << 10,
            };
            let key_bits = 8 * domain.mr_key_size.clamp(1, 8) as u32;
            Self {
                provider: text((*raw.fabric_attr).prov_name),
                interface: Interface {
                    device: text(device.unwrap_or(domain.name)),
                    subnet: text((*raw.fabric_attr).name),
                    format: raw.addr_format,
                    ip: source_ip(raw),
                    speed: link.and_then(|link| NonZero::new(link.speed as u64)),
                },
                limits: Limits {
                    message_bytes: endpoint.max_msg_size,
                    eager_bytes: eager_bytes.min(endpoint.max_msg_size),
                    sends: send.size,
                    receives: receive.size,
                    // All ones means "no key".
                    key_mask: u64::MAX >> (u64::BITS - key_bits + 1),
                    virtual_addresses: domain.mr_mode & FI_MR_VIRT_ADDR != 0,
                    pins_memory: domain.mr_mode & FI_MR_ALLOCATED != 0,
                    binds_regions: domain.mr_mode & FI_MR_ENDPOINT != 0,
                    reads: wanted.capabilities & FI_READ != 0,
                    may_emulate_reads: endpoint.protocol == FI_PROTO_EFA,
                    pulls_by_writes: wanted.capabilities & FI_WRITE != 0,
                    signals_writes: endpoint.protocol == FI_PROTO_XNET && domain.cq_data_size >= 8,
                },
                info,
            }
        }
    }

    pub fn library(&self) -> Library {
        self.info.library
    }

    /// The description to open a fabric, domain and endpoints from.
    pub fn raw(&self) -> *mut fi_info {
        self.info.raw.as_ptr()
    }
}

/// # Safety
/// `info.src_addr` must be null or hold `src_addrlen` bytes.
unsafe fn source_ip(info: &fi_info) -> Option<IpAddr> {
    if info.src_addr.is_null() {
        return None;
    }
    // SAFETY: the caller's promise.
    let bytes = unsafe { std::slice::from_raw_parts(info.src_addr.cast::<u8>(), info.src_addrlen) };
    let from = |offset: usize| bytes.get(offset..);
    match info.addr_format {
        FI_SOCKADDR_IN => {
            let octets = from(std::mem::offset_of!(libc::sockaddr_in, sin_addr))?.first_chunk()?;
            Some(Ipv4Addr::from(*octets).into())
        }
        FI_SOCKADDR_IN6 => {
            let octets =
                from(std::mem::offset_of!(libc::sockaddr_in6, sin6_addr))?.first_chunk()?;
            Some(Ipv6Addr::from(*octets as [u8; 16]).into())
        }
        _ => None,
    }
}

/// An `fi_info` list that libfabric allocated.
struct Info {
    library: Library,
    raw: NonNull<fi_info>,
}

impl Info {
    /// # Safety
    /// `from` must be null, for a blank one, or valid.
    unsafe fn copy(library: Library, from: *const fi_info) -> Self {
        // SAFETY: the caller's promise.
        let raw = unsafe { (library.dupinfo)(from) };
        Self { library, raw: NonNull::new(raw).expect("out of memory") }
    }

    /// Whether the first entry of an answer is the tcp provider, by itself or under rxm.
    fn is_tcp(&self) -> bool {
        // SAFETY: an answer has all its attributes.
        let (endpoint, domain) =
            unsafe { (&*self.raw.as_ref().ep_attr, &*self.raw.as_ref().domain_attr) };
        [FI_PROTO_XNET, FI_PROTO_RXM].contains(&endpoint.protocol)
            && domain.mr_mode & FI_MR_ALLOCATED == 0
    }

    fn query(library: Library, wanted: Wanted) -> Option<Self> {
        let mut found = ptr::null_mut();
        // SAFETY: a blank `fi_info` has all its attributes, and frees the name with `free`.
        let code = unsafe {
            let mut hints = Self::copy(library, ptr::null());
            let raw = hints.raw.as_mut();
            raw.caps = FI_MSG | FI_SEND | FI_RECV | wanted.capabilities;
            raw.mode = FI_CONTEXT | FI_CONTEXT2;
            (*raw.ep_attr).type_ = FI_EP_RDM;
            (*raw.tx_attr).msg_order = wanted.order;
            (*raw.rx_attr).msg_order = wanted.order;
            let domain = &mut *raw.domain_attr;
            domain.threading = FI_THREAD_DOMAIN;
            domain.data_progress = FI_PROGRESS_MANUAL;
            domain.resource_mgmt = FI_RM_ENABLED;
            domain.av_type = FI_AV_TABLE;
            // Leaving out FI_MR_LOCAL keeps the registration cache of efa on, and frees messages from
            // needing descriptors.
            domain.mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
            if let Some(name) = wanted.name {
                (*raw.fabric_attr).prov_name = libc::strdup(name.as_ptr());
            }
            (library.getinfo)(library.interface(), ptr::null(), ptr::null(), 0, raw, &mut found)
        };
        NonNull::new(found).filter(|_| code == 0).map(|raw| Self { library, raw })
    }
}

impl Drop for Info {
    fn drop(&mut self) {
        // SAFETY: the list came from this library and is not used again.
        unsafe { (self.library.freeinfo)(self.raw.as_ptr()) }
    }
}
