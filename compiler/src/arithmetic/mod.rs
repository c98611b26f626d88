//! Fixes the operations of each point once, so that every back end and every plan gives the same bits.
//!
//! The input is the step as it was written. The output has only primitive operations: no `Hold`, `Call`, `Noise` or
//! `Time`. Sums keep their written order in both modes.

mod arcs;
mod builder;
mod elementary;
mod erf;
mod extremes;
mod facts;
mod fix;
mod format;
mod modulo;
mod noise;
mod power;
#[cfg(test)]
mod tests;
mod tiny_constants;
mod whole;

pub use fix::{ArithmeticMode, fix};
