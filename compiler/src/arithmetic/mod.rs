//! Fixes the operations of each point once, so that every back end and every plan gives the same bits.
//!
//! The input is the step as it was written. The output has only primitive operations: no `Hold`, `Call`, `Noise` or
//! `Time`. Unless the arithmetic is strict, `rewrite.rs` comes before the translation, and `share.rs` after it.
//! The statements of each precision go through all that apart, and then join in one graph.

mod algebra;
mod arcs;
mod builder;
mod elementary;
mod erf;
mod extremes;
mod facts;
mod families;
mod fix;
mod format;
mod magnitude;
mod means;
mod modulo;
mod noise;
mod power;
mod precision;
mod reciprocals;
mod rewrite;
mod share;
mod sums;
#[cfg(test)]
mod tests;
mod tiny_constants;
mod whole;

pub use fix::{ArithmeticMode, fix};
