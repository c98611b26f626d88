//! The cost of an ordered loop nest that runs in a [slab](crate::traversal::wavefront::Slab).
//!
//! A band of rows is transposed into the slab, so that each row of the slab is a *diagonal*: one point from every row
//! of the band. The kernels go through the diagonals, and the results are transposed back. So the kernels touch only
//! the slab, and the transposes bear all traffic with the fields. With preloads, the kernels bear what comes from
//! beyond L2.
//!
//! As everywhere in the model, instructions and lines are for a *unit* of work: a cache line of points.

use super::share::NestShare;
use crate::machine::{Bytes, Cycles, Lines, unit};
use crate::model::demand::Demand;
use crate::model::distances::Route;
use crate::model::geometry::volume;
use crate::model::in_core::Instructions;
use crate::model::kernel::KernelModel;
use crate::model::levels::ReuseLevel;
use crate::model::nests::NestModel;
use crate::model::numa;
use crate::model::traversal::cost::OuterLoops;
use crate::region::X;
use crate::traversal::wavefront::{ArraySource, Hyperplane, OrderedNest, SlabArray, SlabSize};
use crate::vector::RowShape;
use crate::vector::prefetch::Ahead;

const LINE_BITS: f64 = 512.0;
/// One plane that is so large that its edges add no lines.
const LARGE_PLANE: [f64; 3] = [1.0, 1e3, 1e3];

pub(super) struct SlabCost<'a> {
    loops: &'a OuterLoops<'a>,
    nest: &'a OrderedNest,
    hyperplane: Hyperplane,
    arrays: &'a [SlabArray],
    share: &'a NestShare,
    size: SlabSize,
    /// Whether no nest of the segment runs on the fields.
    all_have_slabs: bool,
    /// The rows of a band, which is also the points of a diagonal.
    band: f64,
    /// The diagonals that the slab holds at one time.
    diagonals: f64,
    /// The points of a cache line.
    line: f64,
}

/// The arrays of a slab that are copies of fields.
struct MovedArrays {
    /// Those that are transposed in, and those that are transposed out. One may be both.
    inputs: f64,
    outputs: f64,
    /// The fields that they come from. Neighbouring planes of one field are several arrays.
    fields: f64,
}

impl<'a> SlabCost<'a> {
    /// `None` if the nest has no slab.
    pub fn new(
        loops: &'a OuterLoops<'a>,
        model: &'a NestModel,
        share: &'a NestShare,
        all_have_slabs: bool,
    ) -> Option<SlabCost<'a>> {
        let size = share.slab?;
        Some(SlabCost {
            loops,
            nest: &model.nest,
            hyperplane: model.nest.hyperplane?,
            arrays: &model.arrays,
            share,
            size,
            all_have_slabs,
            band: size.band as f64,
            diagonals: size.diagonals as f64,
            line: unit(loops.model.schedule.precision),
        })
    }

    /// What one of the nest's kernels asks of the machine as it goes through the slab.
    pub fn kernel_demand(&self, kernel: &KernelModel) -> Demand {
        let OuterLoops { model, plan, .. } = *self.loops;
        let geometry = &self.loops.geometry;
        let shape = kernel.shape(plan);
        // Every diagonal is computed in whole vectors, however few points it has.
        let vectors = (self.padded_band() / shape.lanes as f64).ceil();
        // The kernel's rows have the same masked ends here as they would on the fields.
        let row = kernel.kernel.region.extent()[X] as f64;
        let row_ends = kernel.row_cover(shape, row).ends;
        let mut levels = self.kernel_levels(kernel, vectors * shape.lanes as f64);
        if plan.preload {
            // The fields' lines take the place of the level that has no traffic.
            levels.pop();
            let part = 1.0 / self.nest.sweeps.len() as f64;
            let of_fields = self.field_levels(&self.moved_arrays());
            levels.extend(of_fields.iter().map(|level| level.scaled(part)));
        }
        Demand {
            instructions: self.kernel_instructions(kernel, shape, vectors),
            levels,
            units: self.share.units(kernel.points, model, geometry),
            row_ends: row_ends * self.line / row,
            turn: Lines((shape.unroll[X] * shape.lanes) as f64 / self.line),
            // A slab is contiguous, and is swept a diagonal at a time with plain loads and stores. So no stream
            // ever jumps, and there are no strips, register blocks of rows, prefetches or streaming stores.
            run: Lines::INFINITY,
            strip: Lines::INFINITY,
            block_rows: 1.0,
            prefetch: None,
            preload: None,
            streamed: Lines::ZERO,
            // The rest describes the plan, and is the same for all its kernels.
            simd_bits: plan.simd_bits,
            precision: model.schedule.precision,
            remoteness: numa::slowdown(model, plan, geometry),
            sharing: model.sharing(plan),
        }
    }

    /// The lanes from the start of a diagonal to the end of its band. The first hold the rows before the band, which
    /// the kernels read and do not compute.
    fn padded_band(&self) -> f64 {
        self.band + self.size.halo as f64
    }

    /// For a unit of work, where a diagonal takes so many `vectors`.
    fn kernel_instructions(
        &self,
        kernel: &KernelModel,
        shape: RowShape,
        vectors: f64,
    ) -> Instructions {
        // To a kernel a diagonal is a row: some turns of its inner loop, and the code that starts the row.
        let counts = kernel.counts(shape);
        let vectors_of_a_turn = shape.unroll.iter().product::<i64>() as f64;
        let mut diagonal = counts.main.scaled(vectors / vectors_of_a_turn) + counts.row;
        // Those counts are of the kernel on the fields. Its copy in the slab has no prefetches but its preloads.
        diagonal.prefetches = if self.loops.plan.preload {
            self.moved_arrays().inputs * vectors * shape.lanes as f64 / self.line
        } else {
            0.0
        };
        if self.nest.is_guarded() {
            // To keep the lanes that are not its own, each vector loads a mask, tests it and selects.
            let guard = Instructions {
                loads: 1.0,
                others: 2.0,
                ..Instructions::default()
            };
            diagonal += guard.scaled(vectors);
        }
        // Each lane starts `lag` diagonals after the one before, so a vector is partly idle at both ends of the rows.
        // With a lag of 1, 8 lanes and rows of 100 points, it takes 107 diagonals, and `ramps` is 1.07.
        let extra_diagonals = self.hyperplane.lag as f64 * (shape.lanes as f64 - 1.0);
        let ramps = 1.0 + extra_diagonals / self.share.extent[X];
        // A diagonal does `band` points, and a unit of work is `line` points.
        diagonal.scaled(ramps * self.line / self.band)
    }

    /// The lines that a kernel moves into a cache, by the bytes that the cache holds. A diagonal has `width` cells.
    fn kernel_levels(&self, kernel: &KernelModel, width: f64) -> Vec<ReuseLevel> {
        // Any cache holds a few diagonals, so the kernel loads each of its arrays at most once. That is the last
        // level of its footprint, in which all reuse between neighbours succeeds.
        let single_row = [1; 3];
        let footprint = kernel
            .footprint
            .levels(single_row, Route::through(LARGE_PLANE));
        let each_array_once = ReuseLevel {
            needs: Bytes::ZERO,
            ..footprint.last().copied().unwrap_or_default()
        };
        // A cache that holds the whole slab loads nothing, since the transposes have just written it.
        let holds_the_slab = ReuseLevel {
            needs: self.bytes(self.arrays.len() as f64 * self.diagonals * width),
            ..ReuseLevel::default()
        };
        vec![each_array_once, holds_the_slab]
    }

    /// What the copies into the slab and out of it ask of the machine.
    pub fn transposes_demand(&self) -> Demand {
        let OuterLoops { model, plan, .. } = *self.loops;
        let geometry = &self.loops.geometry;
        let moved = self.moved_arrays();
        Demand {
            instructions: self.transpose_instructions(&moved),
            levels: self.transpose_levels(&moved),
            // The hull is the box round all sweeps of the nest.
            units: self.share.units(self.nest.hull.volume(), model, geometry),
            // The rows of a group of lanes are gone through side by side, each with prefetches of its own.
            run: Lines(self.diagonals.min(self.share.extent[X]) / self.line),
            prefetch: Some(Ahead::InTheRow),
            // Each turn copies one cache line with plain stores. So there are no masked ends of rows, strips, register
            // blocks, preloads or streaming stores.
            row_ends: 0.0,
            turn: Lines(1.0),
            strip: Lines::INFINITY,
            block_rows: 1.0,
            preload: None,
            streamed: Lines::ZERO,
            // The runtime transposes with the widest vectors, whatever the plan's are.
            simd_bits: model.machine.isa.widest_bits(),
            precision: model.schedule.precision,
            remoteness: numa::slowdown(model, plan, geometry),
            sharing: model.sharing(plan),
        }
    }

    fn moved_arrays(&self) -> MovedArrays {
        let mut inputs = 0.0;
        let mut outputs = 0.0;
        let mut slots = Vec::new();
        for array in self.arrays {
            let Some(slot) = array.slot() else { continue };
            let is_input = array.takes_rows() && !(array.is_kept && self.size.keeps_planes());
            let is_output = array.gives_rows();
            inputs += f64::from(is_input);
            outputs += f64::from(is_output);
            if (is_input || is_output) && !slots.contains(&slot) {
                slots.push(slot);
            }
        }
        MovedArrays {
            inputs,
            outputs,
            fields: slots.len() as f64,
        }
    }

    /// For a unit of work.
    fn transpose_instructions(&self, moved: &MovedArrays) -> Instructions {
        let fitted = &self.loops.model.machine.fitted;
        // Each cache line that is copied is loaded once and stored once.
        let mut of_a_line = Instructions {
            loads: 1.0,
            // Rows that lag behind each other do not start on a cache line.
            split_loads: f64::from(self.hyperplane.lag > 0),
            stores: 1.0,
            ..Instructions::default()
        };
        if self.band > 1.0 {
            // A square of n lines takes log2(n) rounds of one shuffle for each.
            of_a_line.shuffles = self.line.log2();
            of_a_line.scalar = fitted.transpose_work;
        } else {
            // A lone row is copied a point at a time. It is costed below as if it filled a square, which comes to about
            // one load and one store for each point.
            of_a_line.scalar = fitted.copy_work;
        }
        // The squares are a cache line wide, whether or not the band fills them. So more lines are moved than the band has.
        let lines_moved_per_line = (self.padded_band() / self.line).ceil() * self.line / self.band;
        let lines = (moved.inputs + moved.outputs) * lines_moved_per_line;
        // Those counts are for vectors of a whole line. Narrower ones need more instructions.
        let vector_bits = f64::from(self.loops.model.machine.isa.widest_bits());
        of_a_line.scaled(lines * LINE_BITS / vector_bits)
    }

    /// The lines that the transposes move into a cache and out of it, by the bytes that the cache holds: a cache has
    /// the traffic of the last level whose `needs` fit into it.
    fn transpose_levels(&self, moved: &MovedArrays) -> Vec<ReuseLevel> {
        let copies = moved.inputs + moved.outputs;
        // Each copy loads the line that it reads, and loads and evicts the one that it writes.
        let holds_nothing = ReuseLevel {
            needs: Bytes::ZERO,
            loaded: Lines(2.0 * copies),
            evicted: Lines(copies),
        };
        let mut levels = vec![holds_nothing];
        levels.extend(self.field_levels(moved));
        if self.loops.plan.preload {
            // The kernels have brought the tile's rows into a cache that has room for them beside the slab.
            levels.truncate(2);
            levels.push(ReuseLevel {
                needs: levels[1].needs + self.bytes(moved.inputs * self.band * self.diagonals),
                ..ReuseLevel::default()
            });
        }
        levels
    }

    /// The same for the caches that hold the slab.
    fn field_levels(&self, moved: &MovedArrays) -> Vec<ReuseLevel> {
        let model = self.loops.model;
        // With the slab in the cache, only the fields' side of each copy is traffic. The copies touch only the band's
        // lanes, where a kernel touches whole vectors.
        let holds_the_slab = ReuseLevel {
            needs: self.bytes(self.arrays.len() as f64 * self.band * self.diagonals),
            loaded: Lines(moved.inputs),
            evicted: Lines(moved.outputs),
        };
        // `u[z-1]`, `u` and `u[z+1]` are three arrays of one field. A cache that holds a plane of each loads the field
        // only once.
        let mut plane = volume(self.share.extent) / self.share.extent[self.hyperplane.outer.axis];
        // A thread with columns of its own never waits, and has their whole plane. Threads that share a nest wait for
        // each other, and each touches only its fraction of the plane.
        let is_shared = self.share.waits > 0.0;
        if self.size.tilt.is_some() {
            // A band goes from plane to plane.
            plane = self.band * self.share.extent[X];
        } else if is_shared {
            plane *= self.share.fraction;
        }
        let holds_the_planes = ReuseLevel {
            needs: self.bytes(moved.inputs * plane),
            loaded: Lines(moved.fields),
            evicted: Lines(moved.outputs),
        };
        // Larger caches hold a whole column or a whole task. Those levels are the traversal's, and have the traffic of the
        // whole pass. If other nests run on the fields, this one bears only its part: the points of its own fields, over
        // the points that all kernels of the segment touch.
        let own_part = if self.all_have_slabs {
            1.0
        } else {
            moved.fields * model.schedule.grid.volume() / model.touched.max(f64::MIN_POSITIVE)
        };
        let mut levels = vec![holds_the_slab, holds_the_planes];
        levels.extend(self.loops.levels.iter().map(|level| level.scaled(own_part)));
        levels
    }

    /// Whether a diagonal loads vectors that straddle two which the diagonal before has stored. No CPU forwards those.
    pub fn straddles_its_stores(&self) -> bool {
        let plan = self.loops.plan;
        let can_align = plan.target().features().align_bytes == Some(plan.simd_bits as usize / 8);
        self.nest.is_guarded() && plan.simd_bits > 0 && !(plan.shuffles && can_align)
    }

    /// The runtime's own work round the kernels and the transposes, for one point. It is counted for a *tile*, which
    /// is what the slab holds at one time.
    pub fn call_cycles_of_a_point(&self) -> Cycles {
        let fitted = &self.loops.model.machine.fitted;
        // A group is the lanes of one cache line.
        let groups = (self.band / self.line).ceil();
        let mirroring = self.share_of_mirroring_bands();
        // One call of a kernel takes many diagonals. The lanes of a group are in use from its first diagonal to its last, so
        // a new call starts at each of those two. But the sweeps of one ordered block take turns on each diagonal, and so
        // do a kernel and the copies to its ghost cells.
        let a_block_has_several_sweeps = self.nest.sweeps.len() > self.nest.blocks.len();
        let part_called_by_diagonal = if a_block_has_several_sweeps {
            1.0
        } else {
            mirroring
        };
        let calls = (2.0 * groups + part_called_by_diagonal * self.diagonals)
            * self.nest.sweeps.len() as f64;
        // Each group is set up once for each array, be it transposed or filled, and about once more for the results.
        let of_a_tile = calls * fitted.slab_call
            + mirroring * self.diagonals * fitted.mirrored_cell
            + (self.arrays.len() as f64 + 1.0) * groups * fitted.transposed_group;
        // The diagonals that the lag adds at the ends of a row have no more points.
        let tile_points = self.band * self.diagonals.min(self.share.extent[X]);

        // A kernel that uses `x` reads it from an array, which is filled cell by cell.
        let is_coordinate =
            |of: &&SlabArray| matches!(of.source, ArraySource::Coordinate { axis: X, .. });
        let coordinates = self.arrays.iter().filter(is_coordinate).count() as f64;
        of_a_tile / tile_points + coordinates * fitted.filled_cell
    }

    /// The part of the bands that copy cells to ghost cells after every diagonal. Those are the first and the last of a
    /// plane, if values pass between lanes and the boundary mirrors points that the nest writes.
    fn share_of_mirroring_bands(&self) -> f64 {
        let schedule = self.loops.model.schedule;
        let has_images = |slot| schedule.ghosts_of(slot).has_images();
        let mirrors = |of: &SlabArray| !of.outputs.is_empty() && of.slot().is_some_and(has_images);
        // A nest is guarded exactly if values pass between its lanes.
        if self.nest.is_guarded() && self.arrays.iter().any(mirrors) {
            (2.0 * self.band / self.share.extent[self.hyperplane.lanes.axis]).min(1.0)
        } else {
            0.0
        }
    }

    fn bytes(&self, cells: f64) -> Bytes {
        cells * self.loops.model.element_size()
    }
}
