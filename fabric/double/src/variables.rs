//! What a test may count, and the faults that it may switch on. Each is one for the process.

use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub struct Variable(AtomicUsize);

macro_rules! variables {
    ($($(#[$about:meta])* $name:ident,)*) => {
        $($(#[$about])* pub static $name: Variable = Variable(AtomicUsize::new(0));)*

        /// The variable that is called `name`, if there is one.
        ///
        /// # Safety
        /// `name` must be a C string.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn double_variable(name: *const c_char) -> Option<&'static AtomicUsize> {
            // SAFETY: the caller's promise.
            match unsafe { CStr::from_ptr(name) }.to_str() {
                $(Ok(stringify!($name)) => Some(&$name.0),)*
                _ => None,
            }
        }
    };
}

variables! {
    /// Endpoints that have been opened, and a bit for each device that one was on.
    ENDPOINTS,
    DEVICES_OPENED,
    /// What the real provider would have locked for those endpoints' own use.
    LOCKED_BYTES,
    /// Regions that have been registered, and those that are open.
    REGISTRATIONS,
    REGIONS,
    /// A bit for each device that a read has been posted on.
    DEVICES_READING,
    /// The longest chain of transfers, each posted after the last had arrived, that ends here.
    TRIPS,

    /// This many messages fail. An inject does so in silence.
    FAILING_SENDS,
    /// Every message fails on a provider that has a device.
    NO_RDMA_ROUTE,
    /// Reads fail on the devices that have a bit here.
    FAILING_READS,
    /// Registering fails for these kinds of access.
    REFUSED_ACCESS,
    /// efa has no RDMA, and answers reads when it is polled.
    EMULATED_READS,
    /// An error for the event queue of the next endpoint to read it: one that receives, or not.
    RECEIVER_S_EVENT,
    OTHER_EVENT,
}

impl Variable {
    pub fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub fn take(&self) -> usize {
        self.0.swap(0, Relaxed)
    }

    pub fn add(&self, amount: usize) {
        self.0.fetch_add(amount, Relaxed);
    }

    /// Takes one away, unless it is zero, and says whether it did.
    pub fn count_down(&self) -> bool {
        self.0.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1)).is_ok()
    }

    pub fn raise_to(&self, value: usize) {
        self.0.fetch_max(value, Relaxed);
    }

    pub fn set_bit(&self, bit: usize) {
        self.0.fetch_or(1 << bit, Relaxed);
    }
}
