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
    Collective(Collective, Form),
    Pairs(Traffic),
    ExactSum,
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

/// What passes between the two ranks of each pair.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Traffic {
    PingPong,
    OneWay,
    BothWays,
    /// One way, reported in messages as well as bytes.
    Rate,
}

const ALL: &[Benchmark] = {
    use Collective::*;
    use Form::*;

    const fn collective(name: &'static str, collective: Collective, form: Form) -> Benchmark {
        Benchmark { name, kind: Kind::Collective(collective, form) }
    }
    &[
        collective("allreduce", Allreduce, Even),
        collective("reduce", Reduce, Even),
        collective("reduce-scatter", ReduceScatter, Counts),
        collective("reduce-scatter-block", ReduceScatter, Even),
        collective("scan", Scan, Even),
        collective("exscan", Exscan, Even),
        collective("barrier", Barrier, Even),
        collective("bcast", Bcast, Even),
        collective("gather", Gather, Even),
        collective("gatherv", Gather, Counts),
        collective("scatter", Scatter, Even),
        collective("scatterv", Scatter, Counts),
        collective("allgather", Allgather, Even),
        collective("allgatherv", Allgather, Counts),
        collective("alltoall", Alltoall, Even),
        collective("alltoallv", Alltoall, Counts),
        collective("alltoallw", Alltoall, Layouts),
        collective("neighbor-allgather", NeighbourAllgather, Even),
        collective("neighbor-allgatherv", NeighbourAllgather, Counts),
        collective("neighbor-alltoall", NeighbourAlltoall, Even),
        collective("neighbor-alltoallv", NeighbourAlltoall, Counts),
        collective("neighbor-alltoallw", NeighbourAlltoall, Layouts),
        Benchmark { name: "latency", kind: Kind::Pairs(Traffic::PingPong) },
        Benchmark { name: "bandwidth", kind: Kind::Pairs(Traffic::OneWay) },
        Benchmark { name: "bibandwidth", kind: Kind::Pairs(Traffic::BothWays) },
        Benchmark { name: "message-rate", kind: Kind::Pairs(Traffic::Rate) },
        Benchmark { name: "exact-sum", kind: Kind::ExactSum },
    ]
};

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
        Some(PossibleValue::new(self.name))
    }
}
