//! What is to be differentiated, and by what.

use super::calculus::influence;
use super::calculus::rules::{self, PartialRule};
use crate::program::Declared;

/// Something that a run leaves, and of which the objective is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dependent {
    /// A field or a scalar after the last step.
    State(Declared),
    /// All rows of the record with this number.
    Record(usize),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AdjointSpec {
    pub dependents: Vec<Dependent>,
    /// The start values that the derivatives are by.
    pub independents: Vec<Declared>,
    /// The start values that are loaded, and so depend on nothing.
    pub loaded: Vec<Declared>,
    /// Asks where adjoints stop being finite, in place of the gradient.
    pub locates_faults: bool,
    /// Asks for influences in place of derivatives. They are NaN where a derivative flows through a steep point, such
    /// as a root of 0, even with an adjoint of 0. No seed may then be negative.
    pub traces_influence: bool,
}

impl AdjointSpec {
    pub(super) fn partial_rule(&self) -> PartialRule {
        if self.traces_influence {
            influence::partial
        } else {
            rules::partial
        }
    }
}
