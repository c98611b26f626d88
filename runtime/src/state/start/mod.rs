//! Start values: those of fields, of scalars and of the rows of computed tables.

mod checks;
mod field;
mod layer;
mod random;
mod reduced;
mod remote;
mod sampled;
mod scalar;
mod target;
mod value;

pub use field::start_field;
pub use scalar::start_scalar;
pub use target::Target;
pub use value::StartOperands;
