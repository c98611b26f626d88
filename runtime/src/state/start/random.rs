//! The random numbers of start values.

use std::f64::consts::TAU;

use stencilc_compiler::program::random::{absorb, mix};
use stencilc_compiler::program::{Function, Grid};
use stencilc_compiler::region::{AXES, Point, X};

use super::layer::StartLayer;

/// In `[0, 1)`, and exact in both precisions.
pub fn uniform(bits: u64) -> f64 {
    (bits >> 40) as i32 as f64 / f64::from(1 << 24)
}

/// Box and Muller's transform.
pub fn normal(bits: u64) -> f64 {
    // In `(0, 1]`, so that the logarithm is finite.
    let fraction = |which| ((absorb(bits, which) >> 11) + 1) as f64 / (1u64 << 53) as f64;
    let radius = (-2.0 * Function::Log.apply(fraction(0), 0.0)).sqrt();
    radius * Function::Cos.apply(TAU * fraction(1), 0.0)
}

/// The random bits of a piece of a row.
///
/// A point's bits are a hash of the seed, the step, the index in its point set, that on each data axis, and its
/// coordinates in the order of the declared axes. So they depend on neither the plan nor the contiguous axis. Saved
/// runs rely on these numbers, which must never change.
pub struct RandomRow {
    /// The hash of all that comes before the coordinate along the row.
    prefix: u64,
    /// The coordinates of the first point, in their declared order.
    coordinates: [u64; AXES],
    /// Which of those the row runs along.
    along: usize,
}

impl RandomRow {
    pub fn new(seed: u64, layer: &StartLayer, start: Point, grid: &Grid) -> RandomRow {
        let order = grid.declared_order();
        let coordinates = order.map(|axis| start[axis] as u64);
        let along = order
            .iter()
            .position(|&axis| axis == X)
            .expect("the order has every axis");
        let mut prefix = absorb(absorb(mix(seed), layer.step), layer.point as u64);
        for (_, index) in layer.data.entries() {
            prefix = absorb(prefix, index.into());
        }
        for &coordinate in &coordinates[..along] {
            prefix = absorb(prefix, coordinate);
        }
        RandomRow {
            prefix,
            coordinates,
            along,
        }
    }

    /// `draw` makes a number of a point's bits.
    pub fn fill(&self, out: &mut [f64], draw: impl Fn(u64) -> f64) {
        for (out, index) in out.iter_mut().zip(self.coordinates[self.along]..) {
            let mut bits = absorb(self.prefix, index);
            for &coordinate in &self.coordinates[self.along + 1..] {
                bits = absorb(bits, coordinate);
            }
            *out = draw(bits);
        }
    }
}
