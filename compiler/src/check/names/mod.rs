//! Binds every name to its declaration before anything is evaluated, also in code that is never expanded.

mod binding;
mod builtin;
mod resolve;
mod table;

pub use self::binding::{Binding, Called, Callee, Role};
pub use self::builtin::{Builtin, ComplexFunction};
pub use self::resolve::resolve;
pub use self::table::{Droppable, Names};
