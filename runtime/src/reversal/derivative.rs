//! The derivative of an objective by one start value.

use ndarray::ArrayD;

pub enum Derivative<T> {
    Scalar(f64),
    /// A box of it, from `origin` on. Two ranks' boxes are either apart or the same.
    Field {
        shape: Vec<usize>,
        origin: Vec<usize>,
        values: ArrayD<T>,
    },
}
