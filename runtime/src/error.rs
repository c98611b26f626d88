//! What can go wrong outside the compiler, in words for the user.

fn in_gibibytes(bytes: f64) -> String {
    let gibibytes = bytes / (1u64 << 30) as f64;
    if gibibytes < 1e6 {
        format!("{gibibytes:.2} GiB")
    } else {
        format!("{gibibytes:.1e} GiB")
    }
}

fn bad_index_message(
    axis: Option<&str>,
    index: f64,
    step: Option<u64>,
    point: &[(String, i64)],
) -> String {
    let mut message = match axis {
        Some(axis) => format!("the computed index `{axis} = {index}`"),
        None => format!("the computed index {index} of a list"),
    };
    message += if index.is_finite() {
        " is beyond what can be read"
    } else {
        " is not finite"
    };
    let mut place: Vec<_> = step.iter().map(|step| format!("t = {step}")).collect();
    place.extend(point.iter().map(|(name, at)| format!("{name} = {at}")));
    if !place.is_empty() {
        message += &format!(", at {}", place.join(", "));
    }
    message
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("not enough memory: the fields need {}, and {} is available{bound}", in_gibibytes(*needed), in_gibibytes(*available))]
    Memory {
        needed: f64,
        available: f64,
        /// What sets the limit, as a phrase. Empty if it is the machine's memory.
        bound: &'static str,
    },
    #[error("not enough memory: the system refused {} for the fields ({source})", in_gibibytes(*needed))]
    Allocation { needed: f64, source: std::io::Error },
    #[error("not enough memory for the records at t = {step}: take them less often, with `every`")]
    RecordsFull { step: u64 },
    #[error("cannot start a worker thread: {0}")]
    Thread(std::io::Error),
    #[error("not enough memory: {what} need {}", in_gibibytes(*needed))]
    NoRoom { what: &'static str, needed: f64 },
    #[error(
        "point {index} of `{set}` has {axis} = {value}, which is outside {first}..={last}{}",
        if *is_narrowed { ", where all that the step reads at these points can be read" } else { "" }
    )]
    PointOutside {
        set: String,
        index: usize,
        axis: String,
        value: f64,
        first: i64,
        last: i64,
        /// Whether a statement's reads allow less than the whole axis.
        is_narrowed: bool,
    },
    #[error(
        "point {index} of `{set}` has {axis} = {value}, where its sinc covers {covered:?}, but the step can use only {allowed:?}"
    )]
    SincOutside {
        set: String,
        index: usize,
        axis: String,
        value: f64,
        covered: std::ops::RangeInclusive<i64>,
        allowed: std::ops::RangeInclusive<i64>,
    },
    #[error(
        "`{set}` is past the limit: its {count} points times the grid points of the box round them exceed 2^60"
    )]
    TooManyPoints { set: String, count: usize },
    #[error(
        "`{set}` has too many points: a field over it that is read on the grid at a fixed or computed index may have at most 16,777,216 values"
    )]
    TooManyLayers { set: String },
    #[error("`{field}` was loaded with {rows} rows over `t`, but a run of {steps} steps from t = {start} needs {}", start + steps)]
    TooFewRows {
        field: String,
        rows: u64,
        start: u64,
        steps: u64,
    },
    #[error("{steps} steps from t = {start} go past 2^53, where `t` is no longer exact")]
    TooManySteps { start: u64, steps: u64 },
    #[error(
        "the {noun} `{name}`, which `until` tests, is NaN at t = {step}: the run is unstable or its data holds a NaN"
    )]
    NanInUntil {
        /// "record" or "scalar".
        noun: &'static str,
        name: String,
        step: u64,
    },
    #[error(
        "this `until` compares a NaN at t = {step}: the loop is unstable or its data holds a NaN"
    )]
    NanInLoop { line: usize, step: u64 },
    #[error("{}", bad_index_message(axis.as_deref(), *index, *step, point))]
    BadIndex {
        line: usize,
        /// `None` for the index of a list.
        axis: Option<String>,
        index: f64,
        /// `None` in a start value.
        step: Option<u64>,
        /// The name of each axis of the statement, with the index there.
        point: Vec<(String, i64)>,
    },
    #[error("the step at t = {step} was abandoned half done")]
    Abandoned { step: u64 },
    #[error(
        "the step at t = {step} was left half done, so this state can be neither saved nor continued"
    )]
    HalfDone { step: u64 },
    #[error(
        "a memory of {given} bytes is too little for the stored states: the least is {least} bytes, for two of them"
    )]
    Budget { given: u64, least: u64 },
    #[error("the gradient was cancelled")]
    Cancelled,
    #[error("{0}")]
    OnAnotherRank(String),
    #[error("cannot make code for this CPU: {0}")]
    Code(String),
}
