//! The statements of the step and of procedures.
//!
//! Those that hold blocks are methods of the `BlockChecker`, and call each other as blocks nest: `block` has the
//! dispatch, calls and ordered blocks, `branch` has `if` and `repeat` has `for`. The others are plain functions.

mod assign;
mod block;
mod branch;
mod local;
mod record;
mod repeat;
mod source;
mod store;

pub use self::block::check_step;
