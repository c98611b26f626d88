//! The order in which workers visit a segment: which worker does which box of which pass, and when.
//!
//! A direct segment does each sweep whole. Any other has one of two traversals. Each layer that tells them apart does so once, and has a module for each:
//!
//! | | Time-tiled | Wavefront, for ordered blocks |
//! |---|---|---|
//! | Order | [`time_tiled`] | [`wavefront`] |
//! | Choices, in `planner/traversal/` | Time blocks, blocks, tiles, strips, preloads | Columns |
//! | Cost, in `model/traversal/` | Reuse in skewed tiles, wedges | Recurrences, transposes, pipelines |
//! | Driver, in the runtime's `engine/traversal/` | Phases of tasks | Progress counters, slabs |

mod boxes;
mod piece;
pub mod time_tiled;
pub mod wavefront;

pub use boxes::{for_each_part, for_each_strip};
pub use piece::Piece;
use time_tiled::TimeTiling;
use wavefront::{Slab, Wavefront};

use crate::layout::Layout;
use crate::plan::Plan;
use crate::region::Region;
use crate::schedule::Schedule;

/// One rank's way through one segment.
pub enum Traversal {
    TimeTiled(TimeTiling),
    Wavefront(Wavefront),
    /// The rank's part of each sweep that is on the grid.
    Direct(Vec<Piece>),
}

impl Traversal {
    /// Of the [places](crate::places) that a rank has `owned`.
    pub fn new(plan: &Plan, schedule: &Schedule, layout: &Layout, owned: Region) -> Traversal {
        if schedule.kind.is_direct() {
            let mut pieces = Vec::new();
            for (id, sweep) in schedule
                .sweeps
                .iter()
                .filter(|(_, sweep)| !sweep.layers.is_off_grid)
            {
                pieces.push(Piece::plain(id, sweep.owners().intersect(&owned)));
            }
            Traversal::Direct(pieces)
        } else if schedule.is_ordered() {
            Traversal::Wavefront(Wavefront::new(plan, schedule, layout, owned))
        } else {
            Traversal::TimeTiled(TimeTiling::new(plan, schedule, layout, owned))
        }
    }

    /// All the work that it hands out, in no order.
    pub fn pieces(&self) -> impl Iterator<Item = &Piece> {
        let lists = match self {
            Traversal::TimeTiled(tiling) => tiling.tasks().map(|task| &task.pieces).collect(),
            Traversal::Wavefront(wavefront) => vec![&wavefront.pieces],
            Traversal::Direct(pieces) => vec![pieces],
        };
        lists.into_iter().flatten()
    }

    /// For each ordered loop nest, the slab that it runs in, if any. A slab has kernels of its own.
    pub fn slabs(&self) -> &[Option<Slab>] {
        match self {
            Traversal::TimeTiled(_) | Traversal::Direct(_) => &[],
            Traversal::Wavefront(wavefront) => &wavefront.slabs,
        }
    }
}
