//! What the busiest thread does of one ordered loop nest.

use crate::machine::unit;
use crate::model::geometry::{Extent, Geometry, volume};
use crate::model::segment::Model;
use crate::plan::Plan;
use crate::region::{Region, by_axis};
use crate::traversal::wavefront::{
    Decomposition, NestSharing, OrderedNest, Owners, Pipeline, SlabSize,
};

pub(super) struct NestShare {
    /// The part of this rank's points that lies on the critical path: 1 if one thread does all.
    pub fraction: f64,
    /// The box that the thread takes through the nest at one time.
    pub extent: Extent,
    /// The times in a pass that it waits for another thread.
    pub waits: f64,
    /// `None` if the nest runs on the fields themselves.
    pub slab: Option<SlabSize>,
}

impl NestShare {
    pub fn new(
        nest: &OrderedNest,
        decomposition: &Decomposition,
        model: &Model,
        plan: &Plan,
        geometry: &Geometry,
    ) -> NestShare {
        let workers = plan.workers.min(model.machine.cores) as f64;
        let hull = nest.hull.extent();
        let within = |outer: Extent| by_axis(|axis| outer[axis].min(hull[axis] as f64));
        let whole = within(geometry.part);
        let tasks = (plan.tasks() as f64 / workers).ceil();
        let in_its_tasks = tasks * volume(geometry.task) / volume(geometry.part);
        let slab = decomposition.slab_size(nest);
        match decomposition.sharing(nest) {
            NestSharing::Columns => NestShare {
                fraction: in_its_tasks,
                extent: within(geometry.tile),
                waits: 0.0,
                slab,
            },
            NestSharing::Alone => NestShare {
                fraction: 1.0,
                extent: whole,
                waits: 1.0,
                slab,
            },
            NestSharing::Planes => {
                let planes: f64 = nest.axes.iter().map(|way| whole[way.axis]).product();
                NestShare {
                    fraction: in_its_tasks,
                    extent: within(geometry.task),
                    waits: planes * nest.sweeps.len() as f64,
                    slab,
                }
            }
            NestSharing::Pipelined => {
                let region = Region::of_size(whole.map(|n| n as i64));
                let pipeline = decomposition.pipeline(nest, &region);
                NestShare {
                    fraction: critical_fraction(&pipeline, workers),
                    extent: whole,
                    // In each front it waits for the neighbour on either side.
                    waits: 2.0 * pipeline.fronts as f64,
                    slab,
                }
            }
        }
    }

    /// One plane of the thread's box: the points that depend on none of each other.
    pub fn plane(&self, nest: &OrderedNest) -> Extent {
        let mut plane = self.extent;
        for direction in &nest.axes {
            plane[direction.axis] = 1.0;
        }
        plane
    }

    /// The thread's units of work that has so many `points` on all ranks together.
    pub fn units(&self, points: f64, model: &Model, geometry: &Geometry) -> f64 {
        self.fraction * points / unit(model.schedule.precision) * volume(geometry.part)
            / model.schedule.grid.volume()
    }
}

/// The jobs on the critical path of a pipeline, over all its jobs.
///
/// A front starts when the first worker has done its jobs of the front before, and when that front is `lead` jobs
/// ahead. The last front then runs to its end. With 100 fronts of 8 jobs, 4 workers and a lead of 1, fronts start 2
/// jobs apart, so the path has 2 * 99 + 8 = 206 of the 800.
fn critical_fraction(pipeline: &Pipeline, workers: f64) -> f64 {
    let fronts = pipeline.fronts as f64;
    let jobs = pipeline.jobs as f64;
    if pipeline.owners == Owners::OfFronts {
        let stagger = (pipeline.lead as f64 + 1.0).min(jobs);
        // Either the last front's worker never rests, or every front follows closely on the one before.
        let by_workers = (fronts / workers).ceil() * jobs + (fronts - 1.0) % workers * stagger;
        let by_fronts = (fronts - 1.0) * stagger + jobs;
        return by_workers.max(by_fronts) / (fronts * jobs);
    }
    let of_a_worker = (jobs / workers).ceil();
    let between_fronts = of_a_worker.max(pipeline.lead as f64 + 1.0).min(jobs);
    (between_fronts * (fronts - 1.0) + jobs) / (fronts * jobs)
}
