//! The membrane's height against its Fourier series.

use std::f64::consts::PI;

use stencilc::ndarray::Ix2;

use crate::{assert_within, field, run_until_it_stops, start, worst};

fn height(y: f64, x: f64) -> f64 {
    let term = |k: f64| 4.0 / k.powi(3) * (k * x).sin() * (k * (y - 0.5)).cosh() / (k / 2.0).cosh();
    x * (1.0 - x) / 2.0
        - (1..200)
            .step_by(2)
            .map(|m| term(PI * f64::from(m)))
            .sum::<f64>()
}

/// Steepest descent would take some `4 n^2` passes.
fn error_after_few_passes(n: usize) -> f64 {
    let mut sim = start("cg", &[n + 1], &[]);
    run_until_it_stops(&mut sim, 2 * n as u64);
    let u = field::<Ix2>(&sim, "u");
    worst(
        u.indexed_iter()
            .map(|((y, x), u)| u - height(y as f64 / n as f64, x as f64 / n as f64)),
    )
}

#[test]
fn conjugate_gradients_find_the_membrane_to_second_order() {
    let (coarse, fine) = (error_after_few_passes(32), error_after_few_passes(64));
    assert_within("the height", fine, 1.5e-5);
    assert_within("the order", (coarse / fine).log2() - 2.0, 0.01);
}
