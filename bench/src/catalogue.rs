//! What can be measured.

use clap::ValueEnum;
use clap::builder::PossibleValue;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Benchmark {
    pub(crate) name: &'static str,
    pub(crate) kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Collective(Collective, Form, Mode),
    Pairs(Traffic),
    OneSided(Access),
    ExactSum,
    File(Way, Pattern),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Collective {
    Barrier,
    Bcast,
    Reduce,
    Allreduce,
    Scan,
    Exscan,
    ReduceScatter,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    NeighbourAllgather,
    NeighbourAlltoall,
}

/// How a collective is told its blocks: MPI's plain, `v` and `w` calls.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Form {
    Even,
    Counts,
    Layouts,
}

/// How a collective is started and ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mode {
    Blocking,
    Nonblocking,
    Persistent,
}

/// What passes between the two ranks of each pair.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Traffic {
    PingPong,
    OneWay,
    BothWays,
    /// One way, reported in messages as well as bytes.
    Rate,
}

/// What the first rank of each pair does to the other's part of a window.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Access {
    Put,
    Get,
    Accumulate,
    FetchAndOp,
    /// Both put, between two fences.
    Fence,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Way {
    Write,
    Read,
}

/// The bytes of a record in a file, and of a cell of an array there.
pub(crate) const RECORD: usize = 64;

/// How the ranks' data lies in a file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Pattern {
    /// Each has a box of a three-dimensional array.
    Array,
    /// They take turns, with one record each.
    Records,
    /// Each has one contiguous block.
    Blocks,
}

/// Each collective comes in every mode, under the names that OSU gives those.
macro_rules! catalogue {
    ($($name:literal: $collective:ident $form:ident,)+ ; $($other:literal: $kind:expr,)+) => {&[
        $(
            catalogue!(@one $name, $collective, $form, Blocking),
            catalogue!(@one concat!("i", $name), $collective, $form, Nonblocking),
            catalogue!(@one concat!($name, "-persistent"), $collective, $form, Persistent),
        )+
        $(Benchmark { name: $other, kind: $kind },)+
    ]};
    (@one $name:expr, $collective:ident, $form:ident, $mode:ident) => {
        Benchmark {
            name: $name,
            kind: Kind::Collective(Collective::$collective, Form::$form, Mode::$mode),
        }
    };
}

const ALL: &[Benchmark] = catalogue! {
    "allreduce": Allreduce Even,
    "reduce": Reduce Even,
    "reduce-scatter": ReduceScatter Counts,
    "reduce-scatter-block": ReduceScatter Even,
    "scan": Scan Even,
    "exscan": Exscan Even,
    "barrier": Barrier Even,
    "bcast": Bcast Even,
    "gather": Gather Even,
    "gatherv": Gather Counts,
    "scatter": Scatter Even,
    "scatterv": Scatter Counts,
    "allgather": Allgather Even,
    "allgatherv": Allgather Counts,
    "alltoall": Alltoall Even,
    "alltoallv": Alltoall Counts,
    "alltoallw": Alltoall Layouts,
    "neighbor-allgather": NeighbourAllgather Even,
    "neighbor-allgatherv": NeighbourAllgather Counts,
    "neighbor-alltoall": NeighbourAlltoall Even,
    "neighbor-alltoallv": NeighbourAlltoall Counts,
    "neighbor-alltoallw": NeighbourAlltoall Layouts,
    ;
    "latency": Kind::Pairs(Traffic::PingPong),
    "bandwidth": Kind::Pairs(Traffic::OneWay),
    "bibandwidth": Kind::Pairs(Traffic::BothWays),
    "message-rate": Kind::Pairs(Traffic::Rate),
    "put": Kind::OneSided(Access::Put),
    "get": Kind::OneSided(Access::Get),
    "accumulate": Kind::OneSided(Access::Accumulate),
    "fetch-and-op": Kind::OneSided(Access::FetchAndOp),
    "fence": Kind::OneSided(Access::Fence),
    "exact-sum": Kind::ExactSum,
    "write-array": Kind::File(Way::Write, Pattern::Array),
    "write-records": Kind::File(Way::Write, Pattern::Records),
    "write-blocks": Kind::File(Way::Write, Pattern::Blocks),
    "read-array": Kind::File(Way::Read, Pattern::Array),
    "read-records": Kind::File(Way::Read, Pattern::Records),
    "read-blocks": Kind::File(Way::Read, Pattern::Blocks),
};

impl Kind {
    /// `None` unless it is a collective.
    pub(crate) fn mode(self) -> Option<Mode> {
        if let Kind::Collective(_, _, mode) = self { Some(mode) } else { None }
    }
}

impl Collective {
    pub(crate) fn reduces(self) -> bool {
        use Collective::*;
        matches!(self, Reduce | Allreduce | Scan | Exscan | ReduceScatter)
    }
}

impl ValueEnum for Benchmark {
    fn value_variants<'a>() -> &'a [Self] {
        ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        // The help gives the rule for these names, in place of a list three times as long.
        let is_derived = self.kind.mode().is_some_and(|mode| mode != Mode::Blocking);
        Some(PossibleValue::new(self.name).hide(is_derived))
    }
}
