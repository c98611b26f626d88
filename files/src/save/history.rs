//! What a run that writes frames does with those that a file has already.

use std::io;

use crate::refusal::invalid;

/// How a run stands to the frames of earlier runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum History {
    /// It starts from `t = 0`, and its frames replace them all.
    None,
    /// It goes on from a checkpoint at this step. Any later frames are its own, from an attempt that was stopped.
    Resumed(u64),
    /// It starts at this step. Any later frames are another run's, which it replaces.
    Started(u64),
    /// It goes on from an earlier run, and adds one frame at this step.
    Extended(u64),
}

/// The frames of a file that a run goes on after.
pub struct KeptFrames {
    pub count: usize,
    /// Whether the others are results that must stay until the run has replaced them.
    pub others_are_results: bool,
}

impl History {
    /// `times` are the steps of the file's frames, in order.
    pub(crate) fn kept_of(self, times: &[u64]) -> io::Result<KeptFrames> {
        let count = match self {
            History::None => 0,
            History::Resumed(step) | History::Started(step) | History::Extended(step) => {
                times.partition_point(|&time| time <= step)
            }
        };
        let has_others = count < times.len();
        match (self, times.last()) {
            (History::Extended(step), Some(last)) if has_others => Err(invalid(format!(
                "its frames go on to t = {last}, so one at t = {step} cannot be added; choose another name"
            ))),
            _ => Ok(KeptFrames {
                count,
                others_are_results: has_others && !matches!(self, History::Resumed(_)),
            }),
        }
    }
}
