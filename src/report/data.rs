//! What a report holds, and its JSON.

use serde::{Serialize, Serializer};

use crate::{Plan, Precision};

/// The result of a run. It serializes as `stencilc run --json` prints it, and displays as `stencilc run` does.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The name and size of each axis.
    #[serde(serialize_with = "as_map")]
    pub grid: Vec<(String, u64)>,
    /// The type of the fields' values.
    pub precision: Precision,
    /// The steps that were done.
    pub steps: u64,
    /// Whether the program's `until` held, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub converged: Option<bool>,
    /// Each `for` that has run out of passes before its `until` held, since the simulation started.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exhausted_loops: Vec<ExhaustedLoop>,
    /// The processes that shared the run.
    pub ranks: usize,
    /// The threads that each was offered; the plan says how many had work.
    pub threads: usize,
    /// How the program was run.
    pub plan: Plan,
    /// What the model expected of these steps.
    pub predicted: Predicted,
    /// What the clock said.
    pub measured: Measured,
    /// Why the run may have been so slow, if it reached under half of the predicted speed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub likely_cause: Option<String>,
    /// Each field and each item of a list, except those over `t`.
    #[serde(serialize_with = "as_map")]
    pub fields: Vec<(String, Summary)>,
    /// The value of each scalar.
    #[serde(serialize_with = "as_map")]
    pub scalars: Vec<(String, f64)>,
    /// The last value of each scalar record, if it has been taken.
    #[serde(serialize_with = "as_map")]
    pub records: Vec<(String, Option<f64>)>,
}

/// A `for` that has run out of passes before its `until` held. It displays as a warning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ExhaustedLoop {
    /// Its line in the program.
    pub line: usize,
    /// How often it has.
    pub count: u64,
}

/// The model's prediction, made from the machine's description and never from timing the program.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Predicted {
    /// The wall time of the steps.
    pub seconds: f64,
    /// Million lattice updates a second.
    pub mlups: f64,
    /// What bounds the speed, such as `core` or `memory`.
    pub bottleneck: String,
    /// The loop nests of the main segment.
    #[serde(skip)]
    pub(super) nests: Vec<NestSummary>,
}

#[derive(Clone, Debug)]
pub(super) struct NestSummary {
    /// The ECM tuple, as text.
    pub ecm: String,
    pub label: String,
}

/// Measured times.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Measured {
    /// The wall time of the steps, without start values, compilation or files.
    pub seconds: f64,
    /// Million lattice updates a second; 0 if no step was done.
    pub mlups: f64,
    /// From source text to callable code, planning included.
    pub compile_seconds: f64,
}

/// The range of a field.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The least value.
    pub min: f64,
    /// The greatest value.
    pub max: f64,
    /// The mean.
    pub mean: f64,
    /// Whether no value is NaN or infinite.
    #[serde(skip)]
    pub finite: bool,
}

impl Report {
    /// The fields and scalars that hold NaN or infinity.
    pub fn not_finite(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for (name, summary) in &self.fields {
            if !summary.finite {
                names.push(name.as_str());
            }
        }
        for (name, value) in &self.scalars {
            if !value.is_finite() {
                names.push(name.as_str());
            }
        }
        names
    }
}

/// Serializes a list of pairs as an object, which keeps their order.
pub(crate) fn as_map<S: Serializer, V: Serialize>(
    entries: &[(String, V)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(entries.iter().map(|(name, value)| (name, value)))
}
