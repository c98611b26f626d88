//! Does a part of a run again, on a state of its own, to find the step and the statement in which it blew up.
//!
//! Compiled kernels find the step, and the interpreter traces that one step.

use std::ops::{ControlFlow, Range};

use stencilc_runtime::{SavedState, State, check_available};

use super::tally::{Finding, Tally};
use crate::program::instance::Instance;
use crate::{Error, Program, Result};

/// What tracing a step costs however small its grid is, in operations at a point.
const OPERATIONS_OF_A_TRACE: f64 = 20_000.0;

/// What a replay has shown.
pub enum Replayed {
    /// The statement, the step and the point, in words.
    Found(String),
    /// No step made NaN or infinity.
    Innocent,
    /// Too many steps would have had to be traced.
    Undecided,
}

/// The work of tracing one step, in operations at a point.
pub fn trace_cost(program: &Program) -> f64 {
    let program = &program.compiled().program;
    let points = program
        .updates_per_step()
        .max(program.grid.region().volume());
    points * program.graph.nodes().len() as f64 + OPERATIONS_OF_A_TRACE
}

/// Searches `steps`, which do not begin before the step of `twin`. It traces no more than `traces` of them, and counts
/// that down.
pub fn search(
    instance: &Instance,
    mut twin: State,
    steps: Range<u64>,
    traces: &mut u64,
) -> Result<Replayed> {
    advance_to(&mut twin, steps.start)?;
    let assigned = instance.checked().assigned_fields();
    check_available(twin.bytes_of(&assigned) as f64).map_err(Error::run)?;
    let mut tally = Tally::accept(instance, &mut twin);
    let mut saved = SavedState::default();
    let mut interpreter = None;

    // Strides double until one goes too far, and then halve, so the search costs little more than the steps do.
    let mut stride = 1;
    let mut has_overshot = false;
    while twin.step() < steps.end {
        let step = twin.step();
        stride = stride.min(steps.end - step);
        twin.save_into(&assigned, &mut saved);
        let has_run = advance_to(&mut twin, step + stride).is_ok();
        let later = tally.recount(instance, &twin);
        if has_run && tally.compare(&later) == Finding::Nothing {
            tally = later;
            stride = if has_overshot {
                stride.div_ceil(2)
            } else {
                2 * stride
            };
            // What was seen may have been gone again a step later.
            has_overshot &= stride > 1;
            continue;
        }
        twin.go_back_to(&saved);
        if stride > 1 {
            stride /= 2;
            has_overshot = true;
            continue;
        }

        if *traces == 0 {
            return Ok(Replayed::Undecided);
        }
        *traces -= 1;
        let interpreter = match &mut interpreter {
            Some(interpreter) => interpreter,
            None => interpreter.insert(instance.interpreted()?.copy_of(&twin)?),
        };
        instance.copy_values(&twin, interpreter);
        if let Some(culprit) = interpreter.trace_step() {
            return Ok(Replayed::Found(instance.checked().blow_up_at(
                &instance.program.compiled().program,
                step,
                culprit,
            )));
        }
        if advance_to(&mut twin, step + 1).is_err() {
            break;
        }
        tally = Tally::accept(instance, &mut twin);
        has_overshot = false;
    }
    Ok(Replayed::Innocent)
}

/// It goes on past a step in which the program's `until` holds, as the caller may have done.
fn advance_to(twin: &mut State, step: u64) -> Result<()> {
    while twin.step() < step {
        twin.run(step - twin.step(), &mut |_| ControlFlow::Continue(()))
            .map_err(Error::run)?;
    }
    Ok(())
}
