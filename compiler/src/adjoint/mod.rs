//! Reverse-mode differentiation of a whole run, as a transformation from one program to three.
//!
//! The *adjoint* of a value is the derivative of the objective by it. The *primal* is the value itself. For
//!
//! ```text
//! field c = speed^2        step { u = c * u[x+1] }
//! ```
//!
//! and the derivative by `speed`, the three programs are in outline:
//!
//! ```text
//! forward    step { u.tape = u;  u = c * u[x+1] }
//! backward   step { c.adjoint += u.adjoint * u.tape[x+1];  u.adjoint = (u.adjoint * c)[x-1] }
//! start      speed.adjoint += c.adjoint * 2 * speed
//! ```
//!
//! | Module | Job |
//! |---|---|
//! | `calculus` | The derivatives of single expressions |
//! | `analysis` | What is known of the original program: its activity, its blocks, its feedback loops |
//! | `builder` | Programs under construction |
//! | `backward` | Writes the backward and the start program, and notes which primals they need |
//! | `forward` | Extends the original program, so that it provides those |
//! | `revolve` | The order in which the runtime stores checkpoints and repeats steps |
//!
//! Invariants: the forward program keeps every bit of its results. The derived programs gather, except at computed
//! indices. Their statements depend on neither the plan nor the memory, so neither do the bits of a gradient.

mod analysis;
mod backward;
mod builder;
mod calculus;
mod forward;
mod links;
mod revolve;
mod spec;
mod tape;

pub use analysis::dependence::is_assigned;
pub use analysis::precision::adjoint_precision;
pub use links::{
    AdjointLinks, Counterpart, FaultLocation, FeedbackLoop, LoopReels, RecordPartial, RecordSeed,
    Reel, StateMap, TableGradient, TapeTable,
};
pub use revolve::{Revolve, RevolveAction, RevolveCosts};
pub use spec::{AdjointSpec, Dependent};

use crate::program::{Interpolation, Precision, Program};
use analysis::activity::Activity;
use analysis::blocks::BlockTree;
use analysis::feedback::feedback_loops;
use analysis::forms::Forms;
use analysis::recorded::state_behind_tape;
use backward::reverser::{Primal, Reverser, TapedExpressions};
use backward::tape_choice::expressions_worth_taping;
use forward::partials::add_partials;
use forward::start_copies::copy_start_values;
use forward::taping::add_taping;

/// Masks compare coordinates, which must be exact.
const MAX_POINTS_IN_F32: i64 = 1 << 24;

/// The three programs of a gradient, as IR, compiled or loaded.
#[derive(Clone, Debug)]
pub struct Adjoint<P> {
    /// The original, which also writes the tape. The original fields, scalars and records keep their numbers.
    pub forward: P,
    /// Each step takes the adjoints of the state from the end of step `t` to its start.
    pub backward: P,
    /// Its one step takes them on through the start values.
    pub start: P,
    pub links: AdjointLinks,
}

/// The error says what cannot be differentiated.
pub fn derive(program: &Program, spec: &AdjointSpec) -> Result<Adjoint<Program>, String> {
    refuse_inexact_coordinates(program)?;
    let (forward, partials) = add_partials(&copy_start_values(program), spec);
    let activity = Activity::of(&forward, spec);
    let primal = Primal {
        program: &forward,
        blocks: &BlockTree::of(&forward),
        spec,
        partials: &partials,
        active: &activity.in_step,
        forms: &Forms::of(&forward, spec, &activity),
        taped_expressions: &TapedExpressions::default(),
    };

    // The first attempt tapes only fields. It shows which expressions of them are better taped in their place.
    let mut step = Reverser::new(primal);
    step.reverse_step();
    let taped_expressions = expressions_worth_taping(&step);
    if !taped_expressions.is_empty() {
        step = Reverser::new(Primal {
            taped_expressions: &taped_expressions,
            ..primal
        });
        step.reverse_step();
    }
    let mut start = Reverser::new(Primal {
        active: &activity.at_start,
        ..primal
    });
    start.reverse_start(&step);
    if let Some(refusal) = step.refusal.take().or(start.refusal.take()) {
        return Err(refusal);
    }

    // Only now is it known what the forward program must put on the tape.
    let loops = feedback_loops(
        &forward,
        spec,
        &activity,
        primal.blocks,
        &step.taped_numbers,
    );
    let taping = add_taping(&forward, &step.taped_fields(), &step.taped_numbers, &loops);
    let mut step = step.finish();
    let mut start = start.finish();
    if spec.traces_influence {
        drop_signs_of_weights(&mut step.program);
        drop_signs_of_weights(&mut start.program);
    }

    let mut tapes = Vec::new();
    for (&written, &read) in taping.tables.iter().zip(&step.tape_tables) {
        tapes.push(TapeTable { written, read });
    }
    let links = AdjointLinks {
        tapes,
        checkpointed: state_behind_tape(&taping.program),
        reels: step.reels,
        seed_tables: step.seed_tables,
        steep_records: partials.steep_records.clone(),
        backward: step.state_map,
        start: start.state_map,
        feedback_loops: loops,
        overrun: taping.overrun,
    };
    Ok(Adjoint {
        forward: taping.program,
        backward: Program {
            runs_backwards: true,
            ..step.program
        },
        start: Program {
            steps: Some(1),
            ..start.program
        },
        links,
    })
}

/// On the way back, sources and receivers carry nothing but influences.
fn drop_signs_of_weights(backward: &mut Program) {
    for set in &mut backward.point_sets {
        if set.interpolation == Interpolation::Sinc {
            set.interpolation = Interpolation::UnsignedSinc;
        }
    }
}

fn refuse_inexact_coordinates(program: &Program) -> Result<(), String> {
    let sizes = program.largest_size();
    if program.precision == Precision::F32 && sizes.iter().any(|&size| size > MAX_POINTS_IN_F32) {
        return Err(
            "a gradient in f32 takes at most 16,777,216 points along an axis; use f64".into(),
        );
    }
    Ok(())
}
