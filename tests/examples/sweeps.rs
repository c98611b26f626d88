//! The examples that sweep in order, against exact solutions.

use std::f64::consts::PI;

use stencilc::ndarray::{Ix2, Ix3};

use crate::{assert_within, field, run_until_it_stops, start, worst};

#[test]
fn alternating_directions_damp_each_sine_wave_by_its_exact_factor() {
    let ([ny, nx], k, steps) = ([37, 50], 10.0, 6);
    let mut sim = start("adi", &[ny, nx], &[("k", k)]);
    sim.run(steps).unwrap();
    // A sine wave is an eigenvector of the second difference, so each half step only scales it.
    let wave = |at: usize, n: usize, halves: f64| {
        let angle = PI * halves / (n + 1) as f64;
        let rate = 4.0 * k * (angle / 2.0).sin().powi(2);
        ((1.0 - rate) / (1.0 + rate)).powi(steps as i32) * (angle * (at + 1) as f64).sin()
    };
    let exact =
        |y, x| wave(y, ny, 1.0) * wave(x, nx, 1.0) + 0.5 * wave(y, ny, 5.0) * wave(x, nx, 3.0);
    assert!(exact(ny / 2, nx / 2) > 0.1);
    assert_within(
        "the heat",
        worst(
            field::<Ix2>(&sim, "u")
                .indexed_iter()
                .map(|((y, x), u)| u - exact(y, x)),
        ),
        1e-13,
    );
}

#[test]
fn the_preconditioner_saves_iterations_and_the_solution_is_one() {
    let iterations = [1.0, 3.0].map(|levels| {
        let mut sim = start("hpcg", &[32], &[("levels", levels)]);
        run_until_it_stops(&mut sim, 60);
        assert_within(
            "the solution",
            worst(field::<Ix3>(&sim, "u").iter().map(|u| u - 1.0)),
            1e-7,
        );
        sim.step()
    });
    assert!(iterations[1] < iterations[0], "{iterations:?}");
}

/// In seconds. Where the speed rises evenly with depth, rays are arcs of circles.
fn error_of_arrivals(nz: usize) -> f64 {
    let mut sim = start("travel_times", &[nz, nz], &[]);
    run_until_it_stops(&mut sim, 4);
    let (h, surface, gradient) = (4000.0 / nz as f64, 1500.0, 0.8);
    let exact = |z: f64, x: f64| {
        let squared = (z * h).powi(2) + ((x - (nz / 4) as f64) * h).powi(2);
        (1.0 + gradient * gradient * squared / (2.0 * surface * (surface + gradient * z * h)))
            .acosh()
            / gradient
    };
    worst(
        field::<Ix2>(&sim, "time")
            .indexed_iter()
            .map(|((z, x), time)| time - exact(z as f64, x as f64)),
    )
}

#[test]
fn fast_sweeping_finds_the_curved_rays_in_a_few_steps() {
    let (coarse, fine) = (error_of_arrivals(100), error_of_arrivals(200));
    assert_within("the time", fine, 0.02);
    // The order is a little below 1, since the front starts as a point.
    assert_within("the order", (coarse / fine).log2() - 0.85, 0.15);
}
