//! What a reversal gives.

use ndarray::ArrayD;
use stencilc_compiler::adjoint::FaultLocation;

/// The derivative of the objective by one start value.
pub enum Derivative<T> {
    Scalar(f64),
    /// This rank's box of it. Two ranks' boxes are either apart or the same.
    Field {
        /// Of the whole.
        shape: Vec<usize>,
        /// The index in the whole at which `values` begin.
        origin: Vec<usize>,
        values: ArrayD<T>,
    },
}

/// A gradient that nobody has checked yet.
pub struct RawGradient<T> {
    pub objective: f64,
    /// One for each independent.
    pub derivatives: Vec<Derivative<T>>,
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
