//! What one kernel touches, and the instructions that it takes in each shape.

use std::cell::RefCell;
use std::rc::Rc;

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use super::count::{RowCounts, count};
use super::distances::Route;
use super::footprint::{Footprint, arrays_of};
use super::geometry::{Extent, Geometry};
use super::in_core::Instructions;
use super::lowering_costs::lowering_costs;
use crate::layout::Layout;
use crate::machine::{Machine, unit};
use crate::plan::Plan;
use crate::program::{ElementType, Precision, Program};
use crate::region::{AXES, Axis, Region, X, Y, Z};
use crate::schedule::Work;
use crate::schedule::{Body, Feed, Kernel, Scalar, Schedule, Slot, around};
use crate::vector::{RowEnds, RowShape, buffers, lower, prefetch};

/// The scalar instructions that move a preload's cursor on.
const PRELOAD_WORK: f64 = 4.0;

pub struct KernelModel<'a> {
    pub kernel: &'a Kernel,
    /// Among the kernels of its schedule.
    pub index: usize,
    pub footprint: Footprint,
    /// Those that it computes in a mean pass.
    pub points: f64,
    /// The arrays that it touches, each weighted by its size.
    pub arrays: f64,
    /// The sweeps that run it.
    sweeps: Vec<SweptBox>,
    /// None unless it is a producer.
    production: Option<Production<'a>>,
    schedule: &'a Schedule,
    layouts: Rc<[Layout]>,
    machine: &'a Machine,
    counts: CountsByShape,
}

struct SweptBox {
    extent: Extent,
    /// How often it runs in a mean pass, with each layer counted.
    frequency: f64,
}

/// How a producer serves its first consumer.
#[derive(Clone, Copy)]
struct Production<'a> {
    feed: &'a Feed,
    /// The offsets at which its results are read.
    reach: Region,
}

/// What a kernel computes at once of a tile.
pub struct Chunk {
    /// With a producer's margins.
    pub extent: Extent,
    /// How often it computes each of its points in the mean, since the margins of neighbouring chunks overlap.
    pub redundancy: f64,
}

/// How the inner loop covers a row.
pub struct RowCover {
    pub turns: f64,
    /// The masked vectors or single points before and after the turns.
    pub ends: f64,
}

type CountsByShape = Rc<RefCell<FxHashMap<RowShape, RowCounts>>>;

/// What has been counted of each body, so that the levels of a solver are counted once.
#[derive(Default)]
pub struct CountedBodies(FxHashMap<BodyKey, CountsByShape>);

/// All that a body's counts depend on, beside its shape.
#[derive(PartialEq, Eq, Hash)]
struct BodyKey {
    /// With the buffers numbered from 0.
    steps: Vec<Scalar>,
    /// For each of those buffers, the axes that it has and its type.
    buffers: Vec<([bool; AXES], ElementType)>,
    precision: Precision,
}

impl CountedBodies {
    fn counts_of(&mut self, body: &Body, schedule: &Schedule) -> CountsByShape {
        let slots = buffers(body);
        let numbers: FxHashMap<_, _> = slots.iter().zip((0..).map(Slot::new)).collect();
        let kind = |&slot: &Slot| {
            (
                schedule.buffers[slot].axes,
                schedule.ghosts_of(slot).element,
            )
        };
        let key = BodyKey {
            steps: body.placed(|slot| numbers[&slot]).steps,
            buffers: slots.iter().map(kind).collect(),
            precision: schedule.precision,
        };
        self.0.entry(key).or_default().clone()
    }
}

impl<'a> KernelModel<'a> {
    /// One for each kernel of the schedule.
    pub fn all(
        program: &Program,
        schedule: &'a Schedule,
        layouts: &Rc<[Layout]>,
        machine: &'a Machine,
        bodies: &mut CountedBodies,
    ) -> Vec<KernelModel<'a>> {
        let precision = schedule.precision;
        let mut models = Vec::with_capacity(schedule.kernels.len());
        for (index, kernel) in schedule.kernels.iter().enumerate() {
            let arrays = arrays_of(kernel, schedule, precision, false);
            let footprint = Footprint::new(arrays, precision);
            models.push(KernelModel {
                kernel,
                index,
                arrays: footprint.least_lines().0,
                footprint,
                points: 0.0,
                sweeps: Vec::new(),
                production: None,
                schedule,
                layouts: layouts.clone(),
                machine,
                counts: bodies.counts_of(&kernel.body, schedule),
            });
        }
        for sweep in schedule.sweeps.values() {
            let region = match &sweep.work {
                Work::Project(projection) => projection.region,
                _ => sweep.region,
            };
            for (kernel, frequency) in schedule.kernels_of(sweep) {
                let layers = schedule.kernels[kernel].layers;
                let points = layers
                    .points
                    .map_or(1, |set| program.point_sets[set].positions.len());
                let frequency = frequency * (layers.data_count() * points.max(1)) as f64;
                if let Some(feed) = &schedule.kernels[kernel].feed {
                    for producer in &feed.producers {
                        let reach = producer.reach;
                        let model = &mut models[producer.kernel];
                        model.add_sweep(around(&sweep.region, &reach), frequency);
                        model.production.get_or_insert(Production { feed, reach });
                    }
                }
                models[kernel].add_sweep(region, frequency);
            }
        }
        models
    }

    /// It runs over `region` so often in a mean pass.
    fn add_sweep(&mut self, region: Region, frequency: f64) {
        self.sweeps.push(SweptBox {
            extent: region.extent().map(|n| n as f64),
            frequency,
        });
        self.points += region.volume() * frequency;
    }

    pub fn is_producer(&self) -> bool {
        self.production.is_some()
    }

    fn precision(&self) -> Precision {
        self.schedule.precision
    }

    /// The operations of a mean pass.
    pub fn weight(&self) -> f64 {
        self.points * self.kernel.body.steps.len() as f64
    }

    /// Producers and consumers take a tile in chunks that fit their ring buffers. Other kernels take it whole.
    pub fn chunk_of(&self, tile: Extent) -> Chunk {
        let Production { feed, reach } = match (self.production, &self.kernel.feed) {
            (Some(production), _) => production,
            (None, Some(feed)) => Production {
                feed,
                reach: Region::at([0; AXES]),
            },
            (None, None) => {
                return Chunk {
                    extent: tile,
                    redundancy: 1.0,
                };
            }
        };
        let mut chunk = Chunk {
            extent: tile,
            redundancy: 1.0,
        };
        for axis in Axis::all() {
            let chunks_in_tile = (tile[axis] / feed.largest_chunk[axis] as f64).ceil();
            let width = tile[axis] / chunks_in_tile;
            let span = (reach.extent()[axis] - 1) as f64;
            let margin = if axis == X {
                // Each margin of a row takes whole vectors.
                span + unit(self.precision()) * span.min(1.0)
            } else if axis == feed.axis {
                // The ring buffer rolls along this axis, and keeps what the next chunk needs.
                0.0
            } else {
                span
            };
            if width + margin < self.kernel.region.extent()[axis] as f64 {
                chunk.redundancy *= 1.0 + margin / width;
            }
            if axis != feed.axis {
                chunk.extent[axis] = (width + margin).ceil();
            }
        }
        chunk
    }

    /// Its way through a chunk, in strips of this width.
    pub fn route(&self, chunk: Extent, strip: f64, geometry: &Geometry, streaming: bool) -> Route {
        let mut extent = chunk;
        let mut is_tiled = [false; AXES];
        for axis in Axis::all() {
            if chunk[axis] < self.kernel.region.extent()[axis] as f64 {
                is_tiled[axis] = chunk[axis] < geometry.task[axis];
            } else {
                // Whole rows and planes have their rims between them, as far as those are read.
                let rims = geometry.tile[axis] / self.kernel.ratio[axis] as f64 - chunk[axis];
                extent[axis] += rims.clamp(0.0, self.footprint.span[axis]);
            }
        }
        Route {
            extent,
            strip: if strip < chunk[X] { strip } else { extent[X] },
            is_tiled,
            streaming,
        }
    }

    pub fn shape(&self, plan: &Plan) -> RowShape {
        plan.shape_of(self.kernel, self.schedule, self.precision())
    }

    pub fn counts(&self, shape: RowShape) -> RowCounts {
        if let Some(&known) = self.counts.borrow().get(&shape) {
            return known;
        }
        let body = &self.kernel.body;
        // Prefetches and the kind of store leave the rest of a loop as it is, which saves compiling it again.
        let bare = RowShape {
            streaming: false,
            prefetch: None,
            preloads: 0,
            ..shape
        };
        let mut counts = if shape == bare {
            let costs = lowering_costs(self.machine, self.schedule);
            let code = lower(body, self.schedule, &self.layouts, shape, &costs);
            count(&code, self.machine)
        } else {
            self.counts(bare)
        };
        let prefetched = prefetch::lines(body, self.schedule, &self.layouts[0], shape).len();
        for turn in [&mut counts.main, &mut counts.edge] {
            turn.prefetches = (prefetched + usize::from(shape.preloads)) as f64;
            if shape.preloads > 0 {
                turn.scalar += PRELOAD_WORK;
            }
        }
        self.counts.borrow_mut().insert(shape, counts);
        counts
    }

    /// For a row of so many points.
    pub fn row_cover(&self, shape: RowShape, points: f64) -> RowCover {
        let lanes = shape.lanes as f64;
        let has_scalar_ends = shape.row_ends == RowEnds::Scalar;
        let start = self.kernel.region.lo[X] - self.layouts[0].anchor[X];
        // A masked vector leads up to the first aligned point.
        let head = if has_scalar_ends {
            0.0
        } else {
            ((-start).rem_euclid(shape.lanes) as f64).min(points)
        };
        let in_a_turn = lanes * shape.unroll[X] as f64;
        let turns = ((points - head) / in_a_turn).floor();
        let tail = points - head - turns * in_a_turn;
        let ends = if has_scalar_ends {
            tail
        } else {
            (tail / lanes).ceil() + f64::from(head > 0.0)
        };
        RowCover { turns, ends }
    }

    /// For a unit of work in a tile. The planes and rows that fill no register block go one at a time.
    pub fn tile_instructions(&self, shape: RowShape, tile: Extent) -> Instructions {
        let filled = |axis: Axis| 1.0 - tile[axis] % shape.unroll[axis] as f64 / tile[axis];
        let part_in_blocks = filled(Z) * filled(Y);
        let in_blocks = self.block_instructions(shape, tile[X]);
        if part_in_blocks == 1.0 {
            return in_blocks;
        }
        let one_row = RowShape {
            unroll: [1; AXES],
            ..shape
        };
        let in_rows = self.block_instructions(one_row, tile[X]);
        in_blocks.scaled(part_in_blocks) + in_rows.scaled(1.0 - part_in_blocks)
    }

    /// For a unit of work in whole register blocks, with the ends of their rows. A row starts anew every `width` points.
    fn block_instructions(&self, shape: RowShape, width: f64) -> Instructions {
        let counts = self.counts(shape);
        let rows_in_block = (shape.unroll[Z] * shape.unroll[Y]) as f64;
        let mut in_a_pass = Instructions::default();
        for &SweptBox { extent, frequency } in &self.sweeps {
            let RowCover { turns, ends } = self.row_cover(shape, extent[X]);
            let starts = (extent[X] / width).ceil();
            let mut in_a_row = counts.main.scaled(turns) + counts.row.scaled(starts);
            in_a_row += match shape.row_ends {
                RowEnds::Scalar => counts.main.scaled(ends / shape.unroll[X] as f64),
                _ => counts.edge.scaled(ends),
            };
            in_a_pass += in_a_row.scaled(frequency * extent[Z] * extent[Y] / rows_in_block);
        }
        in_a_pass.scaled(unit(self.precision()) / self.points)
    }
}
