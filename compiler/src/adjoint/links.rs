//! How values pass between the forward program, the programs that are derived from it, and whoever runs them.

use crate::program::{Declared, FieldId, Offsets, PointSetId};
use crate::region::AXES;

#[derive(Clone, Debug, Default)]
pub struct Links {
    /// Each table of the tape, in the forward program and in the backward one.
    pub tapes: Vec<[FieldId; 2]>,
    /// What must be restored for steps of the forward program to write the same tape again.
    pub state: Vec<Declared>,
    pub reels: Vec<Reel>,
    /// Tables of the backward program over `t` and a point set, for the adjoint of a sample.
    pub seeds: Vec<(FieldId, Vec<Share>)>,
    pub backward: Mirror,
    pub start: Mirror,
}

/// Pairs parts of the forward program's state with those of a derived program.
#[derive(Clone, Debug, Default)]
pub struct Mirror {
    /// Constants, to be copied.
    pub copies: Vec<[Declared; 2]>,
    /// That of a table is over the whole grid, and stands for its sums along the axes that the table lacks. That of a
    /// table over `t` must be taken and cleared after each step.
    pub adjoints: Vec<[Declared; 2]>,
}

impl Mirror {
    pub fn adjoint_of(&self, declared: Declared) -> Option<Declared> {
        self.adjoints
            .iter()
            .find(|[own, _]| *own == declared)
            .map(|&[_, adjoint]| adjoint)
    }
}

#[derive(Clone, Debug)]
pub enum Reel {
    /// The backward program recalls what the forward one has kept, the last first.
    Kept,
    /// It recalls the adjoint that records give a number in this step.
    Seed(Vec<Share>),
    /// It keeps what is to be added to the gradient of a table.
    Yield(Yield),
}

/// The adjoint of a record, times a slope.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub record: usize,
    pub slope: Slope,
}

#[derive(Clone, Copy, Debug)]
pub enum Slope {
    Constant(f64),
    /// A hidden record with the same shape.
    Record(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Yield {
    pub table: FieldId,
    /// The point set, if there is a number for each point.
    pub set: Option<PointSetId>,
    /// On each axis of the table, whether the numbers are from the corners with an odd index, and where those read it.
    /// The axes are in the order of the grid's declaration, after any that it lacks.
    pub is_odd: [bool; AXES],
    pub offsets: Offsets,
}
