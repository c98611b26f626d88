//! Which worker does which box, and when.

use cranelift_entity::EntityRef;

use super::course::{Course, Front, Sharing, ceiling};
use super::legs::{Leg, legs};
use super::slab::{Slab, Tile};
use crate::layout::Layout;
use crate::machine::line_points;
use crate::plan::Plan;
use crate::program::Direction;
use crate::region::{AXES, Axis, Point, Region, X, Y, Z, by_axis};
use crate::schedule::{Schedule, SweepId};

/// What carries out a worker's part of a march.
pub trait Marcher {
    /// The next column lies so far from the worker's first, whose place its private slots may take again.
    fn column(&mut self, moved: Point);
    /// The planes and rows of `region` go in their kernel's order.
    fn sweep(&mut self, sweep: SweepId, region: &Region);
    /// Runs all sweeps of a leg in its slab.
    fn tile(&mut self, leg: usize, tile: &Tile);
    /// Tells the others how far this worker is. The numbers rise, from 1.
    fn report(&mut self, progress: u64);
    fn wait_for(&mut self, worker: usize, progress: u64);
    fn barrier(&mut self);
}

pub struct March {
    pub legs: Vec<Leg>,
    /// For each leg.
    pub slabs: Vec<Option<Slab>>,
    /// For each sweep, the part of its region that this rank computes.
    pub regions: Vec<Region>,
    /// The parts of the rank's box that the plan's split makes.
    parts: Vec<Region>,
    course: Course,
    /// Cache lines are this long, and one starts at `anchor`.
    line: i64,
    anchor: i64,
}

impl March {
    /// Of the places that a rank has `owned`.
    pub fn new(plan: &Plan, schedule: &Schedule, layout: &Layout, owned: Region) -> March {
        let regions: Vec<_> = schedule
            .sweeps
            .values()
            .map(|sweep| sweep.region.intersect(&sweep.lattice.indices(&owned)))
            .collect();
        let bounds = regions
            .iter()
            .fold(Region::EMPTY, |hull, region| hull.hull(region));
        let course = Course::new(
            plan,
            schedule.coupling(0..schedule.sweeps.len()),
            bounds.extent(),
            layout.precision,
        );
        let legs = legs(schedule);
        let slabs = legs
            .iter()
            .map(|leg| Slab::new(plan, &course, schedule, layout, leg))
            .collect();
        let (line, anchor) = (line_points(layout.precision), layout.anchor[X]);
        let mut march = March {
            legs,
            slabs,
            regions,
            parts: Vec::new(),
            course,
            line,
            anchor,
        };
        march.parts = march.cut(&bounds);
        march
    }

    /// Rows are cut where a cache line starts.
    fn cut(&self, bounds: &Region) -> Vec<Region> {
        let split = self.course.split;
        let cut = |axis: Axis, number: i64| {
            let even = bounds.lo[axis] + bounds.extent()[axis] * number / split[axis];
            let aligned = even - (even - self.anchor).rem_euclid(self.line);
            if axis == X && number < split[X] {
                aligned.max(bounds.lo[X])
            } else {
                even
            }
        };
        let places = Region::of_size(split)
            .rows()
            .flat_map(|[z, y, _]| (0..split[X]).map(move |x| [z, y, x]));
        let part = |at: Point| Region {
            lo: by_axis(|a| cut(a, at[a])),
            hi: by_axis(|a| cut(a, at[a] + 1)),
        };
        places.map(part).filter(|part| !part.is_empty()).collect()
    }

    /// Does the part of one of `workers`.
    pub fn go(&self, worker: usize, workers: usize, marcher: &mut impl Marcher) {
        let mut team = Team {
            march: self,
            marcher,
            worker,
            workers,
            handed: 0,
        };
        let own = || self.parts.iter().skip(worker).step_by(workers);
        if self.course.has_columns {
            (team.worker, team.workers) = (0, 1);
            return own().for_each(|part| team.columns(part));
        }
        let all = self
            .parts
            .iter()
            .fold(Region::EMPTY, |hull, part| hull.hull(part));
        team.marcher.column([0; AXES]);
        for (index, leg) in self.legs.iter().enumerate() {
            match self.course.sharing(leg) {
                Sharing::Planes => team.shared_planes(index, &leg.axes, all.intersect(&leg.hull)),
                Sharing::Alone if worker == 0 => {
                    team.planes(index, &leg.axes, all.intersect(&leg.hull))
                }
                Sharing::Alone => {}
                Sharing::Wavefront | Sharing::Columns => team.leg(index, &all),
            }
            team.marcher.barrier();
        }
    }
}

/// One of the workers that share a column.
struct Team<'a, M> {
    march: &'a March,
    marcher: &'a mut M,
    worker: usize,
    workers: usize,
    /// The progress at the end of the last wavefront.
    handed: u64,
}

impl<M: Marcher> Team<'_, M> {
    fn columns(&mut self, part: &Region) {
        let (extents, mut even) = (self.march.course.column, *part);
        // The first column of a row also takes the points before its first whole cache line.
        even.lo[X] = (part.lo[X] + (self.march.anchor - part.lo[X]).rem_euclid(self.march.line))
            .min(part.hi[X] - 1);
        let slices =
            move |axis: Axis, region| Direction::rising(axis).slices(region, extents[axis]);
        for mut column in slices(Z, even)
            .flat_map(|own| slices(Y, own))
            .flat_map(|own| slices(X, own))
        {
            self.marcher
                .column(by_axis(|axis| column.lo[axis] - even.lo[axis]));
            if column.lo[X] == even.lo[X] {
                column.lo[X] = part.lo[X];
            }
            (0..self.march.legs.len()).for_each(|leg| self.leg(leg, &column));
        }
    }

    fn leg(&mut self, index: usize, column: &Region) {
        let leg = &self.march.legs[index];
        let region = column.intersect(&leg.hull);
        match (&self.march.slabs[index], &leg.axes[..]) {
            _ if region.is_empty() => {}
            (Some(slab), _) => self.tiles(index, slab, region),
            (None, &[outer, inner]) if self.workers > 1 => {
                let (rows, front) = (
                    self.march.course.handed_rows(inner, &region),
                    self.march.course.front(leg, &region),
                );
                let Front {
                    lines: planes,
                    pieces,
                    ..
                } = front;
                self.wavefront(front, |team, plane, piece| {
                    let plane = outer.slice(region, 1, outer.nth(&(0..planes), plane));
                    team.planes(
                        index,
                        &[inner],
                        inner.slice(plane, rows, inner.nth(&(0..pieces), piece)),
                    );
                });
            }
            (None, axes) => self.planes(index, axes, region),
        }
    }

    fn planes(&mut self, leg: usize, axes: &[Direction], region: Region) {
        match axes {
            [first, rest @ ..]
                if !rest.is_empty() || !self.march.legs[leg].takes_planes_at_once =>
            {
                first
                    .slices(region, 1)
                    .for_each(|plane| self.planes(leg, rest, plane));
            }
            _ => self.march.legs[leg]
                .sweeps
                .clone()
                .for_each(|sweep| self.sweep(sweep, &region)),
        }
    }

    fn shared_planes(&mut self, leg: usize, axes: &[Direction], region: Region) {
        if let [first, rest @ ..] = axes {
            return first
                .slices(region, 1)
                .for_each(|plane| self.shared_planes(leg, rest, plane));
        }
        for sweep in self.march.legs[leg].sweeps.clone() {
            let own = self
                .march
                .parts
                .iter()
                .skip(self.worker)
                .step_by(self.workers);
            own.for_each(|part| self.sweep(sweep, &part.intersect(&region)));
            self.marcher.barrier();
        }
    }

    #[inline]
    fn sweep(&mut self, sweep: usize, region: &Region) {
        let region = region.intersect(&self.march.regions[sweep]);
        if !region.is_empty() {
            self.marcher.sweep(SweepId::new(sweep), &region);
        }
    }

    fn tiles(&mut self, leg: usize, slab: &Slab, region: Region) {
        let (slant, steps) = (slab.slant, slab.steps_of(&region));
        let (planes, bands) = (
            slant.outer.count(&region, 1),
            slant.lanes.count(&region, slab.band),
        );
        let chunks = ceiling(steps.end - steps.start, slab.chunk);
        let tile = |plane, band, chunk| {
            let plane = slant
                .outer
                .slice(region, 1, slant.outer.nth(&(0..planes), plane));
            let first = steps.start + slab.chunk * slant.steps.nth(&(0..chunks), chunk);
            let band = slant
                .lanes
                .slice(plane, slab.band, slant.lanes.nth(&(0..bands), band));
            Tile {
                band,
                steps: first..steps.end.min(first + slab.chunk),
            }
        };
        self.wavefront(
            self.march.course.front(&self.march.legs[leg], &region),
            |team, line, piece| match planes {
                1 => team.marcher.tile(leg, &tile(0, line, piece)),
                _ => {
                    (0..chunks).for_each(|chunk| team.marcher.tile(leg, &tile(line, piece, chunk)))
                }
            },
        );
    }

    /// Each worker has the same pieces of every line, and so keeps their points in its caches.
    fn wavefront(&mut self, front: Front, mut visit: impl FnMut(&mut Self, i64, i64)) {
        let (
            Front {
                lines,
                pieces,
                lead,
                descends,
            },
            first,
        ) = (front, self.handed);
        let (worker, workers) = (self.worker, self.workers as i64);
        let owner = |piece: i64| {
            (if descends { pieces - 1 - piece } else { piece } * workers / pieces) as usize
        };
        let progress = |line: i64, piece: i64| first + (line * pieces + piece) as u64 + 1;
        let of_line = |line| {
            (0..pieces)
                .filter(|&piece| owner(piece) == worker)
                .map(move |piece| (line, piece))
        };
        for (line, piece) in (0..lines).flat_map(of_line) {
            for (line, piece) in [
                (line, piece - 1),
                (line - 1, (piece + lead).min(pieces - 1)),
            ] {
                if line >= 0 && piece >= 0 && owner(piece) != worker {
                    self.marcher.wait_for(owner(piece), progress(line, piece));
                }
            }
            visit(self, line, piece);
            if workers > 1 {
                self.marcher.report(progress(line, piece));
            }
        }
        self.handed += (lines * pieces) as u64;
    }
}
