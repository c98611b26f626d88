//! What is known of a segment before any plan.

use std::rc::Rc;

use cranelift_entity::PrimaryMap;

use super::footprint::Extent;
use super::kernel::{Bodies, KernelModel};
use super::nests::WavefrontModel;
use super::rate::Rate;
use super::what_if::Supposed;
use crate::layout::Layout;
use crate::machine::Machine;
use crate::plan::Plan;
use crate::plan::ranks::Halos;
use crate::program::Program;
use crate::region::{Region, by_axis};
use crate::schedule::{Schedule, SweepId};
use crate::traversal::time_tiled::SkewGrowth;

/// While plans are ranked, only so many kernels, the heaviest, are modelled.
const RANKED_KERNELS: usize = 12;
/// Nor is one that has less than this part of the heaviest one's work.
const LEAST_RANKED_WEIGHT: f64 = 0.04;

/// What all segments of a step have in common.
pub(super) struct Shared<'a> {
    pub program: &'a Program,
    pub machine: &'a Machine,
    pub ranks_per_node: usize,
    pub layouts: Rc<[Layout]>,
    pub bodies: Bodies,
    /// For each point set, the hull of its corners and their number.
    pub hulls: Vec<Region>,
    pub corners: Rc<[f64]>,
    /// Until a segment takes them.
    pub tables: Vec<Rate>,
}

/// What must stay in a cache for a segment to find its data there again, in buffers with a point at each of its places.
#[derive(Clone, Copy, Debug)]
pub struct WorkingSet {
    /// From one pass to the next in a row.
    pub own: f64,
    /// From one turn of the loop round the segment to the next. `None` if it is the whole step, and nothing comes
    /// between its passes.
    pub of_its_loop: Option<f64>,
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
    pub(super) corners: Rc<[f64]>,
    /// The tables over `t`, which one segment of a step bears.
    pub(super) tables: Vec<Rate>,
    /// The results of producers, which take room in a cache but never come from memory.
    pub(super) ring_buffers: f64,
    pub(super) kernels: Vec<KernelModel<'a>>,
    /// The points of all kernels, times the arrays of each.
    pub(super) touched: f64,
    /// The part of all work that the heaviest kernels do.
    pub(super) ranked_share: f64,
    heaviest: Vec<usize>,
    ranks_per_node: usize,
}

impl<'a> Model<'a> {
    pub(super) fn new(
        shared: &mut Shared<'a>,
        schedule: &'a Schedule,
        working_set: WorkingSet,
    ) -> Model<'a> {
        let kernels = KernelModel::all(
            schedule,
            &shared.layouts,
            shared.machine,
            &mut shared.bodies,
        );
        let weight = |&index: &usize| kernels[index].weight();
        let mut heaviest: Vec<_> = (0..kernels.len()).collect();
        heaviest.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
        let (all, most) = (
            heaviest.iter().map(weight).sum::<f64>(),
            heaviest.first().map_or(0.0, weight),
        );
        heaviest.truncate(RANKED_KERNELS);
        heaviest.retain(|index| weight(index) >= LEAST_RANKED_WEIGHT * most);
        let (halo, passes) = (
            Halos::of(schedule, 1).deepest(),
            schedule.passes.assumed_in_a_step,
        );
        let tables = if passes > 0.0 {
            std::mem::take(&mut shared.tables)
        } else {
            Vec::new()
        };
        let traversal = if schedule.is_ordered() {
            TraversalModel::Wavefront(WavefrontModel::new(schedule, shared.machine))
        } else {
            TraversalModel::TimeTiled(SkewGrowth::of(schedule, shared.program.precision))
        };
        Model {
            program: shared.program,
            schedule,
            machine: shared.machine,
            traversal,
            halo: by_axis(|axis| halo.below[axis].max(halo.above[axis]) as f64),
            working_set,
            supposed: Supposed::default(),
            persists: schedule.lasting_sweeps(&shared.hulls),
            corners: shared.corners.clone(),
            tables: tables
                .into_iter()
                .map(|rate| rate.divided_by(passes))
                .collect(),
            ring_buffers: schedule
                .buffers
                .keys()
                .filter(|&slot| schedule.is_ring_buffer(slot))
                .count() as f64,
            touched: kernels
                .iter()
                .map(|kernel| kernel.arrays * kernel.points)
                .sum(),
            ranked_share: if all > 0.0 {
                heaviest.iter().map(weight).sum::<f64>() / all
            } else {
                1.0
            },
            kernels,
            heaviest,
            ranks_per_node: shared.ranks_per_node.max(1),
        }
    }

    /// The threads that share one machine's caches and memory.
    pub fn sharing(&self, plan: &Plan) -> usize {
        (plan.workers * self.ranks_per_node.min(plan.ranks()))
            .min(self.machine.cores)
            .max(1)
    }

    pub fn is_whole_step(&self) -> bool {
        self.working_set.of_its_loop.is_none()
    }

    /// What the segment and its neighbours keep of a box of `points`.
    pub fn resident_bytes(&self, points: f64) -> f64 {
        self.working_set.of_its_loop.unwrap_or(self.working_set.own)
            * points
            * self.program.precision.bytes() as f64
    }

    /// Whether a thread's `points` stay in the caches of its own core, so that another thread has to fetch them there.
    pub fn stays_in_core(&self, points: f64) -> bool {
        self.resident_bytes(points)
            <= 2.0 * self.machine.share(self.machine.caches.len().min(2) - 1, 1)
    }

    /// The kernels by which plans are ranked, the heaviest first.
    pub(super) fn heaviest(&self) -> impl Iterator<Item = &KernelModel<'a>> {
        self.heaviest.iter().map(|&index| &self.kernels[index])
    }
}
