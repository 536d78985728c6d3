//! Memory that is registered with a provider, and kept so for the next transfer.
//!
//! A device takes longer to register a buffer than to move it, and not every provider caches what
//! its caller registers. A region is kept only while the [`Monitor`] watches its pages.

use std::ffi::c_void;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::{env, ptr};

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};
use slab::Slab;

use super::monitor::Monitor;
use crate::Error;
use crate::network::domain::{Domain, Object, call, check};
use crate::network::sys::{FI_ENABLE, FI_READ, FI_REMOTE_READ, FI_REMOTE_WRITE, fid_ep, fid_mr};

/// The most regions that are kept while no transfer uses them.
const MOST_IDLE: usize = 256;

/// The regions of one endpoint.
pub(super) struct Regions {
    entries: Slab<Entry>,
    /// `None` if nothing is kept.
    monitor: Option<&'static Monitor>,
    losses_seen: usize,
    /// Counts registrations and uses.
    clock: u64,
    /// Added to the clock for a key, so that neither a guess nor an earlier endpoint's key fits.
    key_salt: u64,
}

struct Entry {
    region: Object<fid_mr>,
    bytes: Range<usize>,
    access: Access,
    users: usize,
    last_use: u64,
    /// Whether it is known to be on the pages that its addresses have now.
    is_current: bool,
}

/// One use of a registration, which its holder must release.
#[derive(Clone, Copy)]
pub(in crate::network) struct Region(usize);

#[derive(Clone, Copy, PartialEq)]
#[repr(u64)]
pub(in crate::network) enum Access {
    /// Peers read it.
    Source = FI_REMOTE_READ,
    /// This rank reads into it.
    Destination = FI_READ,
    /// Peers write it.
    Target = FI_REMOTE_WRITE,
}

/// What a peer names a registered byte by.
#[derive(Clone, Copy, Debug, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub(in crate::network) struct Remote {
    pub key: u64,
    pub address: u64,
}

impl Regions {
    pub fn new(domain: &Domain) -> Self {
        let key_salt = RandomState::new().hash_one(());
        // Whoever turns libfabric's cache off means that nothing should be kept.
        let is = |name, value| env::var_os(name).is_some_and(|it| it == value);
        let is_off = is("FI_MR_CACHE_MONITOR", "disabled") || is("FI_MR_CACHE_MAX_COUNT", "0");
        let monitor = (domain.offer().limits.pins_memory && !is_off).then(Monitor::get).flatten();
        Self { entries: Slab::new(), monitor, losses_seen: 0, clock: 0, key_salt }
    }

    /// # Safety
    /// `bytes` must be mapped, and allow `access` for as long as the provider is asked to use it.
    pub unsafe fn acquire(
        &mut self,
        domain: &Domain,
        endpoint: &Object<fid_ep>,
        bytes: Range<usize>,
        access: Access,
    ) -> Result<Region, Error> {
        self.clock += 1;
        self.forget_unmapped();
        let fits = |it: &Entry| {
            let covers = it.bytes.start <= bytes.start && bytes.end <= it.bytes.end;
            it.is_current && it.access == access && covers
        };
        if let Some((index, entry)) = self.entries.iter_mut().find(|(_, it)| fits(it)) {
            (entry.users, entry.last_use) = (entry.users + 1, self.clock);
            return Ok(Region(index));
        }
        let key = self.key_salt.wrapping_add(self.clock);
        // SAFETY: the caller's promise.
        let register = || unsafe { register(domain, endpoint, &bytes, access, key) };
        let region = register().or_else(|error| {
            // Idle regions count against the limits on locked memory and on regions.
            let before = self.entries.len();
            self.entries.retain(|_, it| it.users > 0);
            if self.entries.len() < before { register() } else { Err(error) }
        })?;
        let is_current = self.monitor.is_some_and(|monitor| monitor.watch(&bytes));
        let entry = Entry { region, bytes, access, users: 1, last_use: self.clock, is_current };
        Ok(Region(self.entries.insert(entry)))
    }

    pub fn release(&mut self, Region(index): Region) {
        let Some(entry) = self.entries.get_mut(index) else { return };
        entry.users -= 1;
        if entry.users == 0 && !entry.is_current {
            self.entries.remove(index);
        } else if self.entries.len() > MOST_IDLE {
            self.trim();
        }
    }

    /// Closes the idle regions whose pages the process has given back, which frees those pages.
    pub fn forget_unmapped(&mut self) {
        let Some(monitor) = self.monitor else { return };
        monitor.catch_up(&mut self.losses_seen, |lost| {
            self.entries.retain(|_, it| {
                it.is_current &= it.bytes.end <= lost.start || lost.end <= it.bytes.start;
                it.is_current || it.users > 0
            });
        });
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Closes every region, whoever uses it.
    pub fn clear(&mut self) {
        self.entries.clear();
    }

    /// What a peer names the byte at `address` by.
    pub fn remote(&self, domain: &Domain, Region(index): Region, address: usize) -> Remote {
        let entry = &self.entries[index];
        let origin = if domain.offer().limits.virtual_addresses { 0 } else { entry.bytes.start };
        // SAFETY: the region is open.
        Remote { key: unsafe { (*entry.region.raw()).key }, address: (address - origin) as u64 }
    }

    /// What the provider names the region by.
    pub fn descriptor(&self, Region(index): Region) -> *mut c_void {
        // SAFETY: the region is open.
        self.entries.get(index).map_or(ptr::null_mut(), |it| unsafe { (*it.region.raw()).mem_desc })
    }

    /// Closes the region that has been idle for longest, if there are too many.
    fn trim(&mut self) {
        let idle = || self.entries.iter().filter(|(_, it)| it.users == 0);
        if idle().count() > MOST_IDLE
            && let Some((oldest, _)) = idle().min_by_key(|(_, it)| it.last_use)
        {
            self.entries.remove(oldest);
        }
    }
}

/// `key` is used if the provider makes none of its own.
///
/// # Safety
/// As for [`Regions::acquire`].
unsafe fn register(
    domain: &Domain,
    endpoint: &Object<fid_ep>,
    bytes: &Range<usize>,
    access: Access,
    key: u64,
) -> Result<Object<fid_mr>, Error> {
    let (offer, what, none) = (domain.offer(), "registering a buffer", ptr::null_mut());
    let (start, key) = (ptr::with_exposed_provenance(bytes.start), key & offer.limits.key_mask);
    // SAFETY: the caller's promise; and the endpoint is the domain's.
    unsafe {
        let region = Object::open(offer, what, |out| {
            call!(domain, mr.reg(start, bytes.len(), access as u64, 0, key, 0, out, none))
        })?;
        if offer.limits.binds_regions {
            check(offer, what, call!(region.fid(), ops.bind(endpoint.fid().raw(), 0)))?;
            check(offer, what, call!(region.fid(), ops.control(FI_ENABLE, none)))?;
        }
        Ok(region)
    }
}
