//! What can be done with values. The operands are evaluated already, so nothing here calls back into the evaluator.

pub mod apply;
mod complex;
pub mod coverage;
pub mod difference;
pub mod emit;
mod factors;
pub mod operator;
pub mod parts;
mod pruning;
pub mod read;
pub mod reduction;
pub mod sample;
pub mod shift;
pub mod size;
mod stage;
pub mod subscript;
pub mod uniform;
