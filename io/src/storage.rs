//! One rank's descriptor of a file: every system call that is made on it.

use std::ffi::OsStr;
use std::fs::{self, Metadata, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::{fmt, mem};

use ripstop::{Error, Result, raw};
use rustix::fs::{FallocateFlags, fallocate, fstatfs};
use rustix::io::{Errno, retry_on_intr};

use crate::error::{ensure, refusal};
use crate::hints::Hints;
use crate::striping;

/// What ROMIO takes for the name of a file system, before a colon. All are reached alike here.
const PREFIXES: &str = "daos gpfs ime lustre nfs panfs pvfs2 quobyte ufs xfs";

const LUSTRE: u32 = 0x0bd0_0bd0;
const NFS: u32 = 0x6969;

/// How a file is opened: MPI's access mode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mode {
    /// It may be read.
    pub reads: bool,
    /// It may be written.
    pub writes: bool,
    /// It is made if it is missing.
    pub creates: bool,
    /// It is an error if it is not missing.
    pub is_exclusive: bool,
    /// The pointers start at its end.
    pub appends: bool,
    /// Only the shared pointer is used.
    pub is_sequential: bool,
    /// It is deleted when it is closed.
    pub is_temporary: bool,
}

impl Mode {
    pub(crate) fn check(self) -> Result<()> {
        let Self { reads, writes, creates, is_exclusive, is_sequential, .. } = self;
        let makes = creates || is_exclusive;
        ensure!(writes || !makes, AccessMode, "a file that is only read cannot be created");
        let is_both = reads && writes;
        ensure!(!(is_both && is_sequential), AccessMode, "a sequential file goes only one way");
        Ok(())
    }

    pub(crate) fn bits(self) -> usize {
        let Self { reads, writes, creates, is_exclusive, appends, is_sequential, .. } = self;
        let flags = [reads, writes, creates, is_exclusive, appends, is_sequential];
        flags.into_iter().fold(self.is_temporary.into(), |bits, it| 2 * bits + usize::from(it))
    }
}

/// A file and a rank, which every error names.
#[derive(Clone)]
pub(crate) struct Site {
    pub(crate) path: PathBuf,
    /// In the job.
    rank: usize,
}

impl Site {
    pub(crate) fn new(name: &Path, rank: usize) -> Self {
        let name = name.as_os_str().as_bytes();
        let path = PREFIXES.split(' ').find_map(|prefix| {
            let (head, rest) = name.split_at_checked(prefix.len())?;
            rest.strip_prefix(b":").filter(|_| head.eq_ignore_ascii_case(prefix.as_bytes()))
        });
        Self { path: OsStr::from_bytes(path.unwrap_or(name)).into(), rank }
    }

    /// The error, as one that has arisen here.
    #[cold]
    pub(crate) fn claim(&self, error: Error) -> Error {
        raw::error(error.kind(), format_args!("file {:?}, rank {}: {error}", self.path, self.rank))
    }

    /// `what` is worded to follow "cannot".
    pub(crate) fn check<T>(&self, what: impl fmt::Display, result: io::Result<T>) -> Result<T> {
        result.map_err(|cause| self.claim(refusal(what, cause)))
    }
}

/// Deletes a file, on behalf of this rank of the job.
pub fn delete(name: &Path, rank: usize) -> Result<()> {
    let site = Site::new(name, rank);
    site.check("delete it", fs::remove_file(&site.path))
}

pub(crate) struct Storage {
    pub(crate) site: Site,
    file: fs::File,
    /// Whether this rank has changed it since it last flushed it.
    is_dirty: AtomicBool,
    /// A lock belongs to the descriptor, so it does not keep this rank's threads apart.
    locking: Mutex<()>,
}

/// Opening and closing.
impl Storage {
    /// Opens it as one rank does for all, making it if the mode says so.
    pub(crate) fn create(
        site: Site,
        mode: Mode,
        hints: &Hints,
        warn: impl Fn(&str),
    ) -> Result<Self> {
        let has_layout = mode.creates && (hints.stripe_bytes > 0 || hints.stripes > 0);
        let mut options = Self::options(mode);
        options.create(mode.creates).create_new(mode.creates && mode.is_exclusive);
        options.mode(if hints.permissions == 0 { 0o666 } else { hints.permissions as u32 });
        options.custom_flags(if has_layout { striping::DELAY_LAYOUT } else { 0 });
        let storage = Self::with(site, &options)?;
        if has_layout
            && storage.is_on(LUSTRE)
            && let Err(cause) = striping::set(&storage.file, hints.stripe_bytes, hints.stripes)
            && cause.kind() != io::ErrorKind::AlreadyExists
        {
            warn(&format!("{:?} did not get the striping asked for: {cause}", storage.site.path));
        }
        Ok(storage)
    }

    pub(crate) fn open(site: Site, mode: Mode) -> Result<Self> {
        Self::with(site, &Self::options(mode))
    }

    /// Never with `O_APPEND`, which would override every offset.
    fn options(mode: Mode) -> OpenOptions {
        let mut options = OpenOptions::new();
        options.read(mode.reads).write(mode.writes);
        options
    }

    fn with(site: Site, options: &OpenOptions) -> Result<Self> {
        let no_folder = |file: fs::File| match file.metadata()?.is_dir() {
            true => Err(Errno::ISDIR.into()),
            false => Ok(file),
        };
        let file = site.check("open it", options.open(&site.path).and_then(no_folder))?;
        Ok(Self { site, file, is_dirty: false.into(), locking: Mutex::new(()) })
    }

    /// Waits until what this rank wrote is on the device, which is when some failures first show.
    pub(crate) fn flush(&self) -> Result<()> {
        if !self.is_dirty.swap(false, Relaxed) {
            return Ok(());
        }
        match self.file.sync_data() {
            // It is a device such as /dev/null, which keeps nothing.
            Err(cause) if cause.raw_os_error() == Some(libc::EINVAL) => Ok(()),
            flushed => self.site.check("flush it", flushed),
        }
    }

    /// Reports what closing it would. A file system hears of the closing of every duplicate.
    pub(crate) fn check_closing(&self) -> Result<()> {
        // SAFETY: the descriptor is a duplicate that nothing else owns.
        let close = |copy: fs::File| last_error(unsafe { libc::close(copy.into_raw_fd()) });
        self.site.check("close it", self.file.try_clone().and_then(close))
    }
}

/// Asking about it.
impl Storage {
    pub(crate) fn metadata(&self) -> Result<Metadata> {
        self.site.check("find its size", self.file.metadata())
    }

    pub(crate) fn size(&self) -> Result<usize> {
        Ok(self.metadata()?.len() as usize)
    }

    /// The bytes of a stripe and how many servers have one, if the file system says.
    pub(crate) fn striping(&self) -> Option<(usize, usize)> {
        self.is_on(LUSTRE).then(|| striping::get(&self.file)).flatten()
    }

    /// Whether each host keeps pages of it that the others' writes do not reach.
    pub(crate) fn is_cached_by_hosts(&self) -> bool {
        self.is_on(NFS)
    }

    fn is_on(&self, file_system: u32) -> bool {
        fstatfs(&self.file).is_ok_and(|it| it.f_type as u32 == file_system)
    }
}

/// Its data. Linux moves less than 2 GiB in a call, and may always move less than it is asked to.
impl Storage {
    pub(crate) fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        self.is_dirty.store(true, Relaxed);
        let what = format_args!("write {} bytes at offset {offset}", bytes.len());
        self.site.check(what, self.file.write_all_at(bytes, offset as u64))
    }

    /// Fills `bytes`, or as many as the file has, and says how many that was.
    pub(crate) fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<usize> {
        let (len, mut done) = (bytes.len(), 0);
        while done < len {
            match self.file.read_at(&mut bytes[done..], (offset + done) as u64) {
                Ok(0) => break,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                read => {
                    let what = format_args!("read {len} bytes at offset {offset}");
                    done += self.site.check(what, read)?;
                }
            }
        }
        Ok(done)
    }

    pub(crate) fn resize(&self, size: usize) -> Result<()> {
        self.is_dirty.store(true, Relaxed);
        self.site.check(format_args!("make it {size} bytes long"), self.file.set_len(size as u64))
    }

    /// Makes sure of room for its first `size` bytes.
    pub(crate) fn reserve(&self, size: usize) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        self.is_dirty.store(true, Relaxed);
        match retry_on_intr(|| fallocate(&self.file, FallocateFlags::empty(), 0, size as u64)) {
            // Only past its end: what it holds is never written again.
            Err(Errno::OPNOTSUPP) => {
                let zeros = vec![0; 1 << 20];
                let write = |at: usize| self.write(at, &zeros[..zeros.len().min(size - at)]);
                (self.size()?..size).step_by(zeros.len()).try_for_each(write)
            }
            done => self.site.check(format_args!("reserve {size} bytes"), done.map_err(Into::into)),
        }
    }
}

/// Locks, which only atomic mode uses.
impl Storage {
    /// Does `work` while no other rank or thread holds a conflicting lock on these bytes.
    pub(crate) fn locked<T>(
        &self,
        bytes: Range<usize>,
        writes: bool,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let _alone = self.locking.lock().unwrap_or_else(PoisonError::into_inner);
        self.set_lock(if writes { libc::F_WRLCK } else { libc::F_RDLCK }, &bytes)?;
        let result = work();
        let unlocked = self.set_lock(libc::F_UNLCK, &bytes);
        result.and_then(|value| unlocked.map(|()| value))
    }

    /// A lock of the descriptor's, since a process loses its own when it closes any of the file's.
    fn set_lock(&self, kind: libc::c_int, bytes: &Range<usize>) -> Result<()> {
        let lock = libc::flock {
            l_type: kind as _,
            l_whence: libc::SEEK_SET as _,
            l_start: bytes.start as _,
            l_len: bytes.len() as _,
            // SAFETY: it is integers, and the process id must be 0.
            ..unsafe { mem::zeroed() }
        };
        loop {
            // SAFETY: the command reads one `flock`.
            let code = unsafe { libc::fcntl(self.file.as_raw_fd(), libc::F_OFD_SETLKW, &lock) };
            match last_error(code) {
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                done => return self.site.check("lock it, as atomic mode needs", done),
            }
        }
    }
}

fn last_error(code: libc::c_int) -> io::Result<()> {
    if code == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
