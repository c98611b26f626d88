//! The interpreter as an executor. It copies the fields to its arrays when a run begins, and back when that ends.

use stencilc_compiler::Compiled;
use stencilc_compiler::program::{ElementType, FieldId, Precision, Program};

use super::statements::Interpreter;
use super::trace::{Cell, Culprit, Traced};
use crate::error::Error;
use crate::executor::interface::{Executor, Home, MemoryNeeds, Stepper};
use crate::executor::numbers::Numbers;
use crate::executor::site::Site;
use crate::executor::watch::Watch;
use crate::storage::buffer_pool::buffer_classes;
use crate::storage::{Buffer, BufferId};
use crate::threads::ThreadPool;

/// It keeps nothing between runs, and no field ever leaves its first buffer.
pub struct InterpreterExecutor;

impl Executor for InterpreterExecutor {
    fn memory_needs(compiled: &Compiled) -> MemoryNeeds {
        let program = &compiled.program;
        let fields = program.fields.len();
        // An estimate: an array for each local, and one for each buffer that the engine would have.
        let mut classes = buffer_classes(compiled);
        let mut points = 0.0;
        let locals = program
            .all_field_ids()
            .skip(fields)
            .map(|local| compiled.layout_of(local));
        for layout in classes
            .iter()
            .map(|&class| &compiled.layouts[class])
            .chain(locals)
        {
            let in_a_layer = if layout.layers.is_off_grid {
                1.0
            } else {
                layout.owned.volume()
            };
            points += in_a_layer * layout.layers.data_count() as f64;
        }
        classes.truncate(fields);
        MemoryNeeds {
            buffer_classes: classes,
            other_bytes: points * widest_precision(program).bytes() as f64,
        }
    }

    unsafe fn new(_: &Site, _: &mut ThreadPool) -> Result<Self, Error> {
        Ok(InterpreterExecutor)
    }

    fn replan(&mut self, _: &Site) -> Result<(), Error> {
        Ok(())
    }

    fn bring_back(&self, _: &Site, field: FieldId) -> BufferId {
        BufferId::first_of(field)
    }

    /// Each run reads every field anew, so the reference does not depend on being told of a change.
    unsafe fn refresh(&mut self, _: &Site, _: FieldId) {}

    unsafe fn begin_run<'a>(
        &'a mut self,
        site: &'a Site,
        _: &'a mut ThreadPool,
    ) -> Result<Box<dyn Stepper + 'a>, Error> {
        let buffers = site.storage.buffers.values().collect();
        // SAFETY: those are the fields' buffers, and the caller keeps other threads from them.
        unsafe {
            Ok(match widest_precision(site.program()) {
                Precision::F32 => Box::new(Interpreter::<f32>::load(site, buffers)),
                Precision::F64 => Box::new(Interpreter::<f64>::load(site, buffers)),
            })
        }
    }
}

/// Of all fields and statements.
fn widest_precision(program: &Program) -> Precision {
    let mut fields = program.fields.iter().chain(&program.locals);
    if fields.any(|field| field.element == ElementType::F64) || !program.wide_statements.is_empty()
    {
        Precision::F64
    } else {
        program.precision
    }
}

impl<C: Cell> Stepper for Interpreter<'_, C> {
    fn most_steps(&self) -> u64 {
        1
    }

    fn next_steps(&self, _: u64, _: u64, _: u64, _: &mut Numbers) -> u64 {
        1
    }

    /// Tables are read where they are stored.
    fn refresh_table(&mut self, _: FieldId) {}

    fn advance(
        &mut self,
        first_step: u64,
        count: u64,
        numbers: &mut Numbers,
        watch: &mut Watch,
    ) -> Result<(), Error> {
        debug_assert_eq!(count, 1);
        self.step(first_step, numbers, watch)
    }

    /// Each statement runs where it stands.
    fn catch_up(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn predicted_seconds(&self) -> Option<f64> {
        None
    }

    fn finish(mut self: Box<Self>, _: &[Home]) {
        self.store();
    }
}

/// Does one step on copies of the fields, and finds what made the NaN or infinity that it leaves, if it made one.
///
/// # Safety
/// `buffers` has the buffer of each field, and nothing else uses the site's buffers meanwhile.
pub unsafe fn trace_step<'a>(
    site: &'a Site,
    buffers: Vec<&'a Buffer>,
    step: u64,
    numbers: &mut Numbers,
) -> Option<Culprit> {
    assert!(site.sharers().is_none(), "one process has the whole grid");
    let mut never = || false;
    let watch = &mut Watch::new(&mut never, None, 0.0);
    // SAFETY: the caller's promise.
    unsafe {
        match widest_precision(site.program()) {
            Precision::F32 => {
                Interpreter::<Traced<f32>>::load(site, buffers).trace(step, numbers, watch)
            }
            Precision::F64 => {
                Interpreter::<Traced<f64>>::load(site, buffers).trace(step, numbers, watch)
            }
        }
    }
}
