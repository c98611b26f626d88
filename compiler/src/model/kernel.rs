//! What one kernel touches, and the instructions that it takes in each shape.

use std::cell::RefCell;
use std::rc::Rc;

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use super::count::{Counts, count};
use super::distances::Route;
use super::ecm::Instructions;
use super::footprint::{Extent, Footprint, arrays_of};
use super::geometry::Geometry;
use super::lowering_costs::lowering_costs;
use crate::layout::Layout;
use crate::machine::{Machine, unit};
use crate::plan::Plan;
use crate::region::{AXES, Axis, Region, X, by_axis};
use crate::schedule::{Body, Feed, Kernel, Scalar, Schedule, Slot, Work, around};
use crate::vector::{RowEnds, RowShape, buffers, lower, prefetch};

/// The general instructions that move a preload's cursor on.
const PRELOAD_WORK: f64 = 4.0;

pub struct KernelModel<'a> {
    pub kernel: &'a Kernel,
    /// In its schedule.
    pub index: usize,
    pub footprint: Footprint,
    /// In a mean pass.
    pub points: f64,
    /// The arrays that it touches, each weighted by its size.
    pub arrays: f64,
    /// The extent of each sweep, with the share of passes that it runs in.
    sweeps: Vec<(Extent, f64)>,
    /// For a producer, the feed of its main reader and its reach there.
    feeds: Option<(&'a Feed, Region)>,
    schedule: &'a Schedule,
    layouts: Rc<[Layout]>,
    machine: &'a Machine,
    counts: Counted,
}

type Counted = Rc<RefCell<FxHashMap<RowShape, Counts>>>;

/// What has been counted of each body, so that the levels of a solver are counted once.
#[derive(Default)]
pub struct Bodies(FxHashMap<(Vec<Scalar>, Vec<[bool; AXES]>), Counted>);

impl Bodies {
    fn counts_of(&mut self, body: &Body, schedule: &Schedule) -> Counted {
        let slots = buffers(body);
        let numbers: FxHashMap<_, _> = slots.iter().zip((0..).map(Slot::new)).collect();
        let axes = slots
            .iter()
            .map(|&slot| schedule.buffers[slot].axes)
            .collect();
        self.0
            .entry((body.placed(|slot| numbers[&slot]).steps, axes))
            .or_default()
            .clone()
    }
}

impl<'a> KernelModel<'a> {
    /// One for each kernel.
    pub fn all(
        schedule: &'a Schedule,
        layouts: &Rc<[Layout]>,
        machine: &'a Machine,
        bodies: &mut Bodies,
    ) -> Vec<KernelModel<'a>> {
        let model = |(index, kernel): (usize, &'a Kernel)| {
            let footprint = Footprint::new(
                arrays_of(kernel, schedule, layouts[0].precision, false),
                layouts[0].precision,
            );
            let (arrays, layouts, sweeps) = (footprint.least_lines(), layouts.clone(), Vec::new());
            let counts = bodies.counts_of(&kernel.body, schedule);
            KernelModel {
                kernel,
                index,
                footprint,
                points: 0.0,
                arrays,
                sweeps,
                feeds: None,
                schedule,
                layouts,
                machine,
                counts,
            }
        };
        let mut kernels: Vec<_> = schedule.kernels.iter().enumerate().map(model).collect();
        for sweep in schedule.sweeps.values() {
            if let Work::Compute(kernel) = sweep.work {
                let producers = schedule.kernels[kernel]
                    .feed
                    .iter()
                    .flat_map(|feed| feed.producers.iter().map(move |own| (feed, own)));
                let fed = producers.map(|(feed, own)| {
                    (
                        own.kernel,
                        around(&sweep.region, &own.reach),
                        Some((feed, own.reach)),
                    )
                });
                for (kernel, region, feeds) in fed.chain([(kernel, sweep.region, None)]) {
                    let model = &mut kernels[kernel];
                    model
                        .sweeps
                        .push((region.extent().map(|n| n as f64), 1.0 / sweep.every as f64));
                    model.points += region.volume() / sweep.every as f64;
                    model.feeds = model.feeds.or(feeds);
                }
            }
        }
        kernels
    }

    /// The operations of a mean pass.
    pub fn weight(&self) -> f64 {
        self.points * self.kernel.body.steps.len() as f64
    }

    /// The box that it computes at once in a tile, and how often that makes it compute each of its points.
    pub fn boxes_in(&self, tile: Extent) -> (Extent, f64) {
        let (feed, reach) = match (self.feeds, &self.kernel.feed) {
            (Some(feeds), _) => feeds,
            (None, Some(feed)) => (feed, Region::at([0; AXES])),
            (None, None) => return (tile, 1.0),
        };
        let chunk: Extent =
            by_axis(|axis| tile[axis] / (tile[axis] / feed.chunk[axis] as f64).ceil());
        let margin = |axis: Axis| match (reach.extent()[axis] - 1) as f64 {
            // Each margin of a row takes whole vectors.
            span if axis == X => span + unit(self.layouts[0].precision) * span.min(1.0),
            _ if axis == feed.axis => 0.0,
            span => span,
        };
        let is_cut =
            |axis: Axis| chunk[axis] + margin(axis) < self.kernel.region.extent()[axis] as f64;
        let repeats = Axis::all()
            .filter(|&axis| is_cut(axis))
            .map(|axis| 1.0 + margin(axis) / chunk[axis])
            .product();
        (
            by_axis(|axis| {
                if axis == feed.axis {
                    tile[axis]
                } else {
                    (chunk[axis] + margin(axis)).ceil()
                }
            }),
            repeats,
        )
    }

    /// Its way through a box that it computes at once, in strips of this width.
    pub fn route(&self, own: Extent, strip: f64, geometry: &Geometry, streaming: bool) -> Route {
        let is_part = by_axis(|axis| own[axis] < self.kernel.region.extent()[axis] as f64);
        // Whole rows and planes have their rims between them.
        let rim = |axis: Axis| {
            (geometry.tile[axis] / self.kernel.ratio[axis] as f64 - own[axis])
                .clamp(0.0, self.footprint.span[axis])
        };
        let extent = by_axis(|axis| own[axis] + if is_part[axis] { 0.0 } else { rim(axis) });
        let is_cut = by_axis(|axis| is_part[axis] && own[axis] < geometry.task[axis]);
        Route {
            extent,
            strip: if strip < own[X] { strip } else { extent[X] },
            is_cut,
            streaming,
        }
    }

    pub fn shape(&self, plan: &Plan) -> RowShape {
        plan.shape_of(self.kernel, self.schedule, self.layouts[0].precision)
    }

    pub fn counts(&self, shape: RowShape) -> Counts {
        if let Some(&known) = self.counts.borrow().get(&shape) {
            return known;
        }
        let body = &self.kernel.body;
        // Prefetches leave the rest of a loop as it is, which saves compiling it again.
        let mut counts = match (RowShape {
            prefetch: None,
            preloads: 0,
            ..shape
        }) {
            bare if bare == shape => count(
                &lower(
                    body,
                    self.schedule,
                    &self.layouts,
                    shape,
                    &lowering_costs(self.machine, self.schedule),
                ),
                self.machine,
            ),
            bare => self.counts(bare),
        };
        let lines = prefetch::lines(body, self.schedule, &self.layouts[0], shape).len()
            + usize::from(shape.preloads);
        for turn in [&mut counts.main, &mut counts.edge] {
            turn.prefetches = lines as f64;
            turn.scalar += PRELOAD_WORK * f64::from(shape.preloads > 0);
        }
        self.counts.borrow_mut().insert(shape, counts);
        counts
    }

    /// The turns of the inner loop in a row of so many points, and the masked vectors or single points beside them.
    pub fn turns_and_ends(&self, shape: RowShape, points: f64) -> (f64, f64) {
        let (lanes, is_scalar) = (shape.lanes as f64, shape.row_ends == RowEnds::Scalar);
        let misaligned = (self.kernel.region.lo[X] - self.layouts[0].anchor[X]) % shape.lanes != 0;
        let head = if misaligned && !is_scalar {
            (lanes - 1.0).min(points)
        } else {
            0.0
        };
        let turns = ((points - head) / (lanes * shape.unroll[X] as f64)).floor();
        let rest = points - head - turns * lanes * shape.unroll[X] as f64;
        (
            turns,
            if is_scalar {
                rest
            } else {
                (rest / lanes).ceil() + f64::from(head > 0.0)
            },
        )
    }

    /// The instructions for a unit of a kernel's work, with the ends of its rows.
    fn instructions(&self, shape: RowShape, tile: Extent) -> Instructions {
        let counts = self.counts(shape);
        let mut all = Instructions::default();
        for &(extent, share) in &self.sweeps {
            let ((turns, ends), cuts) = (
                self.turns_and_ends(shape, extent[X]),
                (extent[X] / tile[X]).ceil(),
            );
            let mut row = counts.main.scaled(turns) + counts.row.scaled(cuts);
            row += match shape.row_ends {
                RowEnds::Scalar => counts.main.scaled(ends / shape.unroll[X] as f64),
                _ => counts.edge.scaled(ends),
            };
            all += row
                .scaled(share * extent[0] * extent[1] / (shape.unroll[0] * shape.unroll[1]) as f64);
        }
        all.scaled(unit(self.layouts[0].precision) / self.points)
    }

    /// The same for a whole tile, where the planes and rows that fill no register block go one at a time.
    pub fn tile_instructions(&self, shape: RowShape, tile: Extent) -> Instructions {
        let filled = |axis: Axis| 1.0 - tile[axis] % shape.unroll[axis] as f64 / tile[axis];
        let (in_blocks, of_blocks) = (
            filled(Axis::Z) * filled(Axis::Y),
            self.instructions(shape, tile),
        );
        if in_blocks == 1.0 {
            return of_blocks;
        }
        let single = self.instructions(
            RowShape {
                unroll: [1; AXES],
                ..shape
            },
            tile,
        );
        of_blocks.scaled(in_blocks) + single.scaled(1.0 - in_blocks)
    }
}
