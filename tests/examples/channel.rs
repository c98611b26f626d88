//! The flow between two plates against Poiseuille's parabola.

use stencilc::ndarray::Ix3;

use crate::{assert_within, field, start, worst};

#[test]
fn the_flow_is_poiseuilles() {
    let (gap, force, viscosity) = (10.0, 1e-4, 3f64.sqrt() / 12.0);
    let mut sim = start("channel", &[gap as usize, 3, 8], &[("force", force)]);
    sim.run(2000).unwrap();
    let exact = |height: f64| force / (2.0 * viscosity) * height * (gap - height);
    let flow = field::<Ix3>(&sim, "flow");
    let error = worst(
        flow.indexed_iter()
            .map(|((z, _, _), u)| u / exact(z as f64 + 0.5) - 1.0),
    );
    assert_within("the velocity", error, 1e-9);
}
