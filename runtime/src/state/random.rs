//! The random numbers of start values.

use std::f64::consts::TAU;

use stencilc_compiler::program::Function;
use stencilc_compiler::program::random::{absorb, mix};
use stencilc_compiler::region::Point;

/// In `[0, 1)`, and exact in both precisions.
pub fn uniform(bits: u64) -> f64 {
    (bits >> 40) as i32 as f64 / f64::from(1 << 24)
}

/// Box and Muller's transform, of two numbers in `(0, 1]`.
pub fn normal(bits: u64) -> f64 {
    let [radius, angle] =
        [0, 1].map(|which| ((absorb(bits, which) >> 11) + 1) as f64 / (1u64 << 53) as f64);
    (-2.0 * Function::Log.apply(radius, 0.0)).sqrt() * Function::Cos.apply(TAU * angle, 0.0)
}

/// Saved runs depend on these numbers, so they must never change.
/// `key` has the point's indices in their declared order, and the values go along `key[along]`.
pub fn fill_random(
    out: &mut [f64],
    seed: u64,
    step: u64,
    point: usize,
    (key, along): (Point, usize),
    draw: impl Fn(u64) -> f64,
) {
    let key = key.map(|index| index as u64);
    let row = [step, point as u64]
        .iter()
        .chain(&key[..along])
        .copied()
        .fold(mix(seed), absorb);
    for (out, index) in out.iter_mut().zip(key[along]..) {
        let bits = key[along + 1..]
            .iter()
            .copied()
            .fold(absorb(row, index), absorb);
        *out = draw(bits);
    }
}
