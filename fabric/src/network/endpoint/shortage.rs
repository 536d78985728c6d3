//! Telling a provider that is out of memory from one that is busy. Both say "try again".

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::network::sys::FI_EAGAIN;

/// A shortage is taken to be lasting after this many failed calls and this much time.
const TRIES: u32 = 100;
const TIME: Duration = Duration::from_secs(1);

/// When the provider's allocations began to fail, and in how many calls they have since.
#[derive(Default)]
pub(super) struct Shortage(Cell<Option<(Instant, u32)>>);

impl Shortage {
    /// Makes a call of the provider's, whose failed allocations show only in `errno`.
    #[inline]
    pub fn observe(&self, call: impl FnOnce() -> isize) -> isize {
        // SAFETY: it is this thread's own `errno`, which the call may also write.
        let errno = unsafe { &*libc::__errno_location().cast::<Cell<libc::c_int>>() };
        let before = errno.replace(0);
        let code = call();
        let cause = errno.replace(before);
        if code != -FI_EAGAIN as isize {
            self.0.set(None);
        } else if cause == libc::ENOMEM {
            let (since, tries) = self.0.get().unwrap_or_else(|| (Instant::now(), 0));
            self.0.set(Some((since, tries.saturating_add(1))));
        }
        code
    }

    /// Whether nothing has moved for long, for want of memory.
    #[inline]
    pub fn is_lasting(&self) -> bool {
        self.0.get().is_some_and(|(since, tries)| tries >= TRIES && since.elapsed() >= TIME)
    }
}
