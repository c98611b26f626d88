//! Evaluates the syntax of expressions.
//!
//! The methods of the [`Evaluator`] call each other as expressions nest. `evaluator` has the dispatch and the plain
//! forms; `name`, `call`, `builtin` and `subscript` have one kind of syntax each. They evaluate the parts, and leave the
//! rest to `operations`.
//!
//! What `evaluate` calls without recursing is often `#[inline(never)]`. Otherwise its locals would be in the frames of
//! every level of nesting.

mod builtin;
mod call;
mod call_stack;
mod evaluator;
mod globals;
mod name;
mod subscript;

pub use self::call_stack::Local;
pub use self::evaluator::Evaluator;
pub use self::globals::PostponedConst;
