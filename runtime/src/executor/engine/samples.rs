//! Where a segment's receivers leave their values.
//!
//! The corners of one position may lie in different tiles, or on different ranks. So each corner has a word of its own,
//! and they are added afterwards in a fixed order, which no plan changes.

use std::ops::Range;

use stencilc_compiler::schedule::{PointValue, Schedule, Work};

use crate::executor::site::Site;

/// The layout of one pass's row of corners.
pub struct SampleColumns {
    /// In the order of their statements.
    pub samples: Vec<SampledStatement>,
    pub row_length: usize,
}

pub struct SampledStatement {
    pub statement: usize,
    /// It is taken in the steps that are due at this interval.
    pub every: u64,
    /// The corners of one position.
    pub width: usize,
    /// Whether it checks an index. Its corners then have no weights.
    pub is_check: bool,
    /// Those of the row that hold its corners, layer by layer and position by position.
    pub columns: Range<usize>,
}

impl SampleColumns {
    pub fn of(schedule: &Schedule, site: &Site) -> SampleColumns {
        let mut samples = Vec::new();
        let mut row_length = 0;
        for sweep in schedule.sweeps.values() {
            if let Work::Sample(PointValue { set, value }) = &sweep.work {
                let set = &site.points[*set];
                let first = row_length;
                row_length += sweep.layers.data_count() * set.width() * set.positions.len();
                samples.push(SampledStatement {
                    statement: value.statement,
                    every: sweep.every,
                    width: set.width(),
                    is_check: site.program().index_checks.contains_key(&value.statement),
                    columns: first..row_length,
                });
            }
        }
        SampleColumns {
            samples,
            row_length,
        }
    }

    pub fn of_statement(&self, statement: usize) -> &SampledStatement {
        let samples = &self.samples;
        &samples[samples.partition_point(|sample| sample.statement < statement)]
    }
}
