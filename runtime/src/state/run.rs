//! A run: a loop of time blocks. Between two, every field is at one step and the caller has control.

use std::ops::ControlFlow;
use std::sync::PoisonError;
use std::time::Instant;

use stencilc_compiler::plan::ExecutorKind;
use stencilc_compiler::program::{Precision, Real};

use crate::error::Error;
use crate::executor::engine::{Driver, even_block, lending};
use crate::executor::halos::Exchange;
use crate::executor::interpreter::{Culprit, Interpreter, Traced};
use crate::executor::numbers::Numbers;
use crate::executor::site::Site;
use crate::executor::tape::{Deck, Keeper};
use crate::executor::watch::Watch;
use crate::state::State;
use crate::state::start::Start;
use crate::storage::{Buffer, HOME};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Outcome {
    pub steps: u64,
    pub seconds: f64,
    /// What the model expects of the passes that ran. The interpreter does not count them.
    pub predicted_seconds: Option<f64>,
    pub converged: bool,
    pub cancelled: bool,
}

/// Does so many steps from a `t` on, and takes their records.
type Advance<'a> = dyn FnMut(u64, u64, &mut Numbers, &mut Watch) -> Result<(), Error> + 'a;

struct Progress<'a> {
    first_step: u64,
    wanted: u64,
    outcome: Outcome,
    is_half_done: bool,
    observer: &'a mut dyn FnMut(u64) -> ControlFlow<()>,
    abandons: &'a mut dyn FnMut() -> bool,
    keeper: Option<&'a mut dyn Keeper>,
}

impl State {
    /// Does up to `steps` steps. `observer` is told how many are done after each time block, and may stop the run.
    pub fn run(
        &mut self,
        steps: u64,
        observer: &mut dyn FnMut(u64) -> ControlFlow<()>,
    ) -> Result<Outcome, Error> {
        self.run_or_abandon(steps, observer, &mut || false)
    }

    /// As [`State::run`]. `abandons` is asked often within the loops of a step, and may end the run with an error and
    /// the step half done.
    pub fn run_or_abandon(
        &mut self,
        steps: u64,
        observer: &mut dyn FnMut(u64) -> ControlFlow<()>,
        abandons: &mut dyn FnMut() -> bool,
    ) -> Result<Outcome, Error> {
        self.run_on_tape(steps, observer, abandons, None)
    }

    /// A program that runs backwards begins with the step before [`State::step`].
    pub(crate) fn run_on_tape(
        &mut self,
        steps: u64,
        observer: &mut dyn FnMut(u64) -> ControlFlow<()>,
        abandons: &mut dyn FnMut() -> bool,
        keeper: Option<&mut dyn Keeper>,
    ) -> Result<Outcome, Error> {
        self.check_steps(steps)?;
        if steps == 0 {
            return Ok(Outcome::default());
        }
        let (started, outcome) = (Instant::now(), Outcome::default());
        let (has_tape, keeper) = (
            keeper.is_some(),
            keeper.map(|keeper| keeper as &mut dyn Keeper),
        );
        let mut progress = Progress {
            first_step: self.step,
            wanted: steps,
            outcome,
            is_half_done: false,
            observer,
            abandons,
            keeper,
        };
        let compiled = self.compiled();
        let run = match (compiled.executor, compiled.program.precision) {
            (ExecutorKind::Interpreter, Precision::F32) => State::interpret::<f32>,
            (ExecutorKind::Interpreter, Precision::F64) => State::interpret::<f64>,
            (_, Precision::F32) => State::drive::<f32>,
            (_, Precision::F64) => State::drive::<f64>,
        };
        // If the observer panics, neither the step nor the fields' places are known.
        self.is_half_done = true;
        let ended = run(self, &mut progress);
        self.site
            .storage
            .buffers
            .values()
            .filter(|_| has_tape)
            .for_each(Buffer::turn_home);
        let done = progress.outcome.steps;
        self.step = if self.compiled().program.runs_backwards {
            self.step - done
        } else {
            self.step + done
        };
        self.is_half_done = progress.is_half_done;
        ended.map(|()| Outcome {
            seconds: started.elapsed().as_secs_f64(),
            ..progress.outcome
        })
    }

    fn interpret<T: Real>(&mut self, progress: &mut Progress) -> Result<(), Error> {
        // SAFETY: `self` is borrowed for writing, and under this back end no field leaves its buffer.
        let mut interpreter = unsafe { Interpreter::<T>::load(&self.site) };
        let step = &mut |step, _, numbers: &mut _, watch: &mut Watch| {
            interpreter.step(step, numbers, watch)
        };
        let ended = progress.blocks::<T>(&self.site, &mut self.numbers, 1, step);
        interpreter.store();
        ended
    }

    /// Finds the statement with which the next step makes NaN or infinity out of finite values, if it does. The state
    /// is the interpreter's, in one process, and is of no further use until its fields and scalars are set again.
    pub fn trace_step(&mut self) -> Option<Culprit> {
        assert_eq!(self.compiled().executor, ExecutorKind::Interpreter);
        match self.compiled().program.precision {
            Precision::F32 => self.trace_step_in::<f32>(),
            Precision::F64 => self.trace_step_in::<f64>(),
        }
    }

    fn trace_step_in<T: Real>(&mut self) -> Option<Culprit> {
        compute_tables::<T>(&self.site, &self.numbers.scalars, self.step..self.step + 1);
        let mut never = || false;
        let mut watch = Watch::new(&mut never, None, 0.0);
        // SAFETY: `self` is borrowed for writing, and under this back end no field leaves its buffer.
        let mut interpreter = unsafe { Interpreter::<Traced<T>>::load(&self.site) };
        interpreter.trace(self.step, &mut self.numbers, &mut watch)
    }

    fn drive<T: Real>(&mut self, progress: &mut Progress) -> Result<(), Error> {
        let State {
            site,
            buffer_pool,
            engine,
            thread_pool,
            numbers,
            loans,
            ..
        } = self;
        let thread_pool = thread_pool
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner);
        thread_pool.muster()?;
        let mut homes = Vec::new();
        for (field, loan) in loans.iter_mut().enumerate() {
            homes.extend(
                loan.is_lent
                    .get_mut()
                    .then(|| (field, buffer_pool.holder(field))),
            );
            if std::mem::take(loan.was_written.get_mut()) || *loan.is_lent.get_mut() {
                // SAFETY: `self` is borrowed for writing, and no worker runs.
                unsafe { lending::refresh::<T>(site, buffer_pool, field) };
            }
        }
        if site.sharers().is_some() {
            let own: Vec<_> = (0..loans.len())
                .map(|field| Some(buffer_pool.holder(field)))
                .collect();
            // SAFETY: as above.
            unsafe { Exchange::of_constants(site).run::<T>(site, &own, &mut || ()) };
        }

        // SAFETY: as above. The computed_tables move between the driver's calls.
        let mut driver = unsafe { Driver::new(site, engine, buffer_pool, thread_pool) };
        let longest = driver.longest().min(if site.computed_tables.is_empty() {
            u64::MAX
        } else {
            self.table_steps
        });
        let steps = &mut |step, count, numbers: &mut _, watch: &mut Watch| {
            driver.steps::<T>(step, count, numbers, watch)
        };
        let ended = progress.blocks::<T>(site, numbers, longest, steps);
        progress.outcome.predicted_seconds = Some(driver.predicted_seconds);
        buffer_pool.end_run(loans.len());
        // SAFETY: as above.
        unsafe { lending::move_home(site, buffer_pool, thread_pool, &homes) };
        ended
    }
}

impl Progress<'_> {
    fn blocks<T: Real>(
        &mut self,
        site: &Site,
        numbers: &mut Numbers,
        longest: u64,
        advance: &mut Advance,
    ) -> Result<(), Error> {
        let (program, cluster) = (&site.compiled().program, site.cluster.as_deref());
        let Progress {
            first_step,
            wanted,
            outcome,
            is_half_done,
            observer,
            abandons,
            keeper,
        } = self;
        let mut watch = Watch::new(&mut **abandons, cluster, program.grid.region().volume());
        watch.deck = keeper.as_mut().map(|keeper| Deck::new(*keeper));
        let (mut stops, longest) = (false, longest.min(*wanted).min(watch.longest()));
        while outcome.steps < *wanted && !outcome.converged {
            let step = if program.runs_backwards {
                *first_step - outcome.steps - 1
            } else {
                *first_step + outcome.steps
            };
            let has_room = numbers.make_room(program, &site.points, longest);
            let mut ends = [stops, !has_room].map(u64::from);
            cluster.inspect(|cluster| cluster.merge_bits(&mut ends));
            match ends {
                [0, 0] => {}
                [_, 0] => {
                    outcome.cancelled = true;
                    break;
                }
                _ => return Err(Error::RecordsFull { step }),
            }
            let to_next_test = program
                .until
                .as_ref()
                .map_or(u64::MAX, |until| until.every - step % until.every);
            let count = even_block((*wanted - outcome.steps).min(to_next_test), longest);
            let least = if program.runs_backwards {
                step + 1 - count
            } else {
                step
            };
            compute_tables::<T>(site, &numbers.scalars, least..least + count);
            advance(step, count, numbers, &mut watch).inspect_err(|_| *is_half_done = true)?;
            outcome.steps += count;
            outcome.converged = numbers.converged(program, step + count - 1)?;
            stops = observer(outcome.steps).is_break();
        }
        Ok(())
    }
}

/// Computes the rows of the fields over `t` for the next block. All that they read stays in its own buffer.
fn compute_tables<T: Real>(site: &Site, scalars: &[f64], steps: std::ops::Range<u64>) {
    if site.computed_tables.is_empty() {
        return;
    }
    let fields: Vec<&Buffer> = site.storage.buffers.values().collect();
    for &id in &site.computed_tables {
        let (field, table @ Buffer { layout, spec, .. }) =
            (&site.compiled().program.fields[id], fields[id]);
        let mut held: Vec<_> = layout
            .patches()
            .map(|patch| (patch.region, patch.wraps))
            .collect();
        // Even a rank that holds no point has the tables that are over no axis.
        held.extend(held.is_empty().then_some((layout.owned, HOME)));
        let regions: Vec<_> = held.iter().map(|&(region, _)| region).collect();
        table.move_to_step(steps.start);
        // SAFETY: the workers wait between blocks, and each region is its patch's own.
        unsafe {
            let value = (&field.start, field.size, field.start_region);
            let start = Start::new::<T>(site, value, (&fields, scalars), &regions, steps.clone());
            for (region, wraps) in held {
                start.store::<T>(
                    table,
                    region,
                    wraps,
                    table.layers().take_while(|(step, _)| steps.contains(step)),
                );
                site.executable.ghosts[spec.class].push_layers::<T>(table, &region, wraps);
            }
        }
    }
}
