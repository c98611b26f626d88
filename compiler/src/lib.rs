//! From source text and a machine description to a plan and machine code.
//!
//! Internal to stencilc: the API is unstable. Nothing here touches a file, a clock or a thread.

#![forbid(unsafe_code)]

pub mod arithmetic;

pub mod check;

pub mod diagnostic;

pub mod model;

pub mod program;

pub mod region;
