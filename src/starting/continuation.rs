//! Checks that a run which starts at a later step goes on from the earlier one.
//!
//! With `field base = u`, `base` keeps what `u` held at step 0. A later run loads what `u` has become, so computing
//! `base` from that would change a value that no step ever assigned.

use std::collections::HashMap;

use stencilc_compiler::adjoint::is_assigned;
use stencilc_compiler::program::{Declared, Formula, Leaf, Program, is_hidden};

use crate::{Error, Result};

fn name(program: &Program, declared: Declared) -> &str {
    match declared {
        Declared::Field(field) => &program.fields[field].name,
        Declared::Scalar(scalar) => &program.scalars[scalar].name,
    }
}

fn start(program: &Program, declared: Declared) -> &Formula {
    match declared {
        Declared::Field(field) => &program.fields[field].start,
        Declared::Scalar(scalar) => &program.scalars[scalar].start,
    }
}

/// What the start value of `declared` reads.
pub(super) fn sources(program: &Program, declared: Declared) -> Vec<Declared> {
    let formula = start(program, declared);
    let mut sources = Vec::new();
    for (version, _) in formula.reads() {
        sources.push(Declared::Field(program.field_of(version)));
    }
    for scalar in formula.leaves().filter_map(Leaf::scalar) {
        sources.push(Declared::Scalar(scalar));
    }
    sources
}

/// Fails if a field or a scalar that no step assigns would be computed from `loaded` values of step `first_step`.
pub(crate) fn check_continuation(
    program: &Program,
    loaded: &[Declared],
    first_step: u64,
) -> Result<()> {
    if first_step == 0 {
        return Ok(());
    }
    let later = holders_of_later_values(program, loaded);
    for &declared in &program.start_order {
        let fixed = name(program, declared);
        if let Some(&origin) = later.get(&declared)
            && !is_hidden(fixed)
            && !is_assigned(program, declared)
        {
            let origin = name(program, origin);
            return Err(Error::argument(format!(
                "`{fixed}` is computed from the start value of `{origin}`, but the loaded `{origin}` is that of step \
                 {first_step}; load `{fixed}` too, as the earlier run saved it, or resume from a checkpoint"
            )));
        }
    }
    Ok(())
}

/// Maps all that would start from values of the later step to the loaded field or scalar that it has them from.
fn holders_of_later_values(program: &Program, loaded: &[Declared]) -> HashMap<Declared, Declared> {
    let mut later = HashMap::new();
    for &declared in loaded {
        if is_assigned(program, declared) {
            later.insert(declared, declared);
        }
    }
    // A field over `t` may read a table that is started after it, so one pass may not find all.
    loop {
        let known = later.len();
        for &declared in &program.start_order {
            if loaded.contains(&declared) {
                continue;
            }
            let sources = sources(program, declared);
            if let Some(&origin) = sources.iter().find_map(|source| later.get(source)) {
                later.insert(declared, origin);
            }
        }
        if later.len() == known {
            return later;
        }
    }
}
