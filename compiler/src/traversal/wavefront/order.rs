//! Which worker does which box, and when.

use cranelift_entity::{EntityRef, PrimaryMap};

use super::decomposition::{Decomposition, NestSharing, Pipeline};
use super::nest::{OrderedNest, ordered_nests};
use super::slab::{Slab, SlabTile};
use super::tiles::{SlabTiles, nth_slice};
use crate::layout::Layout;
use crate::machine::line_points;
use crate::plan::Plan;
use crate::program::Direction;
use crate::region::{Axis, Point, Region, X, Y, Z, by_axis};
use crate::schedule::{Schedule, Slot, SweepId};
use crate::traversal::piece::Piece;

/// What carries out one worker's part of a wavefront traversal.
pub trait WavefrontVisitor {
    /// The next column lies so far from the first of its part. Until this is called, that is 0. See
    /// [`Wavefront::reuses_memory`].
    fn start_column(&mut self, shift: Point);
    /// Runs a sweep on the fields. The planes and rows of `region` go in their kernel's order.
    fn sweep(&mut self, sweep: SweepId, region: &Region);
    /// Runs all sweeps of a nest in its slab. `next` is the worker's next tile of that nest, if that is known.
    fn slab_tile(&mut self, nest: usize, tile: &SlabTile, next: Option<&SlabTile>);
    /// Tells the others how far this worker is. The numbers rise, from 1.
    fn report(&mut self, progress: u64);
    /// Returns once another worker has reported at least so much.
    fn wait_for(&mut self, worker: usize, progress: u64);
    fn barrier(&mut self);
}

/// One rank's way through an ordered segment.
pub struct Wavefront {
    pub nests: Vec<OrderedNest>,
    /// For each nest. `None` if it runs on the fields themselves.
    pub slabs: Vec<Option<Slab>>,
    /// For each sweep, the part of its region that this rank computes.
    pub regions: Vec<Region>,
    /// Whether each column keeps its points of a slot where the first column of its part does. Such a local stays in
    /// the worker's caches.
    pub reuses_memory: PrimaryMap<Slot, bool>,
    /// Those of `regions` that have points.
    pub pieces: Vec<Piece>,
    /// The hull of `regions`.
    bounds: Region,
    /// What the plan's split makes of `bounds`. Workers take these in turn.
    parts: Vec<Region>,
    decomposition: Decomposition,
    lines: CacheLines,
}

/// Where the cache lines of a row start.
#[derive(Clone, Copy)]
struct CacheLines {
    /// The x at which one starts.
    anchor: i64,
    points: i64,
}

impl CacheLines {
    fn start_at_or_below(self, x: i64) -> i64 {
        x - (x - self.anchor).rem_euclid(self.points)
    }

    fn start_at_or_above(self, x: i64) -> i64 {
        x + (self.anchor - x).rem_euclid(self.points)
    }
}

impl Wavefront {
    /// Of the places that a rank has `owned`.
    pub fn new(plan: &Plan, schedule: &Schedule, layout: &Layout, owned: Region) -> Wavefront {
        let precision = schedule.precision;
        let mut regions = Vec::new();
        let mut pieces = Vec::new();
        let mut bounds = Region::EMPTY;
        for (id, sweep) in &schedule.sweeps {
            let region = sweep.region.intersect(&sweep.lattice.indices(&owned));
            regions.push(region);
            bounds = bounds.hull(&region);
            if !region.is_empty() {
                pieces.push(Piece::plain(id, sweep.lattice.places(&region)));
            }
        }
        let coupling = schedule.coupling(0..schedule.sweeps.len());
        let decomposition = Decomposition::new(plan, coupling, bounds.extent(), precision);
        let nests = ordered_nests(schedule);
        let slab = |nest| Slab::new(plan, &decomposition, schedule, precision, nest);
        let slabs = nests.iter().map(slab).collect();
        let lines = CacheLines {
            anchor: layout.anchor[X],
            points: line_points(precision),
        };
        let slots = schedule.buffers.keys();
        Wavefront {
            nests,
            slabs,
            regions,
            reuses_memory: slots.map(|slot| schedule.stays_in_place(slot)).collect(),
            pieces,
            bounds,
            parts: parts(&bounds, decomposition.split, lines),
            decomposition,
            lines,
        }
    }

    /// Takes a visitor through the part of one of `workers`.
    pub fn visit(&self, worker: usize, workers: usize, visitor: &mut impl WavefrontVisitor) {
        let mut member = TeamMember {
            wavefront: self,
            visitor,
            worker,
            workers,
            earlier_jobs: 0,
        };
        if self.decomposition.has_columns {
            // Within its columns a worker is a team of one.
            member.worker = 0;
            member.workers = 1;
            for part in self.parts_of(worker, workers) {
                member.columns(part);
            }
            return;
        }
        for (index, nest) in self.nests.iter().enumerate() {
            let region = self.bounds.intersect(&nest.hull);
            match self.decomposition.sharing(nest) {
                NestSharing::Planes => member.shared_planes(nest, &nest.axes, region),
                NestSharing::Alone if worker == 0 => member.planes(nest, &nest.axes, region),
                NestSharing::Alone => {}
                NestSharing::Pipelined | NestSharing::Columns => member.nest(index, &self.bounds),
            }
            member.visitor.barrier();
        }
    }

    fn parts_of(&self, worker: usize, workers: usize) -> impl Iterator<Item = &Region> {
        self.parts.iter().skip(worker).step_by(workers)
    }
}

/// Cuts a box evenly into so many parts on each axis, and leaves out the empty ones. Rows are cut where a cache line
/// starts.
fn parts(bounds: &Region, split: Point, lines: CacheLines) -> Vec<Region> {
    let cut = |axis: Axis, number: i64| {
        let even = bounds.lo[axis] + bounds.extent()[axis] * number / split[axis];
        if axis == X && number < split[X] {
            lines.start_at_or_below(even).max(bounds.lo[X])
        } else {
            even
        }
    };
    let mut parts = Vec::new();
    for [z, y, _] in Region::of_size(split).rows() {
        for x in 0..split[X] {
            let number = [z, y, x];
            let part = Region {
                lo: by_axis(|axis| cut(axis, number[axis])),
                hi: by_axis(|axis| cut(axis, number[axis] + 1)),
            };
            if !part.is_empty() {
                parts.push(part);
            }
        }
    }
    parts
}

/// One of the workers that go through a box together.
struct TeamMember<'a, V> {
    wavefront: &'a Wavefront,
    visitor: &'a mut V,
    /// Its index among the team's `workers`.
    worker: usize,
    workers: usize,
    /// The jobs of all pipelines so far. Progress counts on from there, so that no counter is ever reset.
    earlier_jobs: u64,
}

impl<V: WavefrontVisitor> TeamMember<'_, V> {
    /// Takes each column of a part through all nests.
    fn columns(&mut self, part: &Region) {
        let wavefront = self.wavefront;
        let slices = |axis: Axis, region| {
            Direction::rising(axis).slices(region, wavefront.decomposition.column[axis])
        };
        let first_line = wavefront.lines.start_at_or_above(part.lo[X]);
        let mut aligned = *part;
        aligned.lo[X] = first_line.min(part.hi[X] - 1);
        for planes in slices(Z, aligned) {
            for rows in slices(Y, planes) {
                for mut column in slices(X, rows) {
                    let shift = by_axis(|axis| column.lo[axis] - aligned.lo[axis]);
                    self.visitor.start_column(shift);
                    // The first column of a row also takes the points before its first whole cache line.
                    if shift[X] == 0 {
                        column.lo[X] = part.lo[X];
                    }
                    for nest in 0..wavefront.nests.len() {
                        self.nest(nest, &column);
                    }
                }
            }
        }
    }

    /// Runs a nest on a column, as a pipeline if the team has several workers.
    fn nest(&mut self, index: usize, column: &Region) {
        let nest = &self.wavefront.nests[index];
        let region = column.intersect(&nest.hull);
        if region.is_empty() {
            return;
        }
        match (&self.wavefront.slabs[index], &nest.axes[..]) {
            (Some(slab), _) => self.slab_tiles(index, slab, region),
            (None, &[outer, inner]) if self.workers > 1 => {
                self.pipelined_rows(nest, outer, inner, region)
            }
            (None, axes) => self.planes(nest, axes, region),
        }
    }

    /// Goes through the planes of `axes`, the first outermost, and runs all the nest's sweeps on each.
    fn planes(&mut self, nest: &OrderedNest, axes: &[Direction], region: Region) {
        let left_to_the_kernel = usize::from(nest.takes_planes_at_once);
        if axes.len() > left_to_the_kernel {
            for plane in axes[0].slices(region, 1) {
                self.planes(nest, &axes[1..], plane);
            }
        } else {
            for sweep in nest.sweep_ids() {
                self.sweep(sweep, &region);
            }
        }
    }

    /// The same where the team shares every plane.
    fn shared_planes(&mut self, nest: &OrderedNest, axes: &[Direction], region: Region) {
        if let [first, rest @ ..] = axes {
            for plane in first.slices(region, 1) {
                self.shared_planes(nest, rest, plane);
            }
            return;
        }
        for sweep in nest.sweep_ids() {
            for part in self.wavefront.parts_of(self.worker, self.workers) {
                self.sweep(sweep, &part.intersect(&region));
            }
            self.visitor.barrier();
        }
    }

    #[inline]
    fn sweep(&mut self, sweep: SweepId, region: &Region) {
        let region = region.intersect(&self.wavefront.regions[sweep.index()]);
        if !region.is_empty() {
            self.visitor.sweep(sweep, &region);
        }
    }

    /// A front is a plane of `outer`, and a job is some of its rows.
    fn pipelined_rows(
        &mut self,
        nest: &OrderedNest,
        outer: Direction,
        inner: Direction,
        region: Region,
    ) {
        let decomposition = &self.wavefront.decomposition;
        let rows = decomposition.rows_of_a_job(inner, &region);
        self.pipeline(
            decomposition.pipeline(nest, &region),
            |member, front, job| {
                let plane = nth_slice(outer, region, 1, front);
                member.planes(nest, &[inner], nth_slice(inner, plane, rows, job));
            },
        );
    }

    fn slab_tiles(&mut self, nest: usize, slab: &Slab, region: Region) {
        let wavefront = self.wavefront;
        let tiles = SlabTiles::new(slab, region);
        let pipeline = wavefront
            .decomposition
            .pipeline(&wavefront.nests[nest], &region);
        // The same tiles as below, but one ahead.
        let mut next_tiles = pipeline
            .jobs_of(self.worker, self.workers)
            .flat_map(|(front, job)| tiles.of_job(front, job))
            .skip(1);
        self.pipeline(pipeline, |member, front, job| {
            for tile in tiles.of_job(front, job) {
                let next = next_tiles.next();
                member.visitor.slab_tile(nest, &tile, next.as_ref());
            }
        });
    }

    /// Calls `run` with the front and the number of each of this worker's jobs, once the two that it needs are done.
    fn pipeline(&mut self, pipeline: Pipeline, mut run: impl FnMut(&mut Self, i64, i64)) {
        let Pipeline { fronts, jobs, .. } = pipeline;
        for (front, job) in pipeline.jobs_of(self.worker, self.workers) {
            if job > 0 {
                self.wait_for_job(&pipeline, front, job - 1);
            }
            if front > 0 {
                self.wait_for_job(&pipeline, front - 1, (job + pipeline.lead).min(jobs - 1));
            }
            run(self, front, job);
            if self.workers > 1 {
                let progress = self.progress_after(&pipeline, front, job);
                self.visitor.report(progress);
            }
        }
        self.earlier_jobs += (fronts * jobs) as u64;
    }

    fn wait_for_job(&mut self, pipeline: &Pipeline, front: i64, job: i64) {
        let owner = pipeline.owner(front, job, self.workers);
        if owner != self.worker {
            let progress = self.progress_after(pipeline, front, job);
            self.visitor.wait_for(owner, progress);
        }
    }

    fn progress_after(&self, pipeline: &Pipeline, front: i64, job: i64) -> u64 {
        self.earlier_jobs + (front * pipeline.jobs + job) as u64 + 1
    }
}
