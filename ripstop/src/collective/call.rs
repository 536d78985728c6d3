//! A collective's arguments, checked and reduced to streams of bytes.

use std::hash::BuildHasher;

use ripstop_coll::{Blocks as Lengths, Collective as Shape, Region, Root, Space, Vector};
use rustc_hash::FxBuildHasher;

use super::data::Data;
use crate::arguments::{Collective, Reduction};
use crate::buffer::{Blocks, Buffer, Stream};
use crate::communicator::{Combine, Communicator, Kind, Label, Mode, Signature, Size};
use crate::error::ensure;
use crate::operation::{Operation, Reducer};
use crate::{Error, ErrorKind, Result};

/// A vector of one cache line stays whole.
const NEVER_CUT: usize = 64;

/// A collective call that owns all it needs but the memory of its buffers.
#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) signature: Signature,
    pub(crate) label: Label,
    pub(crate) shape: Shape,
    pub(crate) in_place: bool,
    pub(super) data: Data,
}

impl Call {
    pub(crate) fn new(on: &Communicator, collective: Collective<'_>, mode: Mode) -> Result<Self> {
        let lower = Lowering { on, mode };
        let call = match collective {
            Collective::Barrier => {
                Self::empty(Signature::new(on.barrier_kind(), mode, Size::Bytes(0)), Shape::Barrier)
            }
            Collective::Bcast { buffer, root } => lower.bcast(buffer, root)?,
            Collective::Reduce { data, root } => {
                let shape = |vector| Shape::Reduce { vector, root };
                let mut call = lower.reduction(Kind::Reduce, data, shape)?;
                call.signature.root = lower.root(root)?;
                let misplaced = call.in_place && !on.is_root(root);
                ensure!(!misplaced, Buffer, "only the root may reduce in place");
                call
            }
            Collective::Allreduce(data) => {
                lower.reduction(Kind::Allreduce, data, |vector| Shape::Allreduce { vector })?
            }
            Collective::Scan(data) => {
                lower
                    .within_group()?
                    .reduction(Kind::Scan, data, |vector| Shape::Scan { vector })?
            }
            Collective::Exscan(data) => {
                let shape = |vector| Shape::Exscan { vector };
                lower.within_group()?.reduction(Kind::Exscan, data, shape)?
            }
            Collective::ReduceScatter { data, counts } => lower.reduce_scatter(data, counts)?,
            Collective::Gather { send, receive, root } => lower.gather(send, receive, root)?,
            Collective::Scatter { send, receive, root } => lower.scatter(send, receive, root)?,
            Collective::Allgather { send, receive } => lower.allgather(send, receive)?,
            Collective::Alltoall { send, receive } => lower.alltoall(send, receive)?,
            Collective::NeighbourAllgather { send, receive } => {
                lower.neighbours(Kind::NeighbourAllgather, Blocks::Uniform(send), receive)?
            }
            Collective::NeighbourAlltoall { send, receive } => {
                lower.neighbours(Kind::NeighbourAlltoall, send, receive)?
            }
        };
        let misplaced = call.in_place && on.is_inter();
        ensure!(!misplaced, Buffer, "no call works in place on an intercommunicator");
        let call = Self { label: Label::new(collective, &call.signature), ..call };
        Ok(call.with_item_size().with_note(collective))
    }

    /// Ranks must agree on what they have noted of a reduction's items.
    fn with_note(mut self, collective: Collective<'_>) -> Self {
        use Collective::{Allreduce, Exscan, Reduce, ReduceScatter, Scan};
        if let Reduce { data, .. }
        | Allreduce(data)
        | Scan(data)
        | Exscan(data)
        | ReduceScatter { data, .. } = collective
            && let Some(note) = data.datatype.note().filter(|_| !self.signature.moves_nothing())
        {
            self.signature.size = Size::Listed(FxBuildHasher.hash_one((self.signature.size, note)));
        }
        self
    }

    /// Vectors are cut between items, so ranks must agree on the size of those of a user's operation.
    fn with_item_size(mut self) -> Self {
        if let Some(Reducer::User(user)) = &self.data.reducer
            && !matches!(self.signature.size, Size::Bytes(..=NEVER_CUT))
        {
            let both = (self.signature.size, user.item_bytes());
            self.signature.size = Size::Listed(FxBuildHasher.hash_one(both));
        }
        self
    }

    pub(super) fn empty(signature: Signature, shape: Shape) -> Self {
        let (label, data) = (Label::bare(&signature), Data::default());
        Self { signature, label, shape, in_place: false, data }
    }

    pub(super) fn is_among_neighbours(&self) -> bool {
        matches!(self.shape, Shape::Neighbours { .. })
    }

    fn sending(mut self, blocks: Option<Blocks<'_>>, count: usize) -> Self {
        match blocks {
            Some(blocks) => {
                self.data.input = blocks.stream(count);
                self.signature.sends = representation(blocks);
            }
            None => (self.in_place, self.signature.sends) = (true, self.signature.expects),
        }
        self
    }

    fn receiving(mut self, blocks: Option<Blocks<'_>>, count: usize) -> Self {
        match blocks {
            Some(blocks) => {
                self.data.output = blocks.stream(count);
                self.signature.expects = representation(blocks);
            }
            None => self.in_place = true,
        }
        self
    }
}

/// What the elements of all non-empty blocks have in common.
fn representation(blocks: Blocks<'_>) -> u8 {
    let of = |buffer: &Buffer| (buffer.count > 0).then(|| buffer.datatype.representation());
    match blocks {
        Blocks::Uniform(buffer) => of(&buffer),
        Blocks::Varying(each) => {
            each.iter().filter_map(of).reduce(|a, b| if a == b { a } else { 0 })
        }
    }
    .unwrap_or(0)
}

#[derive(Clone, Copy)]
struct Lowering<'a> {
    on: &'a Communicator,
    mode: Mode,
}

impl Lowering<'_> {
    fn bcast(self, buffer: Buffer<'_>, root: Root) -> Result<Call> {
        let buffer = if root == Root::Elsewhere { Buffer::unused() } else { buffer };
        let bytes = buffer.bytes();
        let call =
            self.rooted(Kind::Bcast, Size::Bytes(bytes), root, Shape::Bcast { bytes, root })?;
        let mut call = call.receiving(Some(Blocks::Uniform(buffer)), 1);
        call.signature.sends = call.signature.expects;
        Ok(call)
    }

    fn reduction(
        self,
        kind: Kind,
        data: Reduction<'_>,
        shape: impl FnOnce(Vector) -> Shape,
    ) -> Result<Call> {
        self.reduction_of(kind, data, data.count, data.count, shape)
    }

    /// A reduction whose input has `total` items and whose result has `kept`.
    fn reduction_of(
        self,
        kind: Kind,
        data: Reduction<'_>,
        total: usize,
        kept: usize,
        shape: impl FnOnce(Vector) -> Shape,
    ) -> Result<Call> {
        let Reduction { send, receive, count, datatype, operation } = data;
        let (reducer, vector) =
            Reducer::bind(&self.on.process().kernels, operation, datatype, count)?;
        let elements = datatype.representation();
        let combine = match *operation {
            Operation::Predefined(operator) => {
                Combine::Predefined(operator, datatype.representation_as_operand())
            }
            Operation::User { commutative, .. } => Combine::User { commutative },
        };
        let plain = Signature::of(kind, self.mode, vector.count * vector.element_bytes, elements);
        Ok(Call {
            signature: Signature { combine, ..plain },
            label: Label::bare(&plain),
            shape: shape(vector),
            in_place: send.is_none(),
            data: Data {
                input: send.map_or(Stream::NONE, |send| reducer.stream(send, total)),
                output: reducer.stream(receive, if send.is_none() { total } else { kept }),
                reducer: Some(reducer),
            },
        })
    }

    fn reduce_scatter(self, data: Reduction<'_>, counts: Option<&[usize]>) -> Result<Call> {
        let (rank, size) = (self.on.rank(), self.on.size());
        let (total, kept) = match counts {
            None => (data.count * size, data.count),
            Some(counts) => {
                ensure!(counts.len() == size, Count, "{} counts for {size} ranks", counts.len());
                (counts.iter().sum(), counts[rank])
            }
        };
        let shape = |Vector { count, element_bytes, commutative }| {
            let bytes = |count| if data.datatype.size() == 0 { 0 } else { count * element_bytes };
            let blocks = match counts {
                None => Lengths::Uniform(bytes(count)),
                Some(counts) => Lengths::Varying(counts.iter().copied().map(bytes).collect()),
            };
            Shape::ReduceScatter { blocks, element_bytes, commutative }
        };
        let mut call = self.reduction_of(Kind::ReduceScatter, data, total, kept, shape)?;
        if self.on.is_inter() {
            // The two groups cut the same vector differently.
            call.signature.size = Size::Bytes(total * data.datatype.size());
        } else if let Some(counts) = counts {
            call.signature.size = Size::Listed(FxBuildHasher.hash_one(counts));
        }
        Ok(call)
    }

    fn gather(self, send: Option<Buffer<'_>>, receive: Blocks<'_>, root: Root) -> Result<Call> {
        let (single, all, own, size) = self.root_and_rest(send, receive, root)?;
        let shape = Shape::Gather { own, blocks: self.lengths(all, size), root };
        let call = self.rooted(Kind::Gather, size, root, shape)?;
        Ok(call.receiving(Some(all), self.on.peer_count()).sending(single, 1))
    }

    fn scatter(self, send: Blocks<'_>, receive: Option<Buffer<'_>>, root: Root) -> Result<Call> {
        let (single, all, own, size) = self.root_and_rest(receive, send, root)?;
        let shape = Shape::Scatter { own, blocks: self.lengths(all, size), root };
        let call = self.rooted(Kind::Scatter, size, root, shape)?;
        Ok(call.receiving(single, 1).sending(Some(all), self.on.peer_count()))
    }

    /// For a gather or scatter: this rank's one block and the root's many, each emptied if it is
    /// not used here; the bytes of the one; and the size to compare.
    fn root_and_rest<'b>(
        self,
        single: Option<Buffer<'b>>,
        all: Blocks<'b>,
        root: Root,
    ) -> Result<(Option<Blocks<'b>>, Blocks<'b>, usize, Size)> {
        let is_root = self.on.is_root(root);
        ensure!(single.is_some() || is_root, Buffer, "only the root may work in place");
        let single = if let Root::Rank(_) = root { single } else { Some(Buffer::unused()) };
        let all = match all {
            _ if is_root => self.one_for_each_peer(all)?,
            Blocks::Uniform(_) => Blocks::Uniform(Buffer::unused()),
            Blocks::Varying(_) => Blocks::Varying(&[]),
        };
        let own = match single {
            Some(single) if !is_root || self.on.is_inter() => single.bytes(),
            _ => self.own_block(single.map(|it| it.bytes()), all)?,
        };
        let size = match all {
            Blocks::Uniform(block) => Size::Bytes(if is_root { block.bytes() } else { own }),
            Blocks::Varying(_) => Size::Pairwise,
        };
        Ok((single.map(Blocks::Uniform), all, own, size))
    }

    /// The root's block lengths, which in a uniform call every rank knows from its own.
    fn lengths(self, all: Blocks<'_>, size: Size) -> Lengths {
        if let Size::Bytes(bytes) = size { Lengths::Uniform(bytes) } else { all.lengths() }
    }

    fn allgather(self, send: Option<Buffer<'_>>, receive: Blocks<'_>) -> Result<Call> {
        let blocks = self.one_for_each_peer(receive)?.lengths();
        let sent = send.map(|send| send.bytes());
        let (own, size) = match &blocks {
            _ if self.on.is_inter() => (sent.unwrap_or(0), Size::Pairwise),
            Lengths::Uniform(bytes) => (self.own_block(sent, receive)?, Size::Bytes(*bytes)),
            Lengths::Varying(each) => {
                (self.own_block(sent, receive)?, Size::Listed(FxBuildHasher.hash_one(each)))
            }
        };
        let signature = Signature::new(Kind::Allgather, self.mode, size);
        let call = Call::empty(signature, Shape::Allgather { own, blocks });
        let call = call.receiving(Some(receive), self.on.peer_count());
        Ok(self.each_way(call.sending(send.map(Blocks::Uniform), 1)))
    }

    fn alltoall(self, send: Option<Blocks<'_>>, receive: Blocks<'_>) -> Result<Call> {
        let sent = self.one_for_each_peer(send.unwrap_or(receive))?;
        self.one_for_each_peer(receive)?;
        let mut size = Size::Pairwise;
        if !self.on.is_inter() {
            let own = self.own_block(Some(block_bytes(sent, self.on.rank())), receive)?;
            if let (Blocks::Uniform(_), Blocks::Uniform(_)) = (sent, receive) {
                size = Size::Bytes(own);
            }
        }
        let peers = self.on.peer_count();
        // Where only a pair knows a length, no rank may choose an algorithm by its own.
        let lengths = |blocks: Blocks<'_>| match blocks.lengths() {
            Lengths::Uniform(bytes) if size == Size::Pairwise && !self.on.is_inter() => {
                Lengths::Varying(vec![bytes; peers].into())
            }
            lengths => lengths,
        };
        let shape = Shape::Alltoall { send: lengths(sent), receive: lengths(receive) };
        let call = Call::empty(Signature::new(Kind::Alltoall, self.mode, size), shape);
        Ok(self.each_way(call.receiving(Some(receive), peers).sending(send, peers)))
    }

    /// Two groups may send each other different types, which ranks of one group also pass on.
    fn each_way(self, mut call: Call) -> Call {
        if self.on.is_inter() {
            (call.signature.sends, call.signature.expects) = (0, 0);
        }
        call
    }

    fn neighbours(self, kind: Kind, send: Blocks<'_>, receive: Blocks<'_>) -> Result<Call> {
        let Some(topology) = self.on.topology() else {
            return Err(Error::new(ErrorKind::Topology, "the communicator has no topology"));
        };
        let rank = self.on.rank();
        let (sources, destinations) = (topology.sources(rank), topology.destinations(rank));
        let sent_blocks = if kind == Kind::NeighbourAllgather { 1 } else { destinations.len() };
        let incoming = regions(Space::Output, receive, sources.len())?;
        let outgoing = regions(Space::Input, send, sent_blocks)?;
        let shape = Shape::Neighbours {
            sends: (topology.send_order(rank).into_iter())
                .map(|index| (destinations[index], outgoing[index % sent_blocks]))
                .collect(),
            receives: sources.iter().copied().zip(incoming).collect(),
        };
        let call = Call::empty(Signature::new(kind, self.mode, Size::Pairwise), shape);
        Ok(call.receiving(Some(receive), sources.len()).sending(Some(send), sent_blocks))
    }

    fn rooted(self, kind: Kind, size: Size, root: Root, shape: Shape) -> Result<Call> {
        let signature =
            Signature { root: self.root(root)?, ..Signature::new(kind, self.mode, size) };
        Ok(Call::empty(signature, shape))
    }

    /// Checks a root, and gives it as signatures compare it.
    fn root(self, root: Root) -> Result<Option<u32>> {
        let (inter, size) = (self.on.is_inter(), self.on.peer_count());
        let Root::Rank(rank) = root else {
            ensure!(inter, Root, "only an intercommunicator's root can be other than a rank");
            return Ok(None);
        };
        ensure!(rank < size, Root, "the root is {rank}, but there are only {size} ranks");
        Ok((!inter).then_some(rank as u32))
    }

    fn within_group(self) -> Result<Self> {
        ensure!(!self.on.is_inter(), Communicator, "an intercommunicator has no scan");
        Ok(self)
    }

    fn one_for_each_peer(self, blocks: Blocks<'_>) -> Result<Blocks<'_>> {
        check_count(blocks, self.on.peer_count()).map(|()| blocks)
    }

    /// The bytes of this rank's block among `all`, which must equal what it passes to itself.
    fn own_block(self, passed: Option<usize>, all: Blocks<'_>) -> Result<usize> {
        let (rank, own) = (self.on.rank(), block_bytes(all, self.on.rank()));
        let passed = passed.unwrap_or(own);
        ensure!(
            passed == own,
            Mismatch,
            "rank {rank}'s block for itself is {passed} bytes in one buffer and {own} in the other"
        );
        Ok(own)
    }
}

fn check_count(blocks: Blocks<'_>, wanted: usize) -> Result<()> {
    if let Blocks::Varying(each) = blocks {
        ensure!(each.len() == wanted, Count, "there are {} blocks for {wanted} ranks", each.len());
    }
    Ok(())
}

fn block_bytes(blocks: Blocks<'_>, index: usize) -> usize {
    match blocks {
        Blocks::Uniform(block) => block.bytes(),
        Blocks::Varying(each) => each[index].bytes(),
    }
}

/// Where each of `count` blocks lies in its stream.
fn regions(space: Space, blocks: Blocks<'_>, count: usize) -> Result<Vec<Region>> {
    check_count(blocks, count)?;
    let mut end = 0;
    let next = |index| {
        let (offset, len) = (end, block_bytes(blocks, index));
        end += len;
        Region { space, offset, len }
    };
    Ok((0..count).map(next).collect())
}
