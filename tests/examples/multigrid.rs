//! The multigrid solver against the solution from which its right side was made.

use std::f64::consts::PI;

use stencilc::ndarray::Ix2;

use crate::{assert_within, field, run_until_it_stops, start, worst};

/// The cycles to the tolerance, the worst factor by which one leaves the residual, and the error.
fn solve(n: usize) -> (u64, f64, f64) {
    let mut sim = start("multigrid", &[n + 1], &[]);
    run_until_it_stops(&mut sim, 12);
    let residuals: Vec<f64> = sim.record("residual").unwrap().iter().copied().collect();
    let exact = |y: f64, x: f64| (x - x.powi(3)) * (3.0 * PI * y).sin();
    let u = field::<Ix2>(&sim, "u");
    let error = worst(
        u.indexed_iter()
            .map(|((y, x), u)| u - exact(y as f64 / n as f64, x as f64 / n as f64)),
    );
    (
        sim.step(),
        worst(residuals.windows(2).map(|pair| pair[1] / pair[0])),
        error,
    )
}

#[test]
fn multigrid_converges_alike_at_every_size_and_to_second_order() {
    let solves = [32, 128, 512].map(solve);
    for (cycles, factor, _) in solves {
        assert!(cycles.abs_diff(solves[0].0) <= 1, "{solves:?}");
        assert_within("the factor of a cycle", factor, 0.1);
    }
    assert_within("the solution", solves[2].2, 2e-5);
    assert_within(
        "the order",
        (solves[1].2 / solves[2].2).log2() / 2.0 - 2.0,
        0.01,
    );
}
