//! Start values: those of fields, of scalars and of the rows of computed tables.

mod random;
mod remote;
mod value;

pub use value::{StartFormula, StartOperands, StartValue};
