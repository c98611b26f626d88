//! `ocean.stencil` without its island, against Stommel's gyre. The equations are linear, so the mean over a year is the
//! steady flow under the mean wind.

use std::f64::consts::PI;

use stencilc::ndarray::{Axis, s};

use crate::{assert_within, start, worst};

const NY: usize = 34;
const NX: usize = 42;

/// The mean along a row of the eastward velocity, in the south.
fn southern_current(drag: f64) -> f64 {
    let beta = 0.3 / NY as f64;
    let width = (NX - 2) as f64;
    let wavenumber = PI / (NY - 2) as f64;
    // The stream function is a sine in y, times 1 less two exponentials in x that make it 0 on the coasts.
    let spread = beta.hypot(2.0 * drag * wavenumber);
    let [east, west] = [spread, -spread].map(|root| (root - beta) / (2.0 * drag));
    let share_of_east =
        (1.0 - (west * width).exp()) / ((east * width).exp() - (west * width).exp());
    let integral = |rate: f64| (rate * width).exp_m1() / rate;
    let along_the_row =
        width - share_of_east * integral(east) - (1.0 - share_of_east) * integral(west);
    -0.001 / drag * along_the_row / NX as f64
}

#[test]
fn each_member_has_stommels_gyre() {
    let mut sim = start("ocean", &[NY, NX], &[("island", 0.0)]);
    sim.run(3600).unwrap();

    let zonal = sim.record("zonal").unwrap();
    assert_eq!(zonal.shape(), [60, 4, NY]);
    let last_year = zonal.slice(s![48.., .., ..]).mean_axis(Axis(0)).unwrap();
    for (member, profile) in last_year.outer_iter().enumerate() {
        let current = southern_current(0.02 * (1.0 + member as f64 / 2.0));
        let errors = (1..NY - 1)
            .map(|y| profile[y] / current - (PI * (y as f64 - 0.5) / (NY - 2) as f64).cos());
        assert_within("the zonal mean", worst(errors), 0.02);
    }
}
