//! The calls that only Linux has, and the `unsafe` ones that handle processes and signals.

mod errno;
mod gfortran;
mod process;
mod procfs;
mod signals;
mod sockets;

use std::io;
use std::os::fd::AsRawFd;

use rustix::fs::{Mode, OFlags};

pub(crate) use process::{
    ChildSetup, become_subreaper, exit_now, exit_soon, flush_output, fork, kill_descendants,
    raise_memlock_limit, raise_open_file_limit,
};
pub(crate) use procfs::{
    SignalUse, an_ancestor_has_marker, descendants_of, file_holding, library_of_an_ancestor,
    set_marker, signal_use,
};
pub(crate) use signals::Signals;
pub use signals::{spawn_without_signals, without_signals};
pub(crate) use sockets::{
    claim_name, connect_to_name, inherited_socket, is_same_user, listen_on_name, peer_process,
    withhold_from_forks,
};

/// The release of the GNU C library, as in `(2, 36)`.
pub(crate) fn glibc_version() -> Option<(u32, u32)> {
    // SAFETY: it returns a static string.
    let text = unsafe { std::ffi::CStr::from_ptr(libc::gnu_get_libc_version()) }.to_str().ok()?;
    let mut numbers = text.split('.').map(|number| number.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}

/// Fills whichever of descriptors 0, 1 and 2 are closed, so that no socket or file that is opened
/// later takes in what the program prints. Reading and writing them goes on failing with `EBADF`.
///
/// They stay filled for good, since a network library opens sockets at any time.
pub(crate) fn reserve_standard_descriptors() {
    while let Ok(filler) = rustix::fs::open("/dev/null", OFlags::PATH, Mode::empty())
        && filler.as_raw_fd() <= libc::STDERR_FILENO
    {
        std::mem::forget(filler);
    }
}

/// Spares an agent the loading of hwloc's plugins for GPUs and displays, which would take longer
/// than all the rest of starting a small job.
pub(crate) fn skip_hwloc_plugins() {
    // SAFETY: an agent has one thread. `env::set_var` would wait for a lock that another of the
    // launcher's threads may have held when it forked.
    unsafe { libc::setenv(c"HWLOC_PLUGINS_PATH".as_ptr(), c"/dev/null".as_ptr(), 0) };
}

pub(crate) fn random_bytes<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    rustix::rand::getrandom(&mut bytes[..], rustix::rand::GetRandomFlags::empty())?;
    Ok(bytes)
}

pub(crate) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
