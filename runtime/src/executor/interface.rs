//! What a state asks of an executor.
//!
//! The site's buffers are where the caller meets the fields. An executor may compute in them, as the engine does, or
//! in copies of its own, as the interpreter does. [`Executor::refresh`] and [`Executor::bring_back`] are the only
//! times at which it must look at the caller's values or show its own.

use std::panic::{RefUnwindSafe, UnwindSafe};

use stencilc_compiler::Compiled;
use stencilc_compiler::program::FieldId;

use super::numbers::Numbers;
use super::site::Site;
use super::watch::Watch;
use crate::error::Error;
use crate::storage::BufferId;
use crate::threads::ThreadPool;

/// What an executor needs of this process's memory.
pub struct MemoryNeeds {
    /// The class of each buffer that the site is to have: one for each field, and then the executor's spares.
    pub buffer_classes: Vec<usize>,
    /// What it will allocate by itself, so that a run that cannot fit is refused before it starts.
    pub other_bytes: f64,
}

/// A field that the caller has a pointer to, and the buffer that the pointer is into.
#[derive(Clone, Copy)]
pub struct Home {
    pub field: FieldId,
    pub buffer: BufferId,
}

/// Lasts as long as its state. Each call is given that state's site.
pub trait Executor: Send + Sync + UnwindSafe + RefUnwindSafe {
    fn memory_needs(compiled: &Compiled) -> MemoryNeeds
    where
        Self: Sized;

    /// Each field is in the buffer with its number, and has no values yet.
    ///
    /// # Safety
    /// The site has just been given the buffers of [`Executor::memory_needs`], and nothing else uses them meanwhile.
    unsafe fn new(site: &Site, thread_pool: &mut ThreadPool) -> Result<Self, Error>
    where
        Self: Sized;

    /// The site has got another plan, which needs the same buffers.
    fn replan(&mut self, site: &Site) -> Result<(), Error>;

    /// The buffer in which the caller may see and change a field until the next run, with its present values.
    fn bring_back(&self, site: &Site, field: FieldId) -> BufferId;

    /// Takes in a field that the caller may have written since the last run.
    ///
    /// # Safety
    /// Nothing else uses the site's buffers meanwhile.
    unsafe fn refresh(&mut self, site: &Site, field: FieldId);

    /// All ranks call this together.
    ///
    /// # Safety
    /// Nothing else uses the site's buffers during this call or a call of the stepper. Between those, only the
    /// computed tables are written.
    unsafe fn begin_run<'a>(
        &'a mut self,
        site: &'a Site,
        thread_pool: &'a mut ThreadPool,
    ) -> Result<Box<dyn Stepper + 'a>, Error>;
}

/// An executor in the course of one run.
pub trait Stepper {
    /// The most steps that [`Stepper::advance`] takes at once.
    fn most_steps(&self) -> u64;

    /// How many of the `left` steps from `first_step` on are best taken at once. It is at most `longest`.
    fn next_steps(&self, first_step: u64, left: u64, longest: u64, numbers: &mut Numbers) -> u64;

    /// Takes in a computed table, which has been given the rows of the next steps.
    fn refresh_table(&mut self, table: FieldId);

    /// Does the steps that [`Stepper::next_steps`] has counted, and takes their records. An error leaves a step half done.
    fn advance(
        &mut self,
        first_step: u64,
        count: u64,
        numbers: &mut Numbers,
        watch: &mut Watch,
    ) -> Result<(), Error>;

    /// Does the work on the fields that the last step has left for the next one to do. A run of whole steps ends with this.
    fn catch_up(&mut self) -> Result<(), Error>;

    /// What the model expects of the passes so far, or `None` if they do not follow the plan.
    fn predicted_seconds(&self) -> Option<f64>;

    /// Ends the run, also after an error. The present values of each of these fields are then in its home.
    fn finish(self: Box<Self>, homes: &[Home]);
}

/// The length of the next of the time blocks that do `left` passes.
///
/// They are about equal, so that the last is not a short and costly one: 10 passes, at most 8 at once, go as 5 and 5.
pub fn even_block(left: u64, longest: u64) -> u64 {
    let blocks = left.div_ceil(longest);
    left.div_ceil(blocks)
}
