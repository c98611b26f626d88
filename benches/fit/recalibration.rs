//! Corrects a description with the timings that were taken under it, as calibration does with its few stencils.
//!
//! A calibration sees a shared host for ten seconds, and may be far off. The constants would then make up for that, and
//! mislead every other machine.

use stencilc_compiler::Compiled;
use stencilc_compiler::machine::{Cycles, Machine};
use stencilc_compiler::model::Supposed;
use stencilc_runtime::calibrate::{adjust, loss};

use crate::timings_file::Timing;

/// Cases that do not compile are left out.
pub fn recalibrated(machine: &Machine, timings: &[Timing]) -> Machine {
    let mut cases = Vec::new();
    for timing in timings {
        if let Ok(compiled) = timing.case.compile(machine) {
            cases.push((compiled, timing.seconds));
        }
    }
    adjust(machine, |candidate| {
        let mut sum = 0.0;
        for (compiled, measured) in &cases {
            sum += loss((seconds_on(candidate, compiled) / measured).ln());
        }
        sum
    })
}

/// Of a step, with the overheads as they were predicted.
fn seconds_on(machine: &Machine, compiled: &Compiled) -> f64 {
    let mut of_passes = Vec::new();
    for segment in &compiled.segments {
        let mut cycles: Cycles = segment.prediction.overheads.total();
        for sweep in &segment.prediction.sweeps {
            cycles += sweep.demand.cycles(machine, &Supposed::default());
        }
        of_passes.push(machine.seconds(cycles));
    }
    compiled.in_a_step(of_passes).0
}

#[cfg(test)]
mod tests {
    use stencilc_compiler::machine::Isa;
    use stencilc_compiler::plan::Request;

    use super::*;
    use crate::cases::Case;

    #[test]
    fn a_description_that_caught_memory_in_a_slow_spell_is_put_right() {
        let truth = Machine::generic(Isa::Avx2, 1, &[]);
        let mut calibrated = truth.clone();
        calibrated.caches[2].link.load *= 2.0;
        let mut timings = Vec::new();
        for side in (200..400).step_by(10) {
            let open = Case {
                program: "benches/yardstick/heat3d.stencil".into(),
                size: vec![side; 3],
                request: Request {
                    time_block: Some(1),
                    ..Request::default()
                },
            };
            let compiled = open.compile(&truth).unwrap();
            timings.push(Timing {
                case: open.with(compiled.main().plan.request()),
                seconds: compiled.seconds_per_step(),
            });
        }
        let error_on = |machine: &Machine| {
            let compiled = timings[0].case.compile(machine).unwrap();
            (compiled.seconds_per_step() / timings[0].seconds)
                .ln()
                .abs()
        };
        assert!(error_on(&calibrated) > 0.15);
        assert!(error_on(&recalibrated(&calibrated, &timings)) < 0.05);
    }
}
