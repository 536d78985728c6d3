//! Exact sums and dot products equal big-rational arithmetic, rounded once.

use fastrand::Rng;
use num_bigint::BigInt;
use num_rational::BigRational;
use num_traits::{ToPrimitive, Zero};
use proptest::prelude::*;
use ripstop_ops::ExactSum;

use crate::soft_float::{F32, F64, Real};
use crate::{available, seeded};

/// The least subnormal.
const TINY: f64 = 5e-324;

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn sums_of_doubles(mut x in vectors(2047), cancel: bool) {
        if cancel {
            x = cancelling(&x, |x| -x);
        }
        check(x.iter().map(|&x| real(x)), |sum, part| sum.add_f64s(&x[part]));
    }

    #[test]
    fn sums_of_floats(x in vectors(255), cancel: bool) {
        let mut x = singles(&x);
        if cancel {
            x = cancelling(&x, |x| -x);
        }
        check(x.iter().map(|&x| real(x)), |sum, part| sum.add_f32s(&x[part]));
    }

    #[test]
    fn dot_products_of_doubles(x in vectors(2047), y in vectors(2047), cancel: bool) {
        let mut pairs: Vec<_> = x.into_iter().zip(y.into_iter().cycle()).collect();
        if cancel {
            // Only the products' rounding errors are left.
            pairs.extend(pairs.clone().into_iter().map(|(x, y)| (-x * y, 1.0)));
        }
        let (x, y): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        check_dot(&x, &y);
    }

    #[test]
    fn dot_products_of_floats(x in vectors(255), y in vectors(255), cancel: bool) {
        let mut pairs: Vec<_> = singles(&x).into_iter().zip(singles(&y).into_iter().cycle()).collect();
        if cancel {
            pairs = cancelling(&pairs, |(x, y)| (y, -x));
        }
        let (x, y): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        let terms = x.iter().zip(&y).map(|(&x, &y)| real(x).multiply(&real(y)));
        check(terms, |sum, part| sum.add_products_f32(&x[part.clone()], &y[part]));
    }

    #[test]
    fn special_values(seed: u64, count in 1..6_usize) {
        let mut rng = Rng::with_seed(seed);
        let mut sample = || f64::from_bits(F64.sample(&mut rng) as u64);
        let (x, y): (Vec<_>, Vec<_>) = (0..count).map(|_| (sample(), sample())).unzip();
        check(x.iter().map(|&x| real(x)), |sum, part| sum.add_f64s(&x[part]));
        check_dot(&x, &y);
    }
}

#[test]
fn sums_at_the_edges_are_rounded_once() {
    let (max, half_ulp) = (f64::MAX, 2.0_f64.powi(-53));
    let cases: [(&[f64], f64); _] = [
        (&[], 0.0),
        (&[-0.0, -0.0], -0.0),
        (&[-0.0, 0.0], 0.0),
        (&[-0.0, -1.0, 1.0], 0.0),
        (&[max, max, TINY, -max, -max], TINY),
        (&[max, 2.0_f64.powi(970), -TINY], max),
        (&[-max, -(2.0_f64.powi(970))], f64::NEG_INFINITY),
        (&[1.0, half_ulp], 1.0),
        (&[1.0, half_ulp, TINY], 1.0_f64.next_up()),
        (&[1.0, 3.0 * half_ulp], 1.0 + 4.0 * half_ulp),
        (&[f64::MIN_POSITIVE, -TINY], f64::MIN_POSITIVE.next_down()),
        (&[f64::INFINITY, -max, -max], f64::INFINITY),
        (&[f64::INFINITY, f64::NEG_INFINITY], f64::from_bits(0x7ff8 << 48)),
        (&[1.0, -f64::NAN], f64::from_bits(0x7ff8 << 48)),
    ];
    for (x, expected) in cases {
        let sum = check(x.iter().map(|&x| real(x)), |sum, part| sum.add_f64s(&x[part]));
        assert_eq!(sum.to_f64().to_bits(), expected.to_bits(), "{x:?}");
    }
}

#[test]
fn products_at_the_edges_are_not_rounded() {
    let bits = |x: &[f64], y: &[f64]| check_dot(x, y).to_f64().to_bits();
    let max = f64::MAX;
    assert_eq!(bits(&[max, 3.0, max], &[max, 0.5, -max]), 1.5_f64.to_bits());
    assert_eq!(bits(&[TINY], &[0.5]), 0);
    assert_eq!(bits(&[TINY, TINY], &[0.5, TINY]), TINY.to_bits());
    assert_eq!(bits(&[TINY], &[-TINY]), (-0.0_f64).to_bits());
    assert_eq!(bits(&[0.0, -2.0], &[-3.0, 0.0]), (-0.0_f64).to_bits());
    assert_eq!(bits(&[0.0], &[f64::INFINITY]), 0x7ff8 << 48);
}

#[test]
fn floats_are_not_rounded_by_way_of_doubles() {
    let mut sum = ExactSum::new();
    sum.add_f32s(&[1.0, f32::EPSILON / 2.0, 1e-30]);
    assert_eq!(sum.to_f32(), 1.0_f32.next_up());
}

#[test]
fn full_blocks_of_the_largest_significand_are_exact_at_every_exponent() {
    for biased in (0..60).chain(1990..2047) {
        let x = f64::from_bits(biased << 52 | ((1 << 52) - 1));
        for mut sum in available().map(|isa| ExactSum::with_isa(isa).unwrap()) {
            sum.add_f64s(&[x; 1025]);
            sum.add_products_f64(&[x], &[-1024.0]);
            assert_eq!(sum.to_f64(), x);
        }
    }
}

#[test]
fn long_vectors_of_widely_differing_terms_are_exact() {
    let pattern = [2.0_f64.next_down(), -1e200, TINY, -0.0, 1e-200, 1e200];
    let mut x = pattern.repeat(2500);
    for odd_one in [0.0, f64::NEG_INFINITY, f64::NAN] {
        x[700] = odd_one;
        check(x.iter().map(|&x| real(x)), |sum, part| sum.add_f64s(&x[part]));
    }
}

#[test]
fn millions_of_terms_in_one_call_are_exact() {
    let count = (1 << 21) + 3;
    let mut sum = ExactSum::new();
    sum.add_f32s(&vec![0.1; count]);
    assert_eq!(sum.to_f64(), f64::from(0.1_f32) * count as f64);
}

#[test]
fn words_have_room_for_the_most_parts() {
    let parts = ExactSum::MOST_PARTS;
    // A negative sum has every bit set in the digits above it.
    for term in [-TINY, f64::MAX / parts as f64, -0.0, f64::INFINITY, f64::NEG_INFINITY] {
        let mut part = ExactSum::new();
        part.add_f64s(&[term]);
        let all = ExactSum::from_words(part.words().map(|word| word.wrapping_mul(parts as i64)));
        assert_eq!(all.to_f64().to_bits(), (term * parts as f64).to_bits());
    }
}

#[test]
#[should_panic(expected = "equal length")]
fn factors_of_unequal_length_are_refused() {
    ExactSum::new().add_products_f64(&[1.0, 2.0], &[1.0]);
}

/// Checks that `add`, given ranges of the terms, reaches the oracle's sum however they are split.
fn check(
    terms: impl ExactSizeIterator<Item = Real>,
    add: impl Fn(&mut ExactSum, std::ops::Range<usize>),
) -> ExactSum {
    let count = terms.len();
    let exact = terms.reduce(|sum, term| sum.add(&term)).unwrap_or(real(0.0));
    let expected = (F64.encode(&exact) as u64, F32.encode(&exact) as u32);
    if let Real::Finite { integer, exponent, .. } = &exact
        && !integer.is_zero()
    {
        // A second opinion on the oracle's rounding.
        let (up, down) = (exponent.max(&0), -exponent.min(&0));
        let rational = BigRational::new_raw(integer << up, BigInt::from(1) << down);
        assert_eq!(rational.to_f64(), Some(f64::from_bits(expected.0)));
    }

    let mut whole = ExactSum::new();
    add(&mut whole, 0..count);
    for (isa, parts) in available().flat_map(|isa| [1, 2, 7].map(|parts| (isa, parts))) {
        let mut words = [0_i64; ExactSum::WORDS];
        for part in 0..parts {
            let mut sum = ExactSum::with_isa(isa).unwrap();
            add(&mut sum, count * part / parts..count * (part + 1) / parts);
            words.iter_mut().zip(sum.words()).for_each(|(all, own)| *all = all.wrapping_add(own));
        }
        let sum = ExactSum::from_words(words);
        let found = (sum.to_f64().to_bits(), sum.to_f32().to_bits());
        assert_eq!(found, expected, "{isa} in {parts} parts");
        assert_eq!(sum.words(), whole.words(), "{isa} in {parts} parts");
    }
    whole
}

fn check_dot(x: &[f64], y: &[f64]) -> ExactSum {
    let terms = x.iter().zip(y).map(|(&x, &y)| real(x).multiply(&real(y)));
    check(terms, |sum, part| sum.add_products_f64(&x[part.clone()], &y[part]))
}

fn real(value: impl Into<f64>) -> Real {
    F64.decode(value.into().to_bits().into())
}

/// Finite doubles whose biased exponents lie in a window, narrow or wide, somewhere below `limit`.
fn vectors(limit: u64) -> impl Strategy<Value = Vec<f64>> {
    let centre = prop_oneof![Just(0), Just(limit / 4), Just(limit / 2), Just(limit - 1), 0..limit];
    let reach = prop_oneof![0..3_u64, 0..40_u64, 0..200_u64, Just(limit)];
    let count = prop_oneof![1..20_usize, 1..1200_usize];
    (centre, reach, count, any::<u64>()).prop_map(move |(centre, reach, count, seed)| {
        let mut rng = Rng::with_seed(seed);
        let window = centre.saturating_sub(reach)..limit.min(centre + reach + 1);
        let sample = |_| {
            let fraction = rng.u64(..1 << 52) & u64::MAX << rng.choice([0, 0, 30, 52]).unwrap();
            f64::from_bits(rng.u64(..2) << 63 | rng.u64(window.clone()) << 52 | fraction)
        };
        (0..count).map(sample).collect()
    })
}

/// The floats with the same sign, biased exponent and leading fraction bits.
fn singles(doubles: &[f64]) -> Vec<f32> {
    let single = |bits: u64| f32::from_bits(((bits >> 63) << 31 | bits >> 29 & 0x7fff_ffff) as u32);
    doubles.iter().map(|x| single(x.to_bits())).collect()
}

/// `terms`, and the opposites of all but the first, shuffled: as ill-conditioned as their range.
fn cancelling<T: Copy>(terms: &[T], opposite: fn(T) -> T) -> Vec<T> {
    let mut all = terms.to_vec();
    all.extend(terms[1..].iter().copied().map(opposite));
    Rng::with_seed(terms.len() as u64).shuffle(&mut all);
    all
}
