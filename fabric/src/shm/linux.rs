//! The system calls behind shared memory: making it, handing it over, and reading other processes.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::atomic::AtomicU32;
use std::time::{Duration, Instant};

use memmap2::{Advice, MmapOptions, MmapRaw};
use rustix::fs::{FallocateFlags, MemfdFlags, SealFlags};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{self, sockopt};
use rustix::process::{self, Resource};
use rustix::thread::futex;

use crate::Error;

/// How long a client may take to show the job's key.
const KEY_TIMEOUT: Duration = Duration::from_secs(20);
const SEALS: SealFlags = SealFlags::SHRINK.union(SealFlags::SEAL);

/// An error that names the limit behind `cause`.
pub(crate) fn failure(verb: &str, cause: io::Error) -> Error {
    let advice = match (cause.raw_os_error(), cause.kind()) {
        (Some(libc::EMFILE), _) => "; raise the open-file limit (`ulimit -n`)",
        (Some(libc::ENOMEM), _) => "; raise the address-space limit (`ulimit -v`)",
        (_, io::ErrorKind::TimedOut | io::ErrorKind::WouldBlock) => {
            "; a rank on this host stopped while the job was starting"
        }
        _ => "",
    };
    Error::SharedMemory(format!("cannot {verb} this host's shared memory: {cause}{advice}"))
}

/// Bytes that nobody can guess.
pub(crate) fn random() -> io::Result<[u8; 16]> {
    let mut bytes = [0; 16];
    retry_on_intr(|| rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty()))?;
    Ok(bytes)
}

/// Zeroed memory with no name, which nobody can shrink under a mapping.
pub(super) fn create(bytes: usize) -> io::Result<OwnedFd> {
    check_file_limit(bytes as u64)?;
    let file =
        rustix::fs::memfd_create("ripstop", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    rustix::fs::ftruncate(&file, bytes as u64)?;
    rustix::fs::fcntl_add_seals(&file, SEALS)?;
    Ok(file)
}

/// Maps what [`create`] made, here or in another rank.
pub(super) fn map(file: &OwnedFd, bytes: usize) -> io::Result<MmapRaw> {
    if !rustix::fs::fcntl_get_seals(file)?.contains(SEALS)
        || rustix::fs::fstat(file)?.st_size as u64 != bytes as u64
    {
        return Err(io::Error::other("it is not sealed at the expected size"));
    }
    map_at(file, 0, bytes)
}

/// Maps a further part of that memory, and makes it longer if no other rank has.
pub(super) fn map_more(file: &OwnedFd, start: u64, bytes: usize) -> io::Result<MmapRaw> {
    let end = start + bytes as u64;
    check_file_limit(end)?;
    // Unlike `ftruncate`, this does not mind if the file is longer already.
    retry_on_intr(|| rustix::fs::fallocate(file, FallocateFlags::empty(), end - 1, 1))?;
    map_at(file, start, bytes)
}

/// Past this limit the kernel answers with a fatal signal instead of an error.
fn check_file_limit(bytes: u64) -> io::Result<()> {
    match process::getrlimit(Resource::Fsize).current {
        Some(limit) if limit < bytes => Err(io::Error::other(format!(
            "it needs {bytes} bytes and the file size limit is {limit}; raise `ulimit -f`"
        ))),
        _ => Ok(()),
    }
}

fn map_at(file: &OwnedFd, start: u64, bytes: usize) -> io::Result<MmapRaw> {
    let mapping = MmapOptions::new().offset(start).len(bytes).map_raw(file)?;
    // A forked child must not act as its parent, and a core dump must not fill in untouched pages.
    mapping.advise(Advice::DontFork)?;
    mapping.advise(Advice::DontDump)?;
    Ok(mapping)
}

/// Zeroed memory for a rank that shares with nobody.
pub(super) fn map_private(bytes: usize) -> io::Result<MmapRaw> {
    Ok(MmapOptions::new().len(bytes).map_anon()?.into())
}

/// An abstract Unix socket, at which a host's lowest rank hands out its memory.
pub(crate) struct MemoryServer(UnixListener);

impl MemoryServer {
    pub(crate) fn open(name: u64) -> io::Result<MemoryServer> {
        UnixListener::bind_addr(&address(name)?).map(MemoryServer)
    }

    /// Gives `file` to `clients` processes that run as this user and know `key`.
    pub(super) fn hand_out(
        self,
        file: &OwnedFd,
        key: [u8; 16],
        mut clients: usize,
        deadline: Instant,
    ) -> io::Result<()> {
        while clients > 0 {
            let left = deadline.checked_duration_since(Instant::now());
            let left = left.ok_or(io::ErrorKind::TimedOut)?;
            sockopt::set_socket_timeout(&self.0, sockopt::Timeout::Recv, Some(left))?;
            let (mut client, _) = self.0.accept()?;
            // Another process's errors are not the job's.
            if shows_key(&mut client, key).unwrap_or(false) {
                send_file(&client, file)?;
                clients -= 1;
            }
        }
        Ok(())
    }
}

/// Asks the server called `name` for the host's memory.
pub(super) fn fetch(name: u64, key: [u8; 16]) -> io::Result<OwnedFd> {
    let mut stream = UnixStream::connect_addr(&address(name)?)?;
    if !is_same_user(&stream)? {
        return Err(io::Error::other("that rank runs as another user"));
    }
    stream.write_all(&key)?;
    receive_file(&stream)
}

pub(super) fn receive_file(stream: &UnixStream) -> io::Result<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = net::RecvAncillaryBuffer::new(&mut space);
    let flags = net::RecvFlags::CMSG_CLOEXEC;
    let message = retry_on_intr(|| {
        net::recvmsg(stream, &mut [IoSliceMut::new(&mut [0])], &mut control, flags)
    })?;
    let file = control.drain().find_map(|message| match message {
        net::RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    // The kernel drops a descriptor for which the receiver has no room.
    file.ok_or(if message.bytes == 0 { Errno::CONNREFUSED } else { Errno::MFILE }.into())
}

fn address(name: u64) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("ripstop-memory-{name:016x}"))
}

fn is_same_user(stream: &UnixStream) -> io::Result<bool> {
    Ok(sockopt::socket_peercred(stream)?.uid == process::geteuid())
}

fn shows_key(client: &mut UnixStream, key: [u8; 16]) -> io::Result<bool> {
    if !is_same_user(client)? {
        return Ok(false);
    }
    let mut shown = [0; 16];
    client.set_read_timeout(Some(KEY_TIMEOUT))?;
    client.read_exact(&mut shown)?;
    Ok(shown == key)
}

pub(super) fn send_file(client: &UnixStream, file: &OwnedFd) -> io::Result<()> {
    let files = [file.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = net::SendAncillaryBuffer::new(&mut space);
    control.push(net::SendAncillaryMessage::ScmRights(&files));
    let flags = net::SendFlags::NOSIGNAL;
    retry_on_intr(|| net::sendmsg(client, &[IoSlice::new(&[0])], &mut control, flags))?;
    Ok(())
}

/// Sleeps while `word` holds `value`, for a second at most. It may return early.
pub(super) fn sleep_on(word: &AtomicU32, value: u32) {
    let second = futex::Timespec { tv_sec: 1, tv_nsec: 0 };
    // Every error means "look again", which the caller does.
    let _ = futex::wait(word, futex::Flags::empty(), value, Some(&second));
}

/// Wakes all who sleep on `word`.
pub(super) fn wake_all(word: &AtomicU32) -> io::Result<()> {
    futex::wake(word, futex::Flags::empty(), i32::MAX as u32)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_client_with_the_key_gets_the_memory() {
        let (key, name) = (random().unwrap(), u128::from_ne_bytes(random().unwrap()) as u64);
        let (server, file) = (MemoryServer::open(name).unwrap(), create(4096).unwrap());
        let deadline = Instant::now() + Duration::from_secs(600);
        std::thread::scope(|scope| {
            scope.spawn(|| server.hand_out(&file, key, 1, deadline).unwrap());
            drop(UnixStream::connect_addr(&address(name).unwrap()).unwrap());
            assert!(fetch(name, key.map(|byte| !byte)).is_err());
            let fetched = fetch(name, key).unwrap();
            assert!(rustix::fs::ftruncate(&fetched, 0).is_err(), "it is sealed");
            assert!(map(&fetched, 8192).is_err() && map(&fetched, 4096).is_ok());
        });
    }
}
