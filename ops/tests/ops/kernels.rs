//! Kernels equal the oracle bit for bit, and stay inside their buffers.

use fastrand::Rng;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use ripstop_ops::{Element, Kernel, Operator, Stores};

use crate::guarded::{Arena, Position};
use crate::oracle::Shape;
use crate::{all_kernels, seeded};

/// Past the sizes at which stores are aligned and a streamed result takes several tiles.
const LONG: usize = 1600;

#[test]
fn there_is_a_kernel_exactly_where_mpi_defines_one() {
    let all = all_kernels();
    for element in Element::ALL {
        for operator in Operator::ALL {
            let defined = Shape::of(element).operators().contains(&operator);
            assert_eq!(operator.applies_to(element), defined, "{operator} of {element}");
            assert!(all.iter().all(|kernels| kernels.get(element, operator).is_some() == defined));
        }
    }
}

#[test]
fn every_kernel_equals_the_oracle_at_any_length_and_alignment() {
    let (all, bench) = (all_kernels(), std::cell::RefCell::new(Bench::new(LONG)));
    for (element, operator) in defined() {
        let bytes = prop_oneof![0..300_usize, 0..=LONG];
        let strategy = (bytes, [0..64_usize, 0..64, 0..64], any::<u64>().no_shrink());
        let outcome = TestRunner::new(seeded(24)).run(&strategy, |(bytes, offsets, seed)| {
            let case = Case::sample(element, operator, bytes, seed);
            for kernels in &all {
                let kernel = kernels.get(element, operator).unwrap();
                bench.borrow_mut().check(kernel, &case, case.a.len(), offsets.map(Position::After));
            }
            Ok(())
        });
        outcome.unwrap_or_else(|failure| panic!("{operator} of {element}: {failure}"));
    }
}

#[test]
fn no_kernel_touches_the_page_before_or_after_a_buffer() {
    let (all, mut bench) = (all_kernels(), Bench::new(LONG));
    for (element, operator) in defined() {
        let case = Case::sample(element, operator, LONG, 7);
        // Every possible tail, alone and after a body, and then the longer paths.
        let lengths = (0..=256).chain((1000..=LONG).step_by(50)).chain([LONG - 32]);
        for bytes in lengths.filter(|bytes: &usize| bytes.is_multiple_of(element.bytes())) {
            for kernels in &all {
                let kernel = kernels.get(element, operator).unwrap();
                bench.check(kernel, &case, bytes, [Position::After(0); 3]);
                bench.check(kernel, &case, bytes, [Position::Last; 3]);
            }
        }
    }
}

#[test]
fn every_16_bit_float_is_converted_and_rounded_as_the_oracle_does() {
    let (all, mut bench) = (all_kernels(), Bench::new(1 << 17));
    let a: Vec<u8> = (0..=u16::MAX).flat_map(u16::to_le_bytes).collect();
    // Multiplying by 0.75 makes ties, both ways, among normal and subnormal numbers.
    for (element, three_quarters) in [(Element::F16, 0x3a00_u16), (Element::Bf16, 0x3f40)] {
        let b = three_quarters.to_le_bytes().repeat(1 << 16);
        let case = Case::new(element, Operator::Product, a.clone(), b);
        for kernels in &all {
            let kernel = kernels.get(element, Operator::Product).unwrap();
            bench.check(kernel, &case, a.len(), [Position::Last; 3]);
        }
    }
}

/// Pins the oracle itself to the manual.
#[test]
fn the_promised_special_cases_hold() {
    fn check(element: Element, operator: Operator, [a, b, expected]: [&[u32]; 3]) {
        let bytes = |words: &[u32]| bytemuck::cast_slice(words).to_vec();
        let case = Case::new(element, operator, bytes(a), bytes(b));
        assert_eq!(case.expected, bytes(expected), "{operator} of {element}");
        for kernels in all_kernels() {
            let kernel = kernels.get(element, operator).unwrap();
            Bench::new(8).check(kernel, &case, case.a.len(), [Position::Last; 3]);
        }
    }
    let [one, minus_zero, infinity] = [1.0, -0.0, f32::INFINITY].map(f32::to_bits);
    let (nan, odd_nan) = (0x7fc0_0000, 0xff80_0001);
    check(Element::F32, Operator::Sum, [&[infinity], &[infinity | minus_zero], &[nan]]);
    check(Element::F32, Operator::Min, [&[0, one], &[minus_zero, odd_nan], &[minus_zero, nan]]);
    check(Element::F32, Operator::Max, [&[0, one], &[minus_zero, odd_nan], &[0, nan]]);
    check(Element::F32Int, Operator::MaxLoc, [&[one, 9], &[one, 4], &[one, 4]]);
    check(Element::F32Int, Operator::MinLoc, [&[one, 4], &[odd_nan, 9], &[nan, 9]]);
    check(Element::F32Int, Operator::MinLoc, [&[0, 4], &[minus_zero, 9], &[minus_zero, 9]]);
    check(Element::I32, Operator::Sum, [&[0x7fff_ffff], &[1], &[0x8000_0000]]);
    check(Element::I32, Operator::And, [&[2, 2], &[256, 0], &[1, 0]]);
}

fn defined() -> impl Iterator<Item = (Element, Operator)> {
    let pairs = |element| Shape::of(element).operators().iter().map(move |&op| (element, op));
    Element::ALL.into_iter().flat_map(pairs)
}

/// Operands, and the oracle's result.
struct Case {
    name: String,
    a: Vec<u8>,
    b: Vec<u8>,
    expected: Vec<u8>,
}

impl Case {
    fn new(element: Element, operator: Operator, a: Vec<u8>, b: Vec<u8>) -> Case {
        let expected = Shape::of(element).reduce(operator, &a, &b);
        Case { name: format!("{operator} of {element}"), a, b, expected }
    }

    fn sample(element: Element, operator: Operator, bytes: usize, seed: u64) -> Case {
        let (mut rng, mut a, mut b) = (Rng::with_seed(seed), Vec::new(), Vec::new());
        for _ in 0..bytes / element.bytes() {
            let [left, right] = Shape::of(element).sample(&mut rng);
            assert_eq!(left.len(), element.bytes());
            a.extend(left);
            b.extend(right);
        }
        Case::new(element, operator, a, b)
    }
}

/// Guarded homes for an output and two operands.
struct Bench([Arena; 3]);

impl Bench {
    fn new(bytes: usize) -> Bench {
        Bench([(); 3].map(|()| Arena::new(bytes)))
    }

    /// Runs the first `bytes` of a case into a third buffer both ways, and into each operand.
    fn check(&mut self, kernel: Kernel, case: &Case, bytes: usize, positions: [Position; 3]) {
        use Stores::{Cached, Streaming};
        let (expected, blank) = (&case.expected[..bytes], vec![0xee; bytes]);
        let inputs = [&case.a[..bytes], &case.b[..bytes], &blank];
        for (out, stores) in [(0, Cached), (1, Streaming), (2, Cached), (2, Streaming)] {
            let at = [0, 1, 2].map(|i| self.0[i].place(inputs[i], positions[i]));
            let count = bytes / kernel.element_bytes();
            // SAFETY: three separate buffers of `bytes`, one of which is the output.
            unsafe { kernel.apply_with(stores, at[out], at[0], at[1], count) };
            for (i, arena) in self.0.iter_mut().enumerate() {
                let wanted = if i == out { expected } else { inputs[i] };
                let name = &case.name;
                assert_eq!(arena.contents(), wanted, "{name}, {stores:?} into {out}, buffer {i}");
            }
        }
    }
}
