//! How values pass between the forward program, the programs that are derived from it, and whoever runs them.

use crate::program::{Declared, FieldId, Offsets, PointSetId, ScalarId};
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
    /// The loops through which a derivative must be checked, inner ones first.
    pub iterations: Vec<Iteration>,
    /// A scalar of the forward program, which starts at 0. If it is 1, each `for` among the iterations that converges
    /// goes on past its `until`, by [`Iteration::extra_tests`].
    pub overrun: Option<ScalarId>,
}

/// A loop with an `until`, in which a derivative flows through a reduction that is fed back.
#[derive(Clone, Debug)]
pub struct Iteration {
    /// That of the `for`, or `None` for the steps themselves.
    pub line: Option<usize>,
    /// The start values whose derivatives flow through it.
    pub inputs: Vec<Declared>,
    /// Whether its `until` tests the fields, and not just a clock or a counter.
    pub converges: bool,
    pub course: Option<Course>,
}

impl Iteration {
    /// A loop that overruns makes this share of its tests again, and so many more.
    pub(super) const EXTRA_SHARE: f64 = 0.5;
    pub(super) const EXTRA_TESTS: f64 = 3.0;

    /// How often an `until` is passed over, if it first held at this test.
    pub fn extra_tests(tests: u64) -> u64 {
        (Iteration::EXTRA_SHARE * tests as f64 + Iteration::EXTRA_TESTS).ceil() as u64
    }
}

/// The reels that tell how each run of a loop went.
#[derive(Clone, Copy, Debug)]
pub struct Course {
    /// Gets the passes that were begun.
    pub passes: usize,
    /// Then gets the statement at which the last one ended.
    pub exit: usize,
    /// The first statement that could use a reduction to improve a field.
    pub first_update: usize,
}

/// A part of the forward program's text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// Of a statement of the step.
    Line(usize),
    Start(Declared),
}

/// Pairs parts of the forward program's state with those of a derived program.
#[derive(Clone, Debug, Default)]
pub struct Mirror {
    /// Constants, to be copied.
    pub copies: Vec<[Declared; 2]>,
    /// That of a table is over the whole grid, and stands for its sums along the axes that the table lacks. That of a
    /// table over `t` must be taken and cleared after each step.
    pub adjoints: Vec<[Declared; 2]>,
    /// Scalars that hold `t + 1` if a place's adjoint was not finite in step `t`, and else 0. They are in the order of
    /// the way back, and exist only if the spec locates faults.
    pub probes: Vec<(Place, ScalarId)>,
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
