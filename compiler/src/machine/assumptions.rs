//! The figures that a description does not list one by one. Its key `ideal` picks one of two sets.
//!
//! The model has one set of formulas. With [`Assumptions::PAPER`] they come to those of the ECM paper, so the paper's
//! tables test the code that every machine runs.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "bool", into = "bool")]
pub struct Assumptions {
    /// The part of each cache that serves every reuse, while the rest serves none. None where hits fade, as in real caches.
    pub perfect_cache: Option<f64>,
    /// How far the units of a core hinder each other: from 0, where only the busiest counts, to 1.
    pub unit_interference: f64,
    /// The part of the stalls of prefetchers, the TLB and memory's queues that shows, from 0 to 1.
    pub stall_weight: f64,
    pub plain_loops: PlainLoops,
}

/// What is left to the planner when a request turns time blocking off and fixes the block.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PlainLoops {
    /// Whether a loop in spatial blocks is still plain. If not, it may get register blocks and streaming stores.
    pub with_blocks: bool,
    /// The vectors that a turn may take of its row.
    pub unrolls: &'static [i64],
    /// The same in a segment with a reduction, whose latency several vectors hide.
    pub reduction_unrolls: &'static [i64],
    /// Whether all threads share the outermost axis that they can, even where fewer would be faster.
    pub static_split: bool,
}

impl Assumptions {
    /// Those of all real machines, to which the [fitted constants](super::Fitted) apply in full.
    pub const FITTED: Assumptions = Assumptions {
        perfect_cache: None,
        unit_interference: 1.0,
        stall_weight: 1.0,
        plain_loops: PlainLoops {
            with_blocks: false,
            unrolls: &[1, 2, 4],
            reduction_unrolls: &[1, 2, 4],
            static_split: false,
        },
    };

    /// Half of each cache is perfect, nothing stalls, and no unit hinders another. Loops are those of the paper's C code.
    pub const PAPER: Assumptions = Assumptions {
        perfect_cache: Some(0.5),
        unit_interference: 0.0,
        stall_weight: 0.0,
        plain_loops: PlainLoops {
            with_blocks: true,
            unrolls: &[1],
            reduction_unrolls: &[4],
            static_split: true,
        },
    };
}

impl Default for Assumptions {
    fn default() -> Assumptions {
        Assumptions::FITTED
    }
}

/// Reads the key `ideal`.
impl From<bool> for Assumptions {
    fn from(ideal: bool) -> Assumptions {
        if ideal {
            Assumptions::PAPER
        } else {
            Assumptions::FITTED
        }
    }
}

/// Writes the key `ideal`.
impl From<Assumptions> for bool {
    fn from(assumptions: Assumptions) -> bool {
        assumptions == Assumptions::PAPER
    }
}
