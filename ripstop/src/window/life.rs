//! Making a window, attaching memory to it, and freeing it.

use std::ptr;
use std::sync::{Arc, Mutex};

use bytemuck::{Pod, Zeroable};
use ripstop_fabric::Mapping;

use super::attached::Attached;
use super::exposed::Exposed;
use super::handle::{Member, Window};
use super::memory::{Arrangement, Locks, Memory, Near, Part};
use super::server::Windows;
use super::state::State;
use super::wait::Goal;
use crate::collective::Collectives;
use crate::collective::setup::Allgather;
use crate::communicator::{Kind, Mode};
use crate::error::ensure;
use crate::threads::lock;
use crate::{Error, ErrorKind, Result, create};

/// Where the memory of a window comes from. All members pass the same kind.
#[derive(Clone, Copy, Debug)]
pub enum Storage {
    /// The program has it, at this address.
    Lent(*mut u8),
    /// ripstop makes it, so that the ranks of a host can reach each other's parts.
    Allocated,
    /// Likewise, and all members must be on one host.
    Shared {
        /// Whether each part must begin where the one before it ends.
        is_contiguous: bool,
    },
    /// The program attaches it later.
    Dynamic,
}

/// What a member tells the others of its part.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Offer {
    bytes: usize,
    unit: usize,
    /// An index of [`CALLS`].
    kind: u32,
    is_contiguous: u32,
}

const CALLS: [&str; 4] =
    ["MPI_Win_create", "MPI_Win_allocate", "MPI_Win_allocate_shared", "MPI_Win_create_dynamic"];

impl Window {
    /// It is collective over `parent`, and fails on all members or on none.
    ///
    /// # Safety
    /// Lent memory holds `bytes` bytes, and stays until the window has been freed or dropped.
    pub(crate) unsafe fn new(
        windows: &'static Windows,
        parent: &Arc<Collectives>,
        storage: Storage,
        (bytes, unit): (usize, usize),
    ) -> Result<Arc<Self>> {
        ensure!(!parent.is_inter(), Communicator, "an intercommunicator cannot have a window");
        let offers = exchange_offers(parent, storage, bytes, unit)?;
        let (on, mut request) = create::duplicate(parent, Mode::Blocking)?;
        request.wait()?;
        on.mark_as_window();

        let placed = match storage {
            // SAFETY: the window keeps the locks as long as the part.
            Storage::Lent(base) => Ok(unsafe { lend(on.rank(), base) }),
            // SAFETY: likewise.
            Storage::Dynamic => Ok(unsafe { lend(on.rank(), ptr::null_mut()) }),
            Storage::Allocated | Storage::Shared { .. } => allocate(&on, &offers)?,
        };
        let is_dynamic = matches!(storage, Storage::Dynamic);
        let window =
            placed.and_then(|placed| Self::open(windows, on.clone(), &offers, placed, is_dynamic));
        // No command is sent before its target has the window.
        let have_failed = gather(&on, Kind::Window, u8::from(window.is_err()))?;
        let window = window?;
        if let Some(rank) = have_failed.iter().position(|&failed| failed != 0) {
            let text = format!("rank {rank} could not get the memory for its host's parts");
            return Err(Error::new(ErrorKind::OutOfMemory, text));
        }
        Ok(window)
    }

    fn open(
        windows: &'static Windows,
        on: Arc<Collectives>,
        offers: &[Offer],
        (memory, near): Placed,
        is_dynamic: bool,
    ) -> Result<Arc<Self>> {
        let part = |&Offer { bytes, unit, .. }| Part { bytes, unit, near: None };
        let mut members = Box::from_iter(
            offers.iter().map(|it| Member { part: part(it), grant: Default::default() }),
        );
        near.iter().for_each(|&(rank, near)| members[rank].part.near = Some(near));

        let (worker, rank) = (on.worker(), on.rank());
        let Part { bytes, near: own, .. } = members[rank].part;
        let (own, attached) =
            (own.expect("a rank's own part is near"), is_dynamic.then(Attached::default));
        let own = Exposed { worker, rank, near: own, bytes, attached, posted: None };
        let (identity, directory) = on.with_state(|it| (it.identity(), it.directory().cloned()));
        let state = State::new(identity?, on.group().clone(), directory?, own);
        let window = Arc::new(Self {
            windows,
            identity: state.identity,
            on,
            members,
            near_ranks: near.into_iter().map(|(rank, _)| rank).collect(),
            is_dynamic,
            epoch: Default::default(),
            calls: 0.into(),
            memory: Mutex::new(Some(memory)),
        });
        let progress = &mut *worker.lock();
        windows.table(&progress.held).states.insert(window.identity, state);
        progress.server = Some(windows);
        worker.count_served(isize::from(window.has_far_parts()));
        Ok(window)
    }

    /// # Safety
    /// The memory stays until it has been detached, or the window has been freed or dropped.
    pub(crate) unsafe fn attach(&self, base: *mut u8, bytes: usize) -> Result<()> {
        let start = base.expose_provenance();
        let end = start.checked_add(bytes).filter(|&end| end <= isize::MAX as usize);
        ensure!(end.is_some(), Argument, "{bytes} bytes cannot lie at address {start:#x}");
        self.with_attached(|attached| attached.attach(start..start + bytes))
    }

    pub(crate) fn detach(&self, base: *const u8) -> Result<()> {
        if self.with_attached(|attached| attached.detach(base.addr()))? {
            return Ok(());
        }
        let text = format!("rank {} has attached nothing at address {base:p}", self.on.rank());
        Err(self.error(ErrorKind::Range, text))
    }

    fn with_attached<T>(&self, work: impl FnOnce(&mut Attached) -> T) -> Result<T> {
        let value = self.with_state(|state, _| state.own.attached.as_mut().map(work));
        value.ok_or_else(|| {
            self.error(ErrorKind::Argument, "only a dynamic window has memory attached")
        })
    }

    /// Fails if the window cannot be freed yet. One that has failed can, in any epoch.
    pub(crate) fn check_unused(&self) -> Result<()> {
        if self.with_state(|state, _| state.failure.is_some()) {
            Ok(())
        } else {
            self.expect_no_epoch()
        }
    }

    /// Waits until no member will access the window again, and gives its memory back.
    ///
    /// # Safety
    /// No call but the wait for a request is made on it afterwards, whatever the result.
    pub(crate) unsafe fn free(self: &Arc<Self>) -> Result<()> {
        let met = gather(&self.on, Kind::FreeWindow, 0_u8).map(drop);
        if met.is_ok() {
            // If this fails, closing abandons what is left.
            let _ = self.wait_for("MPI_Win_free", Goal::Quiet);
        }
        self.close();
        let memory = lock(&self.memory).take();
        if let (Ok(()), Some(Memory::Mapped { allotment: Some(allotment), .. })) = (&met, memory) {
            allotment.free();
        }
        met
    }

    /// Takes back the buffers of all unfinished operations, whose targets then count as failed.
    pub(crate) fn withdraw(&self) {
        self.with_state(|state, fabric| {
            for link in state.links.values_mut().filter(|link| link.outbound.holds_buffers()) {
                let error = Error::new(ErrorKind::Epoch, "an earlier epoch was left unfinished");
                link.outbound.fail(fabric, &error);
            }
        });
    }

    /// Stops serving. Nothing touches the window's memory or the program's buffers afterwards.
    fn close(&self) {
        let progress = &mut *self.worker().lock();
        let Some(state) = self.windows.table(&progress.held).states.remove(&self.identity) else {
            return;
        };
        let error = Error::new(ErrorKind::Epoch, "the window has been freed");
        for mut link in state.links.into_values() {
            link.inbound.tell_departure(&mut progress.fabric);
            link.fail(&mut progress.fabric, &error);
        }
        self.worker().count_served(-isize::from(self.has_far_parts()));
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        self.close();
    }
}

/// What holds the near parts, and each one's rank and place.
type Placed = (Memory, Vec<(usize, Near)>);

fn exchange_offers(
    parent: &Arc<Collectives>,
    storage: Storage,
    bytes: usize,
    unit: usize,
) -> Result<Vec<Offer>> {
    let (kind, bytes, is_contiguous) = match storage {
        Storage::Lent(_) => (0, bytes, false),
        Storage::Allocated => (1, bytes, false),
        Storage::Shared { is_contiguous } => (2, bytes, is_contiguous),
        Storage::Dynamic => (3, isize::MAX as usize, false),
    };
    let offers = gather(
        parent,
        Kind::Window,
        Offer { bytes, unit, kind, is_contiguous: is_contiguous.into() },
    )?;
    if let Some(rank) = offers.iter().position(|offer| offer.kind != offers[0].kind) {
        let [first, other] = [0, rank].map(|rank| CALLS[offers[rank].kind as usize % CALLS.len()]);
        let text = format!("rank 0 called {first}, but rank {rank} called {other}");
        return Err(Error::new(ErrorKind::Mismatch, text));
    }
    if matches!(storage, Storage::Shared { .. }) {
        let process = parent.process();
        let apart = parent.group().job_ranks().position(|rank| !process.shares_host_with(rank));
        if let Some(rank) = apart {
            let text = format!(
                "ranks {} and {rank} share no memory; split the communicator by host first",
                parent.rank()
            );
            return Err(Error::new(ErrorKind::NotShared, text));
        }
    }
    Ok(offers)
}

/// # Safety
/// The part is not used once the memory has been dropped.
unsafe fn lend(rank: usize, base: *mut u8) -> Placed {
    let locks = Arc::<Locks>::default();
    // SAFETY: as the caller says.
    let near = unsafe { Near::lent(base, &locks) };
    (Memory::Lent { _locks: locks }, vec![(rank, near)])
}

/// Maps the parts of this host's members. The inner result is this rank's alone.
fn allocate(on: &Arc<Collectives>, offers: &[Offer]) -> Result<Result<Placed>> {
    let is_here = |&rank: &usize| on.process().shares_host_with(on.group().job_rank(rank));
    let ranks = Vec::from_iter((0..on.size()).filter(is_here));
    let sizes = Vec::from_iter(ranks.iter().map(|&rank| offers[rank].bytes));
    let arrangement = Arrangement::new(&sizes, offers.iter().any(|it| it.is_contiguous != 0));

    let arenas = on.worker().lock().fabric.arenas().filter(|_| ranks.len() > 1).cloned();
    let allotment = match (&arenas, &arrangement) {
        (Some(arenas), Ok(it)) if ranks[0] == on.rank() => arenas.allot(it.bytes).map(Some),
        _ => Ok(None),
    };
    let mine = allotment.iter().flatten().next().map_or(0, |it| it.offset());
    let offset = gather(on, Kind::Window, mine)?[ranks[0]];
    Ok(arrangement.and_then(|arrangement| {
        let (allotment, bytes) = (allotment?, arrangement.bytes);
        ensure!(
            arenas.is_none() || offset != 0,
            OutOfMemory,
            "rank {} could not get the {bytes} bytes of its host's parts",
            ranks[0]
        );
        let mapping = arenas.map_or_else(|| Mapping::private(bytes), |it| it.map(offset, bytes))?;
        // SAFETY: it is new memory of that length, which the window keeps as long as the parts.
        let parts = ranks.into_iter().zip(unsafe { arrangement.parts(&mapping) }).collect();
        Ok((Memory::Mapped { _mapping: mapping, allotment }, parts))
    }))
}

fn gather<T: Pod + Send>(on: &Arc<Collectives>, kind: Kind, mine: T) -> Result<Vec<T>> {
    Allgather::start(on, kind, Mode::Blocking, mine)?.wait()
}
