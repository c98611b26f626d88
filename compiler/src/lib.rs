//! From source text and a machine description to a plan and machine code.
//!
//! Internal to stencilc: the API is unstable. Nothing here touches a file, a clock or a thread.

#![forbid(unsafe_code)]

pub mod arithmetic;
pub mod backend;
pub mod check;
mod compile;
pub mod diagnostic;
pub mod layout;
pub mod model;
pub mod plan;
pub mod points;
pub mod program;
pub mod region;
pub mod schedule;
pub mod vector;

pub use compile::{Compiled, Options, compile, compile_checked};
