//! What can be done with values. The operands are evaluated already, so nothing here calls back into the evaluator.

pub mod apply;
pub mod coverage;
pub mod difference;
pub mod emit;
pub mod operator;
pub mod read;
pub mod reduction;
pub mod sample;
pub mod shift;
pub mod size;
mod stage;
pub mod subscript;
pub mod uniform;
