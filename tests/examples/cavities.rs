//! The lid-driven cavities at Re 100, against tables I and II of U. Ghia, K. N. Ghia and C. T. Shin, "High-Re solutions
//! for incompressible flow using the Navier-Stokes equations and a multigrid method", J. Comput. Phys. 48 (1982).

use stencilc::ndarray::{Array2, ArrayView1, Ix2, s};

use crate::{assert_within, field, run_until_it_stops, start, worst};

/// Heights in 128ths of the side, and the horizontal velocity there on the vertical centre line.
#[rustfmt::skip]
const U: [(u8, f64); 15] = [
    (7, -0.03717), (8, -0.04192), (9, -0.04775), (13, -0.06434), (22, -0.10150), (36, -0.15662), (58, -0.21090),
    (64, -0.20581), (79, -0.13641), (94, 0.00332), (109, 0.23151), (122, 0.68717), (123, 0.73722), (124, 0.78871),
    (125, 0.84123),
];

/// The vertical velocity on the horizontal centre line, likewise.
#[rustfmt::skip]
const V: [(u8, f64); 15] = [
    (8, 0.09233), (9, 0.10091), (10, 0.10890), (12, 0.12317), (20, 0.16077), (29, 0.17507), (30, 0.17527),
    (64, 0.05454), (103, -0.24533), (110, -0.22445), (116, -0.16914), (121, -0.10313), (122, -0.08864),
    (123, -0.07391), (124, -0.05906),
];

/// The tables themselves are about this far from the converged flow, in units of the lid's speed.
const TOLERANCE: f64 = 0.01;

/// `line` has a value for the middle of each cell.
fn error(line: ArrayView1<f64>, table: &[(u8, f64)]) -> f64 {
    worst(table.iter().map(|&(place, velocity)| {
        let at = f64::from(place) / 128.0 * line.len() as f64 - 0.5;
        line[at as usize] * (1.0 - at.fract()) + line[at as usize + 1] * at.fract() - velocity
    }))
}

#[test]
fn projection_gives_ghias_velocities_and_no_divergence() {
    let n = 32;
    let mut sim = start("projection", &[n], &[("tolerance", 1e-5)]);
    run_until_it_stops(&mut sim, 2000);
    let (u, v) = (field::<Ix2>(&sim, "u"), field::<Ix2>(&sim, "v"));
    assert_within("u", error(u.column(n / 2), &U), TOLERANCE);
    assert_within("v", error(v.row(n / 2), &V), TOLERANCE);

    let face = |of: &Array2<f64>, y, x| of.get((y, x)).copied().unwrap_or(0.0);
    let outflow =
        |(y, x)| face(&u, y, x + 1) - face(&u, y, x) + face(&v, y + 1, x) - face(&v, y, x);
    let divergence = Array2::from_shape_fn((n, n), outflow) * n as f64;
    assert_within(
        "the divergence",
        divergence.pow2().mean().unwrap().sqrt(),
        1e-5,
    );
}

#[test]
fn the_staggered_grid_gives_them_too_with_closed_walls() {
    let n = 32;
    let mut sim = start("staggered", &[n], &[("tolerance", 1e-5)]);
    run_until_it_stops(&mut sim, 2000);
    let (u, v) = (field::<Ix2>(&sim, "u"), field::<Ix2>(&sim, "v"));
    assert_eq!((u.dim(), v.dim()), ((n, n + 1), (n + 1, n)));
    assert_within("u", error(u.column(n / 2), &U), TOLERANCE);
    assert_within("v", error(v.row(n / 2), &V), TOLERANCE);
    assert_eq!(
        worst(
            [u.column(0), u.column(n), v.row(0), v.row(n)]
                .into_iter()
                .flatten()
                .copied()
        ),
        0.0
    );

    let outflow = |(y, x): (usize, usize)| u[[y, x + 1]] - u[[y, x]] + v[[y + 1, x]] - v[[y, x]];
    let divergence = Array2::from_shape_fn((n, n), outflow) * n as f64;
    assert_within(
        "the divergence",
        divergence.pow2().mean().unwrap().sqrt(),
        1e-5,
    );
    assert!(worst(sim.record("cycles").unwrap().iter().copied()) <= 6.0);
}

#[test]
fn lattice_boltzmann_gives_ghias_velocities() {
    let (n, lid) = (49, 0.1);
    let mut sim = start("cavity", &[n], &[("reynolds", 100.0), ("lid", lid)]);
    sim.run(10_000).unwrap();
    let total = |weight: fn(i32) -> i32| {
        let add = |sum, q| sum + field::<Ix2>(&sim, &format!("f[{q}]")) * f64::from(weight(q));
        (0..9).fold(Array2::<f64>::zeros((n, n)), add)
    };
    // Row 0 is at the top here, and at the bottom in the tables.
    let [u, v] =
        [total(|q| q % 3 - 1), total(|q| 1 - q / 3)].map(|momentum| momentum / total(|_| 1) / lid);
    assert_within("u", error(u.slice(s![..;-1, n / 2]), &U), TOLERANCE);
    assert_within("v", error(v.row(n / 2), &V), TOLERANCE);
}
