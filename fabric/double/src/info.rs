//! The exported calls that describe providers.

use std::ffi::{CStr, c_char, c_int};
use std::ptr;

use crate::profile::{INJECT_BYTES, MESSAGE_BYTES, PROFILES, Profile};
use crate::rule::rule;
use crate::sys::*;

const VERSION: u32 = 1 << 16 | 18;
const CAPABILITIES: u64 =
    FI_MSG | FI_SEND | FI_RECV | FI_RMA | FI_READ | FI_REMOTE_READ | FI_REMOTE_COMM;

#[unsafe(no_mangle)]
pub extern "C" fn fi_version() -> u32 {
    VERSION
}

#[unsafe(no_mangle)]
pub extern "C" fn fi_strerror(code: c_int) -> *const c_char {
    // SAFETY: any number will do.
    unsafe { libc::strerror(code) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn fi_getinfo(
    version: u32,
    _node: *const c_char,
    _service: *const c_char,
    _flags: u64,
    hints: *const fi_info,
    found: *mut *mut fi_info,
) -> c_int {
    if version > VERSION {
        return -FI_ENOSYS;
    }
    let is_set = |name| std::env::var_os(name).is_some_and(|value| value != "0");
    let is_fork_safe = is_set("FI_EFA_FORK_SAFE") || is_set("RDMAV_FORK_SAFE");
    rule!(
        4,
        !(is_fork_safe && is_set("FI_EFA_USE_HUGE_PAGE")),
        "efa has huge pages and fork safety"
    );
    let filter = std::env::var("FI_PROVIDER").ok();
    // SAFETY: libfabric's contract; hints come from `fi_dupinfo`, with all their attributes.
    unsafe {
        let asked = (*(*hints).fabric_attr).prov_name;
        let asked = (!asked.is_null()).then(|| CStr::from_ptr(asked).to_string_lossy());
        *found = ptr::null_mut();
        let mut last = found;
        for profile in &PROFILES {
            let name = profile.name.to_string_lossy();
            let names_it = |wanted: &str| wanted == name || name.split(';').next() == Some(wanted);
            let wanted =
                filter.as_deref().is_none_or(names_it) && asked.as_deref().is_none_or(names_it);
            if wanted && suits(&*hints, profile) {
                for device in profile.devices {
                    *last = answer(&*hints, profile, device);
                    last = &raw mut (**last).next;
                }
            }
        }
        if (*found).is_null() { -FI_ENODATA } else { 0 }
    }
}

/// # Safety
/// `hints` must have all its attributes.
unsafe fn suits(hints: &fi_info, profile: &Profile) -> bool {
    // SAFETY: the caller's promise.
    let (domain, endpoint, send) =
        unsafe { (&*hints.domain_attr, &*hints.ep_attr, &*hints.tx_attr) };
    hints.caps & !CAPABILITIES == 0
        && send.msg_order & !FI_ORDER_SAS == 0
        && endpoint.type_ == FI_EP_RDM
        && domain.data_progress != FI_PROGRESS_AUTO
        && domain.cq_data_size <= size_of::<u32>()
        && (hints.caps & FI_RMA == 0
            || domain.mr_mode & profile.memory_modes == profile.memory_modes)
}

/// # Safety
/// `hints` must have all its attributes.
unsafe fn answer(
    hints: &fi_info,
    profile: &Profile,
    &(device, gigabits): &(&CStr, usize),
) -> *mut fi_info {
    let prefixed = profile.is_efa() && hints.mode & FI_MSG_PREFIX != 0;
    rule!(4, !prefixed, "efa was offered FI_MSG_PREFIX, which it would switch on");
    // SAFETY: the caller's promise; and a blank has all its attributes.
    unsafe {
        let info = &mut *fi_dupinfo(ptr::null());
        let order = (*hints.tx_attr).msg_order & (*hints.rx_attr).msg_order;
        let format = if profile.is_efa() { FI_ADDR_EFA } else { FI_SOCKADDR_IN };
        let (sends, receives) = profile.queues;
        (info.caps, info.mode, info.addr_format) = (hints.caps, FI_CONTEXT2, format);
        let (send, receive) = (&mut *info.tx_attr, &mut *info.rx_attr);
        (send.msg_order, send.size, send.inject_size) = (order, sends, INJECT_BYTES);
        (receive.msg_order, receive.size) = (order, receives);
        let (endpoint, domain) = (&mut *info.ep_attr, &mut *info.domain_attr);
        (endpoint.type_, endpoint.protocol) = (FI_EP_RDM, profile.protocol);
        endpoint.max_msg_size = MESSAGE_BYTES;
        domain.name = libc::strdup(device.as_ptr());
        // Copies share it, and nothing frees it.
        let link_attr = Box::leak(Box::new(fi_link_attr {
            speed: gigabits * 1_000_000_000,
            ..Default::default()
        }));
        info.nic = Box::leak(Box::new(fid_nic { link_attr, ..Default::default() }));
        let memory_modes = if hints.caps & FI_RMA == 0 { 0 } else { profile.memory_modes };
        domain.mr_mode = memory_modes | (*hints.domain_attr).mr_mode & FI_MR_LOCAL;
        (domain.threading, domain.data_progress) = (FI_THREAD_DOMAIN, FI_PROGRESS_MANUAL);
        (domain.mr_key_size, domain.cq_data_size) = (size_of::<u32>(), size_of::<u32>());
        (*info.fabric_attr).name = libc::strdup(c"double".as_ptr());
        (*info.fabric_attr).prov_name = libc::strdup(profile.name.as_ptr());
        info
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn fi_dupinfo(from: *const fi_info) -> *mut fi_info {
    /// # Safety
    /// `from` must be null or valid.
    unsafe fn copy<T: Copy + Default>(from: *const T) -> *mut T {
        // SAFETY: the caller's promise.
        Box::into_raw(Box::new(unsafe { from.as_ref() }.copied().unwrap_or_default()))
    }
    // SAFETY: libfabric's contract.
    unsafe {
        let info = &mut *copy(from);
        info.next = ptr::null_mut();
        (info.tx_attr, info.rx_attr) = (copy(info.tx_attr), copy(info.rx_attr));
        (info.ep_attr, info.domain_attr) = (copy(info.ep_attr), copy(info.domain_attr));
        info.fabric_attr = copy(info.fabric_attr);
        for string in strings(info).into_iter().filter(|string| !string.is_null()) {
            *string = libc::strdup(*string);
        }
        info
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn fi_freeinfo(mut list: *mut fi_info) {
    while !list.is_null() {
        // SAFETY: every part came from `fi_dupinfo`, and every string from `malloc`.
        unsafe {
            let mut info = Box::from_raw(list);
            strings(&mut info).into_iter().for_each(|string| libc::free(string.cast()));
            drop((Box::from_raw(info.tx_attr), Box::from_raw(info.rx_attr)));
            drop((Box::from_raw(info.ep_attr), Box::from_raw(info.domain_attr)));
            drop(Box::from_raw(info.fabric_attr));
            list = info.next;
        }
    }
}

/// # Safety
/// `info` must have all its attributes.
unsafe fn strings(info: &mut fi_info) -> [&mut *mut c_char; 3] {
    // SAFETY: the caller's promise.
    let (fabric, domain) = unsafe { (&mut *info.fabric_attr, &mut *info.domain_attr) };
    [&mut fabric.name, &mut fabric.prov_name, &mut domain.name]
}
