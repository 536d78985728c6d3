//! Decoding: the arguments that made a type, in the four arrays of `MPI_Type_get_contents`.

use super::{ArrayOrder, Block, Constructor, Datatype, Distribution, FortranKind, Origin, Width};

/// The call that made a type and its arguments, arranged as in MPI 4.1, section 5.1.13.
#[derive(Debug)]
pub struct Contents {
    /// The call.
    pub combiner: Combiner,
    /// Its `int` arguments.
    pub integers: Vec<Integer>,
    /// Its address arguments.
    pub addresses: Vec<isize>,
    /// Its large-count arguments.
    pub large_counts: Vec<isize>,
    /// Its datatype arguments.
    pub datatypes: Vec<Datatype>,
}

/// The kind of call that made a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is the MPI combiner of that name")]
pub enum Combiner {
    Named,
    Dup,
    Contiguous,
    Vector,
    Hvector,
    Indexed,
    Hindexed,
    IndexedBlock,
    HindexedBlock,
    Struct,
    Subarray,
    Darray,
    F90Integer,
    F90Real,
    F90Complex,
    Resized,
}

/// An `int` argument. Those that are MPI constants stay symbolic, because their values depend on
/// the ABI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Integer {
    /// A plain number.
    Number(isize),
    /// An array's order.
    Order(ArrayOrder),
    /// A dimension's distribution.
    Distribution(Distribution),
    /// A distribution's default block.
    DefaultBlock,
    /// A precision or range that was left open.
    Undefined,
}

impl Datatype {
    /// How the type was made.
    pub fn contents(&self) -> Contents {
        let mut arguments = Arguments {
            width: Width::Int,
            integers: vec![],
            addresses: vec![],
            large_counts: vec![],
        };
        let (combiner, datatypes) = match &self.0.origin {
            Origin::Named => (Combiner::Named, vec![]),
            Origin::Fortran(kind) => (arguments.of_kind(*kind), vec![]),
            Origin::Derived { constructor, width, .. } => {
                arguments.width = *width;
                (arguments.of_constructor(constructor), constructor.items().cloned().collect())
            }
        };
        let Arguments { integers, addresses, large_counts, .. } = arguments;
        Contents { combiner, integers, addresses, large_counts, datatypes }
    }
}

struct Arguments {
    width: Width,
    integers: Vec<Integer>,
    addresses: Vec<isize>,
    large_counts: Vec<isize>,
}

impl Arguments {
    fn of_kind(&mut self, kind: FortranKind) -> Combiner {
        let (combiner, digits) = match kind {
            FortranKind::Integer { range } => (Combiner::F90Integer, vec![Some(range)]),
            FortranKind::Real { precision, range } => (Combiner::F90Real, vec![precision, range]),
            FortranKind::Complex { precision, range } => {
                (Combiner::F90Complex, vec![precision, range])
            }
        };
        self.integers
            .extend(digits.into_iter().map(|digits| digits.map_or(Integer::Undefined, number)));
        combiner
    }

    fn of_constructor(&mut self, constructor: &Constructor) -> Combiner {
        let length = |block: &Block| block.length;
        let displacement = |block: &Block| block.displacement;
        match constructor {
            Constructor::Dup { .. } => Combiner::Dup,
            Constructor::Contiguous { count, .. } => {
                self.counts([*count]);
                Combiner::Contiguous
            }
            Constructor::Vector { count, length, stride, .. } => {
                self.counts([*count, *length]).extents([*stride]);
                Combiner::Vector
            }
            Constructor::Hvector { count, length, stride, .. } => {
                self.counts([*count, *length]).bytes([*stride]);
                Combiner::Hvector
            }
            Constructor::Indexed { blocks, .. } => {
                self.counts([blocks.len()])
                    .counts(blocks.iter().map(length))
                    .extents(blocks.iter().map(displacement));
                Combiner::Indexed
            }
            Constructor::Hindexed { blocks, .. } => {
                self.counts([blocks.len()])
                    .counts(blocks.iter().map(length))
                    .bytes(blocks.iter().map(displacement));
                Combiner::Hindexed
            }
            Constructor::IndexedBlock { length, displacements, .. } => {
                self.counts([displacements.len(), *length]).extents(displacements.iter().copied());
                Combiner::IndexedBlock
            }
            Constructor::HindexedBlock { length, displacements, .. } => {
                self.counts([displacements.len(), *length]).bytes(displacements.iter().copied());
                Combiner::HindexedBlock
            }
            Constructor::Struct { fields } => {
                let blocks = || fields.iter().map(|(block, _)| block);
                self.counts([fields.len()])
                    .counts(blocks().map(length))
                    .bytes(blocks().map(displacement));
                Combiner::Struct
            }
            Constructor::Subarray { axes, order, .. } => {
                self.integers.push(number(axes.len()));
                self.counts(axes.iter().map(|axis| axis.size));
                self.counts(axes.iter().map(|axis| axis.length));
                self.counts(axes.iter().map(|axis| axis.start));
                self.integers.push(Integer::Order(*order));
                Combiner::Subarray
            }
            Constructor::Darray { ranks, rank, axes, order, .. } => {
                self.integers.extend([*ranks, *rank, axes.len()].map(number));
                self.counts(axes.iter().map(|axis| axis.size));
                self.integers
                    .extend(axes.iter().map(|axis| Integer::Distribution(axis.distribution)));
                self.integers.extend(
                    axes.iter().map(|axis| axis.block.map_or(Integer::DefaultBlock, number)),
                );
                self.integers.extend(axes.iter().map(|axis| number(axis.ranks)));
                self.integers.push(Integer::Order(*order));
                Combiner::Darray
            }
            Constructor::Resized { lower_bound, extent, .. } => {
                self.bytes([*lower_bound, *extent]);
                Combiner::Resized
            }
        }
    }

    fn counts(&mut self, values: impl IntoIterator<Item = usize>) -> &mut Self {
        self.extents(values.into_iter().map(|value| value as isize))
    }

    fn extents(&mut self, values: impl IntoIterator<Item = isize>) -> &mut Self {
        match self.width {
            Width::Int => self.integers.extend(values.into_iter().map(Integer::Number)),
            Width::LargeCount => self.large_counts.extend(values),
        }
        self
    }

    fn bytes(&mut self, values: impl IntoIterator<Item = isize>) {
        match self.width {
            Width::Int => self.addresses.extend(values),
            Width::LargeCount => self.large_counts.extend(values),
        }
    }
}

fn number(value: usize) -> Integer {
    Integer::Number(value as isize)
}
