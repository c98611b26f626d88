//! The shot in one kind of rock against the Green's function of open space, long after echoes would have come back.

use std::f64::consts::PI;

use stencilc::ndarray::Ix2;

use crate::{assert_within, start, worst};

#[test]
fn the_layer_leaves_only_the_direct_wave() {
    let defines = [
        ("hard", 2000.0),
        ("width", 10.0),
        ("peak", 8.0),
        ("receivers", 5.0),
    ];
    let mut sim = start("pml", &[44, 48, 52], &defines);
    sim.run(450).unwrap();
    let shot = sim.record("shot").unwrap();
    let shot = shot.into_dimensionality::<Ix2>().unwrap();
    let source = sim.points("source").unwrap();

    let cells_a_step = 2000.0 * 0.0014 / 10.0;
    let ricker = |step: f64| {
        let phase = PI * (8.0 * 0.0014 * step - 1.2);
        (1.0 - 2.0 * phase * phase) * (-phase * phase).exp()
    };
    for (position, trace) in sim
        .points("line")
        .unwrap()
        .rows()
        .into_iter()
        .zip(shot.columns())
    {
        let distance = (&position - &source.row(0)).mapv(|d| d * d).sum().sqrt();
        let mut errors = Vec::new();
        for (row, &heard) in trace.iter().enumerate() {
            // A row is taken at the end of its step.
            let left_the_source = (row + 1) as f64 - distance / cells_a_step;
            errors.push(4.0 * PI * distance * heard - ricker(left_the_source));
        }
        assert_within("the trace", worst(errors.clone()), 0.01);
        assert_within("what comes back", worst(errors.split_off(270)), 0.001);
    }
}
