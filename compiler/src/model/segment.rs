//! What is known of a segment before any plan.

use std::rc::Rc;

use cranelift_entity::PrimaryMap;

use super::geometry::Extent;
use super::kernel::{CountedBodies, KernelModel};
use super::nests::WavefrontModel;
use super::pass_span::pass_span;
use super::rate::Rate;
use super::what_if::Supposed;
use super::working_set::WorkingSet;
use crate::layout::Layout;
use crate::machine::{Bytes, Lines, Machine};
use crate::plan::Plan;
use crate::plan::ranks::Halos;
use crate::program::Program;
use crate::region::{Axis, Point, Region, X, by_axis};
use crate::schedule::{Producer, RingBuffer, Schedule, SweepId, Work};
use crate::traversal::time_tiled::SkewGrowth;

/// While plans are ranked, only so many kernels, the heaviest, are modelled.
const RANKED_KERNELS: usize = 12;
/// Nor is one that has less than this part of the heaviest one's work.
const LEAST_RANKED_WEIGHT: f64 = 0.04;

/// What all segments of a step have in common.
pub(super) struct StepModel<'a> {
    pub program: &'a Program,
    pub machine: &'a Machine,
    pub ranks_per_node: usize,
    pub layouts: Rc<[Layout]>,
    pub bodies: CountedBodies,
    /// For each point set, the hull of its corners.
    pub hulls: Vec<Region>,
    /// For each point set, the number of its corners.
    pub corners: Rc<[f64]>,
    /// The computed tables, until the first segment that runs takes them.
    pub tables: Vec<Rate>,
}

/// What is known of a segment's [traversal](crate::traversal) before any plan.
pub enum TraversalModel {
    TimeTiled(SkewGrowth),
    Wavefront(WavefrontModel),
}

/// The model of one segment.
pub struct Model<'a> {
    pub program: &'a Program,
    pub schedule: &'a Schedule,
    pub machine: &'a Machine,
    pub traversal: TraversalModel,
    /// How deep one pass reads into another rank's part.
    pub halo: Extent,
    pub working_set: WorkingSet,
    pub supposed: Supposed,
    /// For each sweep, whether it still runs once the edges have settled.
    pub(super) persists: PrimaryMap<SweepId, bool>,
    /// For each point set, the number of its corners.
    pub(super) corners: Rc<[f64]>,
    /// The computed tables, for a pass. One segment of a step bears them all.
    pub(super) tables: Vec<Rate>,
    /// See [`pass_span`].
    pub(super) pass_span: Extent,
    /// Each with its largest chunk. They take room in a cache, but never come from memory.
    pub(super) ring_buffers: Vec<(RingBuffer, Point)>,
    pub(super) kernels: Vec<KernelModel<'a>>,
    /// The points of all kernels, times the arrays of each.
    pub(super) touched: f64,
    /// The part of all work that the ranked kernels do.
    pub(super) ranked_share: f64,
    /// The indices of the kernels by which plans are ranked, the heaviest first.
    ranked: Vec<usize>,
    ranks_per_node: usize,
}

impl<'a> Model<'a> {
    pub(super) fn new(
        step: &mut StepModel<'a>,
        schedule: &'a Schedule,
        working_set: WorkingSet,
    ) -> Model<'a> {
        let kernels = KernelModel::all(
            step.program,
            schedule,
            &step.layouts,
            step.machine,
            &mut step.bodies,
        );
        let (ranked, ranked_share) = ranked_kernels(&kernels);
        let mut tables = Vec::new();
        let passes = schedule.passes.assumed_in_a_step;
        if passes > 0.0 {
            tables.extend(step.tables.drain(..).map(|rate| rate.divided_by(passes)));
        }
        let traversal = if schedule.is_ordered() {
            TraversalModel::Wavefront(WavefrontModel::new(schedule, step.machine))
        } else {
            TraversalModel::TimeTiled(SkewGrowth::of(schedule, schedule.precision))
        };
        let halo = Halos::of(schedule, 1).deepest();
        let axes = step.program.grid.has_axes();
        let touched = kernels
            .iter()
            .map(|kernel| kernel.arrays * kernel.points)
            .sum();
        Model {
            program: step.program,
            schedule,
            machine: step.machine,
            traversal,
            halo: by_axis(|axis| halo.below[axis].max(halo.above[axis]) as f64),
            working_set,
            supposed: Supposed::default(),
            persists: schedule.lasting_sweeps(&step.hulls),
            corners: step.corners.clone(),
            tables,
            pass_span: pass_span(schedule, axes, schedule.precision),
            ring_buffers: ring_buffers(schedule),
            kernels,
            touched,
            ranked_share,
            ranked,
            ranks_per_node: step.ranks_per_node.max(1),
        }
    }

    /// The threads that share one machine's caches and memory.
    pub fn sharing(&self, plan: &Plan) -> usize {
        let threads = plan.workers * self.ranks_per_node.min(plan.ranks());
        threads.min(self.machine.cores).max(1)
    }

    /// Whether a kernel that matters writes a buffer without reading it, as streaming stores need.
    pub fn has_pure_outputs(&self) -> bool {
        let mut consumers = self.heaviest().filter(|model| !model.is_producer());
        consumers.any(|model| model.footprint.outputs > Lines::ZERO)
    }

    pub fn is_whole_step(&self) -> bool {
        self.working_set.of_its_loop.is_none()
    }

    pub(super) fn element_size(&self) -> Bytes {
        Bytes(self.schedule.precision.bytes() as f64)
    }

    /// What one pass touches of a box of `points`.
    pub fn touched_bytes(&self, points: f64) -> Bytes {
        self.working_set.of_a_pass * points * self.element_size()
    }

    /// What the segment and the others of its loop keep of a box of `points`.
    pub fn resident_bytes(&self, points: f64) -> Bytes {
        let buffers = self
            .working_set
            .of_its_loop
            .unwrap_or(self.working_set.of_a_pass);
        buffers * points * self.element_size()
    }

    /// What the ring buffers hold while a box of this extent goes through so many passes.
    pub(super) fn ring_bytes(&self, extent: Extent, passes: f64) -> Bytes {
        let mut points = 0.0;
        for (ring_buffer, chunk) in &self.ring_buffers {
            // Each column of each pass has those that last, and all share the others.
            let mut held = if ring_buffer.lasts { passes } else { 1.0 };
            for axis in Axis::all() {
                let is_one_chunk = !ring_buffer.lasts || ring_buffer.rolls == Some(axis);
                let most = if is_one_chunk {
                    chunk[axis] as f64
                } else {
                    f64::INFINITY
                };
                held *= extent[axis].min(most) + ring_buffer.margin[axis] as f64;
            }
            points += held;
        }
        points * self.element_size()
    }

    /// What one pass must keep in a cache for each point of a cut across the outermost axis, to load every line once.
    pub fn bytes_in_depth(&self) -> Bytes {
        let axis = self.program.grid.first_axis();
        let mut layers = self.working_set.of_a_pass * (1.0 + self.pass_span[axis]);
        if axis != X {
            for (ring_buffer, _) in &self.ring_buffers {
                layers += 1.0 + ring_buffer.margin[axis] as f64;
            }
        }
        layers * self.element_size()
    }

    /// Whether a thread's `points` stay in the caches of its own core, so that another thread has to fetch them there.
    pub fn stays_in_core(&self, points: f64) -> bool {
        let l2 = self.machine.share(self.machine.private_cache(), 1);
        self.resident_bytes(points) <= self.machine.fitted.stays_in_core * l2
    }

    /// The kernels by which plans are ranked, the heaviest first.
    pub(super) fn heaviest(&self) -> impl Iterator<Item = &KernelModel<'a>> {
        self.ranked.iter().map(|&index| &self.kernels[index])
    }
}

/// Those of the kernels that are no rims, each with its largest chunk.
fn ring_buffers(schedule: &Schedule) -> Vec<(RingBuffer, Point)> {
    let mut ring_buffers = Vec::new();
    // A kernel between records has no sweep, and shares the ring buffers of the one that has.
    let feeds = schedule
        .sweeps
        .values()
        .filter_map(|sweep| match sweep.work {
            Work::Compute(kernel) => schedule.kernels[kernel].feed.as_ref(),
            _ => None,
        });
    for feed in feeds.filter(|feed| feed.lasts) {
        for slot in feed.producers.iter().flat_map(Producer::results) {
            let ring_buffer = schedule.buffers[slot].ring_buffer;
            ring_buffers.extend(ring_buffer.map(|ring_buffer| (ring_buffer, feed.largest_chunk)));
        }
    }
    ring_buffers
}

/// The indices of the kernels that are worth modelling for each plan, and the part of all work that they do.
fn ranked_kernels(kernels: &[KernelModel]) -> (Vec<usize>, f64) {
    let weight = |&index: &usize| kernels[index].weight();
    let mut ranked: Vec<usize> = (0..kernels.len()).collect();
    ranked.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
    let all: f64 = ranked.iter().map(weight).sum();
    let least = LEAST_RANKED_WEIGHT * ranked.first().map_or(0.0, weight);
    ranked.truncate(RANKED_KERNELS);
    ranked.retain(|index| weight(index) >= least);
    let kept: f64 = ranked.iter().map(weight).sum();
    (ranked, if all > 0.0 { kept / all } else { 1.0 })
}
