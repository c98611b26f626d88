//! What a run did, against what the model expected.

mod data;
mod format;
mod gather;
mod prediction;
mod shortfall;
mod text;

pub(crate) use self::data::as_map;
pub use self::data::{ExhaustedLoop, Measured, Predicted, Report, Summary};
pub(crate) use self::format::{counted, duration, rate, significant, table};
pub(crate) use self::prediction::mlups;
