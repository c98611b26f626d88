//! What the workers are told of one time block, and where they leave its samples.

use std::sync::atomic::AtomicU64;

use cranelift_entity::EntityRef;
use stencilc_compiler::plan::Plan;
use stencilc_compiler::schedule::{Schedule, SweepId};
use stencilc_compiler::total::Total;

use super::samples::SampleColumns;
use crate::code::executable::LoadedSegment;
use crate::executor::driver::TimeBlock;
use crate::executor::site::Site;
use crate::storage::BufferId;

/// Each table has one row for each pass of a time block.
#[derive(Default)]
pub struct PassTables {
    /// The buffer of each slot, or `None` if the slot is unused. One more row is for after the block.
    pub buffers: Vec<Option<BufferId>>,
    /// Whether each sweep has an effect on a rank's own part.
    pub is_needed: Vec<bool>,
    /// As bits of the program's precision.
    pub uniforms: Vec<u64>,
    /// The weighted value of each sampled corner, as bits. One worker of one rank writes each, and the rest are 0.
    pub corners: Vec<AtomicU64>,
}

/// [`PassTables`] as the workers see them.
#[derive(Clone, Copy)]
pub struct TableSlices<'a> {
    pub buffers: &'a [Option<BufferId>],
    is_needed: &'a [bool],
    uniforms: &'a [u64],
    corners: &'a [AtomicU64],
}

impl PassTables {
    pub fn slices(&self) -> TableSlices<'_> {
        TableSlices {
            buffers: &self.buffers,
            is_needed: &self.is_needed,
            uniforms: &self.uniforms,
            corners: &self.corners,
        }
    }
}

impl TableSlices<'_> {
    /// Asks for the start of all tables at once, which a worker would else fetch from worker 0 one after the other.
    #[inline]
    pub fn fetch(&self) {
        std::hint::black_box((
            self.buffers.first().copied(),
            self.is_needed.first().copied(),
            self.uniforms.first().copied(),
        ));
    }
}

/// One time block of one segment, as all workers see it.
///
/// Whatever worker 0 has just written comes from its cache, at the cost of a third of a barrier for each pointer that is
/// followed. On a small grid those add up to much of a pass. So this is flat, and a round's job holds a copy of it.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub site: &'a Site,
    pub schedule: &'a Schedule,
    pub plan: &'a Plan,
    pub loaded: &'a LoadedSegment,
    pub block: TimeBlock,
    pub tables: TableSlices<'a>,
    pub samples: &'a SampleColumns,
    /// The most layers of any of its reductions. Each has totals of its own.
    pub reduced_layers: usize,
}

impl<'a> Launch<'a> {
    /// By the index of the slot.
    #[inline]
    pub fn buffers(&self, pass: usize) -> &'a [Option<BufferId>] {
        &self.tables.buffers[pass * self.schedule.buffers.len()..]
    }

    #[inline]
    pub fn is_needed(&self, pass: usize, sweep: SweepId) -> bool {
        self.tables.is_needed[pass * self.schedule.sweeps.len() + sweep.index()]
    }

    #[inline]
    pub fn uniforms(&self, pass: usize) -> &'a [u64] {
        let count = self.schedule.uniforms.result_count();
        &self.tables.uniforms[pass * count..][..count]
    }

    /// Where the corners of a statement's sample go.
    pub fn corners(&self, pass: usize, statement: usize) -> &'a [AtomicU64] {
        let columns = self.samples.of_statement(statement).columns.clone();
        &self.tables.corners[pass * self.samples.row_length..][columns]
    }

    /// Among those of [`Launch::start_totals`], the first of one layer in one pass.
    #[inline]
    pub fn first_total(&self, pass: usize, layer: usize) -> usize {
        (pass * self.reduced_layers + layer) * self.loaded.reductions.len()
    }

    /// Adds an empty total for each reduction of each layer of each pass.
    pub fn start_totals(&self, totals: &mut Vec<Total>) {
        for _ in 0..self.block.passes * self.reduced_layers {
            for &(reduction, _) in &self.loaded.reductions {
                totals.push(Total::new(reduction));
            }
        }
    }
}
