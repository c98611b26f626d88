use stencilc::Element;

use crate::{every_back_end, stepped};

/// The sum of the terms, which every back end must agree on. Two more reductions share the kernel.
fn sum_of<T: Element>(terms: &[T]) -> f64 {
    let step = "step { record most = max(u)  record total = sum(u)  record opposite = sum(-u) }";
    let sums = every_back_end().into_iter().flat_map(|options| {
        let sim = stepped(step, &[("u", terms)], &options);
        [
            sim.record("total").unwrap()[0],
            0.0 - sim.record("opposite").unwrap()[0],
        ]
    });
    let sums: Vec<f64> = sums.collect();
    assert!(
        sums.iter()
            .all(|sum| sum.to_bits() == sums[0].to_bits() || sum.is_nan() && sums[0].is_nan()),
        "{sums:?}"
    );
    sums[0]
}

#[test]
fn terms_that_grow_through_the_whole_range_cancel() {
    let rising = |top: i32| (-top..top).map(|exponent| 1.7 * 2f64.powi(exponent));
    let terms: Vec<f64> = rising(1020)
        .chain(rising(1020).rev().map(|term| -term))
        .chain([2f64.powi(950)])
        .collect();
    assert_eq!(sum_of(&terms), 2f64.powi(950));
    let terms: Vec<f32> = rising(125)
        .flat_map(|term| [term as f32, -term as f32])
        .chain([2f32.powi(40)])
        .collect();
    assert_eq!(sum_of(&terms), 2f64.powi(40));
}

#[test]
fn a_long_row_of_the_largest_digits_does_not_overflow() {
    let term = 2f32.powi(23) - 0.5;
    assert_eq!(sum_of(&vec![term; 150_000]), 150_000.0 * f64::from(term));
    assert_eq!(
        sum_of(&vec![f64::from(term); 150_000]),
        150_000.0 * f64::from(term)
    );
}

#[test]
fn small_terms_count_beside_a_large_one() {
    let mut terms = vec![1e-17; 10_000];
    terms[5000] = 1.0;
    assert_eq!(sum_of(&terms), 1.0 + 9999.0 * 1e-17);
}

#[test]
fn the_ends_of_the_range_are_as_in_ieee_addition() {
    let among_zeros = |terms: &[f64]| {
        let mut row = vec![0.0; 99];
        row.iter_mut()
            .skip(7)
            .step_by(45)
            .zip(terms)
            .for_each(|(place, &term)| *place = term);
        sum_of(&row)
    };
    assert_eq!(among_zeros(&[f64::MAX, f64::MAX, -f64::MAX]), f64::MAX);
    assert_eq!(among_zeros(&[f64::MAX, f64::MAX]), f64::INFINITY);
    assert_eq!(
        among_zeros(&[1.0, f64::NEG_INFINITY, 1e300]),
        f64::NEG_INFINITY
    );
    assert_eq!(among_zeros(&[3e-308, -2.5e-308]), 3e-308 - 2.5e-308);
    assert!(among_zeros(&[f64::INFINITY, 1.0, f64::NEG_INFINITY]).is_nan());
    assert!(among_zeros(&[1.0, f64::NAN, 1.0]).is_nan());
}

#[test]
fn denormal_terms_count_only_in_strict_arithmetic() {
    let terms = [5e-324, 0.0, 1e-320];
    assert_eq!(sum_of(&terms), 0.0);
    for mut options in every_back_end() {
        options.strict = true;
        let sim = stepped("step { record total = sum(u) }", &[("u", &terms)], &options);
        assert_eq!(sim.record("total").unwrap()[0], 5e-324 + 1e-320);
    }
}
