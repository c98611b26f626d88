//! The clock, and the cost of each kind of instruction at each SIMD width.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use stencilc_compiler::machine::{Cycles, Isa, LINE_BYTES, Machine, Throughput};
use stencilc_compiler::model::InCore;
use stencilc_compiler::program::Precision;

use super::kernel::MicroKernel;
use super::loops::{LoopStore, Probe, STEP_BYTES, StreamLoop};
use super::samples::ROW_BYTES;
use super::statistics::{median, rounded, undisturbed};

const PROBE_REPEATS: usize = 250;
/// An Intel core runs wide vectors at a quarter of their speed for up to half of this, while it raises its voltage.
const WARM_UP: Duration = Duration::from_micros(1500);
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
    cycles: Vec<f64>,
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
            cycles: Vec::new(),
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

pub struct InstructionTimes {
    /// The first is the clock's. Empty where we cannot generate code.
    probes: Vec<TimedProbe>,
    /// The length of a cycle, beside each trial of the widest vectors, which may lower the clock.
    cycle_seconds: Vec<f64>,
}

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
            if has_gathers(isa, bits) {
                probes.push(TimedProbe::new(TimedCode::Probe(Probe::Gather), bits));
            }
            probes.push(TimedProbe::new(TimedCode::StencilLoads, bits));
        }
        let all: Option<Vec<_>> = probes.into_iter().collect();
        InstructionTimes {
            probes: all.unwrap_or_default(),
            cycle_seconds: Vec::new(),
        }
    }

    /// The clock changes from one millisecond to the next, so each probe takes turns with the clock's.
    pub fn round(&mut self, data: &mut [u8]) {
        let Some((clock, probes)) = self.probes.split_first_mut() else {
            return;
        };
        let widest = probes.last().map(|probe| probe.bits);
        for probe in probes {
            if probe.measured == TimedCode::Probe(Probe::VECTOR[0]) && probe.bits > 128 {
                let start = Instant::now();
                while start.elapsed() < WARM_UP {
                    probe.trial(data);
                }
            }
            let mut seconds = f64::INFINITY;
            let mut cycle = f64::INFINITY;
            for _ in 0..TRIALS {
                seconds = seconds.min(probe.trial(data));
                cycle = cycle.min(clock.trial(data));
            }
            probe.cycles.push(seconds / cycle);
            if Some(probe.bits) == widest {
                self.cycle_seconds.push(cycle);
            }
        }
    }

    pub fn describe(&self, machine: &mut Machine) {
        if self.probes.is_empty() {
            return;
        }
        machine.clock_ghz = rounded(1e-9 / median(self.cycle_seconds.clone()));
        let scalar = |probe| self.cycles(TimedCode::Probe(probe), 0);
        machine.issue_width = rounded(1.0 / scalar(Probe::Issue)).min(MOST_ISSUED);

        // The core starts the next chain while the last adds of this one wait in its reorder buffer. So the part of the
        // latency that is hidden is the part of a chain that the buffer holds.
        let hidden = 1.0 - scalar(Probe::ReorderBuffer) / scalar(Probe::AddLatency);
        let held = (hidden * Probe::ReorderBuffer.instructions() as f64).round();
        let (least, most) = CREDIBLE_REORDER_BUFFER.into_inner();
        machine.reorder_buffer = held.clamp(least, most);

        for (index, bits) in machine.isa.widths().enumerate() {
            machine.instructions[index] = self.peak_throughput(bits, machine);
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

    /// What cannot be measured stays as `machine` has it.
    fn peak_throughput(&self, bits: u32, machine: &Machine) -> Throughput {
        let cost = |probe| rounded(self.cycles(TimedCode::Probe(probe), bits));
        Throughput {
            bits,
            load: cost(Probe::Load),
            split_load: cost(Probe::SplitLoad).max(cost(Probe::Load)),
            store: cost(Probe::Store),
            masked_store: cost(Probe::MaskedStore).max(cost(Probe::Store)),
            gather: if has_gathers(machine.isa, bits) {
                cost(Probe::Gather)
            } else {
                machine.throughput(bits).gather
            },
            add: cost(Probe::Add),
            multiply: cost(Probe::Multiply),
            // Only noise makes a mix slower than both of its parts.
            mixed: cost(Probe::Mixed).min(cost(Probe::Add).max(cost(Probe::Multiply))),
            shuffle: cost(Probe::Shuffle),
            logic: cost(Probe::Logic),
            divide_f32: cost(Probe::DivideF32),
            divide_f64: cost(Probe::DivideF64),
            sqrt_f32: cost(Probe::SqrtF32),
            sqrt_f64: cost(Probe::SqrtF64),
            add_latency: cost(Probe::AddLatency),
            divide_latency: cost(Probe::DivideLatency),
        }
    }

    fn cycles(&self, measured: TimedCode, bits: u32) -> f64 {
        let is_it = |probe: &&TimedProbe| probe.measured == measured && probe.bits == bits;
        let probe = self.probes.iter().find(is_it);
        undisturbed(&probe.expect("either every probe is timed or none").cycles)
    }
}

fn has_gathers(isa: Isa, bits: u32) -> bool {
    matches!(isa, Isa::Avx2 | Isa::Avx512) && bits >= 256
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
