//! A run: a loop of time blocks. Between two, every field is at one step and the caller has control.

use std::ops::ControlFlow;
use std::time::Instant;

use stencilc_compiler::Compiled;
use stencilc_compiler::plan::Backend;
use stencilc_compiler::program::{Precision, Real, Statement};

use crate::block::{Block, Results, make_room};
use crate::interpreter::Interpreter;
use crate::storage::home_patch;
use crate::{Error, State, engine, start};

/// A time block is cut short rather than hold more sampled corners than this.
const MAX_SAMPLED_CORNERS: usize = 1 << 24;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Outcome {
    pub steps: u64,
    pub seconds: f64,
    pub converged: bool,
    pub cancelled: bool,
}

/// Advances the fields by one block, and stores its results.
pub(crate) type Advance<'a> = dyn FnMut(&mut Block, &mut Results) + 'a;

impl State {
    /// Does up to `steps` steps. `observer` is told how many are done after each time block, and may stop the run.
    pub fn run(&mut self, steps: u64, observer: &mut dyn FnMut(u64) -> ControlFlow<()>) -> Result<Outcome, Error> {
        self.check_steps(steps)?;
        if steps == 0 {
            return Ok(Outcome::default());
        }
        let started = Instant::now();
        let mut progress = Progress {
            wanted: steps,
            outcome: Outcome::default(),
            records: std::mem::take(&mut self.records),
            observer,
        };
        let ended = match self.compiled().program.precision {
            Precision::F32 => self.run_in::<f32>(&mut progress),
            Precision::F64 => self.run_in::<f64>(&mut progress),
        };
        self.records = progress.records;
        self.step += progress.outcome.steps;
        ended.map(|()| Outcome { seconds: started.elapsed().as_secs_f64(), ..progress.outcome })
    }

    /// Although this takes `&self`, the caller holds the only borrow: the code below writes the buffers.
    fn run_in<T: Real>(&self, progress: &mut Progress) -> Result<(), Error> {
        let Compiled { program, plan, .. } = self.compiled();
        let sampled = program.statements.iter().map(|statement| {
            if let Statement::Sample { set, .. } = statement { self.points[*set].owners.len() } else { 0 }
        });
        let longest = self
            .window_steps
            .min(progress.wanted)
            .min((MAX_SAMPLED_CORNERS / sampled.sum::<usize>().max(1)).max(1) as u64);
        if plan.backend != Backend::Reference {
            // SAFETY: `run` has borrowed the state for writing.
            return unsafe {
                engine::drive::<T, _>(self, longest, |advance| self.blocks::<T>(progress, longest, advance))
            }?;
        }
        // SAFETY: as above.
        let mut interpreter = unsafe { Interpreter::<T>::load(self) };
        let ended = self.blocks::<T>(progress, 1, &mut |block, results| interpreter.step(block, results));
        interpreter.store();
        ended
    }

    fn blocks<T: Real>(&self, progress: &mut Progress, longest: u64, advance: &mut Advance) -> Result<(), Error> {
        let program = &self.compiled().program;
        let (mut block, mut results) = (Block::default(), Results::new(program, &self.points, longest));
        let Progress { wanted, outcome, records, observer } = progress;
        while outcome.steps < *wanted && !outcome.converged && !outcome.cancelled {
            let first_step = self.step + outcome.steps;
            let to_next_test = program.until.as_ref().map_or(u64::MAX, |until| until.every - first_step % until.every);
            // Even blocks, so that the last is not a short and costly one.
            let stretch = (*wanted - outcome.steps).min(to_next_test);
            let steps = stretch.div_ceil(stretch.div_ceil(longest));
            block.prepare(program, first_step, steps);
            self.move_windows::<T>(first_step, steps);
            advance(&mut block, &mut results);
            outcome.steps += steps;
            results.append_to(records, program, &self.points, &block);
            outcome.converged = results.converged(records, program, first_step + steps - 1)?;

            let has_room = outcome.steps == *wanted || make_room(records, program, &self.points, longest);
            let mut stops = [observer(outcome.steps).is_break(), !has_room].map(u64::from);
            self.cluster.iter().for_each(|cluster| cluster.merge_bits(&mut stops));
            if stops[1] != 0 && !outcome.converged {
                return Err(Error::RecordsFull { step: first_step + steps });
            }
            outcome.cancelled = stops[0] != 0 && outcome.steps < *wanted && !outcome.converged;
        }
        Ok(())
    }

    /// Computes the rows of the fields over `t` for the next block.
    fn move_windows<T: Real>(&self, first_step: u64, steps: u64) {
        if self.windows.is_empty() {
            return;
        }
        let Compiled { program, schedule, layout, .. } = self.compiled();
        let fields: Vec<_> = self.storage.buffers.iter().collect();
        for &id in &self.windows {
            let (window, ghosts) = (fields[id], &self.executable.ghosts[schedule.buffers[id].ghosts]);
            window.move_to_step(first_step);
            for patch in layout.patches().chain(layout.owned.is_empty().then(|| home_patch(layout))) {
                let layers = window.layers().take_while(|&(step, _)| step < first_step + steps);
                // SAFETY: the workers wait between blocks, and the region is the patch's own.
                unsafe {
                    start::compute::<T>(&program.fields[id], window, &fields, patch.region, &patch, layers);
                    ghosts.push_layers::<T>(window, &patch.region, &patch);
                }
            }
        }
    }
}

struct Progress<'a> {
    wanted: u64,
    outcome: Outcome,
    records: Vec<Vec<f64>>,
    observer: &'a mut dyn FnMut(u64) -> ControlFlow<()>,
}
