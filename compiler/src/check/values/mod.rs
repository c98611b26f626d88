//! What expressions evaluate to at compile time, and what is known of them.

pub mod affine;
mod axes;
mod deferred;
pub mod expect;
mod lists;
mod reach;
mod restriction;
mod summary;
mod terms;
mod value;
pub mod weights;

pub use self::axes::{AxisSet, DataAxes, IndexAxis};
pub use self::deferred::{ComputedIndex, Deferred, PartialReduction};
pub use self::lists::Lists;
pub use self::reach::{GivenSpan, IndexInterval, ReadReach};
pub use self::restriction::{AxisRanges, DataRanges, NO_RANGES, Restriction, RestrictionId};
pub use self::summary::{AxisSummary, NodeSummary};
pub use self::terms::{TermGraph, is_comparison};
pub use self::value::{GraphTerm, Parts, SpannedValue, Type, Value, snapped, truth_bits};
