//! What a checkpoint holds beside the program's arrays. No name in a program has a dot, so these cannot collide.

pub const VERSION: u64 = 1;

/// Holds the version.
pub const FORMAT: &str = "stencilc.format";
/// Holds the program's identity.
pub const PROGRAM: &str = "stencilc.program";
pub const STEP: &str = "stencilc.step";
pub const FIRST_STEP: &str = "stencilc.first_step";
pub const END_STEP: &str = "stencilc.end_step";
pub const CONVERGED: &str = "stencilc.converged";
