//! The ECM performance model. It reads a machine description and never a clock.

mod count;
pub mod demand;
mod distances;
pub mod ecm;
pub mod footprint;
mod geometry;
mod kernel;
mod latency;
pub mod layers;
pub mod levels;
pub mod lowering_costs;
mod nests;
mod numa;
mod operation_costs;
pub mod overheads;
pub mod predict;
pub mod rate;
pub mod recurrence;
mod reuse;
mod scattered;
mod segment;
mod stalls;
mod step;
mod traversal;
pub mod two_level;
pub mod what_if;

pub use geometry::Geometry;
pub use nests::WavefrontModel;
pub use operation_costs::operation_costs;
pub use segment::{Model, TraversalModel};
pub use step::{heaviest, models};

pub use crate::machine;
