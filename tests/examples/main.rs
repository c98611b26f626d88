//! The examples, on small grids, against answers that are known without stencilc.

mod advection;
mod cavities;
mod cg;
mod channel;
mod elastic;
mod langevin;
mod multigrid;
mod ocean;
mod pml;
mod schrodinger;
mod slab;
mod sod;
mod solved;
mod sweeps;

use std::fs;

use stencilc::ndarray::{Array, Dimension};
use stencilc::{Machine, Options, Precision, Simulation};

/// With a built-in machine, so that nothing is calibrated.
fn start(example: &str, size: &[usize], defines: &[(&str, f64)]) -> Simulation {
    let source = fs::read_to_string(format!(
        "{}/examples/{example}.stencil",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap();
    let mut options = Options::default();
    options.machine = Some(Machine::find("snb").unwrap());
    options.threads = Some(1);
    options.precision = Some(Precision::F64);
    options.size = Some(size.iter().map(|&n| n as u64).collect());
    options.defines = defines
        .iter()
        .map(|(name, value)| (name.to_string(), value.to_string()))
        .collect();
    stencilc::compile(source, &options)
        .unwrap()
        .start()
        .unwrap()
}

#[track_caller]
fn run_until_it_stops(sim: &mut Simulation, most_steps: u64) {
    sim.run(most_steps).unwrap();
    assert!(sim.converged(), "it goes on after {most_steps} steps");
}

fn field<D: Dimension>(sim: &Simulation, name: &str) -> Array<f64, D> {
    sim.field::<f64>(name)
        .unwrap()
        .into_dimensionality()
        .unwrap()
        .to_owned()
}

/// NaN if any error is.
fn worst(errors: impl IntoIterator<Item = f64>) -> f64 {
    errors
        .into_iter()
        .map(f64::abs)
        .max_by(f64::total_cmp)
        .unwrap()
}

/// Where a function that has different signs at `low` and `high` is 0.
fn root(f: impl Fn(f64) -> f64, mut low: f64, mut high: f64) -> f64 {
    for _ in 0..60 {
        let middle = (low + high) / 2.0;
        *(if f(middle) * f(low) > 0.0 {
            &mut low
        } else {
            &mut high
        }) = middle;
    }
    low
}

#[track_caller]
fn assert_within(what: &str, error: f64, tolerance: f64) {
    println!("{what} is off by {error:.2e}");
    assert!(
        error.abs() < tolerance,
        "{what} is off by {error:e}, and may be by {tolerance:e}"
    );
}
