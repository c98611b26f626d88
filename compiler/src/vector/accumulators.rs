//! The vectors in which a kernel keeps its reductions: one for a least or greatest value, in its own precision,
//! and several of 64-bit lanes for a sum. A check needs none, since it [reports](super::VectorOp::Report) what it finds.
//!
//! A sum's vectors are its [`BINS`], and then [`COUNT`], [`SCALE`] and [`ALARM`].
//!
//! A kernel splits terms into digits as [`crate::total::sum`] does, and adds those to its bins without a test. Just
//! before, [`Rescue`](super::VectorOp::Rescue) calls the runtime if a term does not fit or the bins are nearly full.
//! The runtime then empties the bins. If a term did not fit it adds the terms itself, and marks the bins as spoilt, so
//! that the next call drops what the kernel is about to add.

use crate::program::Reduction;
use crate::total::sum::{BINS, MOST_TERMS, TOO_LARGE};

/// After the bins: how many terms each lane has taken, in units of [`ONE_TERM`].
pub const COUNT: usize = BINS;
/// What terms are multiplied by.
pub const SCALE: usize = BINS + 1;
/// [`TOO_LARGE`], or 0 if no term matters any more.
pub const ALARM: usize = BINS + 2;
/// The vectors that a sum keeps.
pub const OF_A_SUM: usize = BINS + 3;

/// So large that a full count sets off the alarm.
pub const ONE_TERM: u64 = TOO_LARGE / MOST_TERMS;
/// The least count of bins that are spoilt. It sets off the alarm too.
pub const SPOILT: u64 = 3 * TOO_LARGE;

/// The vectors that a reduction keeps.
pub fn vectors_of(reduction: Reduction) -> usize {
    match reduction {
        Reduction::Sum => OF_A_SUM,
        Reduction::Min | Reduction::Max => 1,
        Reduction::FirstNonzero => 0,
    }
}
