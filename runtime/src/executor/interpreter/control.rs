//! Which statement the interpreter runs next. It follows the program's own markers, and not the compiler's flow.

use std::ops::Range;

use stencilc_compiler::program::{Program, Statement};

use crate::error::Error;
use crate::executor::numbers::Numbers;
use crate::executor::watch::Watch;

/// A position in one step.
pub struct Cursor {
    /// The statement to run. It is past the last when the step is done.
    pub statement: usize,
    step: u64,
    /// The innermost is last.
    loops: Vec<RunningLoop>,
}

struct RunningLoop {
    /// The one that opens it. Its result is the counter.
    statement: usize,
    /// The values that the counter has yet to take.
    remaining: Range<i64>,
}

impl Cursor {
    pub fn at_the_start_of(step: u64) -> Cursor {
        Cursor {
            statement: 0,
            step,
            loops: Vec::new(),
        }
    }

    /// Leaves the present statement, and takes its branch if it has one. An ordered block is one statement here.
    pub fn advance(
        &mut self,
        program: &Program,
        closers: &[usize],
        numbers: &mut Numbers,
        watch: &mut Watch,
    ) -> Result<(), Error> {
        let here = self.statement;
        let statement = &program.statements[here];
        let goes_on_after = match *statement {
            Statement::If { .. } if !numbers.holds(statement, self.step)? => closers[here],
            Statement::Else | Statement::Along { .. } => closers[here],
            Statement::Loop { first, passes } => {
                numbers.results[here] = first as f64;
                self.loops.push(RunningLoop {
                    statement: here,
                    remaining: first + 1..first + passes as i64,
                });
                here
            }
            Statement::Leave { .. } if numbers.holds(statement, self.step)? => {
                let left = self.loops.pop().expect("`until` stands in a loop");
                closers[left.statement]
            }
            Statement::End => self.end_block(closers, numbers, watch)?,
            _ => here,
        };
        self.statement = goes_on_after + 1;
        Ok(())
    }

    /// Gives the start of the loop that ends here, if it has another turn, and else the present statement.
    fn end_block(
        &mut self,
        closers: &[usize],
        numbers: &mut Numbers,
        watch: &mut Watch,
    ) -> Result<usize, Error> {
        let here = self.statement;
        let running = match self.loops.last_mut() {
            Some(running) if closers[running.statement] == here => running,
            _ => return Ok(here),
        };
        let Some(counter) = running.remaining.next() else {
            numbers.full_loops[running.statement] += 1;
            self.loops.pop();
            return Ok(here);
        };
        watch.after_passes(1, self.step)?;
        numbers.results[running.statement] = counter as f64;
        Ok(running.statement)
    }
}
