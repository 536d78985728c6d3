//! Reading a message straight out of its sender's memory, where the kernel allows that.
//!
//! Nothing is agreed beforehand. A reader tries each peer once, and a read that fails or may have
//! been overtaken only means that the bytes have to come through the channel.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
#[cfg(not(loom))]
use std::sync::atomic::fence;
use std::{fs, io, iter};

#[cfg(loom)]
use loom::sync::atomic::fence;
use rustix::process::{self, PTracer, Pid};

use super::AtomicU64;
use crate::wire::Source;

/// What a rank shows the others on its host. All zeroes until it has started.
#[derive(Default)]
#[repr(C)]
pub(super) struct Identity {
    pid: AtomicU64,
    /// A random word, and where that lies in its private memory. In another pid namespace its pid
    /// names some other process, which has no such word.
    secret: AtomicU64,
    secret_address: AtomicU64,
    /// How often it has taken back a buffer that a reader may have been told of.
    recalls: AtomicU64,
}

/// This rank's access to the others' memory, and theirs to its own.
pub(super) struct Remote {
    /// Other processes read it.
    _secret: Box<u64>,
    has_admitted_readers: bool,
    /// By local rank; `None` until it has been tried.
    is_readable: Box<[Option<bool>]>,
}

impl Identity {
    /// Names a buffer of its owner's, for a reader.
    pub(super) fn lend(&self, address: *const u8) -> Source {
        Source { address: address.expose_provenance() as u64, recalls: self.recalls.load(Relaxed) }
    }

    /// Takes back all that has been lent. Its owner may write to those buffers at once.
    pub(super) fn recall(&self) {
        self.recalls.fetch_add(1, Relaxed);
        // Release: pairs with the fence in `is_lent`, as in a sequence lock.
        fence(Release);
    }

    /// Whether what has just been read from `source` was still lent.
    pub(super) fn is_lent(&self, source: Source) -> bool {
        // Acquire: whoever has read a byte written after a recall sees the recall.
        fence(Acquire);
        self.recalls.load(Relaxed) == source.recalls
    }
}

impl Remote {
    /// The first packet that this rank sends publishes its identity.
    pub(super) fn new(own: &Identity, ranks: usize, secret: u64) -> Self {
        let secret = Box::new(secret);
        own.pid.store(std::process::id().into(), Relaxed);
        own.secret.store(*secret, Relaxed);
        own.secret_address.store(std::ptr::from_ref(&*secret).expose_provenance() as u64, Relaxed);
        Self { _secret: secret, has_admitted_readers: false, is_readable: vec![None; ranks].into() }
    }

    /// Under Yama, siblings may not read each other until asked to. This asks for the descendants
    /// of whatever started both this rank and `reader`, and no others.
    pub(super) fn admit(&mut self, reader: &Identity) {
        if !self.has_admitted_readers
            && let Some(reader) = Pid::from_raw(reader.pid.load(Relaxed) as i32)
        {
            self.has_admitted_readers = true;
            if let Some(launcher) = common_ancestor(process::getpid(), reader) {
                // Without Yama it is refused, and not needed.
                let _ = process::set_ptracer(PTracer::ProcessID(launcher));
            }
        }
    }

    /// Whether this rank may read that one, from which it has had a packet.
    pub(super) fn can_read(&mut self, local_rank: usize, owner: &Identity) -> bool {
        *self.is_readable[local_rank].get_or_insert_with(|| {
            let (mut secret, address) = ([0; 8], owner.secret_address.load(Relaxed));
            // SAFETY: the array has room.
            let result = unsafe { read(owner, address, secret.as_mut_ptr(), secret.len()) };
            result.is_ok() && u64::from_ne_bytes(secret) == owner.secret.load(Relaxed)
        })
    }
}

/// Lets a lent buffer be written to after its last packet, which tells a reader as a recall would.
#[inline]
pub(crate) fn end_loan() {
    // Release: pairs with the fence in `is_lent`. The packet's own flag orders only earlier stores.
    fence(Release);
}

/// Copies `len` bytes from `address` in the owner's memory.
///
/// # Safety
/// `to` has room for them.
pub(super) unsafe fn read(
    owner: &Identity,
    address: u64,
    to: *mut u8,
    len: usize,
) -> io::Result<()> {
    let local = libc::iovec { iov_base: to.cast(), iov_len: len };
    let remote =
        libc::iovec { iov_base: std::ptr::without_provenance_mut(address as usize), iov_len: len };
    let pid = owner.pid.load(Relaxed) as libc::pid_t;
    // SAFETY: the kernel writes only to the local range, and checks the remote one.
    match usize::try_from(unsafe { libc::process_vm_readv(pid, &local, 1, &remote, 1, 0) }) {
        Ok(copied) if copied == len => Ok(()),
        Ok(_) => Err(io::ErrorKind::UnexpectedEof.into()),
        Err(_) => Err(io::Error::last_os_error()),
    }
}

/// Not init, whose descendants are everybody.
fn common_ancestor(one: Pid, other: Pid) -> Option<Pid> {
    let others = Vec::from_iter(ancestors(other));
    ancestors(one).find(|pid| others.contains(pid)).filter(|pid| !pid.is_init())
}

fn ancestors(pid: Pid) -> impl Iterator<Item = Pid> {
    let parent = |pid: &Pid| {
        let status = fs::read(format!("/proc/{pid}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let number = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
        Pid::from_raw(number.trim().parse().ok()?)
    };
    iter::successors(parent(&pid), parent)
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_process_is_read_only_if_it_holds_the_secret() {
        let own = Identity::default();
        let mut remote = Remote::new(&own, 2, 42);
        assert!(remote.can_read(0, &own));
        own.secret.store(43, Relaxed);
        assert!(!remote.can_read(1, &own));
    }

    #[test]
    fn the_launcher_is_found_behind_a_wrapper_script() {
        let start = || {
            let mut wrapper = Command::new("sh");
            wrapper.args(["-c", "sh -c 'echo $$; read -r line'; true"]);
            let mut wrapper = wrapper.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
            let line = BufReader::new(wrapper.stdout.take().unwrap()).lines().next();
            (wrapper, Pid::from_raw(line.unwrap().unwrap().parse().unwrap()).unwrap())
        };
        let ranks = [start(), start()];
        assert_eq!(common_ancestor(ranks[0].1, ranks[1].1), Some(process::getpid()));
        for (mut wrapper, _) in ranks {
            wrapper.wait().unwrap();
        }
    }
}
