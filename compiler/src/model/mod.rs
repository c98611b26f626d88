//! The ECM performance model. It reads a machine description and never a clock.

pub mod demand;
pub mod ecm;
pub mod footprint;
pub mod layers;
pub mod overheads;
pub mod predict;
pub mod two_level;
pub mod what_if;

pub use crate::machine;
