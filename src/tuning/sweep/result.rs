//! What a parameter sweep finds.

use std::fmt;

use serde::Serialize;

use crate::report::{rate, table};
use crate::{Plan, Precision};

/// The option that a [`Sweep`] varies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Over {
    /// [`Options::size`](crate::Options::size).
    Size,
    /// [`Options::threads`](crate::Options::threads).
    Threads,
    /// [`Options::block`](crate::Options::block).
    Block,
    /// [`Options::time_block`](crate::Options::time_block).
    TimeBlock,
}

impl Over {
    pub(super) fn noun(self) -> &'static str {
        match self {
            Over::Size => "size",
            Over::Threads => "threads",
            Over::Block => "block",
            Over::TimeBlock => "time block",
        }
    }
}

/// The result of [`Checked::sweep`](crate::Checked::sweep). It displays as a table, and serializes as `stencilc sweep --json` prints it.
#[derive(Clone, Debug, Serialize)]
pub struct Sweep {
    pub(super) over: Over,
    pub(super) program: String,
    pub(super) machine: String,
    pub(super) precision: Precision,
    /// For sizes and blocks, the axis whose extent the points' `x` is.
    pub(super) axis: Option<String>,
    pub(super) points: Vec<SweepPoint>,
    pub(super) marks: Vec<SweepMark>,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct SweepPoint {
    /// As the flag would take it.
    pub value: String,
    /// Where it stands in the plot.
    pub x: u64,
    pub size: Vec<u64>,
    pub threads: usize,
    /// Of one timing.
    pub steps: u64,
    pub plan: Plan,
    pub predicted_mlups: f64,
    pub measured_mlups: f64,
    pub roofline_mlups: f64,
    pub bottleneck: String,
    /// The cache that holds the layers of the heaviest loop nest, if any does.
    pub layer_condition: Option<&'static str>,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct SweepMark {
    /// Where it stands in the plot.
    pub x: f64,
    pub label: String,
}

impl fmt::Display for Sweep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let header = [
            self.over.noun(),
            "predicted MLUP/s",
            "measured",
            "error",
            "layers in",
            "bottleneck",
        ];
        let text = table(header, self.points.iter().map(SweepPoint::cells));
        // Plans are too unlike in length to be a column.
        let mut lines = text.lines();
        write!(f, "{}   plan", lines.next().unwrap_or_default())?;
        for (line, point) in lines.zip(&self.points) {
            write!(f, "\n{line}   {}", point.plan)?;
        }
        if !self.marks.is_empty() {
            writeln!(f)?;
        }
        let name = self.axis.as_deref().unwrap_or(self.over.noun());
        for mark in &self.marks {
            write!(f, "\nat {name} = {:.0}: {}", mark.x, mark.label)?;
        }
        Ok(())
    }
}

impl SweepPoint {
    fn cells(&self) -> [String; 6] {
        let error = self.predicted_mlups / self.measured_mlups - 1.0;
        [
            self.value.clone(),
            rate(self.predicted_mlups),
            rate(self.measured_mlups),
            format!("{:+.0}%", 100.0 * error),
            self.layer_condition.unwrap_or("none").to_owned(),
            self.bottleneck.clone(),
        ]
    }
}
