//! Runs the statements by which a program and its adjoint hand values to each other.

use std::collections::HashMap;
use std::ops::ControlFlow;

use cranelift_entity::EntityRef;
use stencilc_compiler::program::{FieldId, Tape};

use crate::error::Error;
use crate::executor::halos::Exchange;
use crate::executor::numbers::Numbers;
use crate::executor::site::Site;
use crate::storage::buffer_pool::BufferPool;
use crate::storage::{Buffer, BufferId, HOME};

/// All that a step has computed so far. While it exists, nothing else uses the site's buffers.
pub struct PausedStep<'a> {
    pub site: &'a Site,
    pub buffer_pool: &'a mut BufferPool,
    pub numbers: &'a mut Numbers,
    pub step: u64,
}

/// Whoever keeps a tape. All ranks make the same calls.
///
/// # Safety
/// A layer is as large and as aligned as the table's own buffer, with the slack of one. Until the run ends, nothing but
/// that table uses it.
pub unsafe trait TapeKeeper {
    /// The next layer for a table, or `None` for it to use `buffer`, which the keeper may fill.
    fn turn(
        &mut self,
        table: FieldId,
        buffer: &Buffer,
        step: u64,
    ) -> Result<Option<*mut u8>, Error>;

    /// Takes one number, or one for each point of a sample.
    fn keep(&mut self, reel: usize, step: u64, numbers: &[f64]);

    /// The next number of a reel.
    fn recall(&mut self, reel: usize, step: u64) -> f64;

    /// Whether time blocks may join passes. A table then stands for a layer for each pass at once.
    fn allows_time_blocks(&self) -> bool;

    /// May put the step back to where it was before a pass of a loop, and then gives that loop's statement.
    fn before_step(&mut self, _: PausedStep) -> Option<usize> {
        None
    }

    /// May abandon the step. The loop's statement has the counter of the pass as its result. The interpreter calls
    /// neither this nor [`TapeKeeper::before_step`].
    fn before_pass(&mut self, _: PausedStep, _statement: usize) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
}

/// Executes the tape statements of one run.
pub struct TapeRunner<'a> {
    pub keeper: &'a mut dyn TapeKeeper,
    /// For the halos of each table.
    exchanges: HashMap<FieldId, Exchange>,
}

impl<'a> TapeRunner<'a> {
    pub fn new(keeper: &'a mut dyn TapeKeeper) -> TapeRunner<'a> {
        TapeRunner {
            keeper,
            exchanges: HashMap::new(),
        }
    }

    /// Runs a statement for one pass of a time block.
    ///
    /// # Safety
    /// Nothing else uses the site's buffers meanwhile.
    pub unsafe fn execute(
        &mut self,
        site: &Site,
        (index, statement): (usize, Tape),
        (step, pass): (u64, usize),
        numbers: &mut Numbers,
    ) -> Result<(), Error> {
        match statement {
            Tape::Recall { reel } => numbers.results[index] = self.keeper.recall(reel, step),
            Tape::Keep { reel, statement } => match &numbers.samples[statement][..] {
                [] => self.keeper.keep(reel, step, &[numbers.results[statement]]),
                samples => self.keeper.keep(reel, step, samples),
            },
            Tape::Turn { table } => {
                let buffer = &site.storage.buffers[BufferId::first_of(table)];
                // SAFETY: the keeper's promise, and the caller's.
                unsafe { buffer.turn_to(self.keeper.turn(table, buffer, step)?, pass) };
                if site.compiled().program.runs_backwards {
                    // SAFETY: the caller's promise.
                    unsafe { self.fill_ghosts(site, table, buffer) };
                }
            }
        }
        Ok(())
    }

    /// Fills the ghost cells and halos of a layer. The forward program has written only a rank's own points, and no
    /// ghost cells.
    ///
    /// # Safety
    /// As for [`TapeRunner::execute`].
    unsafe fn fill_ghosts(&mut self, site: &Site, table: FieldId, buffer: &Buffer) {
        let ghosts = &site.executable.ghosts[buffer.spec.class];
        // SAFETY: the buffer is of this class, and the caller keeps other threads from it.
        unsafe {
            ghosts.fill_constants(buffer);
            ghosts.push_layers(buffer, &buffer.layout.owned, HOME);
            if site.sharers().is_some() {
                // A table is always in the buffer of its own number.
                let homes: Vec<_> = FieldId::first(table.index() + 1)
                    .map(|field| Some(BufferId::first_of(field)))
                    .collect();
                let exchange = self
                    .exchanges
                    .entry(table)
                    .or_insert_with(|| Exchange::of_tables(site, &[table]));
                exchange.run(site, &homes, &mut || ());
            }
        }
    }
}
