//! The ECM performance model. It reads a machine description and never a clock.
//!
//! [`models`] makes a [`Model`] of each segment, which then times any plan:
//!
//! ```text
//! kernel --count, latency--> instructions --in_core--> T_OL, T_nOL ------------+
//!        --footprint, gaps, distances--+                                       +--ecm--> cycles --+
//! plan ----geometry, traversal---------+--> reuse levels --levels, stalls--> traffic              +--> prediction
//!      ----overheads, scattered-------------------------------------------------------------------+
//! ```
//!
//! A kernel's instructions and reuse levels together are its [`Demand`]. Times, sizes and traffic have the types of
//! [`machine`](crate::machine): `Cycles`, `Seconds`, `Bytes` and `Lines`. Unless a comment says otherwise, they are for a
//! *unit of work*: one cache line of results.

mod bottleneck;
mod count;
mod demand;
mod distances;
mod ecm;
mod footprint;
mod gaps;
mod geometry;
mod in_core;
mod kernel;
mod latency;
pub mod layers;
mod levels;
mod lookahead;
pub mod lowering_costs;
mod nests;
mod numa;
mod operation_costs;
mod overheads;
mod pass_span;
mod predict;
mod prediction;
mod rate;
mod recurrence;
mod reuse;
mod scattered;
mod segment;
mod stalls;
mod step;
mod traversal;
pub mod two_level;
mod what_if;
mod working_set;

pub use bottleneck::{Bottleneck, Overhead};
pub use demand::Demand;
pub use ecm::{Ecm, Traffic};
pub use gaps::ArrayUse;
pub use geometry::Geometry;
pub use in_core::{InCore, Instructions};
pub use levels::{ReuseLevel, page_misses};
pub use nests::WavefrontModel;
pub use operation_costs::{arithmetic_time, operation_costs};
pub use overheads::{Overheads, exchange};
pub use prediction::{Prediction, SweepAnalysis};
pub use rate::Counted;
pub use segment::{Model, TraversalModel};
pub use step::{heaviest, models};
pub use what_if::Supposed;
