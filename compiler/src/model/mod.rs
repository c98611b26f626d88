//! The ECM performance model. It reads a machine description and never a clock.

pub mod builtin;
pub mod demand;
pub mod description;
pub mod ecm;
pub mod footprint;
pub mod layers;
pub mod machine;
pub mod overheads;
pub mod predict;
pub mod two_level;
pub mod what_if;
