//! The ways to make one number of many.

use super::op::Function;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    Sum,
    Min,
    Max,
    /// The first term that is not 0, in the order of storage, with its point. It checks a computed index.
    FirstNonzero,
}

impl Reduction {
    pub fn identity(self) -> f64 {
        match self {
            Reduction::Sum | Reduction::FirstNonzero => 0.0,
            Reduction::Min => f64::INFINITY,
            Reduction::Max => f64::NEG_INFINITY,
        }
    }

    pub fn combine(self, a: f64, b: f64) -> f64 {
        match self {
            Reduction::Sum => a + b,
            Reduction::FirstNonzero if a == 0.0 => b,
            Reduction::FirstNonzero => a,
            Reduction::Min => Function::Min.apply(a, b),
            Reduction::Max => Function::Max.apply(a, b),
        }
    }
}
