//! The figures of one loop nest.

use serde::Serialize;
use stencilc_compiler::Planned;
use stencilc_compiler::machine::unit;
use stencilc_compiler::model::ecm::Ecm;
use stencilc_compiler::model::layers;
use stencilc_compiler::model::levels::PHI;
use stencilc_compiler::model::two_level::{TwoLevel, stencil_q};
use stencilc_compiler::region::X;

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
    pub bottleneck: &'static str,
    pub unit: u64,
    #[serde(serialize_with = "as_map")]
    pub instructions: Vec<(String, f64)>,
    pub t_ol: f64,
    pub t_nol: f64,
    pub transfers: Vec<f64>,
    /// The parts of those that the links stand idle, by their cause.
    #[serde(serialize_with = "as_map")]
    pub stalls: Vec<(String, f64)>,
    /// The paper's notation.
    pub ecm: String,
    pub cycles: Vec<f64>,
    pub lines: Vec<f64>,
    pub layer_condition: Option<&'static str>,
    pub layer_conditions: Vec<Condition>,
    /// What the conditions apply to: the grid, or a tile with its halo.
    pub extents: Vec<i64>,
    pub bytes_per_lup: f64,
    pub flops_per_lup: f64,
    pub single_core_mlups: f64,
    pub saturation_cores: Option<usize>,
    pub roofline_mlups: f64,
    pub roofline_saturation_cores: Option<usize>,
    pub scaling: Vec<Scaling>,
    pub q: Option<f64>,
    pub degradation: Option<f64>,
    /// In an `along` block whose planes wait for each other.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recurrence: Option<Recurrence>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Recurrence {
    /// The cycles from one plane to the next.
    pub latency: f64,
    pub points_in_flight: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Condition {
    pub cache: &'static str,
    /// "rows" or "planes".
    pub layers: &'static str,
    pub needed_bytes: f64,
    pub budget_bytes: f64,
    pub holds: bool,
    /// It holds up to `largest_extent` points along this axis.
    pub axis: String,
    pub largest_extent: i64,
    /// The same for the side of a square plane.
    pub largest_square: Option<i64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Scaling {
    pub cores: usize,
    pub mlups: f64,
    pub roofline_mlups: f64,
}

impl Study<'_> {
    pub(super) fn nest(&self, segment: usize, index: usize) -> Nest {
        let Planned {
            plan, prediction, ..
        } = &self.compiled.segments[segment];
        let (program, machine) = (&self.compiled.program, self.models[segment].machine);
        let (sweep, precision, threads) = (
            &prediction.sweeps[index],
            program.precision,
            prediction.sharing,
        );
        let (ecm, counts, first_axis) =
            (&sweep.ecm, &sweep.instructions, program.grid.first_axis());

        let conditions = layers::conditions(
            &sweep.arrays,
            sweep.extents,
            precision,
            machine,
            threads,
            PHI,
        );
        let condition = |found: layers::Condition| Condition {
            cache: machine.level_name(found.cache),
            layers: if found.axis.inner() == [X] {
                "rows"
            } else {
                "planes"
            },
            needed_bytes: found.needed_bytes,
            budget_bytes: found.budget_bytes,
            holds: found.holds,
            axis: program.grid.name(found.axis.inner()[0]).to_owned(),
            largest_extent: found.largest_extent,
            largest_square: (found.axis.inner() != [X]).then_some(found.largest_square),
        };

        let on = |cores: usize| {
            // A thread's share of a common cache, and so its traffic, changes with their number.
            let ecm = Ecm::new(
                ecm.in_core,
                &sweep.demand.traffic_among(cores, machine),
                machine,
            );
            let rate = |cycles| cores as f64 * machine.mlups(cycles, precision);
            let roofline_mlups = rate(ecm.roofline_cycles_on(cores, machine));
            Scaling {
                cores,
                mlups: rate(ecm.cycles_on(cores, machine)),
                roofline_mlups,
            }
        };
        let saturation_cores = ecm.saturation_cores(machine);
        let is_listed = |&cores: &usize| {
            machine.cores <= EVERY_COUNT
                || cores.is_power_of_two()
                || [Some(machine.cores), Some(threads), saturation_cores].contains(&Some(cores))
        };

        let q = stencil_q(ecm.bytes_per_lup(precision), sweep.flops, precision);
        let two_level = TwoLevel::new(machine, machine.caches.len() - 1, plan.simd_bits, precision);
        let instructions = [
            ("loads", counts.loads),
            ("stores", counts.stores),
            ("adds", counts.adds),
            ("multiplies", counts.multiplies),
            ("divides", counts.divides),
            ("square_roots", counts.square_roots),
            ("shuffles", counts.shuffles),
            ("others", counts.others),
        ];
        Nest {
            label: sweep.label.clone(),
            segment,
            share: self.share(segment, sweep.seconds_per_step),
            bottleneck: ecm.bottleneck(threads, machine),
            unit: unit(precision) as u64,
            instructions: instructions
                .map(|(name, count)| (name.to_owned(), count))
                .to_vec(),
            t_ol: ecm.in_core.t_ol,
            t_nol: ecm.in_core.t_nol,
            transfers: ecm.transfers.clone(),
            stalls: sweep
                .demand
                .stalls(machine)
                .into_iter()
                .map(|(cause, cycles)| (cause.to_owned(), cycles))
                .collect(),
            ecm: ecm.to_string(),
            cycles: ecm.cycles.clone(),
            lines: ecm.lines.clone(),
            layer_condition: layers::layer_condition(
                &sweep.arrays,
                sweep.extents,
                precision,
                machine,
                threads,
                PHI,
            )
            .map(|level| machine.level_name(level)),
            layer_conditions: conditions
                .into_iter()
                .filter(|found| found.axis >= first_axis)
                .map(condition)
                .collect(),
            extents: program.grid.as_declared(sweep.extents),
            bytes_per_lup: ecm.bytes_per_lup(precision),
            flops_per_lup: sweep.flops,
            single_core_mlups: machine.mlups(ecm.total(), precision),
            saturation_cores,
            roofline_mlups: on(threads).roofline_mlups,
            roofline_saturation_cores: ecm.roofline_saturation_cores(machine),
            scaling: (1..=machine.cores).filter(is_listed).map(on).collect(),
            q,
            degradation: q.map(|q| two_level.degradation(q)),
            recurrence: sweep.recurrence.map(|own| Recurrence {
                latency: own.cycles,
                points_in_flight: own.points,
            }),
        }
    }
}
