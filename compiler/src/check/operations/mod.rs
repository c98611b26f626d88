//! What can be done with values. The operands are evaluated already, so nothing here calls back into the evaluator.

pub mod apply;
pub mod bounds;
mod complex;
pub mod coverage;
pub mod difference;
pub mod edges;
pub mod emit;
mod factors;
pub mod gather;
pub mod hidden;
pub mod index;
mod kept;
pub mod layers;
pub mod lowering;
pub mod operator;
pub mod parts;
mod pruning;
mod push_down;
pub mod read;
pub mod reduction;
pub mod sample;
pub mod shift;
pub mod size;
mod stage;
pub mod subscript;
pub mod uniform;
