use num_rational::BigRational;
use num_traits::{Signed, ToPrimitive, Zero};

use super::Total;
use super::columns::Columns;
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

#[test]
fn columns_give_the_bits_of_totals() {
    use crate::program::{Denormals, Reduction};

    const COLUMNS: usize = 9;
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let reduction = [
            Reduction::Sum,
            Reduction::Sum,
            Reduction::Min,
            Reduction::Max,
        ][seed as usize % 4];
        let denormals = [Denormals::Kept, Denormals::FlushedAfterRounding][rng.usize(..2)];
        let exponents = rng
            .choice([-1074..-1000, -60..60, 900..1024, -1074..1024])
            .unwrap();
        let mut draw = || {
            // Those just below a power of two may be rounded up to the next bin.
            let digits = [
                1.0,
                2.0 - f64::EPSILON * f64::from(rng.u8(1..12)),
                1.0 + rng.f64(),
            ][rng.usize(..3)];
            let term = libm::scalbn(digits, rng.i32(exponents.clone()))
                * if rng.bool() { 1.0 } else { -1.0 };
            [term, f64::INFINITY, f64::NAN, 0.0]
                .get(rng.usize(..2000))
                .copied()
                .unwrap_or(term)
        };
        let groups = if seed % 50 == 0 { 5000 } else { 4 };
        let mut columns = Columns::default();
        let mut totals = [Total::new(reduction); COLUMNS];
        columns.start(reduction, COLUMNS);
        for _ in 0..groups {
            let rows = [(); 3].map(|()| [(); COLUMNS].map(|()| draw()));
            columns.make_room(rows.len());
            columns.add_rows(0, rows.each_ref().map(|row| &row[..]), denormals);
            for (column, total) in totals.iter_mut().enumerate() {
                total.add_computed(&rows.map(|row| row[column]), denormals);
            }
        }
        for (column, total) in totals.iter().enumerate() {
            let (found, expected) = (columns.total(column).value(), total.value());
            assert!(
                found.to_bits() == expected.to_bits() || found.is_nan() && expected.is_nan(),
                "seed {seed}: {found}, not {expected}"
            );
        }
    }
}

#[test]
fn a_sum_for_f32_is_rounded_once() {
    let mut total = Total::new(crate::program::Reduction::Sum);
    total.add_all(&[16_777_216.0f32, 1.0, 1e-12]);
    assert_eq!(total.value() as f32, 16_777_216.0);
    assert_eq!(
        total.value_for(crate::program::Precision::F32) as f32,
        16_777_218.0
    );
}

#[test]
fn a_term_gets_the_lowest_bins_that_it_fits() {
    for exponent in -1074..1024 {
        for below_two in [1.0, 9.0 * f64::EPSILON, 8.0 * f64::EPSILON, f64::EPSILON] {
            let term = libm::scalbn(2.0 - below_two, exponent);
            let level = super::sum::level_for(term.to_bits());
            assert!(Sum::fits(super::sum::scale_of(level), term), "{term}");
            assert!(
                level == 0 || !Sum::fits(super::sum::scale_of(level - 1), term),
                "{term}"
            );
        }
    }
}

/// Gives the share of the draws that were certain.
fn check_estimates<T: crate::program::Real>(exponents: std::ops::Range<i32>, digits: u32) -> f64 {
    use super::estimates::{Estimates, LANES};
    use crate::program::{Denormals, Reduction};

    const DRAWS: u64 = 400;
    let mut certain = 0;
    for seed in 0..DRAWS {
        let mut rng = fastrand::Rng::with_seed(seed);
        let denormals = [Denormals::Kept, Denormals::FlushedAfterRounding][rng.usize(..2)];
        let divisor = [1, 1, 7][rng.usize(..3)];
        let mut terms = Vec::new();
        for _ in 0..3 * rng.choice([1, 2, 9, 500]).unwrap() {
            let whole = rng.i64(-(1 << digits)..1 << digits) as f64;
            let exponent = rng.i32(exponents.clone()) - digits as i32;
            let term = T::round_from(libm::scalbn(whole, exponent));
            // Some cancel an earlier one.
            let earlier = rng.choice(&terms).filter(|_| rng.u8(..3) == 0);
            terms.push(earlier.map_or(term, |&earlier: &T| -earlier));
        }
        let mut total = Total::new(Reduction::Sum);
        total.add_computed(&terms, denormals);
        let expected = T::round_from(total.quotient(divisor, T::PRECISION)).widen();

        let mut estimates = Estimates::default();
        if rng.bool() {
            estimates.start(LANES);
            estimates.add_row(0, &terms);
            estimates.merge_lanes(&mut Estimates::default());
        } else {
            estimates.start(1);
            for three in terms.chunks(3) {
                estimates.add_rows(0, [&three[..1], &three[1..2], &three[2..]]);
            }
        }
        if let Some(found) = estimates.settle::<T>(terms.len() as f64, divisor, denormals) {
            assert_eq!(
                found[0].to_bits(),
                expected.to_bits(),
                "seed {seed}, {exponents:?}, {digits} digits"
            );
            certain += 1;
        }
    }
    f64::from(certain) / DRAWS as f64
}

#[test]
fn estimates_that_are_certain_give_the_bits_of_totals() {
    // With few digits, ties are common.
    for digits in [1, 3, 24, 53] {
        for exponents in [-150..-100, -30..30, -15..15, 100..127, -150..127] {
            check_estimates::<f32>(exponents, digits);
        }
        for exponents in [
            -1074..-1000,
            -830..-770,
            -60..60,
            -28..28,
            990..1023,
            -1074..1023,
        ] {
            check_estimates::<f64>(exponents, digits);
        }
    }
}

#[test]
fn estimates_of_usual_terms_are_certain() {
    for exponents in [0..1, -40..0] {
        assert!(check_estimates::<f32>(exponents.clone(), 24) > 0.85);
        assert!(check_estimates::<f64>(exponents, 53) > 0.85);
    }
}
