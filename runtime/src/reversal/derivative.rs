//! What a reversal gives.

use std::any::Any;

use ndarray::{ArrayD, ArrayViewD, IxDyn, Zip};
use stencilc_compiler::adjoint::FaultLocation;
use stencilc_compiler::program::{Precision, Real};

/// The derivative of the objective by one start value.
pub enum Derivative {
    Scalar(f64),
    /// This rank's box of it. Two ranks' boxes are either apart or the same.
    Field {
        /// Of the whole.
        shape: Vec<usize>,
        /// The index in the whole at which `values` begin.
        origin: Vec<usize>,
        values: DerivativeValues,
    },
}

/// They have the program's precision, or f64 for an f64 field.
pub enum DerivativeValues {
    F32(ArrayD<f32>),
    F64(ArrayD<f64>),
}

impl From<ArrayD<f32>> for DerivativeValues {
    fn from(values: ArrayD<f32>) -> DerivativeValues {
        DerivativeValues::F32(values)
    }
}

impl From<ArrayD<f64>> for DerivativeValues {
    fn from(values: ArrayD<f64>) -> DerivativeValues {
        DerivativeValues::F64(values)
    }
}

impl DerivativeValues {
    pub(super) fn rounded(values: ArrayD<f64>, precision: Precision) -> DerivativeValues {
        match precision {
            Precision::F32 => values.mapv(f32::round_from).into(),
            Precision::F64 => values.into(),
        }
    }

    /// `None` unless `T` is their type.
    pub fn view<T: 'static>(&self) -> Option<ArrayViewD<'_, T>> {
        let values: &dyn Any = match self {
            DerivativeValues::F32(values) => values,
            DerivativeValues::F64(values) => values,
        };
        Some(values.downcast_ref::<ArrayD<T>>()?.view())
    }

    /// Gives each with its index.
    pub(super) fn for_each(&self, mut visit: impl FnMut(IxDyn, f64)) {
        match self {
            DerivativeValues::F32(values) => {
                for (index, value) in values.indexed_iter() {
                    visit(index, value.widen());
                }
            }
            DerivativeValues::F64(values) => {
                for (index, &value) in values.indexed_iter() {
                    visit(index, value);
                }
            }
        }
    }
}

impl Derivative {
    /// Of this rank's box.
    pub fn is_finite(&self) -> bool {
        match self {
            Derivative::Scalar(value) => value.is_finite(),
            Derivative::Field { values, .. } => match values {
                DerivativeValues::F32(values) => are_finite(values),
                DerivativeValues::F64(values) => are_finite(values),
            },
        }
    }

    /// Makes each finite value NaN where the influence of the same start value is.
    pub fn mark_unknown(&mut self, influence: &Derivative) {
        use DerivativeValues::{F32, F64};
        match (self, influence) {
            (Derivative::Scalar(value), Derivative::Scalar(influence)) => mark(value, influence),
            (
                Derivative::Field { values, .. },
                Derivative::Field {
                    values: influences, ..
                },
            ) => match (values, influences) {
                (F32(values), F32(influences)) => Zip::from(values).and(influences).for_each(mark),
                (F64(values), F64(influences)) => Zip::from(values).and(influences).for_each(mark),
                _ => unreachable!("both have the precision of the start value"),
            },
            _ => unreachable!("both are by the same start value"),
        }
    }
}

/// It does not stop early, so that the loop is vectorised.
fn are_finite<T: Real>(values: &ArrayD<T>) -> bool {
    values.fold(true, |all, value| all & value.widen().is_finite())
}

fn mark<T: Real>(value: &mut T, influence: &T) {
    if value.widen().is_finite() && influence.widen().is_nan() {
        *value = T::round_from(f64::NAN);
    }
}

/// A gradient that nobody has checked yet.
pub struct RawGradient {
    pub objective: f64,
    /// One for each independent.
    pub derivatives: Vec<Derivative>,
    pub recomputed_steps: u64,
    /// What the model expects of all steps in both directions.
    pub predicted_seconds: f64,
    /// In the order in which the backward run met them. There are none unless the programs locate faults.
    pub faults: Vec<AdjointFault>,
    /// Whether the way back has passed a steep point, such as a root of 0. An adjoint of 0 there may have hidden a part
    /// of a derivative, which only the influences can tell. All ranks agree on it.
    pub has_met_steep_point: bool,
}

/// A part of the source at which an adjoint stopped being finite.
pub struct AdjointFault {
    pub location: FaultLocation,
    /// The last step of the run in which it did. It means nothing for a start value.
    pub step: u64,
}
