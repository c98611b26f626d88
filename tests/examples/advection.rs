//! `advection.stencil` against the exact flow, which turns each circle round the centre at its own rate.

use stencilc::ndarray::{Ix1, Ix2};

use crate::{assert_within, field, start, worst};

const SIZE: f64 = 160.0;
const CENTRE: f64 = (SIZE - 1.0) / 2.0;
const STEPS: u64 = 20;

/// The angle by which a circle of this radius has turned.
fn angle(radius: f64) -> f64 {
    STEPS as f64 * 0.05 * (-(radius / (SIZE / 3.0)).powi(2)).exp()
}

#[test]
fn the_dye_and_the_floats_go_round_the_centre() {
    let mut sim = start("advection", &[SIZE as usize; 2], &[]);
    sim.run(STEPS).unwrap();

    let dye = field::<Ix2>(&sim, "dye");
    let errors = dye.indexed_iter().map(|((y, x), found)| {
        let radius = (y as f64 - CENTRE).hypot(x as f64 - CENTRE);
        let before = (y as f64 - CENTRE).atan2(x as f64 - CENTRE) - angle(radius);
        let distance = (radius * before.sin()).hypot(radius * before.cos() - SIZE / 5.0);
        found - (-(distance / (SIZE / 8.0)).powi(2)).exp()
    });
    assert_within("the dye", worst(errors), 0.025);

    let [fy, fx] = ["fy", "fx"].map(|name| field::<Ix1>(&sim, name));
    let errors = (0..100).map(|float| {
        let radius = 0.4 * SIZE * float as f64 / 100.0;
        let (sin, cos) = angle(radius).sin_cos();
        (fy[float] - CENTRE - radius * sin).hypot(fx[float] - CENTRE - radius * cos)
    });
    assert_within("a float's position", worst(errors), 0.02);
}
