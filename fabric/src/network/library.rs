//! Loading libfabric, and the few calls that it exports by name.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::{self, MaybeUninit};
use std::path::Path;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, PoisonError};

use libloading::os::unix::{Library as Handle, RTLD_LOCAL, RTLD_NOW};

use super::sys::{fi_fabric_attr, fi_info, fid_fabric};
use crate::Error;

const OLDEST: u32 = version(1, 17);
/// From 1.18 efa uses its device's RDMA by default; later ones grow structures of `sys`.
const NEWEST_INTERFACE: u32 = version(1, 18);

/// Loading changes the environment and the signal handlers, which all threads share.
static LOADING: Mutex<()> = Mutex::new(());

const fn version(major: u32, minor: u32) -> u32 {
    major << 16 | minor
}

/// A libfabric that stays loaded until the process ends, as its providers patch the allocator.
#[derive(Clone, Copy)]
pub(super) struct Library {
    version: u32,
    pub getinfo: GetInfo,
    pub freeinfo: unsafe extern "C" fn(*mut fi_info),
    pub dupinfo: unsafe extern "C" fn(*const fi_info) -> *mut fi_info,
    pub fabric:
        unsafe extern "C" fn(*mut fi_fabric_attr, *mut *mut fid_fabric, *mut c_void) -> c_int,
    strerror: unsafe extern "C" fn(c_int) -> *const c_char,
}

type GetInfo = unsafe extern "C" fn(
    u32,
    *const c_char,
    *const c_char,
    u64,
    *const fi_info,
    *mut *mut fi_info,
) -> c_int;

impl Library {
    /// Loads `path`, or else the system's libfabric, set up for a job of `ranks`.
    pub fn load(path: Option<&Path>, ranks: usize) -> Result<Self, Error> {
        let _alone = LOADING.lock().unwrap_or_else(PoisonError::into_inner);
        set_defaults(ranks);

        let path = path.unwrap_or(Path::new("libfabric.so.1"));
        let unusable = |why: String| {
            Error::Network(format!(
                "cannot use {}: {why}. Traffic between hosts needs libfabric 1.17 or later: \
                 install it (on Debian, the package libfabric1), or set RIPSTOP_LIBFABRIC to the \
                 path of its libfabric.so.1",
                path.display()
            ))
        };
        // SAFETY: the user names this file as a libfabric, whose constructors are fit to run.
        let loaded =
            keeping_signal_handlers(|| unsafe { Handle::open(Some(path), RTLD_NOW | RTLD_LOCAL) });
        let handle = loaded.map_err(|error| unusable(error.to_string()))?.into_raw();
        // SAFETY: the handle is never closed.
        let library = unsafe { Self::look_up(handle) }.map_err(unusable)?;
        if library.version < OLDEST {
            return Err(unusable(format!("it is version {}", library.release())));
        }
        Ok(library)
    }

    /// # Safety
    /// `handle` must come from `dlopen` and stay open.
    unsafe fn look_up(handle: *mut c_void) -> Result<Self, String> {
        // SAFETY: each name and version has the type that libfabric's ABI gives it. The unversioned
        // names would resolve to functions that expect larger structures than ours.
        unsafe {
            let version: extern "C" fn() -> u32 = symbol(handle, c"fi_version", c"FABRIC_1.0")?;
            Ok(Self {
                version: version(),
                getinfo: symbol(handle, c"fi_getinfo", c"FABRIC_1.3")?,
                freeinfo: symbol(handle, c"fi_freeinfo", c"FABRIC_1.3")?,
                dupinfo: symbol(handle, c"fi_dupinfo", c"FABRIC_1.3")?,
                fabric: symbol(handle, c"fi_fabric", c"FABRIC_1.1")?,
                strerror: symbol(handle, c"fi_strerror", c"FABRIC_1.0")?,
            })
        }
    }

    /// The library's version, such as `1.17`.
    pub fn release(&self) -> String {
        format!("{}.{}", self.version >> 16, self.version & 0xffff)
    }

    /// The version of the interface to ask for.
    pub fn interface(&self) -> u32 {
        self.version.min(NEWEST_INTERFACE)
    }

    /// libfabric's words for an error code of either sign.
    pub fn describe(&self, code: c_int) -> String {
        // SAFETY: `fi_strerror` takes any number and returns a C string.
        unsafe { text((self.strerror)(code.saturating_abs())) }
    }
}

/// A copy of a C string, which is empty for a null pointer.
///
/// # Safety
/// `string` must be null or a C string.
pub(super) unsafe fn text(string: *const c_char) -> String {
    if string.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned()
}

/// # Safety
/// `handle` must be open, and `F` the type of a pointer to the function.
unsafe fn symbol<F>(handle: *mut c_void, name: &CStr, version: &CStr) -> Result<F, String> {
    // SAFETY: an open handle and two C strings.
    let address = unsafe { libc::dlvsym(handle, name.as_ptr(), version.as_ptr()) };
    if address.is_null() {
        return Err(format!("it has no {}@{}", name.to_string_lossy(), version.to_string_lossy()));
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { mem::transmute_copy(&address) })
}

/// Gives values to those of libfabric's variables that the user left unset. It has no other way to
/// take them, and reads most of them only once.
fn set_defaults(ranks: usize) {
    let set = |name: &str| std::env::var(name).ok();
    // rxm's completion queue has 128 entries for each peer of its universe, yet with one pool of
    // receives no more can be waiting than an endpoint posts in all.
    let has_one_pool = set("FI_OFI_RXM_USE_SRX").is_none_or(|value| is_on(&value));
    let universe = ranks.clamp(16, if has_one_pool { 64 } else { 16384 }).to_string();
    // As many as the peers can be granted. rxm locks its buffers 1,024 at a time, and holds some
    // besides those that are posted.
    let receives = (ranks * 96).clamp(256, 512).to_string();
    let defaults = [
        ("FI_UNIVERSE_SIZE", universe.as_str()),
        // One pool of receive buffers for all connections. A pool for each would pin 2 MiB for every
        // peer, and rxm crashes if it closes a connection that has just filled one of its own.
        ("FI_OFI_RXM_USE_SRX", "1"),
        ("FI_OFI_RXM_MSG_RX_SIZE", receives.as_str()),
        // Microseconds between looks at new connections; the default adds 10 ms to each step.
        ("FI_OFI_RXM_CM_PROGRESS_INTERVAL", "1000"),
        // Frames up to this length leave by `send`, which costs less than `sendmsg`.
        ("FI_TCP_MAX_INJECT", "1024"),
    ];
    let kernel = rustix::system::uname();
    let switches = fork_switches(&kernel.release().to_string_lossy(), set);
    let defaults = defaults.into_iter().chain(switches.iter().map(|&name| (name, "1")));
    let unset = defaults.filter(|(name, _)| std::env::var_os(name).is_none());
    let entries = unset.map(|(name, value)| CString::new(format!("{name}={value}")));
    extend_environment(entries.map(|entry| entry.expect("none has a NUL")).collect());
}

/// The variables that make `fork` safe on the `kernel` of that release, given those that are `set`.
fn fork_switches(kernel: &str, set: impl Fn(&str) -> Option<String>) -> &'static [&'static str] {
    let mut numbers = kernel.split(['.', '-']).map(|number| number.parse().unwrap_or(0));
    let release: [u32; 2] = std::array::from_fn(|_| numbers.next().unwrap_or(0));
    let wants_huge_pages = set("FI_EFA_USE_HUGE_PAGE").is_some_and(|value| is_on(&value))
        || set("RDMAV_HUGEPAGES_SAFE").is_some();
    match (wants_huge_pages, release >= [5, 13]) {
        // efa would abort, or refuse to open.
        (true, _) => &[],
        // The kernel copies locked pages for the child. efa ignores this if rdma-core knows that.
        (false, true) => &["FI_EFA_FORK_SAFE"],
        // rdma-core must keep locked pages from the child, and then cannot register huge ones.
        (false, false) => &["FI_EFA_FORK_SAFE", "RDMAV_FORK_SAFE"],
    }
}

/// As libfabric reads a switch.
fn is_on(value: &str) -> bool {
    ["1", "true", "yes", "on"].iter().any(|on| value.eq_ignore_ascii_case(on))
}

/// Adds `NAME=value` entries to the environment. `setenv` may free the list under a thread that is
/// reading it, so this publishes a new list and leaves the old one as it is.
fn extend_environment(entries: Vec<CString>) {
    unsafe extern "C" {
        static environ: AtomicPtr<*mut c_char>;
    }
    if entries.is_empty() {
        return;
    }
    let mut list: Vec<_> = entries.into_iter().map(CString::into_raw).collect();
    // SAFETY: the list is null or ends with a null. A thread that changes it must be the only one
    // that uses it, so none does now. The new list and its strings are never freed.
    unsafe {
        let mut entry = environ.load(Ordering::Relaxed);
        while !entry.is_null() && !(*entry).is_null() {
            list.push(*entry);
            entry = entry.add(1);
        }
        list.push(ptr::null_mut());
        // Release: `getenv` reaches the entries through this pointer.
        environ.store(list.leak().as_mut_ptr(), Ordering::Release);
    }
}

/// Runs `load` and undoes its changes to signal handlers. Some builds of libfabric link a library
/// whose constructor turns crashes and SIGTERM into a plain exit.
fn keeping_signal_handlers<T>(load: impl FnOnce() -> T) -> T {
    use libc::{SIGABRT, SIGBUS, SIGILL, SIGINT, SIGSEGV, SIGTERM};
    let saved = [SIGINT, SIGILL, SIGABRT, SIGBUS, SIGSEGV, SIGTERM].map(|signal| {
        let mut action = MaybeUninit::<libc::sigaction>::zeroed();
        // SAFETY: with no new action, this only fills in the present one.
        unsafe { libc::sigaction(signal, ptr::null(), action.as_mut_ptr()) };
        (signal, action)
    });
    let loaded = load();
    for (signal, action) in saved {
        // SAFETY: the action is the one that the process had a moment ago.
        unsafe { libc::sigaction(signal, action.as_ptr(), ptr::null_mut()) };
    }
    loaded
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fork_is_made_safe_only_where_it_must_be_and_never_against_huge_pages() {
        let with = |kernel, given: (&str, &str)| {
            fork_switches(kernel, |name| (name == given.0).then(|| given.1.into()))
        };
        let (old, new) = ("4.18.0-553.el8.x86_64", "5.14.0-427.el9.x86_64");
        assert_eq!(
            with(old, ("FI_EFA_USE_HUGE_PAGE", "0")),
            ["FI_EFA_FORK_SAFE", "RDMAV_FORK_SAFE"]
        );
        assert_eq!(with(new, ("", "")), ["FI_EFA_FORK_SAFE"]);
        assert!(with(old, ("FI_EFA_USE_HUGE_PAGE", "On")).is_empty());
        assert!(with(new, ("RDMAV_HUGEPAGES_SAFE", "1")).is_empty());
    }

    #[test]
    fn a_reader_of_the_environment_keeps_its_list_while_variables_are_added() {
        unsafe extern "C" {
            static environ: AtomicPtr<*const c_char>;
        }
        // SAFETY: the list ends with a null, and is never freed, which is what this tests.
        let read = |list: *mut *const c_char| unsafe {
            (0..).map(|at| *list.add(at)).take_while(|entry| !entry.is_null()).collect::<Vec<_>>()
        };
        let _alone = LOADING.lock().unwrap();
        extend_environment(vec![c"RIPSTOP_TEST_FIRST=1".into()]);
        // SAFETY: libc defines it.
        let list = unsafe { environ.load(Ordering::Acquire) };
        let before = read(list);
        extend_environment(vec![c"RIPSTOP_TEST_SECOND=2".into()]);
        assert_eq!(read(list), before);
        assert_eq!(std::env::var("RIPSTOP_TEST_FIRST").unwrap(), "1");
        assert_eq!(std::env::var("RIPSTOP_TEST_SECOND").unwrap(), "2");
    }
}
