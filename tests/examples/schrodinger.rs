//! `schrodinger.stencil` without its wall, against the free packet, which drifts and widens.

use std::f64::consts::PI;

use stencilc::ndarray::Ix2;

use crate::{field, start, worst};

#[test]
fn a_free_packet_drifts_and_widens() {
    let spread: f64 = 4.0;
    let momentum = 0.5;
    let defines = [("height", 0.0), ("spread", spread), ("momentum", momentum)];
    let mut sim = start("schrodinger", &[64, 128], &defines);
    sim.run(200).unwrap();

    let time = 200.0 * 0.2;
    let variance = spread.powi(2) + (time / (2.0 * spread)).powi(2);
    let peak = 1.0 / (2.0 * PI * variance);
    let density = field::<Ix2>(&sim, "density");
    let errors = density.indexed_iter().map(|((y, x), found)| {
        let squared_distance =
            (y as f64 - 32.0).powi(2) + (x as f64 - 32.0 - momentum * time).powi(2);
        found - peak * (-squared_distance / (2.0 * variance)).exp()
    });
    assert!(worst(errors) < 2e-3 * peak);
    assert!(worst(sim.record("total").unwrap().iter().map(|total| total - 1.0)) < 1e-6);
}
