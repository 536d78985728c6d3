//! Unix sockets that leave no file, and inherited ones.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::Once;
use std::sync::atomic::{AtomicI32, Ordering};

use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::{self, Pid};

use super::errno::checked;

/// Takes over a descriptor that a launcher left open for this process, if it is a socket and
/// `is_expected` accepts its inode. Programs that this one runs do not inherit it.
pub(crate) fn inherited_socket(
    raw: RawFd,
    is_expected: impl FnOnce(u64) -> bool,
) -> Option<OwnedFd> {
    let mut stat = MaybeUninit::<libc::stat>::zeroed();
    // SAFETY: any number may be asked about, and zeroes are valid for the structure.
    let stat = unsafe {
        checked(libc::fstat(raw, stat.as_mut_ptr())).ok()?;
        stat.assume_init()
    };
    if stat.st_mode & libc::S_IFMT != libc::S_IFSOCK || !is_expected(stat.st_ino) {
        return None;
    }
    // SAFETY: it is open, and the launcher left it for the one call that joins the job.
    let socket = unsafe { OwnedFd::from_raw_fd(raw) };
    rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::CLOEXEC).ok()?;
    Some(socket)
}

/// Cuts forked copies of this process off from `socket`, so that its closing means that this very
/// process has ended. The socket must stay open for the rest of the process's life.
pub(crate) fn withhold_from_forks(socket: BorrowedFd<'_>) {
    // A rank has one socket to its launcher and at most five to the ranks that watch it.
    static SOCKETS: [AtomicI32; 6] = [const { AtomicI32::new(-1) }; 6];
    static HANDLER: Once = Once::new();

    extern "C" fn disconnect() {
        // Relaxed, here and below: the numbers publish no memory.
        for raw in SOCKETS.iter().map(|slot| slot.load(Ordering::Relaxed)).filter(|&raw| raw >= 0) {
            // SAFETY: these calls are safe after a fork, and the number stays open for its owner.
            unsafe {
                let unconnected = libc::socket(libc::AF_UNIX, libc::SOCK_STREAM, 0);
                libc::dup3(unconnected, raw, libc::O_CLOEXEC);
                libc::close(unconnected);
            }
        }
    }

    let claim = |slot: &AtomicI32| {
        slot.compare_exchange(-1, socket.as_raw_fd(), Ordering::Relaxed, Ordering::Relaxed)
    };
    if SOCKETS.iter().any(|slot| claim(slot).is_ok()) {
        // SAFETY: the handler is safe after a fork, and is unregistered if this library is
        // unloaded.
        HANDLER.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(disconnect)) });
    }
}

/// Listens on a name that is in no file system, and so is gone with its socket.
pub(crate) fn listen_on_name(name: &str) -> io::Result<UnixListener> {
    UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)
}

/// Holds a name that no other process can have meanwhile. Nothing can connect to it.
pub(crate) fn claim_name(name: &str) -> io::Result<OwnedFd> {
    let socket =
        net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    net::bind(&socket, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
    Ok(socket)
}

/// Connects to a name on which a process of this user listens.
pub(crate) fn connect_to_name(name: &str) -> io::Result<UnixStream> {
    let stream = UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?)?;
    if is_same_user(&stream) { Ok(stream) } else { Err(io::ErrorKind::PermissionDenied.into()) }
}

pub(crate) fn is_same_user(stream: &UnixStream) -> bool {
    peer(stream.as_fd()).is_some_and(|peer| peer.uid == process::geteuid().as_raw())
}

/// The process that made the other end of `socket`, if it is in this PID namespace.
pub(crate) fn peer_process(socket: BorrowedFd<'_>) -> Option<Pid> {
    Pid::from_raw(peer(socket)?.pid)
}

/// Not through rustix, which takes for granted that the peer is in this PID namespace.
fn peer(socket: BorrowedFd<'_>) -> Option<libc::ucred> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut len = size_of_val(&peer) as libc::socklen_t;
    // SAFETY: the buffer is the structure that this option fills, and `len` is its size.
    let result = unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &mut len,
        )
    };
    (result == 0).then_some(peer)
}
