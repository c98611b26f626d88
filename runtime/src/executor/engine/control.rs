//! Follows a step's branches and loops. Worker 0 does this between two rounds, while the others wait at the barrier.

use std::ops::ControlFlow;

use stencilc_compiler::flow::{Control, Flow, Run};
use stencilc_compiler::program::{Program, Real, Statement};

use super::block::Engine;
use super::orders::Block;
use crate::error::Error;
use crate::executor::numbers::Numbers;
use crate::executor::site::Site;
use crate::executor::tape::Pause;
use crate::executor::watch::Watch;
use crate::storage::buffer_pool::BufferPool;
use crate::threads::ThreadPool;

/// The passes that a loop without a segment does between two questions to the watch.
const SCALAR_PASSES: u64 = 64;

pub struct Driver<'a> {
    site: &'a Site,
    engine: &'a mut Engine,
    buffer_pool: &'a mut BufferPool,
    thread_pool: &'a mut ThreadPool,
    /// What the statements before each pass of a block gave, for those after it.
    saved: Vec<f64>,
    /// The statement of the loop in which a step goes on. All before it is skipped.
    resumes_at: Option<usize>,
    /// What the model expects of the passes so far.
    pub predicted_seconds: f64,
}

/// The passes of a time block.
#[derive(Clone, Copy)]
enum Passes {
    Steps {
        count: u64,
    },
    OfLoop {
        statement: usize,
        first: i64,
        count: u64,
    },
    One,
}

/// The next of the blocks that do `left` passes. They are even, so that the last is not a short and costly one.
pub fn even_block(left: u64, longest: u64) -> u64 {
    left.div_ceil(left.div_ceil(longest))
}

/// Whether it is the loop that a statement opens, or has that inside.
fn has_loop(control: &Control, wanted: usize) -> bool {
    let is_in = |body: &[Control]| body.iter().any(|inner| has_loop(inner, wanted));
    match control {
        Control::Repeat { statement, .. } => *statement == wanted,
        Control::Loop { statement, body } => *statement == wanted || is_in(body),
        Control::If {
            then, otherwise, ..
        } => is_in(then) || is_in(otherwise),
        Control::Once(_) | Control::Leave { .. } => false,
    }
}

impl<'a> Driver<'a> {
    /// # Safety
    /// Nothing else uses the site's buffers while a call of the driver runs.
    pub unsafe fn new(
        site: &'a Site,
        engine: &'a mut Engine,
        buffer_pool: &'a mut BufferPool,
        thread_pool: &'a mut ThreadPool,
    ) -> Driver<'a> {
        Driver {
            site,
            engine,
            buffer_pool,
            thread_pool,
            saved: Vec::new(),
            resumes_at: None,
            predicted_seconds: 0.0,
        }
    }

    fn program(&self) -> &'a Program {
        &self.site.compiled().program
    }

    /// The most steps that [`Driver::steps`] takes at once.
    pub fn longest(&self) -> u64 {
        match &self.site.compiled().flow {
            Flow::Straight(run) => self.longest_of(run),
            Flow::Structured(_) => 1,
        }
    }

    fn longest_of(&self, run: &Run) -> u64 {
        run.segment
            .map_or(SCALAR_PASSES, |segment| self.engine.longest(segment))
    }

    /// Does `count` steps from `t = step` on, and takes their records.
    pub fn steps<T: Real>(
        &mut self,
        step: u64,
        count: u64,
        numbers: &mut Numbers,
        watch: &mut Watch,
    ) -> Result<(), Error> {
        match &self.site.compiled().flow {
            Flow::Straight(run) => {
                self.block::<T>(run, step, Passes::Steps { count }, numbers, watch)?
            }
            Flow::Structured(body) => {
                if let Some(deck) = &mut watch.deck {
                    self.resumes_at = deck.keeper.before_step(Pause {
                        site: self.site,
                        buffer_pool: self.buffer_pool,
                        numbers,
                        step,
                    });
                }
                let _ = self.body::<T>(body, step, numbers, watch)?;
                numbers.take_records(self.program(), &self.site.points, step);
            }
        }
        Ok(())
    }

    /// Breaks where an `until` holds.
    fn body<T: Real>(
        &mut self,
        body: &[Control],
        step: u64,
        numbers: &mut Numbers,
        watch: &mut Watch,
    ) -> Result<ControlFlow<()>, Error> {
        let statements = &self.program().statements;
        for control in body {
            if self
                .resumes_at
                .is_some_and(|statement| !has_loop(control, statement))
            {
                continue;
            }
            match *control {
                Control::Once(ref run) => {
                    self.block::<T>(run, step, Passes::One, numbers, watch)?
                }
                Control::Repeat { statement, ref run } => {
                    let (mut first, mut left) = self.passes_left(statement, numbers);
                    while left > 0 {
                        self.begin_pass(statement, first, step, numbers, watch)?;
                        let count = even_block(left, self.longest_of(run).min(watch.longest()));
                        self.block::<T>(
                            run,
                            step,
                            Passes::OfLoop {
                                statement,
                                first,
                                count,
                            },
                            numbers,
                            watch,
                        )?;
                        (first, left) = (first + count as i64, left - count);
                        watch.after_passes(count, step)?;
                    }
                }
                Control::Loop {
                    statement,
                    ref body,
                } => {
                    let (first, passes) = self.passes_left(statement, numbers);
                    let mut was_left = false;
                    for counter in (first..).take(passes as usize) {
                        self.begin_pass(statement, counter, step, numbers, watch)?;
                        was_left = self.body::<T>(body, step, numbers, watch)?.is_break();
                        if was_left {
                            break;
                        }
                        watch.after_passes(1, step)?;
                    }
                    numbers.full_loops[statement] += u64::from(!was_left);
                }
                Control::If {
                    statement,
                    ref then,
                    ref otherwise,
                } => {
                    let holds = match self.resumes_at {
                        Some(inner) => then.iter().any(|control| has_loop(control, inner)),
                        None => numbers.holds(&statements[statement], step)?,
                    };
                    let taken = if holds { then } else { otherwise };
                    if self.body::<T>(taken, step, numbers, watch)?.is_break() {
                        return Ok(ControlFlow::Break(()));
                    }
                }
                Control::Leave { statement } if numbers.holds(&statements[statement], step)? => {
                    return Ok(ControlFlow::Break(()));
                }
                Control::Leave { .. } => {}
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// The first counter of a loop, and its passes from there.
    fn passes_left(&self, statement: usize, numbers: &Numbers) -> (i64, u64) {
        let Statement::Loop { first, passes } = self.program().statements[statement] else {
            unreachable!("a loop has its statement")
        };
        let counter = if self.resumes_at.is_some() {
            numbers.results[statement] as i64
        } else {
            first
        };
        (counter, passes - (counter - first) as u64)
    }

    fn begin_pass(
        &mut self,
        statement: usize,
        counter: i64,
        step: u64,
        numbers: &mut Numbers,
        watch: &mut Watch,
    ) -> Result<(), Error> {
        numbers.results[statement] = counter as f64;
        if self.resumes_at.is_some() {
            self.resumes_at = self.resumes_at.filter(|&inner| inner != statement);
        } else if let Some(deck) = &mut watch.deck {
            let pause = Pause {
                site: self.site,
                buffer_pool: self.buffer_pool,
                numbers,
                step,
            };
            if deck.keeper.before_pass(pause, statement).is_break() {
                return Err(Error::Abandoned { step });
            }
        }
        Ok(())
    }

    /// All that comes before the passes, then all passes in one time block, then all that comes after them.
    fn block<T: Real>(
        &mut self,
        run: &Run,
        first_step: u64,
        passes: Passes,
        numbers: &mut Numbers,
        watch: &mut Watch,
    ) -> Result<(), Error> {
        let (site, program) = (self.site, self.program());
        let (count, counter) = match passes {
            Passes::Steps { count } => (count as usize, None),
            Passes::OfLoop {
                statement,
                first,
                count,
            } => (count as usize, Some((statement, first))),
            Passes::One => (1, None),
        };
        let passes_are_steps = matches!(passes, Passes::Steps { .. });
        let stride = i64::from(passes_are_steps) * if program.runs_backwards { -1 } else { 1 };
        let block = Block {
            segment: run.segment.unwrap_or(0),
            passes: count,
            first_step,
            stride,
        };
        let mut execute = |statements: &[usize], pass: usize, numbers: &mut Numbers| {
            // SAFETY: the promise made to `new`.
            statements.iter().try_for_each(|&own| unsafe {
                watch.execute::<T>(site, own, (block.step(pass), pass), numbers)
            })
        };
        let planned = run
            .segment
            .map(|segment| &site.compiled().segments[segment]);
        let count_up = |numbers: &mut Numbers, pass: usize| {
            counter.into_iter().for_each(|(statement, first)| {
                numbers.results[statement] = (first + pass as i64) as f64
            })
        };

        self.saved.clear();
        self.engine.rows.uniforms.clear();
        for pass in 0..count {
            count_up(numbers, pass);
            execute(&run.before, pass, numbers)?;
            self.saved.extend(
                run.before
                    .iter()
                    .map(|&statement| numbers.results[statement]),
            );
            if let Some(planned) = planned {
                let values = numbers.values(&planned.schedule.uniforms, block.step(pass));
                self.engine
                    .rows
                    .uniforms
                    .extend(values.map(|value| program.precision.encode(value)));
            }
        }
        if let Some(planned) = planned {
            // SAFETY: the promise made to `new`.
            unsafe {
                self.engine
                    .run::<T>(site, self.buffer_pool, self.thread_pool, block)
            };
            self.predicted_seconds += planned
                .prediction
                .seconds_with(|counted| site.count(counted))
                * count as f64;
        }
        for pass in 0..count {
            count_up(numbers, pass);
            let saved = run
                .before
                .iter()
                .zip(&self.saved[pass * run.before.len()..]);
            saved.for_each(|(&statement, &result)| numbers.results[statement] = result);
            if planned.is_some() {
                self.engine.deliver(site, block, pass, numbers);
            }
            execute(&run.after, pass, numbers)?;
            if passes_are_steps {
                numbers.take_records(program, &site.points, block.step(pass));
            }
        }
        Ok(())
    }
}
