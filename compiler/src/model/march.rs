//! The demands of an ordered segment: its kernels in columns or in slabs, and the transposes that fill the slabs.

use super::demand::Demand;
use super::distances::Route;
use super::ecm::Instructions;
use super::footprint::{Extent, volume};
use super::geometry::Geometry;
use super::kernel::KernelModel;
use super::legs::{LegModel, MarchModel};
use super::levels::Level;
use super::numa;
use super::overheads::{KERNEL_CALL, ROW_FUNCTION_CALL, barrier};
use super::recurrence::Recurrence;
use super::segment::Model;
use crate::machine::unit;
use crate::march::{Array, Front, Leg, Sharing, Source};
use crate::plan::Plan;
use crate::region::{Axis, Region, X, Z, by_axis};
use crate::vector::prefetch::Ahead;

// Cycles of the runtime's own code.
const SLAB_CALL: f64 = 150.0;
const TRANSPOSED_GROUP: f64 = 250.0;
const FILLED_CELL: f64 = 2.0;
const MIRRORED_CELL: f64 = 60.0;
/// The general instructions of a transpose for each line.
const TRANSPOSE_WORK: f64 = 12.0;

/// What the busiest thread does of a leg under one plan.
struct Share {
    /// Of the leg's points on this rank.
    part: f64,
    /// The lanes and the steps of a tile in a slab.
    tile: Option<(f64, f64)>,
    /// What it has of one column.
    extent: Extent,
    /// The times that it waits for another thread.
    waits: f64,
}

impl MarchModel {
    fn share(&self, leg: &Leg, model: &Model, plan: &Plan, geometry: &Geometry) -> Share {
        let (course, workers) = (
            self.course(model.program.precision, plan, geometry.part),
            plan.workers.min(model.machine.cores) as f64,
        );
        let within =
            |outer: Extent| by_axis(|axis| outer[axis].min(leg.hull.extent()[axis] as f64));
        let in_parts = (plan.split.iter().product::<i64>() as f64 / workers).ceil()
            * volume(geometry.task)
            / volume(geometry.part);
        let (whole, tile) = (
            within(geometry.part),
            leg.slant.map(|slant| course.band_and_chunk(leg, slant)),
        );
        let (part, extent, waits) = match course.sharing(leg) {
            Sharing::Columns => (in_parts, within(geometry.tile), 0.0),
            Sharing::Alone => (1.0, whole, 1.0),
            Sharing::Planes => {
                let planes: f64 = leg.axes.iter().map(|own| whole[own.axis]).product();
                (
                    in_parts,
                    within(geometry.task),
                    planes * leg.sweeps.len() as f64,
                )
            }
            Sharing::Wavefront => {
                let Front {
                    lines,
                    pieces,
                    lead,
                    ..
                } = course.front(leg, &Region::of_size(whole.map(|n| n as i64)));
                let [lines, pieces, lead] = [lines, pieces, lead].map(|n| n as f64);
                let of_a_line = (pieces / workers).ceil().max(lead + 1.0).min(pieces);
                (
                    (of_a_line * (lines - 1.0) + pieces) / (lines * pieces),
                    whole,
                    2.0 * lines,
                )
            }
        };
        Share {
            part,
            tile: tile.map(|(band, chunk)| (band as f64, chunk as f64)),
            extent,
            waits,
        }
    }

    /// The loops round a column. It loads each field once, and the locals of one column are those of the next.
    pub(super) fn outer_levels(&self, model: &Model, geometry: &Geometry) -> Vec<Level> {
        let (schedule, bytes) = (model.schedule, model.program.precision.bytes() as f64);
        let (all, column) = (model.working_set.own, volume(geometry.tile));
        let private = schedule
            .buffers
            .keys()
            .filter(|&slot| schedule.stays_in_place(slot))
            .count() as f64;
        let written = schedule
            .buffers
            .values()
            .filter(|buffer| buffer.changes)
            .count() as f64;
        vec![
            Level {
                needs: all * column * bytes,
                loaded: all - private,
                evicted: written - private,
            },
            Level {
                needs: model.resident_bytes(volume(geometry.task)),
                loaded: 0.0,
                evicted: 0.0,
            },
        ]
    }

    pub(super) fn recurrence(
        &self,
        kernel: usize,
        model: &Model,
        plan: &Plan,
        geometry: &Geometry,
    ) -> Option<Recurrence> {
        let (leg, cycles) = (
            &self.legs[self.kernels[kernel].0].leg,
            self.kernels[kernel].1,
        );
        let share = self.share(leg, model, plan, geometry);
        (cycles > 0.0).then(|| Recurrence {
            cycles,
            points: share
                .tile
                .map_or(volume(share.plane(leg)), |(band, _)| band),
        })
    }

    /// Changes what a kernel would ask in an ordinary sweep over a column.
    pub(super) fn adjust(
        &self,
        demand: &mut Demand,
        own: &KernelModel,
        model: &Model,
        plan: &Plan,
        geometry: &Geometry,
    ) {
        let (LegModel { leg, arrays }, line) = (
            &self.legs[self.kernels[own.index].0],
            unit(model.program.precision),
        );
        let (share, shape) = (self.share(leg, model, plan, geometry), own.shape(plan));
        demand.units = share.units(own.points, model, geometry);
        if let Some((slant, (band, chunk))) = leg.slant.zip(share.tile) {
            let (counts, lanes) = (own.counts(shape), shape.lanes as f64);
            let vectors = ((band + leg.reach[slant.lanes.axis] as f64) / lanes).ceil();
            let ramps = 1.0 + slant.lag as f64 * (lanes - 1.0) / share.extent[X];
            let mut step = counts
                .main
                .scaled(vectors / shape.unroll.iter().product::<i64>() as f64)
                + counts.row;
            step += Instructions {
                loads: 1.0,
                others: 2.0,
                ..Instructions::default()
            }
            .scaled(vectors * f64::from(leg.is_guarded()));
            demand.instructions = Instructions {
                prefetches: 0.0,
                ..step
            }
            .scaled(ramps * line / band);

            let slab = arrays.len() as f64
                * chunk
                * vectors
                * lanes
                * model.program.precision.bytes() as f64;
            let lines = own
                .footprint
                .levels([1; 3], Route::through([1.0, 1e3, 1e3]))
                .pop()
                .unwrap_or_default();
            demand.levels = vec![
                Level {
                    needs: 0.0,
                    ..lines
                },
                Level {
                    needs: slab,
                    ..Level::default()
                },
            ];
            (demand.run, demand.prefetch, demand.block_rows) = (f64::INFINITY, None, 1.0);
        } else if leg.axes.last().is_some_and(|own| own.axis == X) {
            // Each point is a vector of its own.
            demand.instructions = demand.instructions.scaled(shape.lanes as f64);
        }
        if let Some(Recurrence { cycles, points }) =
            self.recurrence(own.index, model, plan, geometry)
        {
            let chain =
                cycles / model.machine.throughput(plan.simd_bits).add_latency * line / points;
            demand.instructions.chain = demand.instructions.chain.max(chain);
        }
    }

    /// For each leg that has a slab, the kernel that names it and what its transposes ask.
    pub(super) fn transposes(
        &self,
        model: &Model,
        plan: &Plan,
        geometry: &Geometry,
    ) -> Vec<(usize, f64, Demand)> {
        let (precision, outer) = (model.program.precision, self.outer_levels(model, geometry));
        let demand = |(index, LegModel { leg, arrays }): (usize, &LegModel)| {
            let (slant, share, line) = (
                leg.slant?,
                self.share(leg, model, plan, geometry),
                unit(precision),
            );
            let ((band, chunk), points) = (share.tile?, leg.hull.volume());
            let fields = || arrays.iter().filter(|array| array.slot().is_some());
            let inward = fields().filter(|array| !array.inward.is_empty()).count() as f64;
            let outward = fields().filter(|array| !array.outward.is_empty()).count() as f64;
            let mut slots: Vec<_> = fields()
                .filter(|own| own.inward.len() + own.outward.len() > 0)
                .map(Array::slot)
                .collect();
            slots.sort_unstable();
            slots.dedup();

            // A lone row is copied a point at a time, which is as many instructions as its line would take.
            let squares = ((band + leg.reach[slant.lanes.axis] as f64) / line).ceil() * line / band;
            let (moved, bytes) = ((inward + outward) * squares, precision.bytes() as f64);
            let shuffles = if band > 1.0 { line.log2() } else { 0.0 };
            let (split_loads, scalar) = (
                f64::from(slant.lag > 0),
                if band > 1.0 { TRANSPOSE_WORK } else { 3.0 },
            );
            let of_a_line = Instructions {
                loads: 1.0,
                split_loads,
                stores: 1.0,
                shuffles,
                scalar,
                ..Instructions::default()
            };
            let both = 2.0 * (inward + outward);
            let mut levels = vec![Level {
                needs: 0.0,
                loaded: both,
                evicted: inward + outward,
            }];
            let plane = volume(share.extent) / share.extent[slant.outer.axis]
                * share.part.max(f64::from(share.waits == 0.0));
            levels.push(Level {
                needs: arrays.len() as f64 * band * chunk * bytes,
                loaded: inward,
                evicted: outward,
            });
            levels.push(Level {
                needs: inward * plane * bytes,
                loaded: slots.len() as f64,
                evicted: outward,
            });
            let part = slots.len() as f64 * model.schedule.grid.volume()
                / model.touched.max(f64::MIN_POSITIVE);
            let part = if self.legs.iter().all(|own| own.leg.slant.is_some()) {
                1.0
            } else {
                part
            };
            levels.extend(outer.iter().map(|own| Level {
                loaded: own.loaded * part,
                evicted: own.evicted * part,
                ..*own
            }));
            let demand = Demand {
                instructions: of_a_line
                    .scaled(moved * 512.0 / f64::from(model.machine.isa.widest_bits())),
                simd_bits: model.machine.isa.widest_bits(),
                precision,
                levels,
                strip: f64::INFINITY,
                preload: None,
                remoteness: numa::slowdown(model, plan, geometry),
                row_ends: 0.0,
                turn_lines: 1.0,
                streamed: 0.0,
                block_rows: 1.0,
                run: chunk / line * if chunk >= share.extent[X] { band } else { 1.0 },
                prefetch: Some(Ahead::InTheNextRows),
                sharing: model.sharing(plan),
                units: share.units(points, model, geometry),
            };
            Some((
                self.kernels.iter().position(|&(leg, _)| leg == index)?,
                points,
                demand,
            ))
        };
        self.legs.iter().enumerate().filter_map(demand).collect()
    }

    /// The cycles that the busiest thread spends round its kernels, and those that it waits for others.
    pub(super) fn overheads(&self, model: &Model, plan: &Plan, geometry: &Geometry) -> (f64, f64) {
        let (mut calls, mut waits, line) = (0.0, 1.0, unit(model.program.precision));
        for LegModel { leg, arrays } in &self.legs {
            let share = self.share(leg, model, plan, geometry);
            let (points, sweeps) = (
                share.units(leg.hull.volume(), model, geometry) * line,
                leg.sweeps.len() as f64,
            );
            waits += share.waits;
            calls += points
                * match share.tile {
                    Some((band, chunk)) => {
                        let (groups, blocks) = ((band / line).ceil(), leg.blocks.len() as f64);
                        let has_images = |slot| {
                            model.schedule.ghosts[model.schedule.buffers[slot].ghosts].has_images()
                        };
                        let mirrors = arrays.iter().any(|own| {
                            !own.outward.is_empty() && own.slot().is_some_and(has_images)
                        });
                        let edge_bands = if mirrors && leg.is_guarded() {
                            (2.0 * band / share.extent[leg.slant.map_or(Z, |own| own.lanes.axis)])
                                .min(1.0)
                        } else {
                            0.0
                        };
                        let by_steps = if sweeps > blocks { 1.0 } else { edge_bands };
                        let filled = arrays
                            .iter()
                            .filter(|own| matches!(own.source, Source::Coordinate { .. }))
                            .count();
                        let of_a_tile = (2.0 * groups + by_steps * chunk) * sweeps * SLAB_CALL
                            + edge_bands * chunk * MIRRORED_CELL
                            + (arrays.len() as f64 + 1.0) * groups * TRANSPOSED_GROUP;
                        of_a_tile / (band * chunk.min(share.extent[X]))
                            + filled as f64 * FILLED_CELL
                    }
                    None => {
                        let mut call = share.plane(leg);
                        if let Some(last) = leg.axes.last().filter(|_| leg.takes_planes_at_once) {
                            call[last.axis] = share.extent[last.axis];
                        }
                        sweeps * (KERNEL_CALL + call[Z] * ROW_FUNCTION_CALL) / volume(call)
                    }
                };
        }
        (calls, waits * barrier(model.machine, plan.workers))
    }
}

impl Share {
    fn plane(&self, leg: &Leg) -> Extent {
        by_axis(|axis: Axis| {
            if leg.axes.iter().any(|own| own.axis == axis) {
                1.0
            } else {
                self.extent[axis]
            }
        })
    }

    /// Of work that has so many points on all ranks together.
    fn units(&self, points: f64, model: &Model, geometry: &Geometry) -> f64 {
        self.part * points / unit(model.program.precision) * volume(geometry.part)
            / model.schedule.grid.volume()
    }
}
