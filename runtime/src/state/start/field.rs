//! Gives a field its start value, whatever its kind.

use stencilc_compiler::program::{Dimension, Field, Layers, Scratch, StartKind};
use stencilc_compiler::region::{AXES, Region, by_axis};

use super::checks::Domain;
use super::reduced::{Terms, store_reduced};
use super::sampled::store_sampled;
use super::target::Target;
use super::value::{StartFormula, StartOperands, StartValue};
use crate::error::Error;
use crate::state::parts::in_parts;
use crate::threads::ThreadPool;

/// Computes in f64, and rounds once. All ranks call this together.
///
/// # Safety
/// The target is a buffer for this field. No other thread uses it, or writes the operands.
pub unsafe fn start_field(
    field: &Field,
    target: &Target,
    operands: StartOperands,
    workers: Option<&mut ThreadPool>,
) -> Result<(), Error> {
    let formula = StartFormula {
        formula: &field.start,
        checks: &field.start_checks,
        span: field.span,
        domain: Domain {
            has_time: field.has(Dimension::Time),
            layers: field.layers(),
            axes: by_axis(|axis| field.has(Dimension::Axis(axis))),
        },
    };
    match &field.start_kind {
        StartKind::Plain => {
            let possible = field.start_region.unwrap_or(field.span);
            // SAFETY: the caller's promise, and the checker has found all reads possible there.
            unsafe { store_plain(formula, possible, target, operands, workers) }
        }
        &StartKind::Reduced {
            reduction,
            region,
            layers,
            divisor,
        } => {
            let steps = target.steps.clone();
            // SAFETY: the caller's promise, and no start value reads its own field.
            unsafe {
                let terms = Terms::new(formula, reduction, region, layers, operands, steps);
                store_reduced(&terms, divisor, field, target, workers)
            }
        }
        &StartKind::Sampled { set, within } => {
            // SAFETY: the caller's promise.
            unsafe { store_sampled(formula, set, within, target, operands) }
        }
        StartKind::Listed(values) => {
            // SAFETY: the caller's promise.
            unsafe { store_listed(values, &field.layers(), target) };
            Ok(())
        }
    }
}

/// The field is 0 where the formula's reads are not `possible`.
///
/// # Safety
/// As for [`start_field`].
unsafe fn store_plain(
    formula: StartFormula,
    possible: Region,
    target: &Target,
    operands: StartOperands,
    mut workers: Option<&mut ThreadPool>,
) -> Result<(), Error> {
    let buffer = target.buffer;
    let possible = buffer.project(possible);
    // SAFETY: the caller's promise.
    unsafe { target.clear_outside(&possible) };

    let mut regions = Vec::new();
    for (patch, _) in &target.patches {
        regions.push(patch.intersect(&possible));
    }
    // SAFETY: no start value reads its own field, and the caller keeps other writers away.
    let value = unsafe { StartValue::new(formula, operands, &regions, target.steps.clone()) };
    for (&region, &(_, wraps)) in regions.iter().zip(&target.patches) {
        in_parts(workers.as_deref_mut(), region, |part| {
            let mut scratch = Scratch::default();
            for layer in target.layers() {
                let to = buffer.untyped_layer(wraps, layer.index_in(buffer));
                // SAFETY: the part is in that patch and is this worker's alone, and all reads are possible there.
                unsafe {
                    value.evaluate(&mut scratch, part, wraps, layer, &mut |start, values| {
                        to.write_row(start, values)
                    });
                }
            }
        });
    }
    value.check_indices()
}

/// # Safety
/// As for [`start_field`].
unsafe fn store_listed(values: &[f64], layers: &Layers, target: &Target) {
    for layer in target.layers() {
        let value = values[layers.number_of(&layer.data)];
        // SAFETY: the caller's promise.
        unsafe { target.put_row(&layer, [0; AXES], &[value]) };
    }
}
