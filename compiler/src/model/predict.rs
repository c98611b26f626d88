//! The time of a step under a plan: the ECM model for each kernel, plus what it leaves out.

use std::cell::RefCell;

use cranelift_entity::PrimaryMap;
use rustc_hash::FxHashMap;

use super::demand::{Demand, Flow};
use super::ecm::{Ecm, Instructions, Traffic};
use super::footprint::{Extent, Footprint, Level, arrays_of, volume};
use super::layers::{self, Array};
use super::overheads::Overheads;
use super::what_if::Supposed;
use crate::backend::avx::{self, Counts};
use crate::layout::Layout;
use crate::machine::{LINE_BYTES, Machine, unit};
use crate::plan::Plan;
use crate::plan::skew::Growth;
use crate::program::Program;
use crate::region::{AXES, Axis, Point, X, by_axis};
use crate::schedule::{Schedule, SweepId, Work};
use crate::vector::{RowEnds, Shape, lower, prefetch};

/// The share of a cache that the layer conditions plan with.
pub const PHI: f64 = 0.5;
/// While plans are ranked, only so many kernels, the heaviest, are modelled.
const RANKED_KERNELS: usize = 12;
/// Nor is one that has less than this part of the heaviest one's work.
const LEAST_RANKED_WEIGHT: f64 = 0.04;

#[derive(Clone, Debug)]
pub struct Prediction {
    pub seconds_per_step: f64,
    /// "core", "L2", "L3", "memory", or what else takes the most time.
    pub bottleneck: &'static str,
    /// One for each kernel, in the order of the step.
    pub sweeps: Vec<SweepAnalysis>,
    pub overheads: Overheads,
    /// The same step by the Roofline model.
    pub roofline_seconds_per_step: f64,
    /// The threads that share one machine's caches and memory.
    pub sharing: usize,
    /// Whether the traffic is that of the layer conditions alone, as in the paper.
    pub by_layers: bool,
}

#[derive(Clone, Debug)]
pub struct SweepAnalysis {
    pub label: String,
    /// Of the inner loop, for a unit of work, and averaged over a time block.
    pub ecm: Ecm,
    pub instructions: Instructions,
    pub traffic: Vec<Traffic>,
    pub unroll: Point,
    pub spills: usize,
    pub arrays: Vec<Array>,
    /// What the layer conditions apply to: the grid, or a block or tile with its halo.
    pub extents: Point,
    pub flops: f64,
    /// Points in a mean step.
    pub points: f64,
    pub seconds_per_step: f64,
}

struct KernelModel {
    footprint: Footprint,
    /// The extent of each sweep, with the share of steps that it runs in.
    sweeps: Vec<(Extent, f64)>,
    points: f64,
    /// The arrays that it touches, each weighted by its size.
    arrays: f64,
}

/// What is known of a program before any plan.
pub struct Model<'a> {
    pub program: &'a Program,
    pub schedule: &'a Schedule,
    pub machine: &'a Machine,
    pub growth: Growth,
    pub ranks_per_node: usize,
    /// The most ranks on each axis. It is the same for all segments, so that they get the same grid of ranks.
    pub most_parts: Point,
    /// How deep one step reads into another rank's part.
    pub halo: Extent,
    /// For each sweep, whether it still runs once the edges have settled.
    pub persists: PrimaryMap<SweepId, bool>,
    pub supposed: Supposed,
    layout: Layout,
    kernels: Vec<KernelModel>,
    heaviest: Vec<usize>,
    /// Their part of all work.
    ranked_share: f64,
    /// The points of all kernels, times the arrays of each.
    touched: f64,
    counts: RefCell<FxHashMap<(usize, Shape), Counts>>,
}

/// The boxes of a plan for one thread, from the smallest to the largest.
pub struct Geometry {
    /// The points of a row that a kernel takes before it goes on to the next row.
    pub strip: f64,
    pub tile: Extent,
    pub block: Extent,
    pub task: Extent,
    /// One rank's part of the grid.
    pub part: Extent,
    /// The steps of a mean time block.
    pub steps: f64,
    /// The steps between two barriers: fewer if the wedges do not fit, and 0 if not even one step's do.
    pub fused_steps: f64,
}

impl<'a> Model<'a> {
    pub fn new(program: &'a Program, schedule: &'a Schedule, machine: &'a Machine, ranks_per_node: usize) -> Model<'a> {
        let model = |kernel| {
            let footprint = Footprint::new(&arrays_of(kernel, schedule, program.precision, false), program.precision);
            KernelModel { arrays: footprint.lines([1e3; AXES]), footprint, sweeps: Vec::new(), points: 0.0 }
        };
        let mut kernels: Vec<_> = schedule.kernels.iter().map(model).collect();
        for sweep in schedule.sweeps.values() {
            if let Work::Compute(kernel) = sweep.work {
                kernels[kernel].sweeps.push((sweep.region.extent().map(|n| n as f64), 1.0 / sweep.every as f64));
                kernels[kernel].points += sweep.region.volume() / sweep.every as f64;
            }
        }
        let weight = |index: usize| kernels[index].points * schedule.kernels[index].body.steps.len() as f64;
        let mut heaviest: Vec<_> = (0..kernels.len()).collect();
        heaviest.sort_by(|&a, &b| weight(b).total_cmp(&weight(a)));
        let (all, most) =
            (heaviest.iter().map(|&k| weight(k)).sum::<f64>(), heaviest.first().map_or(0.0, |&k| weight(k)));
        heaviest.truncate(RANKED_KERNELS);
        heaviest.retain(|&k| weight(k) >= LEAST_RANKED_WEIGHT * most);
        let ranked_share = if all > 0.0 { heaviest.iter().map(|&k| weight(k)).sum::<f64>() / all } else { 1.0 };
        let halo = crate::plan::ranks::Halos::of(schedule, 1).deepest();
        let points: Vec<_> =
            program.point_sets.iter().map(|set| crate::points::hull(&set.positions, &program.grid)).collect();
        Model {
            program,
            schedule,
            machine,
            growth: Growth::of(schedule, program.precision),
            ranks_per_node: ranks_per_node.max(1),
            most_parts: crate::plan::ranks::most_parts([schedule]),
            halo: by_axis(|axis| halo.below[axis].max(halo.above[axis]) as f64),
            persists: schedule.lasting_sweeps(&points),
            layout: Layout::of(program, schedule, schedule.grid, schedule.grid),
            supposed: Supposed::default(),
            touched: kernels.iter().map(|kernel| kernel.arrays * kernel.points).sum(),
            kernels,
            heaviest,
            ranked_share,
            counts: RefCell::default(),
        }
    }

    pub fn geometry(&self, plan: &Plan) -> Geometry {
        let size = self.schedule.grid.hi;
        let part: Extent = by_axis(|axis| (size[axis] as f64 / plan.rank_grid[axis] as f64).ceil());
        let task: Extent = by_axis(|axis| (part[axis] / plan.split[axis] as f64).ceil());
        let within = |level: usize, outer: Extent| -> Extent {
            by_axis(|axis| {
                plan.cuts(axis, size[axis])[level].map_or(outer[axis], |extent| outer[axis].min(extent as f64))
            })
        };
        let block = within(0, task);
        let tested = self.schedule.passes.tested_every.unwrap_or(u64::MAX);
        let stretch = self.schedule.passes.in_a_row.unwrap_or(1 << 20).clamp(1, tested);
        let steps = stretch as f64 / stretch.div_ceil(plan.time_block) as f64;
        let wedged = Axis::all().filter(|&axis| plan.has_wedges(axis, self.schedule));
        let fitting = wedged.map(|axis| self.growth.steps_within(axis, task[axis] - 1.0)).fold(steps, f64::min);
        let fused_steps = if fitting == 0.0 { 0.0 } else { steps / (steps / fitting).ceil() };
        let tile = within(1, block);
        let strip = if plan.strip > 0 { tile[X].min(plan.strip as f64) } else { tile[X] };
        Geometry { strip, tile, block, task, part, steps, fused_steps }
    }

    pub fn sharing(&self, plan: &Plan) -> usize {
        (plan.workers * self.ranks_per_node.min(plan.ranks())).min(self.machine.cores).max(1)
    }

    fn counts(&self, kernel: usize, shape: Shape) -> Counts {
        if let Some(&known) = self.counts.borrow().get(&(kernel, shape)) {
            return known;
        }
        let body = &self.schedule.kernels[kernel].body;
        // Prefetches leave the rest of a loop as it is, which saves compiling it again.
        let mut counts = match shape.prefetch {
            None => avx::count(&lower(body, self.schedule, &self.layout, shape), self.machine),
            Some(_) => self.counts(kernel, Shape { prefetch: None, ..shape }),
        };
        counts.main.prefetches = prefetch::lines(body, self.schedule, &self.layout, shape).len() as f64;
        self.counts.borrow_mut().insert((kernel, shape), counts);
        counts
    }

    /// The loops round the sweeps of a tile, from the innermost. Lines are for one point of one step of the whole grid.
    fn outer_levels(&self, plan: &Plan, geometry: &Geometry) -> Vec<Level> {
        let (schedule, line) = (self.schedule, unit(self.program.precision));
        let steps = geometry.fused_steps.max(1.0);
        let whole = |buffer: &&crate::schedule::Buffer| buffer.is_used && buffer.axes == self.layout.axes;
        let buffers = schedule.buffers.values().filter(whole).count() as f64;
        let per_point = |arrays: fn(&Footprint) -> f64| {
            self.heaviest.iter().map(|&k| arrays(&self.kernels[k].footprint) * self.kernels[k].points).sum::<f64>()
                / schedule.grid.volume()
        };
        let written = match steps > 1.0 {
            true => schedule.buffers.values().filter(|buffer| buffer.changes).count() as f64,
            false => per_point(|footprint| footprint.written),
        };
        let span: Extent =
            by_axis(|axis| self.heaviest.first().map_or(0.0, |&k| self.kernels[k].footprint.mean_span(axis)));
        // A box that moves along its skew sweeps out this many times its own volume.
        let swept = |extent: Extent, steps: f64| {
            let trail = |axis: Axis| match extent[axis] < geometry.task[axis] {
                true if axis == X => self.growth.forward(axis, steps) + line,
                true => self.growth.forward(axis, steps) + span[axis],
                false => 0.0,
            };
            // A wedge loads again what the trapezoids beside it have left.
            let wedge = |axis: Axis| match plan.has_wedges(axis, schedule) {
                true => self.growth.width(axis, steps) + span[axis],
                false => 0.0,
            };
            1.0 + Axis::all().map(|axis| trail(axis) / extent[axis] + wedge(axis) / geometry.task[axis]).sum::<f64>()
        };
        let bytes = |extent: Extent, swept: f64| {
            buffers * (volume(extent) * swept).min(volume(geometry.task)) * LINE_BYTES as f64 / line
        };
        let level = |needs: f64, extent: Extent| {
            let share = swept(extent, steps) / steps;
            Level { needs, loaded: buffers * share, evicted: written * share }
        };

        let mut levels = Vec::with_capacity(2 * AXES + 2);
        let mut extent = geometry.tile;
        let streamed = if plan.streaming { per_point(|footprint| footprint.outputs) } else { 0.0 };
        if geometry.fused_steps > 0.0 && streamed == 0.0 {
            levels.push(level(bytes(extent, swept(extent, steps.min(2.0))), extent));
            for outer in [geometry.block, geometry.task] {
                for axis in Axis::all().rev() {
                    if outer[axis] > extent[axis] {
                        let needs = bytes(extent, swept(extent, steps));
                        extent[axis] = outer[axis];
                        levels.push(level(needs, extent));
                    }
                }
            }
        }
        // However small the grid, the next step finds a streamed line in no cache.
        levels.push(Level { needs: bytes(geometry.task, 1.0), loaded: streamed, evicted: 0.0 });
        levels
    }

    /// The instructions for a unit of a kernel's work, with the ends of its rows.
    fn instructions(&self, kernel: usize, shape: Shape, tile: Extent) -> Instructions {
        let (counts, model) = (self.counts(kernel, shape), &self.kernels[kernel]);
        let (lanes, vectors) = (shape.lanes as f64, shape.unroll[X] as f64);
        let misaligned = (self.schedule.kernels[kernel].region.lo[X] - self.layout.anchor[X]) % shape.lanes != 0;
        let mut all = Instructions::default();
        for &(extent, share) in &model.sweeps {
            let cuts = (extent[X] / tile[X]).ceil();
            let head = if misaligned && shape.row_ends != RowEnds::Scalar { (lanes - 1.0).min(extent[X]) } else { 0.0 };
            let turns = ((extent[X] - head) / (lanes * vectors)).floor();
            let rest = extent[X] - head - turns * lanes * vectors;
            let mut row = counts.main.scaled(turns) + counts.row.scaled(cuts);
            row += match shape.row_ends {
                RowEnds::Scalar => counts.main.scaled(rest / vectors),
                _ => counts.edge.scaled((rest / lanes).ceil() + f64::from(head > 0.0)),
            };
            all += row.scaled(share * extent[0] * extent[1] / (shape.unroll[0] * shape.unroll[1]) as f64);
        }
        all.scaled(unit(self.program.precision) / model.points)
    }

    /// The same for a whole tile, where the planes and rows that fill no register block go one at a time.
    fn tile_instructions(&self, kernel: usize, shape: Shape, tile: Extent) -> Instructions {
        let filled = |axis: Axis| 1.0 - tile[axis] % shape.unroll[axis] as f64 / tile[axis];
        let (in_blocks, of_blocks) = (filled(Axis::Z) * filled(Axis::Y), self.instructions(kernel, shape, tile));
        if in_blocks == 1.0 {
            return of_blocks;
        }
        let single = self.instructions(kernel, Shape { unroll: [1; AXES], ..shape }, tile);
        of_blocks.scaled(in_blocks) + single.scaled(1.0 - in_blocks)
    }

    fn demand(&self, kernel: usize, plan: &Plan, geometry: &Geometry, outer: &[Level]) -> Demand {
        let (model, shape) = (&self.kernels[kernel], self.shape(kernel, plan));
        let region = self.schedule.kernels[kernel].region.extent();
        let tile: Extent = by_axis(|axis| geometry.tile[axis].min(region[axis] as f64).max(1.0));
        // The kernels share what the whole step loads, by the arrays that each touches.
        let share = model.arrays * self.schedule.grid.volume() / self.touched.max(f64::MIN_POSITIVE);
        let outer =
            outer.iter().map(|level| Level { loaded: level.loaded * share, evicted: level.evicted * share, ..*level });
        let width = geometry.strip.min(tile[X]);
        let inner = model.footprint.levels(shape.unroll, width, tile, plan.streaming);
        let [strip, row] = [width, tile[X]].map(|points| (points / unit(self.program.precision)).ceil());
        // One row leads into the next, unless it is cut or a register block takes several.
        let rows_join = geometry.tile[X] >= geometry.part[X] && shape.unroll[1] == 1;
        let runs = match self.program.grid.first_axis() {
            // What an outer cache fetches beyond a strip's end serves the next strip.
            _ if strip < row => [strip, if plan.prefetch { row } else { (strip * row).sqrt() }],
            Axis::Z if rows_join => [row * tile[1]; 2],
            first_axis if rows_join || first_axis == X => [f64::INFINITY; 2],
            _ => [row; 2],
        };
        Demand {
            instructions: self.tile_instructions(kernel, shape, [tile[0], tile[1], width]),
            simd_bits: plan.simd_bits,
            precision: self.program.precision,
            levels: inner.into_iter().chain(outer).collect(),
            streamed: if plan.streaming { model.footprint.outputs } else { 0.0 },
            block_rows: (shape.unroll[0] * shape.unroll[1]) as f64,
            runs,
            prefetch: shape.prefetch,
            steps: geometry.fused_steps.max(1.0),
            sharing: self.sharing(plan),
            units: self.units(kernel, plan, geometry),
        }
    }

    /// One for each kernel.
    pub fn demands(&self, plan: &Plan) -> Vec<Demand> {
        let geometry = self.geometry(plan);
        let outer = self.outer_levels(plan, &geometry);
        (0..self.kernels.len()).map(|kernel| self.demand(kernel, plan, &geometry, &outer)).collect()
    }

    /// The units of a kernel that the busiest thread does in a step, halos included.
    fn units(&self, kernel: usize, plan: &Plan, geometry: &Geometry) -> f64 {
        let turns = (plan.split.iter().product::<i64>() as usize).div_ceil(plan.workers.min(self.machine.cores)) as f64;
        let redundant =
            |axis: Axis| (plan.rank_grid[axis] - 1).min(2) as f64 * self.halo[axis] * (geometry.steps - 1.0) / 2.0;
        let task: Extent = by_axis(|axis| geometry.task[axis] * (1.0 + redundant(axis) / geometry.part[axis]));
        self.kernels[kernel].points / unit(self.program.precision) * turns * volume(task) / self.schedule.grid.volume()
    }

    fn shape(&self, kernel: usize, plan: &Plan) -> Shape {
        plan.shape_of(&self.schedule.kernels[kernel], self.schedule, self.program.precision)
    }

    /// The cycles of a step, quickly, for ranking plans.
    pub fn estimate(&self, plan: &Plan) -> f64 {
        let geometry = self.geometry(plan);
        let outer = self.outer_levels(plan, &geometry);
        let cycles =
            |&kernel: &usize| self.demand(kernel, plan, &geometry, &outer).cycles(self.machine, &self.supposed);
        self.heaviest.iter().map(cycles).sum::<f64>() / self.ranked_share + Overheads::of(self, plan, &geometry).total()
    }

    /// With `by_layers`, the traffic is that of the layer conditions alone, as in the paper.
    pub fn predict(&self, plan: &Plan, by_layers: bool) -> Prediction {
        let (machine, precision, sharing) = (self.machine, self.program.precision, self.sharing(plan));
        let geometry = self.geometry(plan);
        let outer = self.outer_levels(plan, &geometry);
        let mut roofline = 0.0;
        let mut analyze = |index: usize| {
            let (kernel, shape) = (&self.schedule.kernels[index], self.shape(index, plan));
            let arrays = arrays_of(kernel, self.schedule, precision, shape.streaming);
            let halo = |axis: Axis| {
                let along = || arrays.iter().flat_map(|array| &array.offsets).map(|offset| offset[axis]);
                along().max().unwrap_or(0) - along().min().unwrap_or(0)
            };
            let is_cut = |axis: Axis| geometry.tile[axis] < geometry.task[axis];
            let extents = by_axis(|axis| {
                if is_cut(axis) { geometry.tile[axis] as i64 + halo(axis) } else { geometry.part[axis] as i64 }
            });
            let demand = self.demand(index, plan, &geometry, &outer);
            let flow = match by_layers {
                true => {
                    let mean = layers::traffic(&arrays, extents, precision, machine, sharing, PHI);
                    Flow { first: mean.clone(), mean }
                }
                false => demand.flow(machine),
            };
            let counts = self.counts(index, shape);
            let instructions =
                counts.main.scaled(unit(precision) / (shape.lanes * shape.unroll.iter().product::<i64>()) as f64);
            let core = self.supposed.in_core(&instructions, machine, plan.simd_bits, precision);
            let ecm = self.supposed.ecm(core, &flow.mean, machine);
            let cycles = demand.cycles_with(&flow, machine, &self.supposed);
            roofline += ecm.roofline_cycles_on(sharing, machine) * demand.units;
            SweepAnalysis {
                label: kernel.label.clone(),
                ecm,
                instructions,
                traffic: flow.mean,
                unroll: shape.unroll,
                spills: counts.spills,
                arrays,
                extents,
                flops: kernel.body.flops() as f64,
                points: self.kernels[index].points,
                seconds_per_step: machine.seconds(cycles),
            }
        };
        let sweeps: Vec<_> = (0..self.kernels.len()).map(&mut analyze).collect();
        let overheads = Overheads::of(self, plan, &geometry);
        let in_kernels: f64 = sweeps.iter().map(|sweep| sweep.seconds_per_step).sum();
        let (worst_overhead, its_cycles) = overheads.largest();
        let slowest = sweeps.iter().max_by(|a, b| a.seconds_per_step.total_cmp(&b.seconds_per_step));
        let bottleneck = match slowest.filter(|_| in_kernels > machine.seconds(its_cycles)) {
            Some(sweep) => sweep.ecm.bottleneck(sharing, machine),
            None => worst_overhead,
        };
        let seconds_per_step = in_kernels + machine.seconds(overheads.total());
        Prediction {
            seconds_per_step,
            bottleneck,
            sweeps,
            overheads,
            roofline_seconds_per_step: machine.seconds(roofline),
            sharing,
            by_layers,
        }
    }
}
