//! A report as `stencilc run` prints it.

use std::fmt::{self, Display, Formatter};

use stencilc_runtime::with_standard_arithmetic;

use super::data::{ExhaustedLoop, Report};
use super::format::{counted, duration, rate, significant, table};

const NESTS_SHOWN: usize = 4;

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        with_standard_arithmetic(|| {
            self.write_run(f)?;
            self.write_plan(f)?;
            self.write_times(f)?;
            self.write_values(f)
        })
    }
}

impl Report {
    fn write_run(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let grid: Vec<String> = self
            .grid
            .iter()
            .map(|(axis, size)| format!("{axis} = {size}"))
            .collect();
        line(
            f,
            "grid",
            &format!("{}, in {}", grid.join(", "), self.precision),
        )?;

        let mut steps = format!("{} on ", self.steps);
        if self.ranks > 1 {
            steps += &format!("{} ranks of ", self.ranks);
        }
        steps += &counted(self.threads, "thread");
        if self.plan.workers != self.threads {
            steps += &format!(" ({} at work)", self.plan.workers);
        }
        steps += match self.converged {
            Some(true) => ", converged",
            Some(false) => ", not converged",
            None => "",
        };
        line(f, "steps", &steps)?;
        for exhausted in &self.exhausted_loops {
            line(f, "", &exhausted.to_string())?;
        }
        Ok(())
    }

    fn write_plan(&self, f: &mut Formatter<'_>) -> fmt::Result {
        line(f, "plan", &self.plan.to_string())?;
        for note in &self.plan.notes {
            line(f, "", note)?;
        }
        let nests = &self.predicted.nests;
        for (at, nest) in nests.iter().take(NESTS_SHOWN).enumerate() {
            let label = if at == 0 { "ECM" } else { "" };
            line(
                f,
                label,
                &format!("{} cycles a cache line, for {}", nest.ecm, nest.label),
            )?;
        }
        if nests.len() > NESTS_SHOWN {
            let others = counted(nests.len() - NESTS_SHOWN, "more loop nest");
            line(f, "", &format!("and {others}"))?;
        }
        Ok(())
    }

    fn write_times(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let predicted = &self.predicted;
        let measured = &self.measured;
        let expected = speed(predicted.mlups, predicted.seconds);
        line(
            f,
            "predicted",
            &format!("{expected}, bottleneck: {}", predicted.bottleneck),
        )?;
        if self.steps > 0 {
            let reached = speed(measured.mlups, measured.seconds);
            let share = 100.0 * measured.mlups / predicted.mlups;
            line(
                f,
                "measured",
                &format!("{reached}, {share:.0}% of the predicted speed"),
            )?;
        }
        if let Some(cause) = &self.likely_cause {
            line(f, "", &format!("likely cause: {cause}"))?;
        }
        line(
            f,
            "compiled",
            &format!("in {}", duration(measured.compile_seconds)),
        )
    }

    fn write_values(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if !self.fields.is_empty() {
            let rows = self.fields.iter().map(|(name, summary)| {
                [
                    name.clone(),
                    number(summary.min),
                    number(summary.max),
                    number(summary.mean),
                ]
            });
            write!(f, "\n{}", table(["field", "min", "max", "mean"], rows))?;
        }
        if !self.scalars.is_empty() {
            let rows = self
                .scalars
                .iter()
                .map(|(name, value)| [name.clone(), number(*value)]);
            write!(f, "\n\n{}", table(["scalar", "value"], rows))?;
        }
        if !self.records.is_empty() {
            let rows = self
                .records
                .iter()
                .map(|(name, last)| [name.clone(), last.map_or("not taken".into(), number)]);
            write!(f, "\n\n{}", table(["record", "last"], rows))?;
        }
        Ok(())
    }
}

impl Display for ExhaustedLoop {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let times = counted(self.count as usize, "time");
        write!(
            f,
            "the `for` on line {} ran out of passes before its `until` held, {times}",
            self.line
        )
    }
}

fn line(f: &mut Formatter<'_>, label: &str, text: &str) -> fmt::Result {
    writeln!(f, "{label:<10} {text}")
}

fn speed(mlups: f64, seconds: f64) -> String {
    format!("{} MLUP/s, {}", rate(mlups), duration(seconds))
}

fn number(value: f64) -> String {
    significant(value, 6)
}
