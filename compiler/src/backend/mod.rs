//! Machine code for a compiled program, into any Cranelift module.
//!
//! A kernel is a *loop nest* over the planes of its box, which calls *row functions*. The nest is always Cranelift's
//! (`nest`). A row function comes from its target's [emitter](crate::target::Emitter): `portable` or [`avx`].

pub mod abi;
pub mod avx;
mod clif;
mod define;
mod nest;
mod portable;

pub use define::{Defined, Library, Listings, define_kernels};
pub use nest::row_shapes;
