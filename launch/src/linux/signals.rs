//! Taking signals as events, and keeping threads out of their way.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::{io, ptr, thread};

use rustix::process::Signal;

use super::errno::checked;

/// Signals that this thread reads from a descriptor instead of being interrupted by them.
pub(crate) struct Signals {
    descriptor: OwnedFd,
    _mask: Mask,
}

impl Signals {
    /// Catches `signals`, but not a hangup that `nohup` has asked to ignore.
    pub(crate) fn catch(signals: &[Signal]) -> io::Result<Self> {
        let mut set = empty_set();
        for &signal in
            signals.iter().filter(|&&signal| signal != Signal::HUP || !is_ignored(signal))
        {
            // SAFETY: the set is initialised.
            unsafe { libc::sigaddset(&mut set, signal.as_raw()) };
        }
        let mask = Mask::block(&set);
        // SAFETY: the set is initialised.
        let raw =
            checked(unsafe { libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) })?;
        // SAFETY: the descriptor is new, so nothing else owns it.
        Ok(Self { descriptor: unsafe { OwnedFd::from_raw_fd(raw) }, _mask: mask })
    }

    pub(crate) fn take(&self) -> Option<Signal> {
        let mut record = [0; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.descriptor, &mut record).ok()?;
        Signal::from_named_raw(i32::from_ne_bytes(*record.first_chunk()?))
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

/// Starts a thread that takes none of the program's signals.
pub fn spawn_without_signals<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<thread::JoinHandle<T>> {
    without_signals(|| thread::Builder::new().name(name.into()).spawn(work))
}

/// Holds this thread's signals back during `work`, so that the threads which that starts take none.
pub fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    let mut all = empty_set();
    // SAFETY: the set is initialised.
    unsafe { libc::sigfillset(&mut all) };
    let _mask = Mask::block(&all);
    work()
}

pub(super) fn unblock_all() {
    drop(Mask(empty_set()));
}

/// Restores the thread's signal mask when dropped.
struct Mask(libc::sigset_t);

impl Mask {
    fn block(set: &libc::sigset_t) -> Self {
        let mut before = empty_set();
        // SAFETY: both sets are initialised.
        unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, set, &mut before) };
        Self(before)
    }
}

impl Drop for Mask {
    fn drop(&mut self) {
        // SAFETY: the set is initialised.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
    }
}

fn empty_set() -> libc::sigset_t {
    // SAFETY: on Linux a set is an array of bits, and all zeroes is the empty one.
    unsafe { MaybeUninit::zeroed().assume_init() }
}

fn is_ignored(signal: Signal) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: this only reads the action, into a structure for which zeroes are valid.
    unsafe {
        libc::sigaction(signal.as_raw(), ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}
