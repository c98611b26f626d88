//! What the workers are told of one time block, and where they leave its samples.

use std::sync::atomic::AtomicU64;

use stencilc_compiler::Planned;
use stencilc_compiler::schedule::{Schedule, Work};

use crate::code::executable::Loaded;
use crate::executor::driver::TimeBlock;
use crate::executor::site::Site;
use crate::storage::BufferId;
use crate::storage::points::PointSet;

/// Each list has one row for each pass.
#[derive(Default)]
pub struct Rows {
    /// The buffer of each slot. The last row is for after the block.
    pub buffers: Vec<Option<BufferId>>,
    /// Whether each sweep has an effect on a rank's own part.
    pub needed: Vec<bool>,
    /// As bits of the program's precision.
    pub uniforms: Vec<u64>,
    /// The weighted value of each sampled corner, as bits. One worker of one rank writes each, and the rest are 0.
    pub corners: Vec<AtomicU64>,
}

pub struct Orders<'a> {
    pub site: &'a Site,
    pub planned: &'a Planned,
    pub loaded: &'a Loaded,
    pub block: TimeBlock,
    pub rows: &'a Rows,
    pub samples: &'a Samples,
}

/// Where the corners of each of a segment's samples lie in a row.
pub struct Samples {
    pub all: Vec<Sample>,
    pub row_length: usize,
}

pub struct Sample {
    pub statement: usize,
    pub every: u64,
    /// The corners of one position.
    pub width: usize,
    pub columns: std::ops::Range<usize>,
}

impl Samples {
    pub fn of(schedule: &Schedule, points: &[PointSet]) -> Samples {
        let mut samples = Samples {
            all: Vec::new(),
            row_length: 0,
        };
        for sweep in schedule.sweeps.values() {
            if let Work::Sample(value) = &sweep.work {
                let (set, first) = (&points[value.set], samples.row_length);
                samples.row_length += set.width() * set.positions.len();
                let columns = first..samples.row_length;
                samples.all.push(Sample {
                    statement: value.statement,
                    every: sweep.every,
                    width: set.width(),
                    columns,
                });
            }
        }
        samples
    }
}

impl Orders<'_> {
    pub fn corners(&self, pass: usize, statement: usize) -> &[AtomicU64] {
        let Samples { all, row_length } = self.samples;
        let sample = &all[all.partition_point(|sample| sample.statement < statement)];
        &self.rows.corners[pass * row_length..][sample.columns.clone()]
    }
}
