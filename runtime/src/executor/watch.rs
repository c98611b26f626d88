//! What a step needs of its caller while it runs: permission to go on in the middle of a long loop, and the tape.

use stencilc_compiler::program::Statement;

use super::numbers::Numbers;
use super::site::Site;
use super::tape::TapeRunner;
use crate::cluster::{Cluster, on_any_rank};
use crate::error::Error;

/// The caller is asked after about this many points. Ranks must ask at the same passes, so no clock decides.
const POINTS_BETWEEN_QUESTIONS: f64 = (1 << 20) as f64;
/// What a pass costs on however small a grid, in points.
const POINTS_OF_A_PASS: f64 = 4096.0;

pub struct Watch<'a> {
    /// For a program that has statements about a tape.
    pub tape_runner: Option<TapeRunner<'a>>,
    /// Whether the caller wants the step abandoned.
    abandons: &'a mut dyn FnMut() -> bool,
    cluster: Option<&'a dyn Cluster>,
    grid_points: f64,
    /// The work since the caller was last asked.
    unasked_points: f64,
}

impl<'a> Watch<'a> {
    pub fn new(
        abandons: &'a mut dyn FnMut() -> bool,
        cluster: Option<&'a dyn Cluster>,
        grid_points: f64,
    ) -> Watch<'a> {
        Watch {
            tape_runner: None,
            abandons,
            cluster,
            grid_points,
            unasked_points: 0.0,
        }
    }

    /// The most passes that the tape lets a time block have.
    pub fn most_passes(&self) -> u64 {
        match &self.tape_runner {
            Some(tape_runner) if !tape_runner.keeper.allows_time_blocks() => 1,
            _ => u64::MAX,
        }
    }

    /// Runs a statement about scalars or about the tape, for one pass of a time block.
    ///
    /// # Safety
    /// Nothing else uses the site's buffers meanwhile.
    pub unsafe fn execute(
        &mut self,
        site: &Site,
        statement: usize,
        step: u64,
        pass: usize,
        numbers: &mut Numbers,
    ) -> Result<(), Error> {
        let program = site.program();
        let Statement::Tape(tape) = program.statements[statement] else {
            numbers.execute(program, statement, step);
            return Ok(());
        };
        let tape_runner = self
            .tape_runner
            .as_mut()
            .expect("a program with a tape is run on one");
        // SAFETY: the caller's promise.
        unsafe { tape_runner.execute(site, (statement, tape), (step, pass), numbers) }
    }

    /// Counts passes of a loop within a step. Fails if any rank's caller wants the step abandoned.
    pub fn after_passes(&mut self, passes: u64, step: u64) -> Result<(), Error> {
        self.unasked_points += passes as f64 * (self.grid_points + POINTS_OF_A_PASS);
        if self.unasked_points < POINTS_BETWEEN_QUESTIONS {
            return Ok(());
        }
        self.unasked_points = 0.0;
        let [is_abandoned] = on_any_rank(self.cluster, [(self.abandons)()]);
        if is_abandoned {
            return Err(Error::Abandoned { step });
        }
        Ok(())
    }
}
