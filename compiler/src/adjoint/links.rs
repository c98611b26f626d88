//! How values pass between the forward program, the programs that are derived from it, and the runtime.
//!
//! The tape has two parts. A field goes on it as a *layer*, which a table of either program stands for in turn. Single
//! numbers go on *reels*. A *seed* is the adjoint that the objective gives a dependent directly.

use crate::program::{Declared, FieldId, Layers, Offsets, PointSetId, ScalarId};
use crate::region::AXES;

#[derive(Clone, Debug)]
pub struct AdjointLinks {
    pub tapes: Vec<TapeTable>,
    /// What a checkpoint must hold for steps of the forward program to write the same tape again.
    pub checkpointed: Vec<Declared>,
    /// By the numbers that `Tape::Keep` and `Tape::Recall` name.
    pub reels: Vec<Reel>,
    /// Tables of the backward program, each over `t` and the axes of a statement's array. The runtime fills each with the
    /// sum of its seeds.
    pub seed_tables: Vec<(FieldId, Vec<RecordSeed>)>,
    /// Hidden records of the forward program, which are not 0 where a record of the objective meets a steep point.
    pub steep_records: Vec<usize>,
    pub backward: StateMap,
    pub start: StateMap,
    /// The loops through which a derivative must be checked, inner ones first.
    pub feedback_loops: Vec<FeedbackLoop>,
    /// A scalar of the forward program, which starts at 0. If it is 1, each `for` among the feedback loops that
    /// converges goes on past its `until`, by [`FeedbackLoop::extra_tests`]. `None` if there is no such loop.
    pub overrun: Option<ScalarId>,
}

/// The two tables that stand for the same layers of the tape.
#[derive(Clone, Copy, Debug)]
pub struct TapeTable {
    /// In the forward program.
    pub written: FieldId,
    /// In the backward program.
    pub read: FieldId,
}

/// A loop with an `until`, in which a derivative flows through a reduction that is fed back.
#[derive(Clone, Debug)]
pub struct FeedbackLoop {
    /// The line of the `for`, or `None` for the loop of steps.
    pub line: Option<usize>,
    /// Those whose derivatives flow through it.
    pub independents: Vec<Declared>,
    /// Whether its `until` tests the fields, and not just a clock or a counter.
    pub converges: bool,
    /// `None` for the loop of steps, and for a loop that the backward step does not reverse.
    pub reels: Option<LoopReels>,
}

impl FeedbackLoop {
    /// A loop that overruns adds this share of the tests that it has made, and so many more.
    pub(super) const EXTRA_SHARE: f64 = 0.5;
    pub(super) const EXTRA_TESTS: f64 = 3.0;

    /// How often an `until` is passed over, if it first held at this test.
    pub fn extra_tests(tests: u64) -> u64 {
        (FeedbackLoop::EXTRA_SHARE * tests as f64 + FeedbackLoop::EXTRA_TESTS).ceil() as u64
    }
}

/// The reels that tell how each run of a loop went.
#[derive(Clone, Copy, Debug)]
pub struct LoopReels {
    /// Gets the number of passes that were begun.
    pub passes: usize,
    /// Then gets the statement at which the last one ended.
    pub exit: usize,
    /// The first statement that could use a reduction to improve a field. A loop that is left before it, in its first
    /// pass, has done nothing.
    pub first_update: usize,
}

/// The part of the source that a probe blames for an adjoint that is not finite.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FaultLocation {
    /// Of a statement of the step.
    Line(usize),
    Start(Declared),
}

/// A field or scalar of the forward program, with one of a derived program.
#[derive(Clone, Copy, Debug)]
pub struct Counterpart {
    pub forward: Declared,
    pub derived: Declared,
}

/// What the state of a derived program means.
#[derive(Clone, Debug, Default)]
pub struct StateMap {
    /// Constants, which the runtime copies from the forward program.
    pub copies: Vec<Counterpart>,
    /// The adjoint of a table on the grid is over the whole grid, and stands for its sums along the axes that the table
    /// lacks. That of a table over `t` must be taken and cleared after each step. That of a table over points lacks what
    /// has gone to its [`Reel::Gradient`].
    pub adjoints: Vec<Counterpart>,
    /// Scalars that hold `t + 1` if an adjoint was not finite there in step `t`, and else 0. They are in the order in
    /// which the backward step runs, and exist only with `AdjointSpec::locates_faults`.
    pub probes: Vec<(FaultLocation, ScalarId)>,
    /// A scalar that is not 0 once the program has met a steep point. `None` if it cannot.
    pub steep_count: Option<ScalarId>,
}

impl StateMap {
    pub fn adjoint_of(&self, forward: Declared) -> Option<Declared> {
        let pair = self.adjoints.iter().find(|pair| pair.forward == forward)?;
        Some(pair.derived)
    }
}

/// A sequence of numbers between two of: the forward program, the backward one, and the runtime.
#[derive(Clone, Debug)]
pub enum Reel {
    /// The backward program recalls what the forward one has kept, the last first.
    Primal,
    /// It recalls the sum of these seeds in the present step.
    Seed(Vec<RecordSeed>),
    /// It keeps what the runtime is to add to the gradient of a table.
    Gradient(TableGradient),
}

/// What a record adds to the adjoint of a statement's result: the record's adjoint times a partial derivative.
#[derive(Clone, Copy, Debug)]
pub struct RecordSeed {
    pub record: usize,
    /// 0 unless the record is a list.
    pub item: usize,
    pub partial: RecordPartial,
}

#[derive(Clone, Copy, Debug)]
pub enum RecordPartial {
    Constant(f64),
    /// The forward program computes it, in this hidden record with the shape of the item.
    Record(usize),
}

/// Which entries of the gradient of a table the numbers of a reel go to, in the row of the present step.
#[derive(Clone, Copy, Debug)]
pub struct TableGradient {
    pub table: FieldId,
    /// The point set, if there is a number for each point.
    pub set: Option<PointSetId>,
    /// There are such numbers for each of these, in C order.
    pub layers: Layers,
    /// The numbers are from the corners whose index on each axis of the table leaves this remainder, when divided by the
    /// width of the interpolation. The axes are in the order of the grid's declaration, after any that the grid lacks.
    pub remainders: [i64; AXES],
    /// Where those corners read the table, with the axes in the same order.
    pub offsets: Offsets,
}
