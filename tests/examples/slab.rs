//! `slab.stencil` against Airy's formula for the light that passes a slab.

use num_complex::Complex64;
use stencilc::ndarray::Ix1;

use crate::{assert_within, field, start, worst};

#[test]
fn the_spectrum_follows_airys_formula() {
    let mut sim = start("slab", &[2, 640], &[("nk", 21.0)]);
    sim.run(4000).unwrap();

    let thickness = 32.0;
    let sideways: f64 = 0.04;
    let mut errors = Vec::new();
    let mut least = f64::INFINITY;
    for (k, found) in field::<Ix1>(&sim, "passed").iter().enumerate() {
        let frequency = 0.09 + 0.1 * k as f64 / 20.0;
        let squared = frequency * frequency;
        let permittivity = 1.0 + 0.16 / Complex64::new(0.16 - squared, -0.02 * frequency);
        let outside = (squared - sideways.powi(2)).sqrt();
        let inside = (permittivity * squared - sideways.powi(2)).sqrt();
        let mismatch = (outside / inside + inside / outside) / 2.0;
        let phase = inside * thickness;
        let expected = (phase.cos() - Complex64::I * mismatch * phase.sin())
            .norm_sqr()
            .recip();
        errors.push(found - expected);
        least = least.min(expected);
    }
    assert!(least < 0.8, "the fringes are deeper than the tolerance");
    assert_within("the share that passes", worst(errors), 0.01);
}
