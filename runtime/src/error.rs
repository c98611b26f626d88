//! What can go wrong outside the compiler, in words for the user.

fn size(bytes: f64) -> String {
    let gibibytes = bytes / (1u64 << 30) as f64;
    if gibibytes < 1e6 { format!("{gibibytes:.2} GiB") } else { format!("{gibibytes:.1e} GiB") }
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("not enough memory: the fields need {}, and {} is available{bound}", size(*needed), size(*available))]
    Memory { needed: f64, available: f64, bound: &'static str },
    #[error("not enough memory: the system refused {} for the fields ({source})", size(*needed))]
    Allocation { needed: f64, source: std::io::Error },
    #[error("not enough memory for the records at t = {step}: take them less often, with `every`")]
    RecordsFull { step: u64 },
    #[error("cannot start a worker thread: {0}")]
    Thread(std::io::Error),
    #[error("point {index} of `{set}` has {axis} = {value}, which is outside 0..={last}")]
    PointOutside { set: String, index: usize, axis: String, value: f64, last: i64 },
    #[error("`{field}` was loaded with {rows} rows over `t`, but a run of {steps} steps from t = {start} needs {}", start + steps)]
    TooFewRows { field: String, rows: u64, start: u64, steps: u64 },
    #[error("{steps} steps from t = {start} go past 2^53, where `t` is no longer exact")]
    TooManySteps { start: u64, steps: u64 },
    #[error(
        "the record `{record}`, which `until` tests, is NaN at t = {step}: the run is unstable or its data holds a NaN"
    )]
    NanInUntil { record: String, step: u64 },
    #[error("cannot make code for this CPU: {0}")]
    Code(String),
}
