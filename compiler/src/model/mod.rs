//! The ECM performance model. It reads a machine description and never a clock.

pub mod machine;
