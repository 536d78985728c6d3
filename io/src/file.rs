//! An open file, and all calls on it that move no data.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytemuck::{Pod, Zeroable};
use ripstop::raw::{
    self, CallName, Communicator, Composite, Composites, Counter, Engine, Locality,
};
use ripstop::{Error, ErrorKind, Result};

use crate::aggregators::Surroundings;
use crate::collective::Resources;
use crate::error::ensure;
use crate::hints::Hints;
use crate::ranks::{Ranks, dissent};
use crate::storage::{Mode, Site, Storage};
use crate::view::View;

/// A file that the ranks of a communicator have opened together.
///
/// Its collective calls take their arguments as results: a rank that could not make sense of its
/// own passes the error, and so the call fails on all ranks, which would otherwise wait for it.
pub struct File {
    /// The file's own, so that its collectives never meet the program's.
    communicator: Communicator,
    pub(crate) calls: Composites,
    /// In etypes.
    pub(crate) shared_pointer: Counter,
    pub(crate) resources: Arc<Resources>,
    pub(crate) mode: Mode,
    /// What this rank deletes on closing, wherever the program has gone by then.
    temporary: Option<PathBuf>,
    state: Mutex<State>,
}

pub(crate) struct State {
    pub(crate) view: View,
    /// This rank's own, in etypes.
    pub(crate) pointer: usize,
    pub(crate) hints: Hints,
    pub(crate) is_atomic: bool,
}

/// What a seek counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whence {
    /// The start of the view.
    Start,
    /// The pointer.
    Current,
    /// The end of the file.
    End,
}

/// What the first rank learns on opening a file, and tells the others.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Findings {
    hints: Hints,
    size: usize,
    block_bytes: usize,
    is_cached_by_hosts: usize,
    /// Another rank has the same file if it has either its name or its inode.
    name_hash: u64,
    inode: u64,
}

impl Findings {
    fn of(storage: &Storage, mut hints: Hints) -> Result<Self> {
        let metadata = storage.metadata()?;
        if let Some(layout) = storage.striping() {
            (hints.stripe_bytes, hints.stripes) = layout;
        }
        Ok(Self {
            hints,
            size: metadata.len() as usize,
            block_bytes: metadata.blksize() as usize,
            is_cached_by_hosts: storage.is_cached_by_hosts().into(),
            name_hash: hash(&storage.site.path),
            inode: metadata.ino(),
        })
    }

    /// Opens the file that they are of.
    fn join(&self, site: &Site, mode: Mode) -> Result<Storage> {
        let storage = Storage::open(site.clone(), mode)?;
        let is_same = hash(&site.path) == self.name_hash || storage.metadata()?.ino() == self.inode;
        if is_same { Ok(storage) } else { Err(dissent(site, "file")) }
    }
}

/// Opening and closing, which are collective.
impl File {
    /// Opens a file. One rank creates it, and the others open it afterwards.
    pub fn open(
        parent: &Communicator,
        name: &Path,
        mode: Result<Mode>,
        hints: &[(String, String)],
    ) -> Result<Self> {
        ensure!(!parent.is_inter(), Communicator, "an intercommunicator cannot open a file");
        let site = Site::new(name, parent.engine().world().rank());
        let mode = mode.and_then(|it| it.check().map(|()| it)).map_err(|it| site.claim(it));
        let bits = mode.as_ref().map_or(0, |it| it.bits());
        let mode = parent.composites().run(named("MPI_File_open"), async |call| {
            ranks_of(parent, call).concur(&site, mode, "access mode", bits).await
        })?;

        let communicator = parent.duplicate()?;
        communicator.set_name(&format!("file {}", site.path.display()));
        let place = communicator.split_by(Some(Locality::Host), 0)?.map_or(0, |host| host.rank());
        let (calls, warn) = (communicator.composites(), |text: &str| parent.engine().warn(text));
        let shared_pointer = communicator.counter()?;
        let (storage, findings, places) = calls.run(named("MPI_File_open"), async |call| {
            let (ranks, mut findings) = (ranks_of(parent, call), Findings::zeroed());
            let created = (ranks.rank == 0).then(|| {
                let hints = Hints::default().with(hints, warn);
                let storage = Storage::create(site.clone(), mode, &hints, warn)?;
                findings = Findings::of(&storage, hints)?;
                shared_pointer.set(if mode.appends { findings.size } else { 0 });
                Ok(storage)
            });
            let created = ranks.follow(created.transpose(), &mut findings).await?;
            let storage =
                ranks.agree(created.map_or_else(|| findings.join(&site, mode), Ok)).await?;
            Ok((Arc::new(storage), findings, ranks.allgather(place).await?))
        })?;

        let Findings { hints, size, block_bytes, is_cached_by_hosts, .. } = findings;
        let surroundings = Surroundings::new(places, block_bytes, is_cached_by_hosts != 0);
        let (background, spares) = Default::default();
        let resources = Arc::new(Resources { storage, surroundings, background, spares });
        let temporary = (mode.is_temporary && parent.rank() == 0)
            .then(|| path::absolute(&site.path).unwrap_or(site.path));
        let pointer = if mode.appends { size } else { 0 };
        let state = Mutex::new(State { view: View::of_bytes(), pointer, hints, is_atomic: false });
        Ok(Self { communicator, calls, shared_pointer, resources, mode, temporary, state })
    }

    /// Makes sure that all data is on the device, and deletes a temporary file. Nothing is left to
    /// do but to drop it, whether or not this succeeds.
    pub fn close(&self) -> Result<()> {
        self.together("MPI_File_close", async |ranks| {
            let storage = self.storage();
            self.resources.background.drain();
            let flushed = if self.mode.is_temporary { Ok(()) } else { storage.flush() };
            let closed = ranks.agree(flushed.and(storage.check_closing())).await;
            if !self.mode.is_temporary {
                return closed;
            }
            let deleted = self.temporary.as_ref().map_or(Ok(()), std::fs::remove_file);
            closed.and(ranks.agree(self.site().check("delete it", deleted)).await)
        })
    }
}

/// The other collective calls.
impl File {
    /// Makes sure that what all ranks have written is on the device.
    pub fn sync(&self) -> Result<()> {
        self.together("MPI_File_sync", async |ranks| {
            self.resources.background.drain();
            ranks.agree(self.storage().flush()).await
        })
    }

    /// Cuts the file short, or makes it longer.
    pub fn set_size(&self, size: Result<usize>) -> Result<()> {
        self.change_size("MPI_File_set_size", size, Storage::resize)
    }

    /// Makes sure of room for its first `size` bytes.
    pub fn preallocate(&self, size: Result<usize>) -> Result<()> {
        self.change_size("MPI_File_preallocate", size, Storage::reserve)
    }

    fn change_size(
        &self,
        name: &'static str,
        size: Result<usize>,
        change: fn(&Storage, usize) -> Result<()>,
    ) -> Result<()> {
        let allowed = self.check_writable().and(self.check_seekable());
        let size = self.own(allowed.and(size));
        self.together(name, async |ranks| {
            let value = *size.as_ref().unwrap_or(&0);
            let size = ranks.concur(self.site(), size, "size", value).await?;
            ranks.agree(if ranks.rank == 0 { change(self.storage(), size) } else { Ok(()) }).await
        })
    }

    /// Changes this rank's view, and takes both pointers to its start. With `from_shared_pointer`
    /// the view begins where that is, whatever its displacement.
    pub fn set_view(
        &self,
        view: Result<View>,
        from_shared_pointer: bool,
        hints: &[(String, String)],
    ) -> Result<()> {
        let check = |view: &View| if self.mode.writes { view.check_for_writing() } else { Ok(()) };
        let view = self.own(view.and_then(|view| check(&view).map(|()| view)));
        self.together("MPI_File_set_view", async |ranks| {
            let what = "data representation, and all or none MPI_DISPLACEMENT_CURRENT";
            let representation = view.as_ref().map_or(0, |it| it.representation as usize);
            let value = 2 * representation + usize::from(from_shared_pointer);
            let mut view = ranks.concur(self.site(), view, what, value).await?;
            if from_shared_pointer {
                let offset = || self.byte_offset(self.shared_position()?);
                view.displacement = led(&ranks, offset).await?;
            }
            self.shared_pointer.set(0);
            self.adopt(&ranks, hints).await?;
            let state = &mut *self.state();
            (state.view, state.pointer) = (view, 0);
            Ok(())
        })
    }

    /// Adds to its hints.
    pub fn set_hints(&self, hints: &[(String, String)]) -> Result<()> {
        self.together("MPI_File_set_info", async |ranks| self.adopt(&ranks, hints).await)
    }

    async fn adopt(&self, ranks: &Ranks, pairs: &[(String, String)]) -> Result<()> {
        let old = self.state().hints;
        let mut hints = old.with(pairs, |text| self.engine().warn(text));
        // A file's layout is fixed when it is made.
        (hints.stripe_bytes, hints.stripes) = (old.stripe_bytes, old.stripes);
        ranks.follow(Ok(()), &mut hints).await?;
        self.state().hints = hints;
        Ok(())
    }

    /// In atomic mode no access sees or leaves a part of another. It fails where locks are refused.
    pub fn set_atomic(&self, is_atomic: bool) -> Result<()> {
        self.together("MPI_File_set_atomicity", async |ranks| {
            self.resources.background.drain();
            let try_lock = || self.storage().locked(0..1, !self.mode.reads, || Ok(()));
            let can = if is_atomic { try_lock() } else { Ok(()) };
            ranks.concur(self.site(), can, "atomicity", is_atomic.into()).await?;
            self.state().is_atomic = is_atomic;
            Ok(())
        })
    }

    /// Moves the shared pointer.
    pub fn seek_shared(&self, offset: i64, whence: Result<Whence>) -> Result<()> {
        let whence = self.own(self.check_seekable().and(whence));
        self.together("MPI_File_seek_shared", async |ranks| {
            let value = hash(&(offset, whence.as_ref().map_or(0, |&it| it as u8))) as usize;
            let whence = ranks.concur(self.site(), whence, "offset and whence", value).await?;
            let seek = || {
                let target = self.target(offset, whence, self.shared_position()?)?;
                self.shared_pointer.set(target);
                Ok(target)
            };
            led(&ranks, seek).await.map(drop)
        })
    }

    pub(crate) fn together<T>(
        &self,
        name: &'static str,
        body: impl AsyncFnOnce(Ranks) -> Result<T>,
    ) -> Result<T> {
        self.calls.run(named(name), async |call| body(self.ranks(call)).await)
    }

    pub(crate) fn ranks(&self, call: Composite) -> Ranks {
        ranks_of(&self.communicator, call)
    }
}

/// Calls that one rank makes by itself. Offsets count etypes.
impl File {
    /// Its ranks.
    pub fn group(&self) -> &ripstop::Group {
        self.communicator.group()
    }

    /// Its length in bytes.
    pub fn size(&self) -> Result<usize> {
        self.storage().size()
    }

    /// This rank's view.
    pub fn view(&self) -> View {
        self.state().view.clone()
    }

    /// Whether it is in [atomic mode](Self::set_atomic).
    pub fn is_atomic(&self) -> bool {
        self.state().is_atomic
    }

    /// The hints in force.
    pub fn hints(&self) -> Vec<(&'static str, String)> {
        let hints = self.state().hints;
        hints.pairs(self.resources.surroundings.aggregators(&hints).len())
    }

    /// Its name, without a prefix.
    pub fn path(&self) -> &Path {
        &self.site().path
    }

    /// Where this rank's pointer is.
    pub fn position(&self) -> Result<usize> {
        self.own(self.check_seekable()).map(|()| self.state().pointer)
    }

    /// Where the shared pointer is.
    pub fn shared_position(&self) -> Result<usize> {
        self.shared_pointer.add(0)
    }

    /// Where in the file an offset of the view is.
    pub fn byte_offset(&self, offset: usize) -> Result<usize> {
        self.own(self.state().view.offset_of(offset))
    }

    /// Moves this rank's pointer.
    pub fn seek(&self, offset: i64, whence: Whence) -> Result<()> {
        let target = self.target(offset, whence, self.position()?)?;
        self.state().pointer = target;
        Ok(())
    }

    fn target(&self, offset: i64, whence: Whence, current: usize) -> Result<usize> {
        let base = match whence {
            Whence::Start => 0,
            Whence::Current => current,
            Whence::End => self.size().map(|size| self.state().view.etype_at(size))?,
        };
        let target = (base as i64).checked_add(offset).and_then(|it| it.try_into().ok());
        self.own(target.ok_or_else(|| {
            let text = format_args!("a seek by {offset} from offset {base} leaves the view");
            raw::error(ErrorKind::Argument, text)
        }))
    }
}

/// What the calls share.
impl File {
    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Has an error in this rank's arguments name the file and the rank.
    pub(crate) fn own<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error: Error| self.site().claim(error))
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        ensure!(self.mode.writes, ReadOnly, "it was opened only for reading");
        Ok(())
    }

    pub(crate) fn check_seekable(&self) -> Result<()> {
        let is_sequential = self.mode.is_sequential;
        ensure!(!is_sequential, Unsupported, "a sequential file has only its shared pointer");
        Ok(())
    }

    pub(crate) fn engine(&self) -> &'static Engine {
        self.communicator.engine()
    }

    fn storage(&self) -> &Storage {
        &self.resources.storage
    }

    fn site(&self) -> &Site {
        &self.storage().site
    }
}

/// Has the first rank find a number for all.
pub(crate) async fn led(ranks: &Ranks, find: impl FnOnce() -> Result<usize>) -> Result<usize> {
    let found = if ranks.rank == 0 { find() } else { Ok(0) };
    let mut number = *found.as_ref().unwrap_or(&0);
    ranks.follow(found, &mut number).await.map(|_| number)
}

fn ranks_of(communicator: &Communicator, call: Composite) -> Ranks {
    Ranks { call, rank: communicator.rank(), size: communicator.size() }
}

fn named(name: &'static str) -> CallName {
    CallName { shown: name, family: name }
}

/// The same on every rank.
fn hash(value: &impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
