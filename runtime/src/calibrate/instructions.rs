//! The clock, and the cost of each kind of instruction at each SIMD width.

use stencilc_compiler::machine::{Isa, LINE_BYTES, Machine, Throughput};
use stencilc_compiler::model::ecm::in_core;
use stencilc_compiler::program::Precision;

use super::kernel::Kernel;
use super::loops::{Probe, STEP_BYTES, Store, Stream};
use super::samples::ROW_BYTES;
use super::statistics::{rounded, undisturbed};

const PROBE_REPEATS: usize = 400;
/// The first trial of a round also wakes the wide units.
const TRIALS: usize = 3;
/// With the rows around it, this fits in any L1.
const STENCIL_BYTES: usize = 8 << 10;
const STENCIL_REPEATS: usize = 30;
/// The window is a small difference of two times, so noise could put it anywhere.
const WINDOWS: (f64, f64) = (32.0, 160.0);

/// Some cores drop the probe's no-ops in pairs. None starts more real instructions than this in a loop with loads.
const MOST_ISSUED: f64 = 5.0;

struct Timed {
    /// None for the loads of a stencil.
    probe: Option<Probe>,
    bits: u32,
    kernel: Kernel,
    /// For an instruction of a probe, or for a line of the stencil.
    seconds: Vec<f64>,
}

/// Empty where we cannot generate code.
pub struct InstructionTimes(Vec<Timed>);

impl InstructionTimes {
    pub fn new(isa: Isa) -> InstructionTimes {
        let at_width = |bits| {
            Probe::VECTOR
                .map(Some)
                .into_iter()
                .chain([None])
                .map(move |probe| (probe, bits))
        };
        let wanted = [Probe::Clock, Probe::Issue, Probe::Window]
            .map(|probe| (Some(probe), 0))
            .into_iter()
            .chain(isa.widths().flat_map(at_width));
        let timed = wanted.map(|(probe, bits)| {
            let kernel = probe.map_or_else(
                || Kernel::stream(&stencil_loads(), bits),
                |probe| Kernel::probe(probe, bits),
            )?;
            Some(Timed {
                probe,
                bits,
                kernel,
                seconds: Vec::new(),
            })
        });
        InstructionTimes(timed.collect::<Option<_>>().unwrap_or_default())
    }

    pub fn round(&mut self, data: &mut [u8]) {
        for timed in &mut self.0 {
            let (length, repeats, count) = match timed.probe {
                Some(probe) => (STEP_BYTES, PROBE_REPEATS, probe.instructions()),
                None => (STENCIL_BYTES, STENCIL_REPEATS, STENCIL_BYTES / LINE_BYTES),
            };
            let best = (0..TRIALS)
                .map(|_| timed.kernel.time(data, length, repeats))
                .fold(f64::INFINITY, f64::min);
            timed.seconds.push(best / count as f64);
        }
    }

    fn seconds(&self, probe: Option<Probe>, bits: u32) -> Option<f64> {
        self.0
            .iter()
            .find(|timed| (timed.probe, timed.bits) == (probe, bits))
            .map(|timed| undisturbed(&timed.seconds))
    }

    pub fn describe(&self, machine: &mut Machine) {
        let Some(cycle) = self.seconds(Some(Probe::Clock), 0) else {
            return;
        };
        let cycles = |probe, bits| {
            self.seconds(probe, bits)
                .expect("either every probe is timed or none")
                / cycle
        };
        machine.clock_ghz = rounded(1e-9 / cycle);
        machine.issue_width = rounded(1.0 / cycles(Some(Probe::Issue), 0)).min(MOST_ISSUED);
        let hidden = 1.0 - cycles(Some(Probe::Window), 0) / cycles(Some(Probe::AddLatency), 0);
        machine.reorder_buffer = (hidden * Probe::Window.instructions() as f64)
            .round()
            .clamp(WINDOWS.0, WINDOWS.1);
        for (index, bits) in machine.isa.widths().enumerate() {
            let cost = |probe| rounded(cycles(Some(probe), bits));
            machine.instructions[index] = Throughput {
                bits,
                load: cost(Probe::Load),
                split_load: cost(Probe::SplitLoad).max(cost(Probe::Load)),
                store: cost(Probe::Store),
                add: cost(Probe::Add),
                multiply: cost(Probe::Multiply),
                mixed: cost(Probe::Mixed),
                shuffle: cost(Probe::Shuffle),
                logic: cost(Probe::Logic),
                divide_f32: cost(Probe::DivideF32),
                divide_f64: cost(Probe::DivideF64),
                sqrt_f32: cost(Probe::SqrtF32),
                sqrt_f64: cost(Probe::SqrtF64),
                add_latency: cost(Probe::AddLatency),
            };
            // Loads that advance through many rows may fall short of the peak: by 10 to 40% on Zen 3.
            let counts = stencil_loads().instructions(bits, machine.isa);
            let at_peak = in_core(&counts, machine, bits, Precision::F64).t_nol;
            let shortfall = (cycles(None, bits) / at_peak).max(1.0);
            let costs = &mut machine.instructions[index];
            (costs.load, costs.split_load) = (
                rounded(costs.load * shortfall),
                rounded(costs.split_load * shortfall),
            );
        }
    }
}

/// The loads of a 3D star of radius 2, on planes of five rows.
fn stencil_loads() -> Stream {
    let strides = [5 * ROW_BYTES, ROW_BYTES, size_of::<f64>()];
    let centre = 2 * strides[0];
    let arms = strides.into_iter().flat_map(|step| {
        [
            centre - step,
            centre + step,
            centre - 2 * step,
            centre + 2 * step,
        ]
    });
    Stream {
        loads: [centre].into_iter().chain(arms).collect(),
        sums: false,
        multiplies: 0,
        store: Store::None,
    }
}
