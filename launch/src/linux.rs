//! The calls that only Linux has, and the `unsafe` ones that handle processes and signals.

use std::collections::HashMap;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Once;
use std::sync::atomic::{AtomicI32, Ordering};
use std::{fs, panic, ptr, thread};

use rustix::process::{self, Pid, Resource, Rlimit, Signal};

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

fn checked(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Starts a thread that takes none of the program's signals.
pub(crate) fn spawn_deaf<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<thread::JoinHandle<T>> {
    let mut all = empty_set();
    // SAFETY: the set is initialised.
    unsafe { libc::sigfillset(&mut all) };
    let _mask = Mask::block(&all);
    thread::Builder::new().name(name.into()).spawn(work)
}

/// Runs `work` in a copy of this process which, like a new program, has lost every close-on-exec
/// descriptor but `link`. That saves loading a program, and works whichever program this is.
pub(crate) fn fork(link: OwnedFd, work: fn(OwnedFd)) -> io::Result<Pid> {
    // SAFETY: the child never returns into the caller. The C library keeps its allocator and loader
    // usable across a fork, and `work`, a plain function, is handed nothing that other threads share.
    if let Some(child) = Pid::from_raw(checked(unsafe { libc::fork() })?) {
        return Ok(child);
    }
    for raw in numbered_entries("/proc/self/fd").into_iter().filter(|&raw| raw != link.as_raw_fd())
    {
        // SAFETY: the owners of these descriptors are never used or dropped in this process.
        unsafe {
            if libc::fcntl(raw, libc::F_GETFD) == libc::FD_CLOEXEC {
                libc::close(raw);
            }
        }
    }
    let status = i32::from(panic::catch_unwind(|| work(link)).is_err());
    // SAFETY: this skips the exit handlers, which are the parent's to run.
    unsafe { libc::_exit(status) }
}

/// Ends this process once C's buffered output is written. It runs no exit handlers, since they
/// might call back into a library that has just given up.
pub(crate) fn exit_now(status: u8) -> ! {
    // SAFETY: a null stream means all of them, and `_exit` has no preconditions.
    unsafe {
        libc::fflush(ptr::null_mut());
        libc::_exit(status.into())
    }
}

/// Makes this process the parent of every descendant that loses its own, and puts it out of reach
/// of signals that are meant for the launcher's process group.
pub(crate) fn become_guardian() -> io::Result<()> {
    // A remote shell has made it a session's leader already.
    let _ = process::setsid();
    // SAFETY: neither action is a handler.
    unsafe {
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        libc::signal(libc::SIGPIPE, libc::SIG_IGN);
    }
    Ok(process::set_child_subreaper(Some(process::getpid()))?)
}

/// How a child differs from its parent, besides dying with it and starting with ordinary signals.
#[derive(Default)]
pub(crate) struct ChildSetup {
    /// Whether it leaves the terminal's session.
    pub(crate) own_session: bool,
    /// The CPUs that it is bound to; none leaves it unbound.
    pub(crate) cpus: Vec<usize>,
    pub(crate) open_files: Option<Rlimit>,
}

impl ChildSetup {
    pub(crate) fn apply_to(self, command: &mut Command) {
        let parent = process::getpid();
        let setup = move || {
            process::set_parent_process_death_signal(Some(Signal::KILL))?;
            if process::getppid() != Some(parent) {
                return Err(io::ErrorKind::Interrupted.into());
            }
            if self.own_session {
                process::setsid()?;
            }
            if !self.cpus.is_empty() {
                // Binding only tunes: a rank runs without it where it is forbidden.
                let _ = ripstop_topology::bind_thread(&self.cpus);
            }
            if let Some(limit) = self.open_files {
                process::setrlimit(Resource::Nofile, limit)?;
            }
            // SAFETY: the action is no handler. Shells make background jobs ignore this signal.
            unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
            drop(Mask(empty_set()));
            Ok(())
        };
        // SAFETY: the closure only makes system calls: it neither allocates nor locks.
        unsafe { command.pre_exec(setup) };
    }
}

/// Raises the open-file limit as far as it may go, and returns what it was.
pub(crate) fn raise_open_file_limit() -> Rlimit {
    let before = process::getrlimit(Resource::Nofile);
    // If this is refused, the error for the first file too many names the limit.
    let _ = process::setrlimit(Resource::Nofile, Rlimit { current: before.maximum, ..before });
    before
}

/// The processes that descend from `leader` or are in its session, without `leader` itself.
pub(crate) fn family_of(leader: Pid) -> Vec<Pid> {
    // The numbers in another PID namespace's /proc would name the wrong processes.
    if fs::read_link("/proc/self").ok() != Some(std::process::id().to_string().into()) {
        return Vec::new();
    }
    let leader = leader.as_raw_pid();
    let mut children: HashMap<i32, Vec<i32>> = HashMap::new();
    for pid in numbered_entries("/proc").into_iter().filter(|&pid| pid != leader) {
        if let Some((parent, session)) = parent_and_session(pid) {
            children.entry(if session == leader { leader } else { parent }).or_default().push(pid);
        }
    }
    let mut family = children.remove(&leader).unwrap_or_default();
    let mut visited = 0;
    while let Some(pid) = family.get(visited) {
        family.extend(children.remove(pid).unwrap_or_default());
        visited += 1;
    }
    family.into_iter().filter_map(Pid::from_raw).collect()
}

fn parent_and_session(pid: i32) -> Option<(i32, i32)> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // After the name, which may hold anything, come the state, parent, group and session.
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    Some((fields.nth(1)?.parse().ok()?, fields.nth(1)?.parse().ok()?))
}

fn numbered_entries(folder: &str) -> Vec<i32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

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
    // A rank has one socket to its launcher and at most three lifelines.
    static SOCKETS: [AtomicI32; 4] = [const { AtomicI32::new(-1) }; 4];
    static HANDLER: Once = Once::new();

    extern "C" fn disconnect() {
        // Relaxed, here and below: the numbers publish no memory.
        for raw in SOCKETS.iter().map(|slot| slot.load(Ordering::Relaxed)).filter(|&raw| raw >= 0) {
            // SAFETY: these calls are safe after a fork, and the number stays open for its owner.
            unsafe {
                let dead_end = libc::socket(libc::AF_UNIX, libc::SOCK_STREAM, 0);
                libc::dup3(dead_end, raw, libc::O_CLOEXEC);
                libc::close(dead_end);
            }
        }
    }

    let claim = |slot: &AtomicI32| {
        slot.compare_exchange(-1, socket.as_raw_fd(), Ordering::Relaxed, Ordering::Relaxed)
    };
    if SOCKETS.iter().any(|slot| claim(slot).is_ok()) {
        // SAFETY: the handler is safe after a fork, and is unregistered if this library is unloaded.
        HANDLER.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(disconnect)) });
    }
}

/// Listens on a name that is in no file system, and so is gone with its socket.
pub(crate) fn listen_on_name(name: &str) -> io::Result<UnixListener> {
    UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)
}

/// Connects to a name on which a process of this user listens.
pub(crate) fn connect_to_name(name: &str) -> io::Result<UnixStream> {
    let stream = UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?)?;
    if is_same_user(&stream) { Ok(stream) } else { Err(io::ErrorKind::PermissionDenied.into()) }
}

pub(crate) fn is_same_user(stream: &UnixStream) -> bool {
    // Not through rustix, which takes for granted that the peer is in this PID namespace.
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut len = size_of_val(&peer) as libc::socklen_t;
    // SAFETY: the buffer is the structure that this option fills, and `len` is its size.
    let result = unsafe {
        libc::getsockopt(
            stream.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &mut len,
        )
    };
    result == 0 && peer.uid == process::geteuid().as_raw()
}

/// Whether this process has loaded the shared library called `name`.
pub(crate) fn has_loaded(name: &str) -> bool {
    // SAFETY: nothing is loaded, so no initialiser runs.
    unsafe { libloading::os::unix::Library::open(Some(name), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }
        .is_ok()
}

pub(crate) fn random_bytes<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    rustix::rand::getrandom(&mut bytes[..], rustix::rand::GetRandomFlags::empty())?;
    Ok(bytes)
}

pub(crate) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
