//! Puts the costs of an ordered segment's loop nests together.

use super::share::NestShare;
use super::slab::SlabCost;
use crate::machine::{Cycles, Fitted, Lines, unit};
use crate::model::demand::Demand;
use crate::model::geometry::{Geometry, volume};
use crate::model::in_core::Instructions;
use crate::model::kernel::KernelModel;
use crate::model::levels::ReuseLevel;
use crate::model::nests::{OrderedKernel, WavefrontModel};
use crate::model::overheads::{Overheads, barrier};
use crate::model::recurrence::Recurrence;
use crate::model::segment::Model;
use crate::model::traversal::cost::{OuterLoops, Transposes, TraversalCost};
use crate::plan::Plan;
use crate::region::{Axis, X, Z};
use crate::traversal::wavefront::{Decomposition, OrderedNest};
use crate::vector::RowShape;

pub struct WavefrontCost<'a> {
    /// Its tile is a column.
    loops: OuterLoops<'a>,
    wavefront: &'a WavefrontModel,
    /// One for each nest.
    shares: Vec<NestShare>,
}

impl TraversalCost for WavefrontCost<'_> {
    fn geometry(&self) -> &Geometry {
        &self.loops.geometry
    }

    fn shape(&self, kernel: &KernelModel) -> RowShape {
        kernel.shape(self.loops.plan)
    }

    fn demand(&self, kernel: &KernelModel) -> Demand {
        let OuterLoops { model, plan, .. } = self.loops;
        let nest = self.wavefront.kernels[kernel.index].nest;
        let mut demand = match self.slab(nest) {
            Some(slab) => slab.kernel_demand(kernel),
            None => self.demand_on_fields(kernel, nest),
        };
        if let Some(recurrence) = self.recurrence(kernel) {
            // However idle the core's units are, a plane takes as long as its recurrence. A unit of work is a cache
            // line of that plane's points, and `chain` is counted in the latencies of an add.
            let add_latency = model.machine.throughput(plan.simd_bits).add_latency;
            let line = unit(model.schedule.precision);
            let chain = recurrence.cycles / Cycles(add_latency) * line / recurrence.points;
            demand.instructions.chain = demand.instructions.chain.max(chain);
        }
        demand
    }

    /// All of them, since the rows of a slab or a column may be too short to have an inner loop.
    fn reported_instructions(&self, _: &KernelModel, demand: &Demand) -> Instructions {
        demand.instructions
    }

    fn recurrence(&self, kernel: &KernelModel) -> Option<Recurrence> {
        let OrderedKernel {
            nest,
            recurrence_cycles: cycles,
        } = self.wavefront.kernels[kernel.index];
        if cycles <= 0.0 {
            return None;
        }
        // The independent chains are the rows of a slab's band, or else the points of a plane.
        let share = &self.shares[nest];
        let points = match share.slab {
            Some(size) => size.band as f64,
            None => volume(share.plane(&self.wavefront.nests[nest].nest)),
        };
        let mut cycles = Cycles(cycles);
        if self
            .slab(nest)
            .is_some_and(|slab| slab.straddles_its_stores())
        {
            cycles += self.loops.model.machine.fitted.failed_forwarding;
        }
        Some(Recurrence { cycles, points })
    }

    fn transposes(&self) -> impl Iterator<Item = Transposes> {
        (0..self.shares.len()).filter_map(|nest| self.transposes_of(nest))
    }

    fn overheads(&self) -> Overheads {
        let OuterLoops { model, plan, .. } = self.loops;
        let line = unit(model.schedule.precision);
        let mut calls = Cycles::ZERO;
        // The first starts the pass.
        let mut waits = 1.0;
        for (index, share) in self.shares.iter().enumerate() {
            let nest = &self.wavefront.nests[index].nest;
            let points = share.units(nest.hull.volume(), model, self.geometry()) * line;
            let of_a_point = match self.slab(index) {
                Some(slab) => slab.call_cycles_of_a_point(),
                None => call_cycles_of_a_point(nest, share, &model.machine.fitted),
            };
            calls += points * of_a_point;
            waits += share.waits;
        }
        Overheads {
            tiles: model.machine.fitted.time_block + calls,
            barriers: waits * barrier(model.machine, plan.workers),
            ..Overheads::of_any_traversal(model, plan, self.geometry())
        }
    }
}

impl<'a> WavefrontCost<'a> {
    pub fn new(
        model: &'a Model<'a>,
        wavefront: &'a WavefrontModel,
        plan: &'a Plan,
    ) -> WavefrontCost<'a> {
        let mut geometry = Geometry::untiled(plan, model.schedule);
        let part = geometry.part.map(|n| n as i64);
        let decomposition =
            Decomposition::new(plan, wavefront.coupling, part, model.schedule.precision);
        for axis in Axis::all() {
            geometry.tile[axis] = geometry.task[axis].min(decomposition.column[axis] as f64);
        }
        geometry.strip = geometry.tile[X];

        let share = |nest| NestShare::new(nest, &decomposition, model, plan, &geometry);
        let shares = wavefront.nests.iter().map(|of| share(&of.nest)).collect();
        let levels = column_levels(model, &geometry);
        WavefrontCost {
            loops: OuterLoops {
                model,
                plan,
                geometry,
                levels,
            },
            wavefront,
            shares,
        }
    }

    /// `None` if the nest runs on the fields themselves.
    fn slab(&self, nest: usize) -> Option<SlabCost<'_>> {
        let nests = &self.wavefront.nests;
        let all_have_slabs = nests.iter().all(|of| of.nest.hyperplane.is_some());
        SlabCost::new(
            &self.loops,
            &nests[nest],
            &self.shares[nest],
            all_have_slabs,
        )
    }

    /// The kernel sweeps a column as it would a tile.
    fn demand_on_fields(&self, kernel: &KernelModel, nest: usize) -> Demand {
        let shape = kernel.shape(self.loops.plan);
        let units = self.shares[nest].units(kernel.points, self.loops.model, self.geometry());
        let mut demand = self.loops.demand(kernel, shape, units);
        let innermost = self.wavefront.nests[nest].nest.axes.last();
        if innermost.is_some_and(|direction| direction.axis == X) {
            // Each point waits for the one before it in the row, so it takes a whole vector's instructions.
            demand.instructions = demand.instructions.scaled(shape.lanes as f64);
        }
        let plane = self.shares[nest].plane(&self.wavefront.nests[nest].nest);
        let is_one_row = volume(plane) == plane[X];
        if innermost.is_some() && is_one_row && shape.prefetch.is_none() {
            // Hardware prefetchers start anew on each plane, as on each row of a strip.
            demand.strip = Lines((plane[X] / unit(self.loops.model.schedule.precision)).ceil());
        }
        demand
    }

    fn transposes_of(&self, nest: usize) -> Option<Transposes> {
        let slab = self.slab(nest)?;
        let WavefrontModel { nests, kernels, .. } = self.wavefront;
        Some(Transposes {
            kernel: kernels.iter().position(|kernel| kernel.nest == nest)?,
            points: nests[nest].nest.hull.volume(),
            demand: slab.transposes_demand(),
        })
    }
}

/// The reuse in the loops round a column.
fn column_levels(model: &Model, geometry: &Geometry) -> Vec<ReuseLevel> {
    let schedule = model.schedule;
    let touched = model.working_set.of_a_pass;
    let mut written = 0.0;
    let mut reused = 0.0;
    for (slot, buffer) in &schedule.buffers {
        written += f64::from(buffer.changes);
        reused += f64::from(schedule.stays_in_place(slot));
    }
    // A cache that holds a column loads each field once for all nests. It never loads the locals, since those of
    // one column take the place of the last one's.
    let holds_a_column = ReuseLevel {
        needs: model.touched_bytes(volume(geometry.tile)),
        loaded: Lines(touched - reused),
        evicted: Lines(written - reused),
    };
    let holds_the_task = ReuseLevel {
        needs: model.resident_bytes(volume(geometry.task)),
        loaded: Lines::ZERO,
        evicted: Lines::ZERO,
    };
    vec![holds_a_column, holds_the_task]
}

/// For a nest without a slab, whose kernels are called on each plane unless one call can take many.
fn call_cycles_of_a_point(nest: &OrderedNest, share: &NestShare, fitted: &Fitted) -> Cycles {
    let mut call = share.plane(nest);
    if let Some(innermost) = nest.axes.last()
        && nest.takes_planes_at_once
    {
        call[innermost.axis] = share.extent[innermost.axis];
    }
    nest.sweeps.len() as f64 * (fitted.kernel_call + call[Z] * fitted.row_function_call)
        / volume(call)
}
