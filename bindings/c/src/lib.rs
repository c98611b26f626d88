//! The C interface. `include/stencilc.h` is generated from it, so the comments of public items speak C.

// The header states the one rule for pointers, at its top.
#![allow(clippy::missing_safety_doc)]

mod array;
mod copies;
mod edge;
mod gradient;
mod program;
mod saving;
mod simulation;

use std::ffi::c_char;

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn stencilc_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
