//! What is to be differentiated, and by what.

use crate::program::Declared;

/// Something that a run leaves, of which the objective is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dependent {
    State(Declared),
    Record(usize),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AdjointSpec {
    pub dependents: Vec<Dependent>,
    /// The start values that the derivatives are by.
    pub independents: Vec<Declared>,
    /// Those that are loaded, and so depend on nothing.
    pub loaded: Vec<Declared>,
    /// Asks where adjoints stop being finite, in place of the gradient.
    pub locates_faults: bool,
}
