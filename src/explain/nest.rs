//! The figures of one loop nest. The fields' names are the keys of `explain --json`.

use serde::Serialize;
use stencilc_compiler::machine::{Bytes, Cycles, Lines, Machine, unit};
use stencilc_compiler::model::layers::LayerCondition;
use stencilc_compiler::model::two_level::{TwoLevel, stencil_q};
use stencilc_compiler::model::{Bottleneck, Ecm, Instructions, SweepAnalysis};
use stencilc_compiler::program::Grid;
use stencilc_compiler::region::Z;

use super::study::Study;
use crate::report::as_map;

/// Up to this many cores, the scaling lists every count.
const EVERY_COUNT: usize = 12;

/// Cycles, lines and instructions are for a unit of work, and lists go from L1 outwards.
#[derive(Clone, Debug, Serialize)]
pub struct Nest {
    pub label: String,
    pub segment: usize,
    /// Of a step's time.
    pub share: f64,
    pub bottleneck: Bottleneck,
    /// The updates in a unit of work.
    pub unit: u64,
    #[serde(serialize_with = "as_map")]
    pub instructions: Vec<(String, f64)>,
    pub t_ol: Cycles,
    pub t_nol: Cycles,
    /// The time on each link.
    pub transfers: Vec<Cycles>,
    /// The parts of those that the links stand idle, by their cause.
    #[serde(serialize_with = "as_map")]
    pub stalls: Vec<(String, Cycles)>,
    /// The paper's notation.
    pub ecm: String,
    /// One core's time with the data in each level.
    pub cycles: Vec<Cycles>,
    /// On each link.
    pub lines: Vec<Lines>,
    /// The innermost cache that holds the layers of the outermost axis, if any does.
    pub layer_condition: Option<&'static str>,
    pub layer_conditions: Vec<ListedCondition>,
    /// What the conditions apply to: the grid, or a tile with its halo.
    pub extents: Vec<i64>,
    pub bytes_per_lup: f64,
    pub flops_per_lup: f64,
    pub single_core_mlups: f64,
    /// None without memory traffic.
    pub saturation_cores: Option<usize>,
    pub roofline_mlups: f64,
    pub roofline_saturation_cores: Option<usize>,
    pub scaling: Vec<SpeedOnCores>,
    /// The two-level model's words for each flop. None without flops.
    pub q: Option<f64>,
    pub degradation: Option<f64>,
    /// In an ordered block whose planes wait for each other.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recurrence: Option<ListedRecurrence>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ListedRecurrence {
    /// From one plane to the next.
    pub latency: Cycles,
    pub points_in_flight: f64,
}

/// A [`LayerCondition`] in the user's names.
#[derive(Clone, Debug, Serialize)]
pub struct ListedCondition {
    pub cache: &'static str,
    /// "rows" or "planes".
    pub layers: &'static str,
    pub needed_bytes: Bytes,
    pub budget_bytes: Bytes,
    pub holds: bool,
    /// It holds up to `largest_extent` points along this axis.
    pub axis: String,
    pub largest_extent: i64,
    /// The same for the side of a square plane. None for rows.
    pub largest_square: Option<i64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct SpeedOnCores {
    pub cores: usize,
    pub mlups: f64,
    pub roofline_mlups: f64,
}

impl Study<'_> {
    /// `index` counts the loop nests of the segment's prediction.
    pub(super) fn nest(&self, segment: usize, index: usize) -> Nest {
        let planned = &self.compiled.segments[segment];
        let sweep = &planned.prediction.sweeps[index];
        let threads = planned.prediction.sharing;
        let machine = self.machine();
        let grid = &self.compiled.program.grid;
        let precision = planned.schedule.precision;
        let ecm = &sweep.ecm;

        let layers = sweep.layers(machine);
        let mut conditions = layers.conditions();
        conditions.retain(|condition| condition.axis >= grid.first_axis());
        let stalls = sweep.demand.stalls(machine).into_iter();
        let q = stencil_q(ecm.bytes_per_lup(precision), sweep.flops, precision);
        let bits = planned.plan.simd_bits;
        let two_level = TwoLevel::new(machine, machine.last_cache(), bits, precision);
        Nest {
            label: sweep.label.clone(),
            segment,
            share: self.share(segment, sweep.pass_time),
            bottleneck: ecm.bottleneck(threads, machine),
            unit: unit(precision) as u64,
            instructions: by_name(&sweep.instructions),
            t_ol: ecm.in_core.t_ol,
            t_nol: ecm.in_core.t_nol,
            transfers: ecm.transfers.to_vec(),
            stalls: stalls
                .map(|(cause, time)| (cause.name().to_owned(), time))
                .collect(),
            ecm: ecm.to_string(),
            cycles: ecm.cycles.to_vec(),
            lines: ecm.lines.to_vec(),
            layer_condition: layers
                .holding_cache()
                .map(|cache| machine.level_name(cache)),
            layer_conditions: conditions
                .iter()
                .map(|condition| ListedCondition::new(condition, grid, machine))
                .collect(),
            extents: grid.as_declared(sweep.extents),
            bytes_per_lup: ecm.bytes_per_lup(precision),
            flops_per_lup: sweep.flops,
            single_core_mlups: machine.mlups(ecm.total(), precision),
            saturation_cores: ecm.saturation_cores(machine),
            roofline_mlups: SpeedOnCores::new(sweep, threads, machine).roofline_mlups,
            roofline_saturation_cores: ecm.roofline_saturation_cores(machine),
            scaling: scaling(sweep, threads, machine),
            q,
            degradation: q.map(|q| two_level.degradation(q)),
            recurrence: sweep.recurrence.map(|recurrence| ListedRecurrence {
                latency: recurrence.cycles,
                points_in_flight: recurrence.points,
            }),
        }
    }
}

fn by_name(counts: &Instructions) -> Vec<(String, f64)> {
    let all = [
        ("loads", counts.loads),
        ("stores", counts.stores),
        ("adds", counts.adds),
        ("multiplies", counts.multiplies),
        ("divides", counts.divides),
        ("square_roots", counts.square_roots),
        ("shuffles", counts.shuffles),
        ("others", counts.others),
    ];
    all.map(|(name, count)| (name.to_owned(), count)).to_vec()
}

/// A large machine gets only the powers of two, and the counts that mean something.
fn scaling(sweep: &SweepAnalysis, threads: usize, machine: &Machine) -> Vec<SpeedOnCores> {
    let saturation = sweep.ecm.saturation_cores(machine);
    let mut speeds = Vec::new();
    for cores in 1..=machine.cores {
        let is_special = cores == machine.cores || cores == threads || Some(cores) == saturation;
        if machine.cores <= EVERY_COUNT || cores.is_power_of_two() || is_special {
            speeds.push(SpeedOnCores::new(sweep, cores, machine));
        }
    }
    speeds
}

impl SpeedOnCores {
    fn new(sweep: &SweepAnalysis, cores: usize, machine: &Machine) -> SpeedOnCores {
        // A thread's share of a common cache, and so its traffic, changes with their number.
        let traffic = sweep.demand.traffic_among(cores, machine);
        let ecm = Ecm::new(sweep.ecm.in_core, &traffic, machine);
        let speed = |time| cores as f64 * machine.mlups(time, sweep.demand.precision);
        SpeedOnCores {
            cores,
            mlups: speed(ecm.cycles_on(cores, machine)),
            roofline_mlups: speed(ecm.roofline_cycles_on(cores, machine)),
        }
    }
}

impl ListedCondition {
    fn new(condition: &LayerCondition, grid: &Grid, machine: &Machine) -> ListedCondition {
        let are_planes = condition.axis == Z;
        ListedCondition {
            cache: machine.level_name(condition.cache),
            layers: if are_planes { "planes" } else { "rows" },
            needed_bytes: condition.needed,
            budget_bytes: condition.budget,
            holds: condition.holds,
            axis: grid.name(condition.axis.inner()[0]).to_owned(),
            largest_extent: condition.largest_extent,
            largest_square: are_planes.then_some(condition.largest_square),
        }
    }
}
