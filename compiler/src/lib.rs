//! From source text and a machine description to a plan and machine code.
//!
//! Internal to stencilc: the API is unstable. Nothing here touches a file, a clock or a thread.

#![forbid(unsafe_code)]

pub mod adjoint;
pub mod arithmetic;
pub mod backend;
pub mod check;
mod compile;
pub mod diagnostic;
pub mod flow;
pub mod layout;
pub mod machine;
pub mod model;
mod orientation;
pub mod places;
pub mod plan;
pub mod planner;
pub mod points;
pub mod program;
mod regalloc;
pub mod region;
pub mod schedule;
pub mod target;
pub mod total;
pub mod traversal;
pub mod vector;
pub mod verifier;

pub use compile::{Compiled, Options, Planned, Rival, compile, compile_adjoint, compile_checked};
pub use cranelift_entity::EntityRef;
