//! From a typed call to an untyped one. The checks here keep the engine within the slices.

use std::ptr;

use super::{Bound, Call, Collective, Cut, Kind, Root, entry};
use crate::Result;
use crate::error::ensure;
use crate::raw::{self, Buffer, Communicator, Reduction, Request, Status};
use crate::typed::Data;
use crate::typed::average::Division;

/// # Safety
/// The call's buffers stay borrowed, and untouched, for as long as [`raw`] asks.
impl<'a, T: Data> Call<'_, 'a, T> {
    #[inline(always)]
    pub(super) unsafe fn run(&self, on: &Communicator) -> Result<Status> {
        // SAFETY: the caller lends the buffers.
        unsafe {
            match self.kind {
                Kind::Send { to, tag, mode } => entry::send(on, self.sent()?, to, tag, mode)?,
                Kind::Receive { from, tag } => {
                    return entry::receive(on, self.received()?, from, tag);
                }
                Kind::Collective(Collective::Allreduce(bound)) => {
                    entry::allreduce(on, self.whole_vector(bound)?)?;
                }
                Kind::Collective(Collective::Barrier) => entry::barrier(on)?,
                Kind::Collective(kind) => self.lower(on, kind, |raw| entry::run(on, raw))?,
            }
        }
        Ok(Status::default())
    }

    #[inline]
    pub(in crate::typed) unsafe fn start(&self, on: &Communicator) -> Result<Request> {
        // SAFETY: the caller lends the buffers.
        unsafe {
            match self.kind {
                Kind::Send { to, tag, mode } => entry::start_send(on, self.sent()?, to, tag, mode),
                Kind::Receive { from, tag } => {
                    entry::start_receive(on, self.received()?, from, tag)
                }
                Kind::Collective(kind) => self.lower(on, kind, |raw| entry::start(on, raw)),
            }
        }
    }

    pub(in crate::typed) unsafe fn prepare(&self, on: &Communicator) -> Result<Request> {
        match self.kind {
            Kind::Send { to, tag, mode } => on.prepare_send(self.sent()?, Some(to), tag, mode),
            Kind::Receive { from, tag } => on.prepare_receive(self.received()?, from, tag),
            // SAFETY: the caller lends the buffers.
            Kind::Collective(kind) => self.lower(on, kind, |raw| unsafe { on.prepare(raw) }),
        }
    }
}

impl<'a, T: Data> Call<'_, 'a, T> {
    #[inline(always)]
    fn sent(&self) -> Result<Buffer<'a>> {
        self.output.check_plain()?;
        self.input.block()
    }

    #[inline(always)]
    fn received(&self) -> Result<Buffer<'a>> {
        self.input.check_plain()?;
        self.check_writable()?;
        self.output.block()
    }

    #[inline(always)]
    fn check_writable(&self) -> Result<()> {
        if let Cut::Layout(layout) = self.output.cut { layout.check_writable() } else { Ok(()) }
    }

    /// What must follow the call's success, if it is an average with a result on this rank.
    #[inline(always)]
    pub(in crate::typed) fn division(&self, on: &Communicator) -> Option<Division> {
        use Collective::{Allreduce, Exscan, Reduce, ReduceScatter, Scan};
        let Kind::Collective(kind) = self.kind else { return None };
        let (Reduce(bound, _)
        | Allreduce(bound)
        | Scan(bound)
        | Exscan(bound)
        | ReduceScatter(bound)) = kind
        else {
            return None;
        };
        let divide = bound.divide?;
        let (len, ranks) = match kind {
            Reduce(_, root) if !root.is_caller(on) => return None,
            Scan(_) => (self.output.len, on.rank() + 1),
            Exscan(_) => (self.output.len, on.rank()),
            ReduceScatter(_) => (self.kept(on).ok()?.0, on.peer_count()),
            _ => (self.output.len, on.peer_count()),
        };
        (ranks > 1).then_some(Division { divide, sums: self.output.address.cast(), len, ranks })
    }

    /// Hands `make` the untyped form of a collective.
    pub(super) fn lower<R>(
        &self,
        on: &Communicator,
        kind: Collective<'a>,
        make: impl FnOnce(raw::Collective<'_>) -> Result<R>,
    ) -> Result<R> {
        use raw::Collective as Raw;

        self.check_writable()?;
        let Self { input, output, in_place, .. } = self;
        let (mut sent, mut received);
        make(match kind {
            Collective::Barrier => Raw::Barrier,
            Collective::Bcast(root) => {
                let side = if root.is_caller(on) { input } else { output };
                Raw::Bcast { buffer: side.block()?, root: root.raw() }
            }
            Collective::Reduce(bound, root) => {
                Raw::Reduce { data: self.to_root(on, bound, root)?, root: root.raw() }
            }
            Collective::Allreduce(bound) => Raw::Allreduce(self.whole_vector(bound)?),
            Collective::Scan(bound) => Raw::Scan(self.whole_vector(bound)?),
            Collective::Exscan(bound) => Raw::Exscan(self.whole_vector(bound)?),
            Collective::ReduceScatter(bound) => self.to_owners(on, bound)?,
            Collective::Gather(root) if root.is_caller(on) => {
                received = Vec::new();
                let receive = output.blocks(on.peer_count(), &mut received)?;
                let send = if *in_place { None } else { Some(input.block()?) };
                Raw::Gather { send, receive, root: root.raw() }
            }
            Collective::Gather(root) => {
                let receive = output.unused_blocks();
                Raw::Gather { send: Some(input.block()?), receive, root: root.raw() }
            }
            Collective::Scatter(root) if root.is_caller(on) => {
                sent = Vec::new();
                let send = input.blocks(on.peer_count(), &mut sent)?;
                let receive = if *in_place { None } else { Some(output.block()?) };
                Raw::Scatter { send, receive, root: root.raw() }
            }
            Collective::Scatter(root) => {
                let send = input.unused_blocks();
                Raw::Scatter { send, receive: Some(output.block()?), root: root.raw() }
            }
            Collective::Allgather => {
                received = Vec::new();
                let receive = output.blocks(on.peer_count(), &mut received)?;
                let send = if self.works_in_output()? { None } else { Some(input.block()?) };
                Raw::Allgather { send, receive }
            }
            Collective::Alltoall => {
                (sent, received) = (Vec::new(), Vec::new());
                let send = match self.works_in_output()? {
                    true => None,
                    false => Some(input.blocks(on.peer_count(), &mut sent)?),
                };
                Raw::Alltoall { send, receive: output.blocks(on.peer_count(), &mut received)? }
            }
            Collective::NeighbourAllgather => {
                received = Vec::new();
                let receive = output.blocks(degrees(on)?.0, &mut received)?;
                Raw::NeighbourAllgather { send: input.block()?, receive }
            }
            Collective::NeighbourAlltoall => {
                (sent, received) = (Vec::new(), Vec::new());
                self.check_apart()?;
                let (sources, destinations) = degrees(on)?;
                let send = input.blocks(destinations, &mut sent)?;
                Raw::NeighbourAlltoall { send, receive: output.blocks(sources, &mut received)? }
            }
        })
    }

    /// Whether the call is in place, so that the output's cut describes what is sent as well.
    fn works_in_output(&self) -> Result<bool> {
        if self.in_place {
            self.input.check_plain()?;
        }
        Ok(self.in_place)
    }

    /// Fails if something would be sent from where something else is received.
    fn check_apart(&self) -> Result<()> {
        let apart = match (&self.input.cut, &self.output.cut) {
            (Cut::Layout(sent), Cut::Layout(received)) => {
                !self.in_place || !sent.overlaps(received)
            }
            _ => !self.in_place,
        };
        ensure!(apart, Buffer, "the items to send and those to receive into overlap");
        Ok(())
    }

    #[inline(always)]
    fn reduction(
        &self,
        Bound { operation, datatype, .. }: Bound<'a>,
        count: usize,
    ) -> Reduction<'a> {
        let send = (!self.in_place).then_some(self.input.address.cast_const().cast());
        Reduction { send, receive: self.output.address.cast(), count, datatype, operation }
    }

    #[inline(always)]
    fn whole_vector(&self, bound: Bound<'a>) -> Result<Reduction<'a>> {
        self.input.check_plain()?;
        self.output.check_plain()?;
        self.output.check_len(self.input.len)?;
        Ok(self.reduction(bound, self.input.len))
    }

    fn to_root(&self, on: &Communicator, bound: Bound<'a>, root: Root) -> Result<Reduction<'a>> {
        self.input.check_plain()?;
        self.output.check_plain()?;
        Ok(match root {
            Root::Rank(_) if root.is_caller(on) => self.whole_vector(bound)?,
            Root::Here => {
                Reduction { send: Some(ptr::null()), ..self.reduction(bound, self.output.len) }
            }
            Root::Rank(_) | Root::Elsewhere => Reduction {
                send: Some(self.input.address.cast_const().cast()),
                receive: ptr::null_mut(),
                ..self.reduction(bound, self.input.len)
            },
        })
    }

    fn to_owners(&self, on: &Communicator, bound: Bound<'a>) -> Result<raw::Collective<'a>> {
        self.output.check_plain()?;
        let (kept, counts) = self.kept(on)?;
        if !self.in_place {
            self.output.check_len(kept)?;
        }
        Ok(raw::Collective::ReduceScatter { data: self.reduction(bound, kept), counts })
    }

    /// The length of this rank's block of a reduce-scatter, and those of all if they were given.
    fn kept(&self, on: &Communicator) -> Result<(usize, Option<&'a [usize]>)> {
        if let Cut::Counts(counts) = self.input.cut {
            self.input.check_counts(counts, on.size())?;
            return Ok((counts[on.rank()], Some(counts)));
        }
        self.input.check_plain()?;
        Ok((self.input.share(on.size())?, None))
    }
}

/// How many neighbours this rank receives from, and how many it sends to.
fn degrees(on: &Communicator) -> Result<(usize, usize)> {
    let Some(topology) = on.topology() else {
        let message = "the communicator has no neighbours; make one with `cartesian` or `graph`";
        return Err(crate::Error::new(crate::ErrorKind::Topology, message));
    };
    Ok(topology.degrees(on.rank()))
}
