//! What the model asks of a traversal, and the part of the answer that both traversals share.

use crate::machine::{Lines, unit};
use crate::model::demand::Demand;
use crate::model::geometry::{Extent, Geometry};
use crate::model::in_core::Instructions;
use crate::model::kernel::{Chunk, KernelModel};
use crate::model::levels::ReuseLevel;
use crate::model::numa;
use crate::model::overheads::Overheads;
use crate::model::recurrence::Recurrence;
use crate::model::segment::Model;
use crate::plan::Plan;
use crate::region::{Axis, X, Y, Z, by_axis};
use crate::vector::RowShape;

/// The work of the busiest thread in one pass, for one segment under one plan.
pub trait TraversalCost {
    fn geometry(&self) -> &Geometry;

    /// The shape of a kernel's code.
    fn shape(&self, kernel: &KernelModel) -> RowShape;

    /// What a kernel asks of the machine in that shape.
    fn demand(&self, kernel: &KernelModel) -> Demand;

    /// The instructions that a report shows for a unit of a kernel's work. `demand` is the kernel's.
    fn reported_instructions(&self, kernel: &KernelModel, demand: &Demand) -> Instructions;

    /// `None` unless the kernel's planes wait for one another.
    fn recurrence(&self, kernel: &KernelModel) -> Option<Recurrence>;

    /// One for each slab.
    fn transposes(&self) -> impl Iterator<Item = Transposes>;

    fn overheads(&self) -> Overheads;
}

/// The copies between the fields and one slab, which are costed like one more kernel.
pub struct Transposes {
    /// The index of the slab's first kernel, after which a report names them.
    pub kernel: usize,
    /// In a pass, on all ranks together.
    pub points: f64,
    pub demand: Demand,
}

/// The loops round a kernel that runs on the fields themselves, a tile or a column at a time.
pub(super) struct OuterLoops<'a> {
    pub model: &'a Model<'a>,
    pub plan: &'a Plan,
    pub geometry: Geometry,
    /// The reuse among the sweeps of a tile and among tiles, from the innermost loop outwards. Lines are for one
    /// point of a whole pass.
    pub levels: Vec<ReuseLevel>,
}

impl OuterLoops<'_> {
    /// The demand of a kernel of which the busiest thread has to do `units`. It preloads nothing.
    pub fn demand(&self, kernel: &KernelModel, shape: RowShape, units: f64) -> Demand {
        let model = self.model;
        let geometry = &self.geometry;
        let line = unit(model.schedule.precision);
        let region = kernel.kernel.region.extent().map(|n| n as f64);

        // The tile is in places, and the kernel may have a coarser grid or a smaller region.
        let tile: Extent = by_axis(|axis| {
            let points = (geometry.tile[axis] / kernel.kernel.ratio[axis] as f64).ceil();
            points.min(region[axis]).max(1.0)
        });
        let Chunk {
            extent: tile,
            redundancy,
        } = kernel.chunk_of(tile);
        let width = geometry.strip.min(tile[X]);

        let route = kernel.route(tile, width, geometry, shape.streaming);
        let mut levels = kernel.footprint.levels(shape.unroll, route);
        // The kernels share what the whole pass loads, by the arrays that each touches. That includes the margins.
        let touched = (redundancy * model.touched).max(f64::MIN_POSITIVE);
        let share = kernel.arrays * model.schedule.grid.volume() / touched;
        levels.extend(self.levels.iter().map(|level| level.scaled(share)));

        let strip_lines = (width / line).ceil();
        let has_strips = strip_lines < (tile[X] / line).ceil();
        let row_ends = kernel.row_cover(shape, region[X]).ends;
        Demand {
            instructions: kernel.tile_instructions(shape, [tile[Z], tile[Y], width]),
            simd_bits: self.plan.simd_bits,
            precision: model.schedule.precision,
            levels,
            preload: None,
            remoteness: numa::slowdown(model, self.plan, geometry),
            row_ends: row_ends * line / region[X],
            turn: Lines((shape.unroll[X] * shape.lanes) as f64 / line),
            streamed: if shape.streaming {
                kernel.footprint.outputs
            } else {
                Lines::ZERO
            },
            block_rows: block_rows(shape, tile),
            run: Lines(self.run(shape, tile, strip_lines)),
            strip: if has_strips {
                Lines(strip_lines)
            } else {
                Lines::INFINITY
            },
            prefetch: shape.prefetch,
            sharing: model.sharing(self.plan),
            units: units * redundancy,
        }
    }

    /// The lines that a stream passes before it jumps, as the outer caches see it.
    fn run(&self, shape: RowShape, tile: Extent, strip_lines: f64) -> f64 {
        let program = self.model.program;
        let row_lines = (tile[X] / unit(self.model.schedule.precision)).ceil();
        if strip_lines < row_lines {
            // What an outer cache fetches beyond a strip's end serves the next strip.
            return if self.plan.prefetch {
                row_lines
            } else {
                (strip_lines * row_lines).sqrt()
            };
        }
        // One row leads into the next, unless it is cut or a register block takes several.
        let rows_join = self.geometry.tile[X] >= self.geometry.part[X] && shape.unroll[Y] == 1;
        match program.grid.first_axis() {
            Z if rows_join => row_lines * tile[Y],
            Y if rows_join => f64::INFINITY,
            Z | Y => row_lines,
            X => f64::INFINITY,
        }
    }
}

/// The rows of a register block, on the axes where the tile has room for it.
fn block_rows(shape: RowShape, tile: Extent) -> f64 {
    let mut rows = 1.0;
    for axis in Axis::outer() {
        let unroll = shape.unroll[axis] as f64;
        if unroll <= tile[axis] {
            rows *= unroll;
        }
    }
    rows
}
