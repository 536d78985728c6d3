//! How a collective call is put into words.

use std::fmt;

use ripstop_coll::Root;

use super::signature::{Combine, Kind, Mode, Signature, Size};
use crate::arguments::{Collective, Reduction};
use crate::buffer::{Blocks, Buffer};
use crate::operation::operator_name;

/// The arguments by which a programmer knows a call.
#[derive(Clone, Copy)]
pub(crate) struct Label {
    /// Empty if the call has no one count and type. A [step](Kind::Step) has its call's name here.
    datatype: &'static str,
    count: usize,
    /// Of one item, to tell apart derived types of one name.
    item_bytes: u32,
    root: u32,
    pub(crate) kind: Kind,
    pub(crate) mode: Mode,
    combine: Combine,
    form: Form,
}

/// Whether all blocks are alike.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Uniform,
    Varying,
}

const NO_ROOT: u32 = u32::MAX;
const ROOT_HERE: u32 = u32::MAX - 1;
const ROOT_ELSEWHERE: u32 = u32::MAX - 2;

impl Label {
    /// For a call that has no data of the user's.
    #[inline]
    pub(crate) fn bare(signature: &Signature) -> Self {
        let Signature { kind, mode, combine, .. } = *signature;
        let form = Form::Uniform;
        Self { datatype: "", count: 0, item_bytes: 0, root: NO_ROOT, kind, mode, combine, form }
    }

    /// For a step of the call that has this name.
    pub(crate) fn step_of(name: &'static str, signature: &Signature) -> Self {
        Self {
            datatype: name,
            kind: Kind::Step,
            combine: Combine::Nothing,
            ..Self::bare(signature)
        }
    }

    #[inline(always)]
    pub(crate) fn new(collective: Collective<'_>, signature: &Signature) -> Self {
        let label = Self::bare(signature);
        match collective {
            Collective::Barrier => label,
            Collective::Bcast { buffer, root } => label.of(buffer).rooted(root),
            Collective::Reduce { data, root } => label.of_vector(data).rooted(root),
            Collective::Allreduce(data)
            | Collective::Scan(data)
            | Collective::Exscan(data)
            | Collective::ReduceScatter { data, counts: None } => label.of_vector(data),
            Collective::ReduceScatter { data, counts: Some(counts) } => {
                let data = Reduction { count: counts.iter().sum(), ..data };
                Self { form: Form::Varying, ..label.of_vector(data) }
            }
            Collective::Gather { send: one, receive: all, root }
            | Collective::Scatter { send: all, receive: one, root } => {
                label.of_blocks(one.filter(|_| root != Root::Here), all).rooted(root)
            }
            Collective::Allgather { send, receive } => label.of_blocks(send, receive),
            Collective::NeighbourAllgather { send, receive } => {
                label.of_blocks(Some(send), receive)
            }
            Collective::Alltoall { receive, .. }
            | Collective::NeighbourAlltoall { receive, .. } => label.of_blocks(None, receive),
        }
    }

    #[inline]
    fn of(self, Buffer { count, datatype, .. }: Buffer<'_>) -> Self {
        Self { datatype: datatype.name(), count, item_bytes: datatype.size() as u32, ..self }
    }

    #[inline]
    fn of_vector(self, Reduction { receive, count, datatype, .. }: Reduction<'_>) -> Self {
        self.of(Buffer { address: receive, count, datatype })
    }

    #[inline]
    fn of_blocks(self, own: Option<Buffer<'_>>, all: Blocks<'_>) -> Self {
        match all {
            Blocks::Uniform(block) => self.of(own.unwrap_or(block)),
            Blocks::Varying(_) => {
                Self { form: Form::Varying, ..own.map_or(self, |it| self.of(it)) }
            }
        }
    }

    #[inline]
    fn rooted(self, root: Root) -> Self {
        let root = match root {
            Root::Rank(rank) => rank as u32,
            Root::Here => ROOT_HERE,
            Root::Elsewhere => ROOT_ELSEWHERE,
        };
        Self { root, ..self }
    }

    /// Whether this rank only looks on, as the root's fellows do on an intercommunicator.
    pub(crate) fn is_bystander(&self) -> bool {
        self.root == ROOT_ELSEWHERE
    }

    /// Whether its blocks may differ in length.
    pub(crate) fn varies(&self) -> bool {
        self.form == Form::Varying
    }

    /// The call's name in MPI, such as `MPI_Iallgatherv`.
    pub(crate) fn name(&self) -> String {
        let stem = match self.kind {
            Kind::Barrier => "barrier",
            Kind::Bcast => "bcast",
            Kind::Reduce => "reduce",
            Kind::Allreduce => "allreduce",
            Kind::Scan => "scan",
            Kind::Exscan => "exscan",
            Kind::ReduceScatter if self.varies() => "reduce_scatter",
            Kind::ReduceScatter => "reduce_scatter_block",
            Kind::Gather => "gather",
            Kind::Scatter => "scatter",
            Kind::Allgather => "allgather",
            Kind::Alltoall => "alltoall",
            Kind::NeighbourAllgather => "neighbor_allgather",
            Kind::NeighbourAlltoall => "neighbor_alltoall",
            Kind::Duplicate if self.mode == Mode::Nonblocking => return "MPI_Comm_idup".into(),
            Kind::Duplicate => "comm_dup",
            Kind::Merge => "intercomm_merge",
            Kind::Fence => "win_fence",
            Kind::FreeWindow => "win_free",
            Kind::Step => return self.datatype.into(),
            Kind::Window => return "MPI_Win_create or the like".into(),
            Kind::Split | Kind::Found => return "MPI_Comm_split or the like".into(),
        };
        let v = if self.varies() && self.kind != Kind::ReduceScatter { "v" } else { "" };
        let capitalised = stem[..1].to_uppercase() + &stem[1..];
        match self.mode {
            Mode::Blocking => format!("MPI_{capitalised}{v}"),
            Mode::Nonblocking => format!("MPI_I{stem}{v}"),
            Mode::Persistent => format!("MPI_{capitalised}{v}_init"),
        }
    }

    /// The names of all collectives that move a program's data.
    pub(crate) fn names() -> impl Iterator<Item = String> {
        use Kind::*;
        let uniform =
            [Barrier, Bcast, Reduce, Allreduce, Scan, Exscan].map(|it| (it, Form::Uniform));
        let in_blocks = [
            ReduceScatter,
            Gather,
            Scatter,
            Allgather,
            Alltoall,
            NeighbourAllgather,
            NeighbourAlltoall,
        ];
        let in_blocks =
            in_blocks.into_iter().flat_map(|it| [(it, Form::Uniform), (it, Form::Varying)]);
        uniform.into_iter().chain(in_blocks).flat_map(|(kind, form)| {
            [Mode::Blocking, Mode::Nonblocking, Mode::Persistent].map(|mode| {
                Self { form, ..Self::bare(&Signature::new(kind, mode, Size::Pairwise)) }.name()
            })
        })
    }

    fn arguments(&self) -> Vec<String> {
        let Self { datatype, count, item_bytes, .. } = *self;
        let data = match datatype {
            _ if datatype.is_empty() || self.is_bystander() || self.kind == Kind::Step => None,
            // A derived type has a description for a name.
            _ if datatype.ends_with(" type") => {
                Some(format!("{count} x {datatype} of {item_bytes} bytes"))
            }
            _ => Some(format!("{count} x {datatype}")),
        };
        let operation = match self.combine {
            Combine::Nothing => None,
            Combine::Predefined(operator, _) => Some(operator_name(operator)),
            Combine::User { commutative: true } => Some("a commutative user operation"),
            Combine::User { commutative: false } => Some("a non-commutative user operation"),
        };
        let root = match self.root {
            NO_ROOT => None,
            ROOT_HERE => Some("root MPI_ROOT".into()),
            ROOT_ELSEWHERE => Some("root MPI_PROC_NULL".into()),
            rank => Some(format!("root {rank}")),
        };
        [data, operation.map(String::from), root].into_iter().flatten().collect()
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.arguments().join(", ").as_str() {
            "" => f.write_str(&self.name()),
            arguments => write!(f, "{}({arguments})", self.name()),
        }
    }
}
