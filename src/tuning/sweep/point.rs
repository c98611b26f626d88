//! Times a program at one value of a parameter sweep.

use stencilc_compiler::model::SweepAnalysis;

use super::result::{Over, SweepPoint};
use crate::{Error, Program, Result};

/// About how long one timing takes, unless the options give the steps.
const SECONDS: f64 = 0.08;

impl Program {
    fn sizes(&self) -> Vec<u64> {
        self.checked()
            .grid()
            .into_iter()
            .map(|(_, size)| size)
            .collect()
    }

    /// What a value comes to on each axis, or the one number that it is.
    pub(super) fn extents(&self, over: Over, value: &[u64]) -> Vec<u64> {
        let within = |(block, size): (u64, u64)| if block == 0 { size } else { block.min(size) };
        match over {
            Over::Size => self.sizes(),
            Over::Block => self
                .plan()
                .block
                .into_iter()
                .zip(self.sizes())
                .map(within)
                .collect(),
            Over::Threads | Over::TimeBlock => value.to_vec(),
        }
    }

    /// Of the main segment.
    pub(super) fn heaviest_nest(&self) -> Option<&SweepAnalysis> {
        self.compiled().main().prediction.heaviest_sweep()
    }

    pub(super) fn point(&self, value: String, x: u64, steps: Option<u64>) -> Result<SweepPoint> {
        let compiled = self.compiled();
        let steps = match steps {
            Some(steps) => steps,
            None => self.steps_of_a_timing()?,
        };
        if steps == 0 {
            return Err(Error::argument("a sweep needs at least 1 step to time"));
        }
        let speeds = self.start()?.time(f64::INFINITY, |_| steps)?;
        let roofline = compiled.in_a_step(
            compiled
                .segments
                .iter()
                .map(|segment| segment.prediction.roofline_pass_time.0),
        );
        let machine = self.checked().machine().0;
        let layer_condition = self
            .heaviest_nest()
            .and_then(|nest| nest.layers(&machine).holding_cache());
        Ok(SweepPoint {
            value,
            x,
            size: self.sizes(),
            threads: self.checked().options.thread_count(),
            steps,
            plan: self.plan(),
            predicted_mlups: speeds.predicted,
            measured_mlups: speeds.measured,
            roofline_mlups: speeds.predicted * compiled.seconds_per_step() / roofline,
            bottleneck: compiled.main().prediction.bottleneck.to_string(),
            layer_condition: layer_condition.map(|level| machine.level_name(level)),
        })
    }

    /// The plan and the prediction are for the program's own run, so a timing is such runs or whole time blocks.
    fn steps_of_a_timing(&self) -> Result<u64> {
        let run = self.checked().steps().max(1);
        let seconds = self.seconds_per_step(|| self.start())?;
        let stretch = if seconds * run as f64 <= 2.0 * SECONDS {
            run
        } else {
            self.compiled().steps_in_a_time_block().min(run)
        };
        let stretches = (SECONDS / (seconds * stretch as f64)).round().max(1.0);
        Ok((stretches as u64).saturating_mul(stretch))
    }
}
