//! Follows the branches and loops of a step, for any executor that can run a time block of one segment.
//!
//! All of this happens on the caller's thread. In the engine that is worker 0, and the others wait at the barrier.

use std::ops::{ControlFlow, Range};

use stencilc_compiler::Planned;
use stencilc_compiler::flow::{Control, Flow, Run, Splice};
use stencilc_compiler::program::{FieldId, Statement};

use super::interface::{Home, Stepper, even_block};
use super::numbers::Numbers;
use super::site::Site;
use super::tape::PausedStep;
use super::watch::Watch;
use crate::error::Error;
use crate::storage::buffer_pool::BufferPool;

/// The passes that a loop without a segment does between two questions to the watch.
const SCALAR_PASSES: u64 = 64;

/// Some passes of a segment in a row.
#[derive(Clone, Copy)]
pub struct TimeBlock {
    pub segment: usize,
    pub passes: usize,
    /// The `t` of the first pass.
    pub first_step: u64,
    /// What each pass adds to `t`: 0 in a loop within a step, and -1 where steps run backwards.
    pub stride: i64,
}

impl TimeBlock {
    /// The `t` of a pass.
    #[inline]
    pub fn step(&self, pass: usize) -> u64 {
        self.first_step
            .wrapping_add_signed(self.stride * pass as i64)
    }
}

/// What the driver asks of an executor in the course of one run.
pub trait SegmentRunner {
    /// The most passes in a time block of this segment.
    fn most_passes(&self, segment: usize) -> u64;

    /// Where the driver puts the uniforms of the next time block: a row for each pass, as bits of the precision.
    fn uniforms(&mut self) -> &mut Vec<u64>;

    /// Does each sweep of each pass, with the halo exchange before them. In each pass, a table of the tape stands for
    /// the layer that `Buffer::in_pass` gives.
    fn run(&mut self, block: TimeBlock) -> Result<(), Error>;

    /// Does the one pass of a direct segment, which takes arrays from `numbers` and puts its results there.
    fn run_direct(&mut self, block: TimeBlock, numbers: &mut Numbers) -> Result<(), Error>;

    /// Puts the reductions and the samples of one pass of the last time block into `numbers`. Fails if that pass has
    /// met a bad index.
    fn deliver(
        &mut self,
        block: TimeBlock,
        pass: usize,
        numbers: &mut Numbers,
    ) -> Result<(), Error>;

    /// Which of the site's buffers hold what the step has computed so far, so that a tape can checkpoint it.
    ///
    /// `None` if that is somewhere else. A gradient then does more passes again, and has the same bits.
    fn buffer_pool(&mut self) -> Option<&mut BufferPool>;

    /// As [`Stepper::refresh_table`].
    fn refresh_table(&mut self, table: FieldId);

    /// As [`Stepper::finish`].
    fn finish(self, homes: &[Home]);
}

pub struct Driver<'a, R> {
    site: &'a Site,
    runner: R,
    /// The result of each statement that comes before the segment: a row for each pass of the present time block.
    early_results: Vec<f64>,
    /// While a step is on its way to a loop checkpoint, the statement of the loop in which it goes on. All before that is skipped.
    resumes_at: Option<usize>,
    /// The last segment of a loop or a step, while it waits to see whether its splice can do it.
    deferred: Option<Deferred>,
    /// Those that it has then.
    deferred_uniforms: Vec<u64>,
    /// What the model expects of each segment, with the points and tables that are loaded.
    seconds_per_pass: Vec<f64>,
    predicted_seconds: f64,
}

/// A pass that has been put off. Only statements on scalars run meanwhile, and none of them needs it.
#[derive(Clone, Copy)]
struct Deferred {
    block: TimeBlock,
    splice: Splice,
}

/// What the passes of a time block are.
#[derive(Clone, Copy)]
enum BlockPasses {
    /// Whole steps.
    Steps {
        count: u64,
    },
    /// Turns of the `for` that `statement` opens, whose counter is `first` in the first of them.
    OfLoop {
        statement: usize,
        first: i64,
        count: u64,
    },
    One,
}

impl BlockPasses {
    fn count(self) -> usize {
        match self {
            BlockPasses::Steps { count } | BlockPasses::OfLoop { count, .. } => count as usize,
            BlockPasses::One => 1,
        }
    }

    fn are_steps(self) -> bool {
        matches!(self, BlockPasses::Steps { .. })
    }

    /// Gives the loop's counter, if there is one, its value in this pass.
    fn set_counter(self, pass: usize, numbers: &mut Numbers) {
        if let BlockPasses::OfLoop {
            statement, first, ..
        } = self
        {
            numbers.results[statement] = (first + pass as i64) as f64;
        }
    }
}

impl<R: SegmentRunner> Stepper for Driver<'_, R> {
    fn most_steps(&self) -> u64 {
        let runs = self.site.compiled().flow.whole_steps().into_iter();
        runs.map(|run| self.most_passes(run)).max().unwrap_or(1)
    }

    fn next_steps(&self, first_step: u64, left: u64, longest: u64, numbers: &mut Numbers) -> u64 {
        let Flow::Structured { shortcuts, .. } = &self.site.compiled().flow else {
            return even_block(left, longest);
        };
        // Looking a few blocks ahead is enough to keep the last one from being short.
        match numbers.shortcut(shortcuts, first_step, left.min(3 * longest)) {
            Some((run, alike)) => even_block(alike, longest.min(self.most_passes(run))),
            None => 1,
        }
    }

    fn refresh_table(&mut self, table: FieldId) {
        self.runner.refresh_table(table);
    }

    fn advance(
        &mut self,
        first_step: u64,
        count: u64,
        numbers: &mut Numbers,
        watch: &mut Watch,
    ) -> Result<(), Error> {
        let site = self.site;
        match &site.compiled().flow {
            Flow::Straight(run) => self.time_block(
                run,
                first_step,
                BlockPasses::Steps { count },
                numbers,
                watch,
            ),
            Flow::Structured { body, shortcuts } => {
                if let Some((run, _)) = numbers.shortcut(shortcuts, first_step, 1) {
                    let steps = BlockPasses::Steps { count };
                    return self.time_block(run, first_step, steps, numbers, watch);
                }
                if let Some(tape_runner) = &mut watch.tape_runner
                    && let Some(pause) = self.pause(first_step, numbers)
                {
                    self.resumes_at = tape_runner.keeper.before_step(pause);
                }
                // An `until` that breaks stands in a loop, so none reaches here.
                let _ = self.body(body, first_step, numbers, watch)?;
                numbers.take_records(site.program(), &site.points, first_step);
                Ok(())
            }
        }
    }

    fn catch_up(&mut self) -> Result<(), Error> {
        let Some(Deferred { block, .. }) = self.deferred.take() else {
            return Ok(());
        };
        std::mem::swap(self.runner.uniforms(), &mut self.deferred_uniforms);
        self.run(block)
    }

    fn predicted_seconds(&self) -> Option<f64> {
        Some(self.predicted_seconds)
    }

    fn finish(self: Box<Self>, homes: &[Home]) {
        self.runner.finish(homes);
    }
}

impl<'a, R: SegmentRunner> Driver<'a, R> {
    /// # Safety
    /// Nothing else uses the site's buffers while a call of the driver runs.
    pub unsafe fn new(site: &'a Site, runner: R) -> Self {
        let mut seconds_per_pass = Vec::new();
        for Planned { prediction, .. } in &site.compiled().segments {
            seconds_per_pass.push(prediction.pass_time_with(|counted| site.count(counted)).0);
        }
        Driver {
            site,
            runner,
            early_results: Vec::new(),
            resumes_at: None,
            deferred: None,
            deferred_uniforms: Vec::new(),
            seconds_per_pass,
            predicted_seconds: 0.0,
        }
    }

    fn most_passes(&self, run: &Run) -> u64 {
        match run.segment {
            Some(segment) => self.runner.most_passes(segment),
            None => SCALAR_PASSES,
        }
    }

    /// The values that the counter of a `for` has yet to take. A loop checkpoint has restored the counter.
    fn counters_left(&self, statement: usize, numbers: &Numbers) -> Range<i64> {
        let Statement::Loop { first, passes } = self.site.program().statements[statement] else {
            unreachable!("a loop has its statement")
        };
        let end = first + passes as i64;
        match self.resumes_at {
            Some(_) => numbers.results[statement] as i64..end,
            None => first..end,
        }
    }

    fn pause<'p>(&'p mut self, step: u64, numbers: &'p mut Numbers) -> Option<PausedStep<'p>> {
        Some(PausedStep {
            site: self.site,
            buffer_pool: self.runner.buffer_pool()?,
            numbers,
            step,
        })
    }

    /// Sets a loop's counter. The keeper of a tape may checkpoint the step here, or abandon it.
    fn begin_pass(
        &mut self,
        statement: usize,
        counter: i64,
        step: u64,
        numbers: &mut Numbers,
        watch: &mut Watch,
    ) -> Result<(), Error> {
        numbers.results[statement] = counter as f64;
        if let Some(checkpointed) = self.resumes_at {
            if checkpointed == statement {
                self.resumes_at = None;
            }
        } else if let Some(tape_runner) = &mut watch.tape_runner
            && let Some(pause) = self.pause(step, numbers)
            && tape_runner.keeper.before_pass(pause, statement).is_break()
        {
            return Err(Error::Abandoned { step });
        }
        Ok(())
    }

    /// Breaks where an `until` holds.
    fn body(
        &mut self,
        body: &[Control],
        step: u64,
        numbers: &mut Numbers,
        watch: &mut Watch,
    ) -> Result<ControlFlow<()>, Error> {
        let statements = &self.site.program().statements;
        for control in body {
            if let Some(statement) = self.resumes_at
                && !has_loop(control, statement)
            {
                continue;
            }
            match control {
                Control::Once(run) => {
                    self.time_block(run, step, BlockPasses::One, numbers, watch)?
                }
                Control::Repeat { statement, run } => {
                    self.loop_in_time_blocks(*statement, run, step, numbers, watch)?
                }
                Control::Loop { statement, body } => {
                    self.loop_turn_by_turn(*statement, body, step, numbers, watch)?
                }
                Control::If {
                    statement,
                    then,
                    otherwise,
                } => {
                    let holds = match self.resumes_at {
                        Some(inner) => then.iter().any(|control| has_loop(control, inner)),
                        None => numbers.holds(&statements[*statement], step)?,
                    };
                    let taken = if holds { then } else { otherwise };
                    if self.body(taken, step, numbers, watch)?.is_break() {
                        return Ok(ControlFlow::Break(()));
                    }
                }
                Control::Leave { statement } => {
                    if numbers.holds(&statements[*statement], step)? {
                        return Ok(ControlFlow::Break(()));
                    }
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// A `for` whose body is one segment and has no `until`.
    fn loop_in_time_blocks(
        &mut self,
        statement: usize,
        run: &Run,
        step: u64,
        numbers: &mut Numbers,
        watch: &mut Watch,
    ) -> Result<(), Error> {
        let mut left = self.counters_left(statement, numbers);
        while !left.is_empty() {
            self.begin_pass(statement, left.start, step, numbers, watch)?;
            let longest = self.most_passes(run).min(watch.most_passes());
            let count = even_block(left.end.abs_diff(left.start), longest);
            let passes = BlockPasses::OfLoop {
                statement,
                first: left.start,
                count,
            };
            self.time_block(run, step, passes, numbers, watch)?;
            left.start += count as i64;
            watch.after_passes(count, step)?;
        }
        Ok(())
    }

    fn loop_turn_by_turn(
        &mut self,
        statement: usize,
        body: &[Control],
        step: u64,
        numbers: &mut Numbers,
        watch: &mut Watch,
    ) -> Result<(), Error> {
        for counter in self.counters_left(statement, numbers) {
            self.begin_pass(statement, counter, step, numbers, watch)?;
            if self.body(body, step, numbers, watch)?.is_break() {
                return Ok(());
            }
            watch.after_passes(1, step)?;
        }
        numbers.full_loops[statement] += 1;
        Ok(())
    }

    /// Runs what comes before the segment for all passes, then the segment's passes together, and then what comes
    /// after it for all passes. The flow joins passes only where that order gives the same numbers.
    fn time_block(
        &mut self,
        run: &Run,
        first_step: u64,
        passes: BlockPasses,
        numbers: &mut Numbers,
        watch: &mut Watch,
    ) -> Result<(), Error> {
        let site = self.site;
        let stride = match passes {
            BlockPasses::Steps { .. } if site.program().runs_backwards => -1,
            BlockPasses::Steps { .. } => 1,
            BlockPasses::OfLoop { .. } | BlockPasses::One => 0,
        };
        let segment = match run.segment {
            Some(segment) => self.with_the_deferred(segment)?,
            // The runner is not given a block that has no segment.
            None => 0,
        };
        let block = TimeBlock {
            segment,
            passes: passes.count(),
            first_step,
            stride,
        };
        self.before_the_segment(run, block, passes, numbers, watch)?;
        // The keeper of a tape looks at the fields before each pass.
        if let Some(splice) = run.splice
            && watch.tape_runner.is_none()
        {
            std::mem::swap(self.runner.uniforms(), &mut self.deferred_uniforms);
            self.deferred = Some(Deferred { block, splice });
            return Ok(());
        }
        if let Some(segment) = run.segment {
            if site.compiled().segments[segment].schedule.kind.is_direct() {
                self.runner.run_direct(block, numbers)?;
                self.predicted_seconds += self.seconds_per_pass[segment];
            } else {
                self.run(block)?;
            }
        }
        self.after_the_segment(run, block, passes, numbers, watch)
    }

    /// Gives the segment to run for `next`: a splice that does the deferred one first, or else `next` itself, once that has
    /// been done alone. Leaves the runner with the uniforms that come before those of `next`.
    fn with_the_deferred(&mut self, next: usize) -> Result<usize, Error> {
        if let Some(Deferred { splice, .. }) =
            self.deferred.take_if(|tail| tail.splice.head == next)
        {
            std::mem::swap(self.runner.uniforms(), &mut self.deferred_uniforms);
            return Ok(splice.segment);
        }
        self.catch_up()?;
        self.runner.uniforms().clear();
        Ok(next)
    }

    /// The runner has the block's uniforms.
    fn run(&mut self, block: TimeBlock) -> Result<(), Error> {
        self.runner.run(block)?;
        self.predicted_seconds += self.seconds_per_pass[block.segment] * block.passes as f64;
        Ok(())
    }

    /// Also adds the uniforms of each pass to the runner's.
    fn before_the_segment(
        &mut self,
        run: &Run,
        block: TimeBlock,
        passes: BlockPasses,
        numbers: &mut Numbers,
        watch: &mut Watch,
    ) -> Result<(), Error> {
        let compiled = self.site.compiled();

        self.early_results.clear();
        for pass in 0..block.passes {
            passes.set_counter(pass, numbers);
            self.execute(&run.before, block, pass, numbers, watch)?;
            for &statement in &run.before {
                self.early_results.push(numbers.results[statement]);
            }
            if let Some(segment) = run.segment {
                let schedule = &compiled.segments[segment].schedule;
                let values = numbers.values(&schedule.uniforms, block.step(pass));
                let uniforms = self.runner.uniforms();
                uniforms.extend(values.map(|value| schedule.precision.encode(value)));
            }
        }
        Ok(())
    }

    /// Also takes the records, if the passes are steps.
    fn after_the_segment(
        &mut self,
        run: &Run,
        block: TimeBlock,
        passes: BlockPasses,
        numbers: &mut Numbers,
        watch: &mut Watch,
    ) -> Result<(), Error> {
        for pass in 0..block.passes {
            passes.set_counter(pass, numbers);
            // The later passes have overwritten what this one computed before the segment.
            let early_results = &self.early_results[pass * run.before.len()..];
            for (&statement, &result) in run.before.iter().zip(early_results) {
                numbers.results[statement] = result;
            }
            if run.segment.is_some() {
                self.runner.deliver(block, pass, numbers)?;
            }
            self.execute(&run.after, block, pass, numbers, watch)?;
            if passes.are_steps() {
                numbers.take_records(self.site.program(), &self.site.points, block.step(pass));
            }
        }
        Ok(())
    }

    /// Runs statements that are not on the grid.
    fn execute(
        &self,
        statements: &[usize],
        block: TimeBlock,
        pass: usize,
        numbers: &mut Numbers,
        watch: &mut Watch,
    ) -> Result<(), Error> {
        for &statement in statements {
            // SAFETY: `new` was promised the buffers.
            unsafe { watch.execute(self.site, statement, block.step(pass), pass, numbers) }?;
        }
        Ok(())
    }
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
