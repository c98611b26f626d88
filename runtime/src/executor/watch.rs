//! What a step needs of its caller while it runs: leave to go on in the middle of a long loop, and the tape.

use stencilc_compiler::program::{Real, Statement};

use crate::cluster::Cluster;
use crate::error::Error;
use crate::executor::numbers::Numbers;
use crate::executor::site::Site;
use crate::executor::tape::Deck;

/// The caller is asked after about this many points. Ranks must ask at the same passes, so no clock decides.
const POINTS_BETWEEN_QUESTIONS: f64 = (1 << 20) as f64;
/// What a pass costs on however small a grid, in points.
const POINTS_OF_A_PASS: f64 = 4096.0;

pub struct Watch<'a> {
    /// For a program that has statements about a tape.
    pub deck: Option<Deck<'a>>,
    abandons: &'a mut dyn FnMut() -> bool,
    cluster: Option<&'a dyn Cluster>,
    grid_points: f64,
    unasked_points: f64,
}

impl<'a> Watch<'a> {
    pub fn new(
        abandons: &'a mut dyn FnMut() -> bool,
        cluster: Option<&'a dyn Cluster>,
        grid_points: f64,
    ) -> Watch<'a> {
        Watch {
            deck: None,
            abandons,
            cluster,
            grid_points,
            unasked_points: 0.0,
        }
    }

    /// The most passes that the tape lets a time block have.
    pub fn longest(&self) -> u64 {
        if self
            .deck
            .as_ref()
            .is_none_or(|deck| deck.keeper.has_many_layers())
        {
            u64::MAX
        } else {
            1
        }
    }

    /// Runs a statement that is not on the grid, for one pass of a time block.
    ///
    /// # Safety
    /// Nothing else uses the site's buffers meanwhile.
    pub unsafe fn execute<T: Real>(
        &mut self,
        site: &Site,
        statement: usize,
        (step, pass): (u64, usize),
        numbers: &mut Numbers,
    ) -> Result<(), Error> {
        let program = &site.compiled().program;
        let Statement::Tape(own) = program.statements[statement] else {
            numbers.execute(program, statement, step);
            return Ok(());
        };
        let deck = self
            .deck
            .as_mut()
            .expect("a program with a tape is run on one");
        // SAFETY: the caller's promise.
        unsafe { deck.execute::<T>(site, (statement, own), (step, pass), numbers) }
    }

    pub fn after_passes(&mut self, passes: u64, step: u64) -> Result<(), Error> {
        self.unasked_points += passes as f64 * (self.grid_points + POINTS_OF_A_PASS);
        if self.unasked_points < POINTS_BETWEEN_QUESTIONS {
            return Ok(());
        }
        self.unasked_points = 0.0;
        let mut abandons = [u64::from((self.abandons)())];
        self.cluster
            .inspect(|cluster| cluster.merge_bits(&mut abandons));
        if abandons == [0] {
            Ok(())
        } else {
            Err(Error::Abandoned { step })
        }
    }
}
