//! Random nested types against an oracle that writes out MPI's type map entry by entry.

use std::ops::Range;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::program::Shape;
use super::*;

#[derive(Clone, Copy, Debug)]
enum Entry {
    /// A scalar, as aligned as it is long.
    Data(usize),
    /// The end of a part, with its padding.
    End,
    Lower,
    Upper,
}

#[derive(Clone, Debug)]
struct TypeMap(Vec<(Entry, isize)>);

impl TypeMap {
    fn of(datatype: &Datatype) -> TypeMap {
        let Origin::Derived { constructor, .. } = &datatype.0.origin else {
            return TypeMap(match datatype.element().unwrap() {
                Element::I16Int => vec![(Entry::Data(2), 0), (Entry::Data(4), 4)],
                Element::F64Int => vec![(Entry::Data(8), 0), (Entry::Data(4), 8)],
                scalar => vec![(Entry::Data(scalar.bytes()), 0)],
            });
        };
        let mut map = TypeMap(vec![]);
        let unit = constructor.items().next().map_or(0, |item| TypeMap::of(item).bounds().1);
        match constructor {
            Constructor::Dup { item } => map.put(1, 0, item),
            Constructor::Contiguous { count, item } => map.put(*count, 0, item),
            Constructor::Vector { count, length, stride, item } => {
                (0..*count as isize).for_each(|i| map.put(*length, i * stride * unit, item));
            }
            Constructor::Hvector { count, length, stride, item } => {
                (0..*count as isize).for_each(|i| map.put(*length, i * stride, item));
            }
            Constructor::Indexed { blocks, item } => {
                blocks
                    .iter()
                    .for_each(|block| map.put(block.length, block.displacement * unit, item));
            }
            Constructor::Hindexed { blocks, item } => {
                blocks.iter().for_each(|block| map.put(block.length, block.displacement, item));
            }
            Constructor::IndexedBlock { length, displacements, item } => {
                displacements.iter().for_each(|at| map.put(*length, at * unit, item));
            }
            Constructor::HindexedBlock { length, displacements, item } => {
                displacements.iter().for_each(|at| map.put(*length, *at, item));
            }
            Constructor::Struct { fields } => {
                fields
                    .iter()
                    .for_each(|(block, item)| map.put(block.length, block.displacement, item));
            }
            Constructor::Subarray { axes, order, item } => {
                let inside = |axis: &SubarrayAxis, index| {
                    (axis.start..axis.start + axis.length).contains(&index)
                };
                let masks = axes
                    .iter()
                    .map(|axis| (0..axis.size).map(|index| inside(axis, index)).collect());
                map.put_array(masks.collect(), *order, item);
            }
            Constructor::Darray { rank, axes, order, item, .. } => {
                let masks = axes.iter().enumerate().map(|(dimension, axis)| {
                    let coordinate =
                        rank / axes[dimension + 1..].iter().map(|a| a.ranks).product::<usize>();
                    let block = match axis.distribution {
                        Distribution::Cyclic => axis.block.unwrap_or(1),
                        _ => axis.block.unwrap_or(axis.size.div_ceil(axis.ranks)),
                    };
                    (0..axis.size)
                        .map(|index| index / block % axis.ranks == coordinate % axis.ranks)
                        .collect()
                });
                map.put_array(masks.collect(), *order, item);
            }
            Constructor::Resized { lower_bound, extent, item } => {
                map.put(1, 0, item);
                map.resize(*lower_bound, *extent);
            }
        }
        map
    }

    fn put(&mut self, length: usize, at: isize, item: &Datatype) {
        let mut item = TypeMap::of(item);
        let (lower, extent) = item.bounds();
        if item.data().next().is_some() {
            item.0.push((Entry::End, lower + extent));
        }
        for index in 0..length as isize {
            self.0.extend(
                item.0.iter().map(|&(entry, offset)| (entry, at + index * extent + offset)),
            );
        }
    }

    fn put_array(&mut self, mut masks: Vec<Vec<bool>>, order: ArrayOrder, item: &Datatype) {
        if order == ArrayOrder::Fortran {
            masks.reverse();
        }
        let cells = masks.iter().fold(vec![true], |outer, mask| {
            outer.iter().flat_map(|&a| mask.iter().map(move |&b| a && b)).collect()
        });
        let extent = TypeMap::of(item).bounds().1;
        (0..cells.len())
            .filter(|&cell| cells[cell])
            .for_each(|cell| self.put(1, cell as isize * extent, item));
        self.resize(0, cells.len() as isize * extent);
    }

    fn resize(&mut self, lower: isize, extent: isize) {
        self.0.retain(|(entry, _)| matches!(entry, Entry::Data(_)));
        self.0.extend([(Entry::Lower, lower), (Entry::Upper, lower + extent)]);
    }

    fn data(&self) -> impl Iterator<Item = (isize, isize)> {
        self.0.iter().filter_map(|&(entry, at)| {
            if let Entry::Data(len) = entry { Some((at, len as isize)) } else { None }
        })
    }

    fn true_bounds(&self) -> (isize, isize) {
        let lower = self.data().map(|(at, _)| at).min().unwrap_or(0);
        (lower, self.data().map(|(at, len)| at + len).max().unwrap_or(0) - lower)
    }

    /// The lower bound and the extent.
    fn bounds(&self) -> (isize, isize) {
        let lower = self
            .0
            .iter()
            .filter(|entry| matches!(entry.0, Entry::Lower))
            .map(|entry| entry.1)
            .min();
        let upper = self
            .0
            .iter()
            .filter(|entry| matches!(entry.0, Entry::Upper))
            .map(|entry| entry.1)
            .max();
        if let (Some(lower), Some(upper)) = (lower, upper) {
            return (lower, upper - lower);
        }
        let (lower, span) = self.true_bounds();
        let ends = self.0.iter().filter(|entry| matches!(entry.0, Entry::End));
        let span = ends.map(|entry| entry.1 - lower).fold(span, isize::max);
        let alignment = self.data().map(|(_, len)| len).max().unwrap_or(1);
        (lower, (span + alignment - 1) / alignment * alignment)
    }

    /// Where each byte of the packed stream of `count` items lies.
    fn addresses(&self, count: usize) -> Vec<isize> {
        let extent = self.bounds().1;
        let item = |index| {
            self.data().flat_map(move |(at, len)| index * extent + at..index * extent + at + len)
        };
        (0..count as isize).flat_map(item).collect()
    }
}

fn any_datatype() -> impl Strategy<Value = Datatype> {
    use Element::*;
    let basic = proptest::sample::select(&[U8, I16, I32, F64, I16Int, F64Int][..]).prop_map(named);
    basic.prop_recursive(3, 8, 2, |item| {
        any_constructor(item).prop_map(|made| Datatype::new(made).unwrap())
    })
}

fn any_constructor(item: BoxedStrategy<Datatype>) -> impl Strategy<Value = Constructor> {
    use Constructor::*;
    let (few, near, far) = (|| 0..4usize, || -3..5isize, || -24..40isize);
    let block = |at: Range<isize>| {
        (few(), at).prop_map(|(length, displacement)| Block { length, displacement })
    };
    let order = || prop_oneof![Just(ArrayOrder::C), Just(ArrayOrder::Fortran)];
    let box_axis = (0..2usize, few(), 0..2usize).prop_map(|(start, length, after)| SubarrayAxis {
        size: start + length + after,
        length,
        start,
    });
    let dealt_axis = (1..8usize, 1..4usize, 0..5usize).prop_map(|(size, ranks, choice)| {
        let (distribution, block) = match choice {
            0 => (Distribution::Block, None),
            1 => (Distribution::Block, Some(size.div_ceil(ranks) + 1)),
            2 => (Distribution::Cyclic, None),
            _ => (Distribution::Cyclic, Some(choice - 1)),
        };
        DistributedAxis { size, distribution, block, ranks }
    });
    let item = || item.clone();
    prop_oneof![
        item().prop_map(|item| Dup { item }),
        (few(), item()).prop_map(|(count, item)| Contiguous { count, item }),
        (few(), few(), near(), item()).prop_map(|(count, length, stride, item)| Vector {
            count,
            length,
            stride,
            item
        }),
        (few(), few(), far(), item()).prop_map(|(count, length, stride, item)| Hvector {
            count,
            length,
            stride,
            item
        }),
        (vec(block(near()), 0..4), item()).prop_map(|(blocks, item)| Indexed { blocks, item }),
        (vec(block(far()), 0..4), item()).prop_map(|(blocks, item)| Hindexed { blocks, item }),
        (few(), vec(near(), 0..4), item()).prop_map(|(length, displacements, item)| IndexedBlock {
            length,
            displacements,
            item
        }),
        (few(), vec(far(), 0..4), item()).prop_map(|(length, displacements, item)| HindexedBlock {
            length,
            displacements,
            item
        }),
        vec((block(far()), item()), 0..4).prop_map(|fields| Struct { fields }),
        (vec(box_axis, 1..3), order(), item()).prop_map(|(axes, order, item)| Subarray {
            axes,
            order,
            item
        }),
        (vec(dealt_axis, 1..3), 0..9usize, order(), item()).prop_map(
            |(axes, rank, order, item)| {
                let ranks = axes.iter().map(|axis| axis.ranks).product();
                Darray { ranks, rank: rank % ranks, axes, order, item }
            }
        ),
        (far(), far(), item()).prop_map(|(lower_bound, extent, item)| Resized {
            lower_bound,
            extent,
            item
        }),
    ]
}

fn named(element: Element) -> Datatype {
    Datatype::basic(element, element.name())
}

fn noise(len: usize) -> Vec<u8> {
    (0..len as u32).map(|index| (index.wrapping_mul(0x9e37_79b1) >> 24) as u8).collect()
}

/// Packs and unpacks part of a packed stream, whose bytes lie at these addresses.
fn check_piece(datatype: &Datatype, stream: &[isize], range: Range<usize>) {
    let (offset, piece) = (range.start, &stream[range]);
    let lowest = stream.iter().copied().min().unwrap_or(0);
    let index = |address: isize| (address - lowest) as usize;
    let mut memory = noise(index(stream.iter().copied().max().unwrap_or(0)) + 1);

    let mut packed = vec![0; piece.len()];
    // SAFETY: `memory` spans the items, and `packed` is as long as the piece.
    unsafe {
        datatype.pack(
            memory.as_ptr().wrapping_offset(-lowest),
            offset,
            packed.as_mut_ptr(),
            piece.len(),
        )
    };
    assert!(packed.iter().eq(piece.iter().map(|&address| &memory[index(address)])), "{datatype:?}");

    let (incoming, mut expected) =
        (packed.iter().map(|byte| !byte).collect::<Vec<_>>(), memory.clone());
    piece.iter().zip(&incoming).for_each(|(&address, &byte)| expected[index(address)] = byte);
    // SAFETY: as above.
    unsafe {
        datatype.unpack(
            memory.as_mut_ptr().wrapping_offset(-lowest),
            offset,
            incoming.as_ptr(),
            piece.len(),
        )
    };
    assert!(memory == expected, "{datatype:?}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn bounds_are_those_of_the_type_map(datatype in any_datatype()) {
        let map = TypeMap::of(&datatype);
        prop_assert_eq!(datatype.size(), map.addresses(1).len());
        prop_assert_eq!((datatype.lower_bound(), datatype.extent()), map.bounds());
        prop_assert_eq!((datatype.true_lower_bound(), datatype.true_extent()), map.true_bounds());
        for count in 1..3 {
            if let Some(offset) = datatype.contiguous_offset(count) {
                prop_assert!(map.addresses(count).into_iter().eq((offset..).take(count * datatype.size())));
            }
        }
    }

    #[test]
    fn any_piece_of_the_stream_moves_just_its_bytes(datatype in any_datatype(), a: usize, b: usize) {
        let stream = TypeMap::of(&datatype).addresses(3);
        let (a, b) = (a % (stream.len() + 1), b % (stream.len() + 1));
        check_piece(&datatype, &stream, a.min(b)..a.max(b));
    }

    #[test]
    fn any_part_has_the_runs_of_its_bytes(datatype in any_datatype(), a: usize, b: usize) {
        let stream = TypeMap::of(&datatype).addresses(3);
        let (a, b) = (a % (stream.len() + 1), b % (stream.len() + 1));
        let range = a.min(b)..a.max(b);
        let (part, bytes) = (datatype.part(range.clone()), &stream[range.clone()]);
        prop_assert!(range.map(|at| datatype.offset_of(at)).eq(bytes.iter().copied()));
        let runs = part.runs(0);
        let listed = runs.iter().flat_map(|it| {
            (0..it.count as isize).flat_map(|index| (it.offset + index * it.stride..).take(it.len))
        });
        prop_assert!(listed.eq(bytes.iter().copied()));
        check_piece(&Datatype::of_runs(&runs), bytes, 0..bytes.len());

        let Spread { runs, order, .. } = part.spread();
        prop_assert_eq!(runs, bytes.chunk_by(|a, b| a + 1 == *b).count());
        prop_assert_eq!(order == RunOrder::Ascending, bytes.is_sorted_by(|a, b| a < b));
        let (low, high) = (bytes.iter().min().unwrap_or(&0), bytes.iter().max().unwrap_or(&-1));
        prop_assert_eq!((part.true_lower_bound(), part.true_extent()), (*low, high + 1 - low));
    }

    #[test]
    fn conversion_in_batches_gives_what_it_does_at_once(datatype in any_datatype(), room in 8..40_usize) {
        let stream = TypeMap::of(&datatype).addresses(2);
        let lowest = stream.iter().copied().min().unwrap_or(0);
        let memory = noise((stream.iter().max().unwrap_or(&0) - lowest + 1) as usize);
        let base = memory.as_ptr().wrapping_offset(-lowest);
        let (mut whole, mut batch) = (vec![0; 2 * datatype.external_size()], vec![0; room]);
        // SAFETY: `memory` spans the items.
        unsafe { datatype.pack_external(base, 2, &mut whole) };
        let (mut offset, mut joined) = (0, Vec::<u8>::new());
        while offset < stream.len() {
            // SAFETY: likewise.
            let (native, external) = unsafe { datatype.pack_external_from(base, 2, offset, &mut batch) };
            offset += native;
            joined.extend(&batch[..external]);
        }
        prop_assert_eq!(joined, whole);
    }

    #[test]
    fn elements_are_counted_at_every_byte(datatype in any_datatype()) {
        let map = TypeMap::of(&datatype);
        let mut bytes = 0;
        for (elements, (_, len)) in map.data().chain(map.data()).enumerate().take(300) {
            prop_assert_eq!(datatype.elements_in(bytes), Some(elements));
            prop_assert_eq!(datatype.bytes_of(elements), Some(bytes));
            prop_assert!((1..len as usize).all(|inside| datatype.elements_in(bytes + inside).is_none()));
            bytes += len as usize;
        }
    }
}

fn derived(constructor: Constructor) -> Datatype {
    Datatype::new(constructor).unwrap()
}

/// Blocks of bytes.
fn scattered(blocks: impl IntoIterator<Item = (usize, usize)>) -> Datatype {
    let block = |(at, length)| Block { length, displacement: at as isize };
    derived(Constructor::Indexed {
        blocks: blocks.into_iter().map(block).collect(),
        item: named(Element::U8),
    })
}

#[test]
fn runs_of_every_length_move_in_every_shape() {
    for length in (1..=70).chain([127, 128, 129, 512, 513]) {
        let (len, byte) = (length as isize, named(Element::U8));
        let column =
            |stride| derived(Constructor::Vector { count: 3, length, stride, item: byte.clone() });
        let repeat =
            |stride, item| derived(Constructor::Hvector { count: 9, length: 1, stride, item });
        for datatype in [
            column(len + 1),
            repeat(7 * len, column(2 * len)),
            repeat(len, column(len + 1000)),
            column(-len - 1000),
            // Transposes: with each direction, and with rows too short to keep the columns apart.
            repeat(len, column(9 * len)),
            repeat(len, column(-10 * len)),
            repeat(len, column(3 * len)),
            scattered([5, 0, 1, 3, 9].map(|at| (at * length, length))),
            scattered([(600, length), (0, 3), (3, 0), (3, length + 1), (1200, 1)]),
        ] {
            let stream = TypeMap::of(&datatype).addresses(2);
            for range in [0..stream.len(), 1..stream.len() - 1, length..4 * length + 1] {
                check_piece(&datatype, &stream, range);
            }
        }
    }
}

#[test]
fn lists_of_runs_take_the_shape_that_is_quickest_to_copy() {
    let shape = |places: &mut dyn Iterator<Item = usize>| {
        let datatype = scattered(places.map(|at| (8 * at, 8)));
        let stream = TypeMap::of(&datatype).addresses(1);
        check_piece(&datatype, &stream, 0..stream.len());
        datatype.0.layout.program.shape.clone()
    };
    assert!(matches!(shape(&mut (0..100)), Shape::Run));
    assert!(matches!(
        shape(&mut (0..100).rev()),
        Shape::Strided { count: 100, stride: -8, len: 8 }
    ));
    assert!(matches!(shape(&mut (0..100).filter(|at| at % 3 > 0)), Shape::Indexed { len: 8, .. }));
    assert!(
        matches!(shape(&mut (0..100).filter(|&at| at != 40)), Shape::Runs(runs) if runs.len() == 2)
    );
}

#[test]
fn the_end_of_a_huge_vector_is_reached_without_walking_it() {
    let count = 1 << 40;
    let huge = Datatype::new(Constructor::Vector {
        count,
        length: 1,
        stride: 2,
        item: named(Element::I32),
    })
    .unwrap();
    let (tail, mut packed) = ([7i32, 0, 8, 0, 9], [0i32; 3]);
    let base = tail.as_ptr().wrapping_sub(2 * (count - 3));
    // SAFETY: the vector's last three elements lie in `tail`.
    unsafe { huge.pack(base.cast(), 4 * (count - 3), packed.as_mut_ptr().cast(), 12) };
    assert_eq!(packed, [7, 8, 9]);
}

#[test]
fn absolute_addresses_work_from_a_null_base() {
    let (a, b, mut packed) = (Box::new(1u8), 2u8, [0u8; 2]);
    let displacements =
        [&raw const b, &raw const *a].map(|at| at.expose_provenance() as isize).to_vec();
    let both = Datatype::new(Constructor::HindexedBlock {
        length: 1,
        displacements,
        item: named(Element::U8),
    })
    .unwrap();
    // SAFETY: the displacements are the exposed addresses of live bytes.
    unsafe { both.pack(std::ptr::null(), 0, packed.as_mut_ptr(), 2) };
    assert_eq!(packed, [2, 1]);
}

#[test]
fn overflow_and_endless_nesting_are_refused() {
    let item = || named(Element::F64);
    for constructor in [
        Constructor::Contiguous { count: 1 << 60, item: item() },
        Constructor::Hvector { count: 1 << 60, length: 1, stride: 0, item: item() },
        Constructor::Vector { count: 2, length: 1, stride: isize::MAX / 4, item: item() },
        Constructor::HindexedBlock { length: 1, displacements: vec![isize::MIN, 0], item: item() },
        Constructor::IndexedBlock { length: 1, displacements: vec![0, 1 << 60], item: item() },
        Constructor::IndexedBlock { length: 1 << 59, displacements: vec![0, 0], item: item() },
        Constructor::HindexedBlock { length: 2, displacements: vec![isize::MAX - 8], item: item() },
        Constructor::Resized { lower_bound: 1, extent: isize::MAX, item: item() },
    ] {
        assert_eq!(Datatype::new(constructor).unwrap_err(), DatatypeError::Overflow);
    }
    let nested =
        (0..=MAX_DEPTH).try_fold(item(), |item, _| Datatype::new(Constructor::Dup { item }));
    assert_eq!(nested.unwrap_err(), DatatypeError::TooDeep);
}

#[test]
fn types_that_may_match_share_a_representation() {
    let field = |displacement, element| (Block { length: 1, displacement }, named(element));
    let pair = |second| {
        Datatype::new(Constructor::Struct {
            fields: vec![field(0, Element::I32), field(8, second)],
        })
    };
    let int = named(Element::I32).representation();
    assert_ne!(int, named(Element::F32).representation());
    assert_eq!(named(Element::I32Int).representation(), int);
    assert_eq!(pair(Element::I32).unwrap().representation(), int);
    assert_eq!(pair(Element::F32).unwrap().representation(), 0);
    assert_eq!(pair(Element::F32).unwrap().element(), None);
    assert_eq!(Datatype::bytes("bytes").representation(), 0);
}

#[test]
fn large_count_constructors_decode_into_large_counts() {
    let constructor =
        Constructor::Hvector { count: 2, length: 3, stride: -40, item: named(Element::F64) };
    let narrow = Datatype::new(constructor.clone()).unwrap().contents();
    assert_eq!(
        (narrow.integers, narrow.addresses),
        ([2, 3].map(Integer::Number).to_vec(), vec![-40])
    );
    let wide = Datatype::with_large_counts(constructor).unwrap().contents();
    assert_eq!(
        (wide.integers.len(), wide.addresses.len(), wide.large_counts),
        (0, 0, vec![2, 3, -40])
    );
}
