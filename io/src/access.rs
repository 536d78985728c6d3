//! Reading and writing, in each of MPI's forms.

use ripstop::Result;
use ripstop::raw::{Buffer, CallName, Request};

use crate::background::WORTH_A_THREAD;
use crate::collective::Collective;
use crate::error::ensure;
use crate::file::{File, State, led};
use crate::independent;
use crate::ranks::Ranks;
use crate::transfer::{Batches, Direction, Memory, Transfer};
use crate::view::Representation;

/// Where in the view an access starts. A pointer moves past all that was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// At this many etypes.
    At(i64),
    /// At this rank's pointer.
    Own,
    /// At the shared pointer; in a collective call, after the lower ranks.
    Shared,
}

/// A read or a write, but for its buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// Which it is.
    pub direction: Direction,
    /// Where it starts.
    pub position: Position,
    /// Whether all ranks make it together.
    pub is_collective: bool,
}

/// Both give the bytes of the buffer that were moved: all, unless a read met the end of the file.
impl File {
    /// Reads or writes, and waits for that.
    ///
    /// # Safety
    /// See [the module](crate::raw).
    pub unsafe fn access(&self, access: Access, buffer: Result<Buffer<'_>>) -> Result<usize> {
        if !access.is_collective {
            // SAFETY: the buffer is lent until this returns.
            let batches = unsafe { self.locate(access, buffer) }?;
            let State { hints, is_atomic, .. } = *self.state();
            return independent::run(&self.resources.storage, &hints, is_atomic, batches);
        }
        self.calls.run(access.name(true), async |call| {
            let ranks = self.ranks(call);
            let batches = match access.position {
                // SAFETY: the buffer is lent until this returns.
                Position::Shared => unsafe { self.locate_in_order(&ranks, access, buffer) }.await?,
                // SAFETY: likewise.
                _ => unsafe { self.locate(access, buffer) },
            };
            self.collective(ranks).run(batches).await
        })
    }

    /// Starts a read or a write. MPI has none that is collective and at the shared pointer.
    ///
    /// # Safety
    /// See [the module](crate::raw).
    pub unsafe fn start(&self, access: Access, buffer: Result<Buffer<'_>>) -> Result<Request> {
        // SAFETY: the buffer is lent until the request completes, and dropping that waits.
        let batches = unsafe { self.locate(access, buffer) };
        if access.is_collective {
            return self.calls.start(access.name(false), |call| {
                let collective = self.collective(self.ranks(call));
                async move { collective.run(batches).await }
            });
        }
        let (batches, (request, completer)) = (batches?, Request::external(self.engine()));
        let State { hints, is_atomic, .. } = *self.state();
        let is_long = batches.whole.footprint.len() >= WORTH_A_THREAD;
        let storage = self.resources.storage.clone();
        // In atomic mode, accesses take effect in the order in which they are started.
        let job = self.resources.background.start(is_long && !is_atomic, move || {
            let moved = independent::run(&storage, &hints, is_atomic, batches);
            completer.complete();
            moved
        });
        Ok(request.then(|| job.wait()))
    }

    fn collective(&self, ranks: Ranks) -> Collective {
        let State { hints, is_atomic, .. } = *self.state();
        Collective { ranks, resources: self.resources.clone(), hints, is_atomic }
    }

    /// Checks an access, and moves its pointer.
    ///
    /// # Safety
    /// The buffer is lent while the result is used.
    unsafe fn locate(&self, access: Access, buffer: Result<Buffer<'_>>) -> Result<Batches> {
        let (buffer, etypes) = self.own(self.check(access, buffer))?;
        let first = match access.position {
            Position::At(offset) => offset as usize,
            Position::Shared => self.shared_pointer.add(etypes)?,
            Position::Own => {
                let pointer = &mut self.state().pointer;
                std::mem::replace(pointer, pointer.saturating_add(etypes))
            }
        };
        // SAFETY: the caller's promise is the same.
        self.own(unsafe { self.batches(access.direction, buffer, first, etypes) })
    }

    /// Like [`locate`](Self::locate), for ranks that follow each other from the shared pointer on.
    /// The inner result is this rank's own.
    ///
    /// # Safety
    /// The same.
    async unsafe fn locate_in_order(
        &self,
        ranks: &Ranks,
        access: Access,
        buffer: Result<Buffer<'_>>,
    ) -> Result<Result<Batches>> {
        let (buffer, etypes) = ranks.agree(self.own(self.check(access, buffer))).await?;
        let all = ranks.allgather(etypes).await?;
        let before = |rank: usize| all[..rank].iter().copied().fold(0, usize::saturating_add);
        let start = led(ranks, || self.shared_pointer.add(before(ranks.size))).await?;
        let first = start.saturating_add(before(ranks.rank));
        // SAFETY: the caller's promise is the same.
        Ok(self.own(unsafe { self.batches(access.direction, buffer, first, etypes) }))
    }

    /// Gives the buffer, and how many etypes it holds.
    fn check<'a>(&self, access: Access, buffer: Result<Buffer<'a>>) -> Result<(Buffer<'a>, usize)> {
        match access.direction {
            Direction::Write => self.check_writable()?,
            Direction::Read => {
                ensure!(self.mode.reads, AccessDenied, "it was opened only for writing")
            }
        }
        if access.position != Position::Shared {
            self.check_seekable()?;
        }
        if let Position::At(offset) = access.position {
            ensure!(offset >= 0, Argument, "the offset is {offset}, but must not be negative");
        }
        let buffer = buffer?;
        Ok((buffer, self.state().view.etypes_in(&buffer)?))
    }

    /// # Safety
    /// The buffer is lent while the result is used.
    unsafe fn batches(
        &self,
        direction: Direction,
        buffer: Buffer<'_>,
        first: usize,
        etypes: usize,
    ) -> Result<Batches> {
        let State { view, hints, .. } = &*self.state();
        let footprint = view.footprint(first, etypes)?;
        if direction == Direction::Write {
            let fits = etypes == 0 || footprint.len() > 0;
            ensure!(fits, Datatype, "there is data to write, but the view's filetype is empty");
        }
        // SAFETY: the caller's promise is the same.
        let transfer = Transfer { direction, memory: unsafe { Memory::new(buffer) }, footprint };
        Ok(match view.representation {
            Representation::External32 => Batches::converted(transfer, hints.buffer_bytes),
            _ => Batches::plain(transfer),
        })
    }
}

impl Access {
    /// Of a collective one. Some ranks may give an offset while others use their pointers, as
    /// those of PnetCDF do that have nothing to write.
    fn name(self, is_blocking: bool) -> CallName {
        let [own, at, ordered] = match (self.direction, is_blocking) {
            (Direction::Read, true) => {
                ["MPI_File_read_all", "MPI_File_read_at_all", "MPI_File_read_ordered"]
            }
            (Direction::Write, true) => {
                ["MPI_File_write_all", "MPI_File_write_at_all", "MPI_File_write_ordered"]
            }
            (Direction::Read, false) => ["MPI_File_iread_all", "MPI_File_iread_at_all", ""],
            (Direction::Write, false) => ["MPI_File_iwrite_all", "MPI_File_iwrite_at_all", ""],
        };
        match self.position {
            Position::Own => CallName { shown: own, family: own },
            Position::At(_) => CallName { shown: at, family: own },
            Position::Shared => CallName { shown: ordered, family: ordered },
        }
    }
}
