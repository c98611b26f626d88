//! The order in which a time block visits a segment's [places](crate::places): split tiling among the threads, and
//! time skewing within each.
//!
//! An axis that threads share is cut into trapezoids, which shrink from sweep to sweep and need nothing from one
//! another, and the wedges between them, which follow after a barrier. For `u = u[y-1] + u[y+1]` on two threads:
//!
//! ```text
//! pass 2   s s A A A A w w w w B B B B s s      A, B   trapezoids, in the first phase
//! pass 1   s A A A A A A w w B B B B B B s      w, s   wedges, in the second
//! pass 0   A A A A A A A A B B B B B B B B      y ->
//! ```
//!
//! The seam of the axis gets a wedge too (`s`): a periodic axis needs it, and any other is evenly balanced by it. A
//! *task* is one trapezoid or wedge on each axis, and a *phase* is the tasks that have equally many wedges. Inside a
//! task, skewed tiles go through all sweeps one after the other.
//!
//! Invariant: each point of each sweep is in exactly one tile, and comes after all that it depends on. The tasks of one
//! phase are independent: none writes what another reads or stores, be it only to fill a vector. Workers take no
//! locks, so a violation would be a data race. `tests/time_tiled/` checks it.

mod division;
mod skew;
mod task;
mod tiling;
mod widths;

pub use skew::{SkewGrowth, first_skews};
pub use task::Task;
pub use tiling::TimeTiling;
