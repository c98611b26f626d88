//! Errors and warnings about a program, and their rendering.

mod excerpt;
mod message;
mod render;

pub use stencilc_grammar::Span;

pub use self::message::{Diagnostic, Severity};
pub use self::render::render;
