//! The membrane's stationary distribution against the one that its Fourier modes give.

use std::f64::consts::TAU;

use stencilc::ndarray::{Array2, Ix2, s};

use crate::{assert_within, field, start};

#[test]
fn the_membrane_settles_at_the_known_gaussian() {
    let (n, spring, temperature, dt) = (64, 0.5, 2.0, 0.1);
    let mut sim = start(
        "langevin",
        &[n],
        &[("spring", spring), ("temperature", temperature), ("dt", dt)],
    );
    let covariance = |distance: f64| {
        let of_mode = |(j, i): (usize, usize)| {
            let [ky, kx] = [j, i].map(|mode| TAU * mode as f64 / n as f64);
            let rate = spring + 4.0 - 2.0 * (ky.cos() + kx.cos());
            (kx * distance).cos() * temperature / (rate * (1.0 - rate * dt / 2.0))
        };
        Array2::from_shape_fn((n, n), of_mode).mean().unwrap()
    };

    // The slowest mode forgets its past in 20 steps.
    sim.run(200).unwrap();
    let (mut fourth, mut beside, samples) = (0.0, 0.0, 200);
    for _ in 0..samples {
        sim.run(20).unwrap();
        let u = field::<Ix2>(&sim, "u");
        fourth += u.powi(4).mean().unwrap() / f64::from(samples);
        beside += (&u.slice(s![.., 1..]) * &u.slice(s![.., ..-1]))
            .mean()
            .unwrap()
            / f64::from(samples);
    }
    let variance = sim
        .record("variance")
        .unwrap()
        .slice(s![20..])
        .mean()
        .unwrap();

    // Each tolerance is about four standard errors.
    assert_within("the variance", variance / covariance(0.0) - 1.0, 0.007);
    assert_within(
        "the neighbours' covariance",
        beside / covariance(1.0) - 1.0,
        0.025,
    );
    assert_within("the kurtosis", fourth / variance.powi(2) - 3.0, 0.04);
}
