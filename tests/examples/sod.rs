//! The shock tube against the exact solution of its Riemann problem, and the order of its scheme on a smooth flow.

use stencilc::Simulation;
use stencilc::ndarray::Array1;

use crate::{assert_within, field, root, run_until_it_stops, start, worst};

const GAMMA: f64 = 1.4;

fn conserved(density: f64, velocity: f64, pressure: f64) -> [f64; 3] {
    [
        density,
        density * velocity,
        pressure / (GAMMA - 1.0) + density * velocity * velocity / 2.0,
    ]
}

/// The state that moves away from the membrane at `speed`.
fn exact(speed: f64) -> [f64; 3] {
    let (thin, low, sound) = (0.125, 0.1, GAMMA.sqrt());
    let fan_velocity =
        |p: f64| 2.0 * sound / (GAMMA - 1.0) * (1.0 - p.powf((GAMMA - 1.0) / (2.0 * GAMMA)));
    let shock_speed = |p: f64| (((GAMMA + 1.0) * p + (GAMMA - 1.0) * low) / (2.0 * thin)).sqrt();
    let pressure = root(
        |p| fan_velocity(p) - (p - low) / (thin * shock_speed(p)),
        low,
        1.0,
    );
    let (contact, shock) = (fan_velocity(pressure), shock_speed(pressure));
    if speed > shock {
        conserved(thin, 0.0, low)
    } else if speed > contact {
        conserved(thin * shock / (shock - contact), contact, pressure)
    } else {
        let velocity = (2.0 / (GAMMA + 1.0) * (sound + speed)).clamp(0.0, contact);
        let density = (1.0 - (GAMMA - 1.0) / 2.0 * velocity / sound).powf(2.0 / (GAMMA - 1.0));
        conserved(density, velocity, density.powf(GAMMA))
    }
}

/// `state` takes the distance from the middle of the tube.
fn sampled(n: usize, item: usize, state: impl Fn(f64) -> [f64; 3]) -> Array1<f64> {
    Array1::from_shape_fn(n, |i| state((i as f64 + 0.5) / n as f64 - 0.5)[item])
}

fn item(sim: &Simulation, item: usize) -> Array1<f64> {
    field(sim, &format!("q[{item}]"))
}

#[test]
fn the_waves_are_those_of_the_exact_solution() {
    let (n, end) = (400, 0.2);
    let mut sim = start("sod", &[n], &[]);
    run_until_it_stops(&mut sim, 400);
    // The fastest wave has the speed 2.19, so a step of half a cell takes this many.
    assert_within(
        "the count of steps",
        sim.step() as f64 / (2.19 * end * n as f64 / 0.5) - 1.0,
        0.01,
    );
    for (index, tolerance) in [0.002, 0.002, 0.004].into_iter().enumerate() {
        let error = item(&sim, index) - sampled(n, index, |x| exact(x / end));
        assert_within("the mean cell", error.abs().mean().unwrap(), tolerance);
    }
    // The ends push with different pressures for exactly the time `end`, and nothing else enters.
    for (index, total) in [0.5625, 0.9 * end, 1.375].into_iter().enumerate() {
        assert_within("a total", item(&sim, index).mean().unwrap() - total, 1e-12);
    }
    // The exact density only falls. Without the limiting weights, wiggles add 0.2 to its variation.
    let variation: f64 = item(&sim, 0)
        .windows(2)
        .into_iter()
        .map(|pair| (pair[1] - pair[0]).abs())
        .sum();
    assert_within("the density's variation", variation - 0.875, 0.025);
}

#[test]
fn a_smooth_bump_moves_with_high_order() {
    let bump = |x: f64| conserved(1.0 + 0.2 * (-(x / 0.07).powi(2)).exp(), 1.0, 1.0);
    let error = |n: usize| {
        let mut sim = start("sod", &[n], &[("end", 0.1)]);
        for index in 0..3 {
            sim.copy_from(&format!("q[{index}]"), &sampled(n, index, bump).to_vec())
                .unwrap();
        }
        run_until_it_stops(&mut sim, 400);
        worst(item(&sim, 0) - sampled(n, 0, |x| bump(x - 0.1)))
    };
    let (coarse, fine) = (error(100), error(200));
    assert_within("the density", fine, 2e-5);
    // The steps in time are of third order. With other weights than the best, those in space are too.
    assert!(
        coarse / fine > 16.0,
        "the order is {}",
        (coarse / fine).log2()
    );
}
