//! Runs a program forwards and its adjoint backwards, within a budget of memory.
//!
//! The run is reversed in *stretches* of steps, from the last to the first. The forward program tapes each, from a
//! checkpoint if need be, and the backward program then reads that tape. Both run in time blocks. All ranks make every
//! call here together.
//!
//! A *checkpoint* is here a copy of the state in memory, and never a file. The budget is one stack:
//!
//! ```text
//! bottom | checkpoints between steps | loop checkpoints, if one step's tape does not fit | layers of the tape | top
//! ```

/// Evaluates an expression in which `$name` is the Rust type of a field that is f32 or f64, as every adjoint is.
macro_rules! with_float {
    ($field:expr, $name:ident => $body:expr) => {
        if $field.element == stencilc_compiler::program::ElementType::F32 {
            type $name = f32;
            $body
        } else {
            type $name = f64;
            $body
        }
    };
}

mod backward;
mod budget;
mod checkpoints;
mod derivative;
mod final_adjoints;
mod forward;
mod loop_checkpoints;
mod objective;
mod player;
mod progress;
mod recorder;
mod seeds;
mod shapes;
mod stack;
mod tables;
mod trial;

use stencilc_compiler::program::Declared;

use self::backward::BackwardRun;
pub use self::backward::Executables;
pub use self::budget::MemoryBudget;
pub use self::derivative::{AdjointFault, Derivative, DerivativeValues, RawGradient};
use self::forward::{ForwardRun, RunHistory};
pub use self::objective::{ObjectiveTerm, ObjectiveTerms};
pub use self::progress::ProgressTracker;
pub use self::recorder::IdleLoop;
pub use self::trial::{Projection, RandomDirection};
use crate::error::Error;
use crate::state::State;
use crate::state::run::Outcome;
use crate::storage::buffer_pool::buffer_classes;

/// A run whose forward half is done.
pub struct Reversal<'a> {
    programs: &'a Executables,
    history: RunHistory,
    /// Of the forward run.
    pub outcome: Outcome,
}

impl<'a> Reversal<'a> {
    /// Does up to `steps` steps of `state`, which is of the forward program and has no records yet.
    pub fn begin(
        programs: &'a Executables,
        state: &mut State,
        steps: u64,
        budget: &MemoryBudget,
        progress: &ProgressTracker,
    ) -> Result<Reversal<'a>, Error> {
        state.check_steps(steps)?;
        let reserved = bytes_of_backward_state(programs);
        let (history, outcome) =
            ForwardRun::run(state, progress, &programs.links, steps, budget, reserved)?;
        Ok(Reversal {
            programs,
            history,
            outcome,
        })
    }

    /// The first time that one of the feedback loops made no pass.
    pub fn idle_loop(&self) -> Option<IdleLoop> {
        self.history.recorder.idle_loop()
    }

    /// `state` is as the run has left it, and is of no use afterwards.
    pub fn finish(
        self,
        state: &mut State,
        terms: &ObjectiveTerms,
        independents: &[Declared],
        progress: &ProgressTracker,
    ) -> Result<RawGradient, Error> {
        let forward = ForwardRun {
            state,
            progress,
            history: self.history,
        };
        BackwardRun::new(self.programs, forward, independents)?.run(terms, self.outcome.steps)
    }
}

/// An upper bound, since it counts every number as an f64. What is off the grid is too small to count.
fn bytes_of_backward_state(programs: &Executables) -> f64 {
    let backward = programs.backward.compiled();
    let mut numbers = 0.0;
    for class in buffer_classes(backward) {
        let layout = &backward.layouts[class];
        if !layout.layers.is_off_grid {
            let (_, length) = layout.shape(backward.layout().axes);
            numbers += length as f64 * layout.layers.data_count() as f64;
        }
    }
    numbers * size_of::<f64>() as f64
}
