//! What the model expects of one segment under one plan.

use super::bottleneck::Bottleneck;
use super::demand::Demand;
use super::ecm::{ByLevel, Ecm, Traffic};
use super::gaps::ArrayUse;
use super::in_core::Instructions;
use super::layers::{Layers, PHI};
use super::overheads::Overheads;
use super::rate::{Counted, Rate};
use super::recurrence::Recurrence;
use crate::machine::{Cycles, Machine, Seconds, unit};
use crate::region::Point;
use crate::vector::RowShape;

/// A recurrence is the bottleneck if it explains this part of the in-core time.
const BOUND_BY_RECURRENCE: f64 = 0.99;

#[derive(Clone, Debug)]
pub struct Prediction {
    /// Of a mean pass.
    pub pass_time: Seconds,
    /// The same by the Roofline model.
    pub roofline_pass_time: Seconds,
    /// That of the slowest loop nest, unless one overhead takes longer than all loop nests.
    pub bottleneck: Bottleneck,
    /// One for each kernel, in the order of the pass, and then for the transposes of each slab.
    pub sweeps: Vec<SweepAnalysis>,
    pub overheads: Overheads,
    /// The threads that share one machine's caches and memory.
    pub sharing: usize,
    /// Those of the overheads that change with what a run loads.
    rates: Vec<Rate>,
    /// Of all loop nests in a pass.
    sweeps_time: Seconds,
    /// That of the slowest loop nest, if there is one.
    sweeps_bottleneck: Option<Bottleneck>,
    /// The length of one cycle.
    cycle: Seconds,
}

/// The figures of one loop nest.
#[derive(Clone, Debug)]
pub struct SweepAnalysis {
    pub label: String,
    /// Of the inner loop, for a unit of work, and averaged over a time block.
    pub ecm: Ecm,
    /// Those that `ecm` counts.
    pub instructions: Instructions,
    /// On each link.
    pub traffic: ByLevel<Traffic>,
    pub demand: Demand,
    /// That of its code. `None` for transposes.
    pub shape: Option<RowShape>,
    /// In a turn of the inner loop.
    pub spills: usize,
    pub arrays: Vec<ArrayUse>,
    /// What the layer conditions apply to: the grid, or a block or tile with its halo.
    pub extents: Point,
    /// For each point.
    pub flops: f64,
    /// Those that a mean pass computes.
    pub points: f64,
    /// Its time in a mean pass.
    pub pass_time: Seconds,
    /// None unless its planes wait for one another.
    pub recurrence: Option<Recurrence>,
}

impl Prediction {
    pub(super) fn new(
        sweeps: Vec<SweepAnalysis>,
        overheads: Overheads,
        rates: Vec<Rate>,
        sharing: usize,
        machine: &Machine,
    ) -> Prediction {
        let mut sweeps_time = Seconds::ZERO;
        let mut roofline = Cycles::ZERO;
        for sweep in &sweeps {
            sweeps_time += sweep.pass_time;
            roofline += sweep.ecm.roofline_cycles_on(sharing, machine) * sweep.demand.units;
        }
        let mut prediction = Prediction {
            pass_time: sweeps_time + machine.seconds(overheads.total()),
            roofline_pass_time: machine.seconds(roofline),
            bottleneck: Bottleneck::Core,
            sweeps_bottleneck: heaviest(&sweeps).map(|sweep| sweep.bottleneck(machine)),
            sweeps,
            overheads,
            sharing,
            rates,
            sweeps_time,
            cycle: machine.seconds(Cycles(1.0)),
        };
        prediction.bottleneck = prediction.bottleneck_beside(&overheads);
        prediction
    }

    /// The loop nest that takes the most time.
    pub fn heaviest_sweep(&self) -> Option<&SweepAnalysis> {
        heaviest(&self.sweeps)
    }

    /// The time of a pass in a run that has these counts, in place of those in the program's text.
    pub fn pass_time_with(&self, count: impl Fn(Counted) -> f64) -> Seconds {
        let more: Cycles = self.rates.iter().map(|rate| rate.added_by(&count)).sum();
        self.pass_time + more.0 * self.cycle
    }

    /// The bottleneck of such a run.
    pub fn bottleneck_with(&self, count: impl Fn(Counted) -> f64) -> Bottleneck {
        let mut overheads = self.overheads;
        for rate in &self.rates {
            overheads[rate.counted.overhead()] += rate.added_by(&count);
        }
        self.bottleneck_beside(&overheads)
    }

    fn bottleneck_beside(&self, overheads: &Overheads) -> Bottleneck {
        let largest = overheads.largest();
        match self.sweeps_bottleneck {
            Some(bottleneck) if self.sweeps_time > overheads[largest].0 * self.cycle => bottleneck,
            _ => Bottleneck::Overhead(largest),
        }
    }
}

fn heaviest(sweeps: &[SweepAnalysis]) -> Option<&SweepAnalysis> {
    sweeps
        .iter()
        .max_by(|a, b| a.pass_time.total_cmp(&b.pass_time))
}

impl SweepAnalysis {
    /// For the paper's layer conditions.
    pub fn layers<'a>(&'a self, machine: &'a Machine) -> Layers<'a> {
        Layers {
            arrays: &self.arrays,
            extents: self.extents,
            precision: self.demand.precision,
            machine,
            threads: self.demand.sharing,
            phi: PHI,
        }
    }

    fn bottleneck(&self, machine: &Machine) -> Bottleneck {
        let bottleneck = self.ecm.bottleneck(self.demand.sharing, machine);
        if bottleneck == Bottleneck::Core
            && let Some(Recurrence { cycles, points }) = self.recurrence
        {
            let waiting = cycles * unit(self.demand.precision) / points;
            if waiting >= BOUND_BY_RECURRENCE * self.ecm.in_core.cycles() {
                return Bottleneck::Latency;
            }
        }
        bottleneck
    }
}
