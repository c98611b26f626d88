//! A program from its text to its machine code, and what its names stand for.

pub(crate) mod checked;
pub(crate) mod compiled;
pub(crate) mod derived;
pub(crate) mod identity;
pub(crate) mod instance;
pub(crate) mod names;
pub(crate) mod plan;
pub(crate) mod shapes;
