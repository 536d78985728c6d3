//! A call as observers see it: a name, and the memory that it reads and writes on this rank.

use std::ops::Range;

use ripstop_coll::Root;
use ripstop_ops::Element;

use crate::arguments::{Collective, Reduction};
use crate::buffer::{Blocks, Buffer, Stream};
use crate::collective::{self, Collectives};
use crate::communicator::{Communicator, Mode};
use crate::message::Source;
use crate::request::Status;
use crate::{Group, Result};

/// Scattered data is looked at this many bytes at a time.
const PIECE_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub(crate) struct Subject {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    pub(crate) areas: Vec<Area>,
}

#[derive(Clone)]
pub(crate) enum Kind {
    Collective {
        algorithm: &'static str,
    },
    /// To this job rank.
    Send(Option<usize>),
    PartitionedSend {
        to: Option<usize>,
        bytes: usize,
    },
    /// From one of these, if they are known.
    Receive(Option<Group>),
}

/// One buffer, which is not empty.
#[derive(Clone)]
pub(crate) struct Area {
    pub(crate) access: Access,
    stream: Stream,
    pub(crate) len: usize,
    /// Addresses that it is sure to use: all of them, unless it has gaps.
    pub(crate) addresses: Range<usize>,
    /// Whether its elements hold bytes that no assignment sets.
    pub(crate) is_padded: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
    /// Both, in place.
    Update,
}

/// # Safety
///
/// Whoever makes one shows it to observers only while its buffers are lent and the call is not
/// running.
impl Subject {
    pub(crate) unsafe fn send(
        on: &Communicator,
        buffer: Buffer<'_>,
        to: Option<usize>,
    ) -> Result<Self> {
        let kind = Kind::Send(to.map(|to| on.peer(to)).transpose()?);
        let areas = Vec::from_iter(to.and_then(|_| Area::new(buffer, Access::Read)));
        Ok(Self { name: "MPI_Send".into(), kind, areas })
    }

    pub(crate) unsafe fn receive(
        on: Option<&Communicator>,
        buffer: Buffer<'_>,
        from: Source,
    ) -> Self {
        let kind = Kind::Receive(on.map(|on| on.remote_group().unwrap_or(on.group()).clone()));
        let area = Area::new(buffer, Access::Write).filter(|_| from != Source::Nobody);
        Self { name: "MPI_Recv".into(), kind, areas: Vec::from_iter(area) }
    }

    pub(crate) unsafe fn collective(
        on: &Collectives,
        call: Collective<'_>,
        mode: Mode,
    ) -> Result<Self> {
        let (label, algorithm) = collective::describe(on, call, mode)?;
        let mut areas = Areas { on, list: Vec::new() };
        areas.collective(call);
        let kind = Kind::Collective { algorithm };
        Ok(Self { name: label.name(), kind, areas: areas.list })
    }

    /// It has no areas, since the program fills its buffer while it is active.
    pub(crate) fn partitioned_send(
        on: &Communicator,
        buffer: Buffer<'_>,
        to: Option<usize>,
    ) -> Result<Self> {
        let to = to.map(|to| on.peer(to)).transpose()?;
        let kind = Kind::PartitionedSend { to, bytes: to.map_or(0, |_| buffer.bytes()) };
        Ok(Self { name: "MPI_Psend_init".into(), kind, areas: Vec::new() })
    }

    pub(crate) unsafe fn partitioned_receive(
        on: &Communicator,
        buffer: Buffer<'_>,
        from: Option<usize>,
    ) -> Self {
        let from = from.map_or(Source::Nobody, Source::Rank);
        // SAFETY: the contract is the same.
        Self { name: "MPI_Precv_init".into(), ..unsafe { Self::receive(Some(on), buffer, from) } }
    }

    /// The bytes that it has moved, and for a message the job rank at the other end.
    pub(crate) fn traffic(&self, status: &Status) -> (usize, Option<usize>) {
        match &self.kind {
            Kind::Collective { .. } => (self.bytes(), None),
            Kind::Send(to) => (self.bytes(), *to),
            Kind::PartitionedSend { to, bytes } => (*bytes, *to),
            Kind::Receive(peers) => {
                let source = peers.as_ref().zip(status.envelope);
                (status.bytes, source.map(|(peers, (rank, _))| peers.job_rank(rank)))
            }
        }
    }

    /// The larger of what it reads and what it writes.
    fn bytes(&self) -> usize {
        let without = |access| -> usize {
            self.areas.iter().filter(|area| area.access != access).map(|area| area.len).sum()
        };
        without(Access::Read).max(without(Access::Write))
    }
}

impl Area {
    fn new(buffer: Buffer<'_>, access: Access) -> Option<Self> {
        let len = Some(buffer.bytes()).filter(|&len| len > 0)?;
        let first = buffer.address.wrapping_offset(buffer.datatype.true_lower_bound());
        let (start, sure) = buffer.contiguous().map_or((first, 1), |start| (start, len));
        let is_padded = matches!(
            buffer.datatype.element(),
            Some(Element::LongDouble | Element::ComplexLongDouble | Element::LongDoubleInt)
        );
        let addresses = start.addr()..start.addr() + sure;
        Some(Self { access, stream: buffer.stream(), len, addresses, is_padded })
    }

    /// Where the first `len` bytes are, if they are one run.
    pub(crate) fn run(&self, len: usize) -> Option<*const u8> {
        self.stream.run(0, len).map(<*mut u8>::cast_const)
    }

    /// Shows `look` a packed copy of each piece of the first `len` bytes.
    pub(crate) fn read(&self, len: usize, mut look: impl FnMut(&[u8])) {
        self.pieces(len, |_, piece| look(piece));
    }

    /// Like [`read`](Self::read), for a buffer that the call writes: each piece is stored again.
    pub(crate) fn rewrite(&self, len: usize, mut look: impl FnMut(&[u8])) {
        assert!(self.access != Access::Read);
        self.pieces(len, |offset, piece| {
            look(piece);
            // SAFETY: the same bytes go back where they came from, in a buffer lent for writing.
            unsafe { self.stream.unpack(offset, piece.as_ptr(), piece.len()) };
        });
    }

    fn pieces(&self, len: usize, mut look: impl FnMut(usize, &[u8])) {
        let len = len.min(self.len);
        let mut copy = vec![0; len.min(PIECE_BYTES)];
        for offset in (0..len).step_by(PIECE_BYTES) {
            let piece = &mut copy[..PIECE_BYTES.min(len - offset)];
            // SAFETY: the piece lies within the stream, which the maker of the subject lends.
            unsafe { self.stream.pack(offset, piece.as_mut_ptr(), piece.len()) };
            look(offset, piece);
        }
    }
}

/// Gathers the buffers that matter on this rank, from arguments that have been checked.
struct Areas<'a> {
    on: &'a Communicator,
    list: Vec<Area>,
}

impl Areas<'_> {
    fn collective(&mut self, call: Collective<'_>) {
        use Access::{Read, Update, Write};
        let on = self.on;
        let takes_part = |root| matches!(root, Root::Rank(_));
        match call {
            Collective::Barrier => {}
            Collective::Bcast { buffer, root } if on.is_root(root) => self.add(buffer, Read),
            Collective::Bcast { buffer, root } if takes_part(root) => self.add(buffer, Write),
            Collective::Bcast { .. } => {}
            Collective::Reduce { data, root } => {
                let counts =
                    [takes_part(root), on.is_root(root)].map(|it| data.count * usize::from(it));
                self.reduction(data, counts);
            }
            Collective::Exscan(data) if on.rank() == 0 => self.reduction(data, [data.count, 0]),
            Collective::Allreduce(data) | Collective::Scan(data) | Collective::Exscan(data) => {
                self.reduction(data, [data.count; 2]);
            }
            Collective::ReduceScatter { data, counts } => {
                let even = [data.count * on.size(), data.count];
                self.reduction(data, counts.map_or(even, |it| [it.iter().sum(), it[on.rank()]]));
            }
            Collective::Gather { send: one, receive: all, root }
            | Collective::Scatter { send: all, receive: one, root } => {
                let gathers = matches!(call, Collective::Gather { .. });
                let (of_one, of_all) = if gathers { (Read, Write) } else { (Write, Read) };
                if let Some(one) = one.filter(|_| takes_part(root)) {
                    self.add(one, of_one);
                }
                if on.is_root(root) {
                    self.all_blocks(all, of_all);
                }
            }
            Collective::Allgather { send: Some(send), receive } => {
                self.add(send, Read);
                self.all_blocks(receive, Write);
            }
            Collective::Allgather { send: None, receive } => {
                for rank in 0..on.size() {
                    self.add(block(receive, rank), if rank == on.rank() { Update } else { Write });
                }
            }
            Collective::Alltoall { send: Some(send), receive } => {
                self.all_blocks(send, Read);
                self.all_blocks(receive, Write);
            }
            Collective::Alltoall { send: None, receive } => self.all_blocks(receive, Update),
            Collective::NeighbourAllgather { send, receive } => {
                self.add(send, Read);
                self.neighbours(receive, Write);
            }
            Collective::NeighbourAlltoall { send, receive } => {
                self.neighbours(send, Read);
                self.neighbours(receive, Write);
            }
        }
    }

    fn reduction(&mut self, data: Reduction<'_>, [read, written]: [usize; 2]) {
        let at = |address, count| Buffer { address, count, datatype: data.datatype };
        match data.send {
            None => self.add(at(data.receive, read), Access::Update),
            Some(send) => {
                self.add(at(send.cast_mut(), read), Access::Read);
                self.add(at(data.receive, written), Access::Write);
            }
        }
    }

    fn all_blocks(&mut self, blocks: Blocks<'_>, access: Access) {
        match blocks {
            Blocks::Uniform(first) => {
                self.add(Buffer { count: first.count * self.on.peer_count(), ..first }, access);
            }
            Blocks::Varying(each) => each.iter().for_each(|&block| self.add(block, access)),
        }
    }

    fn neighbours(&mut self, blocks: Blocks<'_>, access: Access) {
        let Some(topology) = self.on.topology() else { return };
        let neighbours = match access {
            Access::Read => topology.destinations(self.on.rank()),
            _ => topology.sources(self.on.rank()),
        };
        for (index, _) in neighbours.iter().enumerate().filter(|(_, rank)| rank.is_some()) {
            self.add(block(blocks, index), access);
        }
    }

    fn add(&mut self, buffer: Buffer<'_>, access: Access) {
        self.list.extend(Area::new(buffer, access));
    }
}

fn block(blocks: Blocks<'_>, index: usize) -> Buffer<'_> {
    match blocks {
        Blocks::Uniform(first) => {
            let offset = (index * first.count) as isize * first.datatype.extent();
            Buffer { address: first.address.wrapping_offset(offset), ..first }
        }
        Blocks::Varying(each) => each[index],
    }
}
