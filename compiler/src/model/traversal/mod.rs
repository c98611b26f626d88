//! What each [traversal](crate::traversal) costs under a plan.

mod cost;
mod time_tiled;
mod wavefront;

pub(super) use cost::TraversalCost;
pub(super) use time_tiled::TimeTiledCost;
pub(super) use wavefront::WavefrontCost;
