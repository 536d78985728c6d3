//! Joining the job, and leaving it.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use ripstop_launch::{Job, Store};

use super::Communicator;
use crate::Result;
use crate::error::ensure;
use crate::raw::{Engine, Threads};

/// Joins the job. Every rank calls it, once; a program started with no launcher is a job of one.
///
/// ```
/// let world = ripstop::init()?;
/// println!("rank {} of {}", world.rank(), world.size());
/// assert!(ripstop::init().is_err());
/// # Ok::<(), ripstop::Error>(())
/// ```
pub fn init() -> Result<World> {
    static CALLED: AtomicBool = AtomicBool::new(false);
    let first = !CALLED.swap(true, Relaxed);
    ensure!(first, Job, "ripstop::init was called twice; pass on the world that it first gave");
    // SAFETY: with `Concurrent` there is nothing to promise.
    let engine = unsafe { Engine::start(Threads::Concurrent) }?;
    // MPI's attached buffer only sets a limit, and a Rust program has its allocator for that.
    engine.allow_buffered(usize::MAX);
    Ok(World(Communicator(engine.world().clone())))
}

/// Joins a job that no launcher has started, in place of [`init`]. Each of `size` processes calls it
/// within `timeout`, with a `rank` of its own and the same [`Store`].
///
/// What an earlier job has left in the store does no harm, and it is not used after this call. When
/// a rank dies, the calls that need it fail with [`RankFailed`](crate::ErrorKind::RankFailed).
/// Every rank hears of the job's first death, but perhaps not of a later one.
///
/// ```
/// use std::{fs, io, path::PathBuf, time::Duration};
///
/// struct Folder(PathBuf);
///
/// impl ripstop::Store for Folder {
///     fn set(&self, key: &str, value: &[u8]) -> io::Result<()> {
///         let draft = self.0.join(format!("{key}.draft"));
///         fs::write(&draft, value).and_then(|()| fs::rename(&draft, self.0.join(key)))
///     }
///
///     fn get(&self, key: &str) -> io::Result<Option<Vec<u8>>> {
///         let path = self.0.join(key);
///         path.try_exists()?.then(|| fs::read(path)).transpose()
///     }
/// }
///
/// # let (folder, rank, size) = (tempfile::tempdir()?, 0, 1);
/// let world = ripstop::join(&Folder(folder.path().into()), rank, size, Duration::from_secs(60))?;
/// assert_eq!(world.size(), size);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn join(store: &impl Store, rank: usize, size: usize, timeout: Duration) -> Result<World> {
    Engine::choose_job(|| Ok(Job::join_through(store, rank, size, timeout)?))?;
    init()
}

/// Ends every rank at once with this exit status. However many call it, one message is printed.
///
/// ```should_panic
/// let world = ripstop::init().unwrap();
/// if let Err(cause) = std::fs::read("mesh.dat") {
///     ripstop::abort(2, &format!("cannot read mesh.dat: {cause}"));
/// }
/// ```
pub fn abort(status: i32, message: &str) -> ! {
    Engine::abort(status, message)
}

/// This rank's membership of the job, and the [`Communicator`] of all its ranks.
///
/// Dropping it waits for the other ranks and leaves the job. A rank that panics does not leave, so
/// the launcher ends the job and names that rank. For an error that only this rank has met, call
/// [`abort`]: the others are not about to leave.
#[derive(Debug)]
#[must_use = "dropping the world leaves the job"]
pub struct World(Communicator);

impl World {
    /// Leaves the job as dropping does, but hands back a failure instead of ending the job with it.
    ///
    /// ```
    /// let world = ripstop::init()?;
    /// world.barrier()?;
    /// world.finish()?;
    /// # Ok::<(), ripstop::Error>(())
    /// ```
    pub fn finish(self) -> Result<()> {
        ManuallyDrop::new(self).leave()
    }

    fn leave(&self) -> Result<()> {
        self.0.0.engine().finish()
    }
}

impl Deref for World {
    type Target = Communicator;

    #[inline]
    fn deref(&self) -> &Communicator {
        &self.0
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if !thread::panicking()
            && let Err(error) = self.leave()
        {
            abort(1, &error.to_string());
        }
    }
}
