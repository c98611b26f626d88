//! A solver that has nothing left to do stays at its solution, and does not divide 0 by 0.

use stencilc::Simulation;

use crate::{run_until_it_stops, start};

fn values(sim: &Simulation, name: &str) -> Vec<f64> {
    sim.to_vec::<f64>(name).unwrap()
}

fn set_to_zero(sim: &mut Simulation, name: &str) {
    let zeros = vec![0.0; values(sim, name).len()];
    sim.copy_from(name, &zeros).unwrap();
}

/// With one unknown, the first pass leaves no residual at all. A tolerance of 0 makes the run go on.
#[test]
fn conjugate_gradients_go_on_past_the_exact_solution() {
    let mut sim = start("cg", &[3], &[("tolerance", 0.0)]);
    sim.run(3).unwrap();
    assert_eq!(
        values(&sim, "u"),
        [0.0, 0.0, 0.0, 0.0, 0.0625, 0.0, 0.0, 0.0, 0.0]
    );
    assert_eq!(values(&sim, "p"), [0.0; 9]);
}

#[test]
fn conjugate_gradients_go_on_until_the_residual_underflows() {
    for (example, size, middle, solution) in [("cg", 5, 12, 9.0 / 128.0), ("hpcg", 8, 292, 1.0)] {
        let mut sim = start(example, &[size], &[("tolerance", 0.0)]);
        sim.run(200).unwrap();
        // Its square is then below the least normal number.
        assert!(sim.record("residual").unwrap()[199] < 1.4e-154, "{example}");
        assert!(
            (values(&sim, "u")[middle] - solution).abs() < 1e-14,
            "{example}"
        );
    }
}

#[test]
fn a_right_side_of_zero_has_the_solution_zero() {
    for (example, size, right_side) in [("multigrid", 9, "f"), ("hpcg", 8, "r")] {
        let mut sim = start(example, &[size], &[]);
        set_to_zero(&mut sim, right_side);
        run_until_it_stops(&mut sim, 1);
        assert!(
            values(&sim, "u").iter().all(|&value| value == 0.0),
            "{example}"
        );
    }
}
