//! The speed of the surface wave against the root of Rayleigh's equation.

use stencilc::ndarray::{ArrayView1, Ix2};

use crate::{assert_within, root, start};

/// In units of the shear waves' speed, as `vp` is.
fn rayleigh_speed(vp: f64) -> f64 {
    root(
        |c| (2.0 - c * c).powi(2) - 4.0 * ((1.0 - c * c) * (1.0 - (c / vp).powi(2))).sqrt(),
        0.5,
        1.0,
    )
}

/// The shift in steps at which two traces agree best, refined by a parabola.
fn delay(near: ArrayView1<f64>, far: ArrayView1<f64>) -> f64 {
    let overlap = |shift| {
        near.iter()
            .zip(far.iter().skip(shift))
            .map(|(a, b)| a * b)
            .sum()
    };
    let overlaps: Vec<f64> = (0..far.len()).map(overlap).collect();
    let best = (0..overlaps.len())
        .max_by(|&a, &b| overlaps[a].total_cmp(&overlaps[b]))
        .unwrap();
    let [before, at, after] = [best - 1, best, best + 1].map(|shift| overlaps[shift]);
    best as f64 + (before - after) / (2.0 * (before - 2.0 * at + after))
}

#[test]
fn the_surface_wave_has_rayleighs_speed() {
    let (nx, vs) = (480, 1000.0);
    for vp in [1.5, 3f64.sqrt(), 2.5] {
        let mut sim = start("elastic", &[120, nx], &[("vs", vs), ("vp", vp * vs)]);
        let cells_a_step = 0.5 / vp;
        sim.run((360.0 / cells_a_step) as u64).unwrap();
        let traces = sim
            .record("seismogram")
            .unwrap()
            .into_dimensionality::<Ix2>()
            .unwrap();
        let speed = nx as f64 / 4.0 / delay(traces.column(50), traces.column(100)) / cells_a_step;
        assert_within("the speed", speed / rayleigh_speed(vp) - 1.0, 0.003);
    }
}
