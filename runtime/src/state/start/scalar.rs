//! The start value of a scalar.

use stencilc_compiler::program::{Scalar, Scratch};
use stencilc_compiler::region::{AXES, Region};

use super::checks::Domain;
use super::layer::StartLayer;
use super::reduced::Terms;
use super::value::{StartFormula, StartOperands, StartValue};
use crate::error::Error;
use crate::storage::HOME;
use crate::threads::ThreadPool;

/// All ranks call this together.
///
/// # Safety
/// Nothing writes the operands meanwhile.
pub unsafe fn start_scalar(
    scalar: &Scalar,
    operands: StartOperands,
    workers: &mut ThreadPool,
) -> Result<f64, Error> {
    let formula = StartFormula {
        formula: &scalar.start,
        checks: &scalar.start_checks,
        span: operands.site.program().grid.region(),
        domain: Domain::default(),
    };
    if let Some((reduction, region, layers)) = scalar.reduced {
        // SAFETY: the caller's promise.
        let terms = unsafe { Terms::new(formula, reduction, region, layers, operands, 0..0) };
        return terms.reduce_all(workers);
    }

    let anywhere = Region::at([0; AXES]);
    let mut number = 0.0;
    // SAFETY: the caller's promise. The formula reads no field at the point itself, so any point will do.
    let value = unsafe {
        let value = StartValue::new(formula, operands, &[anywhere], 0..0);
        let mut keep = |_, values: &[f64]| number = values[0];
        value.evaluate(
            &mut Scratch::default(),
            anywhere,
            HOME,
            StartLayer::default(),
            &mut keep,
        );
        value
    };
    value.check_indices()?;
    Ok(number)
}
