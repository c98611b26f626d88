//! The clock, and the cost of each kind of instruction at each SIMD width.

use std::ops::RangeInclusive;

use stencilc_compiler::machine::{Cycles, Isa, LINE_BYTES, Machine, Throughput};
use stencilc_compiler::model::InCore;
use stencilc_compiler::program::Precision;

use super::kernel::MicroKernel;
use super::loops::{LoopStore, Probe, STEP_BYTES, StreamLoop};
use super::samples::ROW_BYTES;
use super::statistics::{rounded, undisturbed};

const PROBE_REPEATS: usize = 400;
/// The first trial of a round also wakes the wide units.
const TRIALS: usize = 3;
/// With the rows around it, this fits in any L1.
const STENCIL_BYTES: usize = 8 << 10;
const STENCIL_REPEATS: usize = 30;
/// Its size comes from a small difference of two times, so noise could put it anywhere.
const CREDIBLE_REORDER_BUFFER: RangeInclusive<f64> = 32.0..=160.0;
/// Some cores drop the probe's no-ops in pairs. None starts more real instructions than this in a loop with loads.
const MOST_ISSUED: f64 = 5.0;

#[derive(Clone, Copy, PartialEq)]
enum TimedCode {
    /// Timed for each instruction.
    Probe(Probe),
    /// The loop of [`stencil_loads`], timed for each line.
    StencilLoads,
}

struct TimedProbe {
    measured: TimedCode,
    /// The SIMD width, where 0 is scalar.
    bits: u32,
    kernel: MicroKernel,
    /// One for each round.
    seconds: Vec<f64>,
}

impl TimedProbe {
    /// None where we cannot generate code.
    fn new(measured: TimedCode, bits: u32) -> Option<TimedProbe> {
        let kernel = match measured {
            TimedCode::Probe(probe) => MicroKernel::probe(probe, bits)?,
            TimedCode::StencilLoads => MicroKernel::stream(&stencil_loads(), bits)?,
        };
        Some(TimedProbe {
            measured,
            bits,
            kernel,
            seconds: Vec::new(),
        })
    }

    fn trial(&self, data: &mut [u8]) -> f64 {
        match self.measured {
            TimedCode::Probe(probe) => {
                self.kernel.time(data, STEP_BYTES, PROBE_REPEATS) / probe.instructions() as f64
            }
            TimedCode::StencilLoads => {
                let lines = STENCIL_BYTES / LINE_BYTES;
                self.kernel.time(data, STENCIL_BYTES, STENCIL_REPEATS) / lines as f64
            }
        }
    }
}

/// Empty where we cannot generate code.
pub struct InstructionTimes(Vec<TimedProbe>);

impl InstructionTimes {
    pub fn new(isa: Isa) -> InstructionTimes {
        let mut probes = Vec::new();
        for probe in [Probe::Clock, Probe::Issue, Probe::ReorderBuffer] {
            probes.push(TimedProbe::new(TimedCode::Probe(probe), 0));
        }
        for bits in isa.widths() {
            for probe in Probe::VECTOR {
                probes.push(TimedProbe::new(TimedCode::Probe(probe), bits));
            }
            probes.push(TimedProbe::new(TimedCode::StencilLoads, bits));
        }
        let all: Option<Vec<_>> = probes.into_iter().collect();
        InstructionTimes(all.unwrap_or_default())
    }

    pub fn round(&mut self, data: &mut [u8]) {
        for probe in &mut self.0 {
            let trials = (0..TRIALS).map(|_| probe.trial(data));
            let best = trials.fold(f64::INFINITY, f64::min);
            probe.seconds.push(best);
        }
    }

    pub fn describe(&self, machine: &mut Machine) {
        if self.0.is_empty() {
            return;
        }
        machine.clock_ghz = rounded(1e-9 / self.seconds(TimedCode::Probe(Probe::Clock), 0));
        let scalar = |probe| self.cycles(TimedCode::Probe(probe), 0);
        machine.issue_width = rounded(1.0 / scalar(Probe::Issue)).min(MOST_ISSUED);

        // The core starts the next chain while the last adds of this one wait in its reorder buffer. So the part of the
        // latency that is hidden is the part of a chain that the buffer holds.
        let hidden = 1.0 - scalar(Probe::ReorderBuffer) / scalar(Probe::AddLatency);
        let held = (hidden * Probe::ReorderBuffer.instructions() as f64).round();
        let (least, most) = CREDIBLE_REORDER_BUFFER.into_inner();
        machine.reorder_buffer = held.clamp(least, most);

        for (index, bits) in machine.isa.widths().enumerate() {
            machine.instructions[index] = self.peak_throughput(bits);
            // Loads that advance through many rows may fall short of the peak: by 10 to 40% on Zen 3.
            let counts = stencil_loads().instructions(bits, machine.isa);
            let at_peak = InCore::of(&counts, machine, bits, Precision::F64).t_nol;
            let in_a_stencil = Cycles(self.cycles(TimedCode::StencilLoads, bits));
            let shortfall = (in_a_stencil / at_peak).max(1.0);
            let costs = &mut machine.instructions[index];
            costs.load = rounded(costs.load * shortfall);
            costs.split_load = rounded(costs.split_load * shortfall);
        }
    }

    fn peak_throughput(&self, bits: u32) -> Throughput {
        let cost = |probe| rounded(self.cycles(TimedCode::Probe(probe), bits));
        Throughput {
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
        }
    }

    fn seconds(&self, measured: TimedCode, bits: u32) -> f64 {
        let is_it = |probe: &&TimedProbe| probe.measured == measured && probe.bits == bits;
        let probe = self.0.iter().find(is_it);
        undisturbed(&probe.expect("either every probe is timed or none").seconds)
    }

    fn cycles(&self, measured: TimedCode, bits: u32) -> f64 {
        self.seconds(measured, bits) / self.seconds(TimedCode::Probe(Probe::Clock), 0)
    }
}

/// The loads of a 3D star of radius 2, on planes of five rows.
fn stencil_loads() -> StreamLoop {
    let plane = 5 * ROW_BYTES;
    let centre = 2 * plane;
    let mut loads = vec![centre];
    for stride in [plane, ROW_BYTES, size_of::<f64>()] {
        for distance in [stride, 2 * stride] {
            loads.extend([centre - distance, centre + distance]);
        }
    }
    StreamLoop {
        loads,
        sums: false,
        multiplies: 0,
        store: LoopStore::None,
    }
}
