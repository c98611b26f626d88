use num_rational::BigRational;
use num_traits::{Signed, ToPrimitive, Zero};

use super::sum::Sum;

fn sum_of(terms: &[f64]) -> Sum {
    let mut sum = Sum::default();
    sum.add_all(terms);
    sum
}

/// Terms of both signs within some range of sizes. Many have few bits, and so make ties.
fn draw(rng: &mut fastrand::Rng) -> Vec<f64> {
    let top = rng.i32(-1074..=1015);
    let spread = rng.choice([1, 30, 60, 120, 400]).unwrap();
    let term = |_| {
        let digits = (rng.i64(..) >> rng.choice([10, 10, 40, 61]).unwrap()) as f64;
        libm::scalbn(
            digits,
            top - rng.i32(0..spread) - libm::ilogb(digits).max(0),
        )
    };
    (0..100).map(term).collect()
}

#[test]
fn any_order_and_grouping_gives_the_same_bits() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let mut terms = draw(&mut rng);
        // What is left after the largest terms cancel shows the lowest digits.
        terms.sort_by(|a, b| b.abs().total_cmp(&a.abs()));
        terms.extend(
            terms
                .clone()
                .iter()
                .take(rng.usize(..100))
                .map(|term| -term),
        );
        let wanted = sum_of(&terms);
        rng.shuffle(&mut terms);
        let mut merged = Sum::default();
        let mut running = Sum::default();
        for part in terms.chunks(rng.usize(1..20)) {
            merged.merge(Sum::from_words(sum_of(part).to_words()));
            running.add_all(part);
        }
        assert_eq!([merged, running], [wanted; 2], "{terms:?}");
    }
}

#[test]
fn the_sum_is_rounded_once_from_all_but_the_least_digits() {
    let mut rng = fastrand::Rng::with_seed(2);
    let exactly = |value| BigRational::from_float(value).unwrap();
    for _ in 0..200 {
        let terms = draw(&mut rng);
        let exact = terms
            .iter()
            .fold(BigRational::zero(), |total, &term| total + exactly(term));
        let largest = terms.iter().map(|&term| exactly(term).abs()).max().unwrap();
        let dropped = largest * exactly(100.0 * libm::scalbn(1.0, -99));
        let [least, greatest] =
            [&exact - &dropped, &exact + &dropped].map(|bound| bound.to_f64().unwrap());
        assert!(
            (least..=greatest).contains(&sum_of(&terms).value()),
            "{terms:?}"
        );
    }
}

#[test]
fn the_most_terms_that_a_grid_has_lose_nothing_that_matters() {
    for exponent in -60..60 {
        let large = libm::scalbn(1.0, exponent);
        let small = libm::scalbn(0.7, exponent - 99);
        for small in [small, small * 1e15, -large * 1.99] {
            let mut sum = sum_of(&[small]);
            for _ in 0..50 {
                sum.merge(sum);
            }
            sum.add_all(&[large]);
            let all_small = libm::scalbn(small, 50);
            assert!((sum.value() - (large + all_small)).abs() < 2e-15 * (large + all_small.abs()));
        }
    }
}

#[test]
fn the_ends_of_the_range_are_as_in_ieee_addition() {
    let most = f64::MAX;
    let infinity = f64::INFINITY;
    let tiniest = f64::from_bits(1);
    let cases: [(&[f64], f64); 10] = [
        (&[], 0.0),
        (&[-0.0], 0.0),
        (&[tiniest, -3.0 * tiniest], -2.0 * tiniest),
        (&[most, most, -most], most),
        (&[-most, -most], -infinity),
        (&[1.0, infinity, -most, infinity], infinity),
        (&[-infinity, most], -infinity),
        (&[infinity, 1.0, -infinity], f64::NAN),
        (&[1.0, -f64::NAN, infinity], f64::NAN),
        (&[1.0, f64::EPSILON / 2.0, 1e-28], 1.0 + f64::EPSILON),
    ];
    for (terms, wanted) in cases {
        assert_eq!(
            sum_of(terms).value().to_bits(),
            wanted.to_bits(),
            "{terms:?}"
        );
    }
}
